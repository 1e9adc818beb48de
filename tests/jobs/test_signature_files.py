"""Moving documents between indexes: through Parquet and by `merge`, which share their rules."""

import json
import random
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from neardup_db import (
    AddResult,
    Document,
    Index,
    InputError,
    Layout,
    SettingsError,
    Signature,
    StorageError,
    UsageError,
    export_signatures,
    import_signatures,
    signature_settings,
)
from neardup_db.jobs import signature_files
from tests.texts import edited, text

DOCUMENTS = [
    Document(7, text(1), {"when": datetime(2020, 1, 1, tzinfo=UTC), 1: [b"\0"]}, 1e9, "a.jsonl", 0),
    Document("8", text(1), False),
    Document(-(2**200), edited(text(1)), source="caf\udce9.txt", row=2**61),
    Document("\ud800\0", text(2), "\udfff", seen=-1e9),
    Document("", text(3), source=""),
]


def filled(path, **settings):
    index = Index(path, **settings)
    index.add_many(DOCUMENTS, "märz")
    index.add_many((f"page-{number}", text(number, 30)) for number in range(10, 60))
    index.delete("page-20")
    return index


def stored(index):
    return [index.get(id) for id in index]


def by_merge(target, source, **options):
    return target.merge(source.path, **options)


def by_file(target, source, **options):
    file = source.path.with_name(f"{source.path.name}-{len(source)}.parquet")
    if not file.exists():
        assert export_signatures(source, file) == len(source)
    return import_signatures(target, file, **options)


both_ways = pytest.mark.parametrize("move", [by_merge, by_file])


@pytest.fixture
def exported(tmp_path):
    export_signatures(filled(tmp_path / "source"), tmp_path / "all.parquet")
    return tmp_path / "all.parquet"


@both_ways
@pytest.mark.parametrize("settings", [{}, {"exact": True, "containment": True, "weighted": True}])
def test_everything_stored_comes_across(tmp_path, move, settings):
    source, target = filled(tmp_path / "source", **settings), Index(tmp_path / "new", **settings)
    assert move(target, source).added == 54
    assert stored(target) == stored(source)
    assert set(target.pairs()) == set(source.pairs()) != set()
    assert target.batches() == {"märz": 5}
    if settings:
        assert [match.id for match in target.containing(text(2)[:500])] == ["\ud800\0"]
    assert move(target, source) == AddResult(skipped=54)


@both_ways
def test_parts_built_apart_give_the_pairs_of_the_whole(tmp_path, move):
    documents = [(number, edited(text(number % 40), 1, number)) for number in range(300)]
    whole, joined = Index(tmp_path / "whole"), Index(tmp_path / "joined")
    whole.add_many(documents)
    for start in (0, 100, 200):
        part = Index(tmp_path / f"part-{start}")
        part.add_many(documents[start : start + 100])
        move(joined, part)
    assert set(joined.pairs()) == set(whole.pairs())
    assert len(set(joined.pairs())) > 500


@both_ways
@pytest.mark.parametrize(
    ("prefer", "taken"), [("newer", {3}), ("ours", set()), ("theirs", {1, 2, 3})]
)
def test_the_rule_for_equal_ids(tmp_path, move, prefer, taken):
    ours, theirs = Index(tmp_path / "ours"), Index(tmp_path / "theirs")
    for id in (1, 2, 3):
        ours.add(id, text(id), "ours", seen=2)
        theirs.add(str(id), text(id + 10), "theirs", seen=id)
    result = move(ours, theirs, prefer=prefer)
    assert result == AddResult(replaced=len(taken), skipped=3 - len(taken))
    assert {id for id in (1, 2, 3) if ours.get(id).meta == "theirs"} == taken
    assert {id for id in (1, 2, 3) if ours.query(text(id + 10))} == taken


@both_ways
@pytest.mark.parametrize("other", [{"seed": 1}, {"width": 4}, {"threshold": 0.9}])
def test_other_settings_are_refused(tmp_path, move, other):
    target = Index(tmp_path / "target")
    with pytest.raises(SettingsError, match=f"({next(iter(other))}|layout)="):
        move(target, filled(tmp_path / "source", **other))
    with pytest.raises(SettingsError, match="prefer"):
        move(target, Index(tmp_path / "empty"), prefer="older")
    assert move(target, Index(tmp_path / "empty")) == AddResult()
    assert len(target) == 0


def test_an_index_is_not_merged_into_itself(tmp_path):
    with pytest.raises(UsageError, match="itself"):
        Index(tmp_path / "one").merge(tmp_path / "one")


def test_a_file_gives_its_settings_and_streams_through_a_url(tmp_path, monkeypatch):
    monkeypatch.setattr(signature_files, "_GROUP_BYTES", 1000)
    source = filled(tmp_path / "source", preset="bing", layout=Layout(3, 4, 2), exact=True, seed=9)
    source.add_many((number, text(number, 9)) for number in range(100, 700))
    url, shares = (tmp_path / "out.parquet").as_uri(), []
    export_signatures(source, url)
    assert pq.ParquetFile(tmp_path / "out.parquet").num_row_groups > 1
    target = Index(tmp_path / "target", **signature_settings(url))
    import_signatures(target, url, progress=shares.append)
    assert (target.settings, stored(target)) == (source.settings, stored(source))
    assert (len(shares) > 2, shares[-1]) == (True, 1)


def test_other_programs_can_read_filter_and_join_files(tmp_path, exported):
    table = pq.read_table(exported)
    first, target = table.to_pylist()[0], Index(tmp_path / "target")
    assert (first["id"], first["id_is_int"], first["source"]) == ("7", True, "a.jsonl")
    assert Signature.from_bytes(first["signature"]) == target.sign(text(1))
    older = first | {"seen": datetime(1990, 1, 1, tzinfo=UTC), "source": "older"}
    pq.write_table(pa.Table.from_pylist([first, older], table.schema), tmp_path / "joined.parquet")
    assert import_signatures(target, tmp_path / "joined.parquet") == AddResult(1, skipped=1)
    assert target.get(7).source == "a.jsonl"


def test_an_export_overwrites_nothing_and_leaves_no_part(tmp_path, exported):
    def interrupt(share):
        raise KeyboardInterrupt

    index, before = Index(tmp_path / "source"), set(tmp_path.iterdir())
    with pytest.raises(SettingsError, match="exists"):
        export_signatures(index, exported)
    with pytest.raises(StorageError, match="No such file"):
        export_signatures(index, tmp_path / "absent" / "new.parquet")
    with pytest.raises(KeyboardInterrupt):
        export_signatures(index, tmp_path / "new.parquet", progress=interrupt)
    assert set(tmp_path.iterdir()) == before


def test_foreign_files_are_refused_before_anything_is_added(tmp_path, exported):
    table, target, bad = pq.read_table(exported), Index(tmp_path / "target"), tmp_path / "bad"
    newer = {"neardup-db": json.dumps({"format": 3})}
    for message, write in {
        "is not Parquet": lambda: bad.write_text('{"id": 1, "text": "one"}'),
        "damaged": lambda: bad.write_bytes(exported.read_bytes()[:-100]),
        "no exported signatures": lambda: pq.write_table(pa.table({"text": ["one"]}), bad),
        "lacks the columns seen": lambda: pq.write_table(table.drop_columns("seen"), bad),
        "newer neardup-db": lambda: pq.write_table(table.replace_schema_metadata(newer), bad),
    }.items():
        write()
        with pytest.raises(InputError, match=f"bad.*{message}"):
            import_signatures(target, [exported, bad])
    assert len(target) == 0


def test_a_flipped_bit_is_refused_or_harmless(tmp_path, exported):
    sound, chance, refused = exported.read_bytes(), random.Random(0), 0
    target, original = Index(tmp_path / "target"), stored(Index(tmp_path / "source"))
    for _ in range(150):
        data = bytearray(sound)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        exported.write_bytes(data)
        try:
            import_signatures(target, exported, prefer="theirs")
        except (InputError, SettingsError) as error:
            refused += exported.name in str(error)
        else:
            assert stored(target) == original
    assert refused > 75
