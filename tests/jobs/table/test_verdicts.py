"""Which rows `dedupe_table` drops, against exact Jaccard and against `dedupe`."""

import datetime as dt
import json
import random
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from neardup_db import Index, ReadOptions, SettingsError, dedupe, dedupe_table
from neardup_db.engine.write.verdicts import confirmed
from neardup_db.jobs.table import exact, indexed, nested
from neardup_db.sources.fields import content_of
from tests.texts import edited, exact_jaccard, text
from tools.bench.crowds import family, near_copy

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*share a passage")


def versions(seed):
    """Chains of edits, whose similarities lie all around the threshold."""
    chance, texts = random.Random(seed), [text(at) for at in range(25)]
    for at in range(150):
        texts.append(edited(chance.choice(texts), chance.randrange(4), at))
    return chance.sample(texts, len(texts))


def originals(texts, **options):
    result = dedupe_table(pa.table({"text": texts}), annotate=True, **options)
    return result["duplicate_of"].to_pylist(), result["similarity"].to_pylist()


@pytest.mark.parametrize("step", [5, 1000])
def test_each_drop_is_exact_and_for_a_kept_row(monkeypatch, step):
    monkeypatch.setattr(confirmed, "_ROWS_PER_STEP", step)
    monkeypatch.setattr(exact, "_BYTES_PER_STEP", 5000 * step)
    texts = versions(step)
    found, scores = originals(texts)
    for row, original in enumerate(found):
        if original is None:
            kept = (each for each, of in zip(texts[:row], found, strict=False) if of is None)
            assert all(exact_jaccard(each, texts[row]) < 0.84 for each in kept)
        else:
            assert original < row and found[original] is None
            assert scores[row] == exact_jaccard(texts[original], texts[row]) >= 0.8


def test_a_crowd_stays_whole_and_a_family_within_it_goes():
    pages, chance = family(200, 0.78, 300, 5).pages, random.Random(0)
    found, _ = originals([*pages, *(near_copy(pages[150], chance) for _ in range(60))])
    assert found == [None] * 200 + [150] * 60


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3, 3],
        [1.5, float("nan"), 2.5, 2.5],
        ["9", "", "10", "10"],
        ["a", None, "b", "b"],
        [Decimal(1), None, Decimal(2), Decimal(2)],
        [dt.date(2020, 1, 1), None, dt.date(2021, 1, 1), dt.date(2021, 1, 1)],
        [dt.datetime(2020, 1, 1, at, tzinfo=dt.UTC) if at else None for at in (1, 0, 2, 2)],
        [False, None, True, True],
    ],
)
def test_keep_takes_the_best_and_of_equals_the_first(values):
    rows = {"text": [text(0)] * 4, "row": range(4), "rank": values}
    table = pa.table(rows | {"meta": [{"rank": each} for each in values]})
    for data in table, table.to_pandas(), pd.DataFrame(rows, dtype=object):
        assert list(pa.array(dedupe_table(data, keep="max:rank")["row"]).to_pylist()) == [2]
    assert dedupe_table(table, keep="min:meta.rank")["row"].to_pylist() == [0]


def test_longest_counts_characters():
    texts = [text(0), text(0) + " 語語", text(0) + " abc"]
    assert originals(texts, keep="longest")[0] == [2, 2, None]


@pytest.mark.parametrize(
    "paths",
    [
        ["messages.content"],
        ["messages[role=user].content", "about.title"],
        ["title", "messages[role!=user].-1.content", "tags"],
        ["messages.1.content", "tags[0]"],
    ],
)
def test_paths_give_the_texts_that_files_do(paths):
    chance = random.Random(0)

    def some(make):
        return chance.choice([None, *([make() for _ in range(count)] for count in range(4))])

    def word():
        return chance.choice([None, "", "a b", "é", "c"])

    def message():
        return chance.choice([{"role": role, "content": word()} for role in ("user", "bot", None)])

    rows = [
        {"title": word(), "about": chance.choice([None, {"title": word()}]), "tags": some(word)}
        | {"messages": some(message)}
        for _ in range(100)
    ]
    table = pa.Table.from_pylist(rows).slice(3)
    roots = [nested.enter(path, tuple(table.column_names)) for path in paths]
    found = nested.texts([(table.column(at), rest) for at, rest in roots]).to_pylist()
    assert found == [content_of(row, ReadOptions(text_fields=tuple(paths))) for row in rows[3:]]


def test_chats_are_compared_by_the_turns_that_are_chosen():
    def chat(question, answer):
        return [{"role": "user", "content": question}, {"role": "bot", "content": answer}]

    table = pa.table({"messages": [chat(text(0), text(1)), chat(text(0), text(2))]})
    for data in table, table.to_pandas():
        assert len(dedupe_table(data, "messages.content")) == 2
        assert len(dedupe_table(data, "messages[role=user].content")) == 1


def test_advice_comes_as_warnings():
    with pytest.warns(UserWarning, match="preset") as caught:
        dedupe_table(pa.table({"text": [text(at, 8) for at in range(20)]}))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("keep", ["first", "longest"])
def test_with_an_index_the_verdicts_are_those_of_dedupe(tmp_path, monkeypatch, keep):
    monkeypatch.setattr(indexed, "_ROWS_PER_COMMIT", 60)
    texts = [*family(40, 0.767, 300, 5).pages, *versions(0)]
    lines = (json.dumps({"id": at, "text": each}) + "\n" for at, each in enumerate(texts))
    (source := tmp_path / "rows.jsonl").write_text("".join(lines))
    dedupe(tmp_path / "files", source, dropped=tmp_path / "dropped", keep=keep, dry_run=True)
    dropped = map(json.loads, (tmp_path / "dropped").read_text().splitlines())
    expected = {line["id"]: line["duplicate_of"] for line in dropped}
    for _ in range(2):
        found, _ = originals(texts, index=tmp_path / "index", keep=keep)
        assert {at: of for at, of in enumerate(found) if of is not None} == expected


@pytest.mark.parametrize("id", [None, "id"])
def test_a_later_table_is_judged_against_earlier_ones_and_never_against_itself(tmp_path, id):
    index = Index(tmp_path / "index")
    march = pa.table({"id": ["a", "b", "c"], "text": [text(0), edited(text(0)), text(1)]})
    april = pa.table({"id": ["d", "e", "f"], "text": [text(0), text(2), edited(text(1))]})
    for _ in range(2):
        clean = dedupe_table(march, id=id, index=index)
        assert clean["id"].to_pylist() == ["a", "c"]
        assert dedupe_table(clean, id=id, index=index).equals(clean)
        result = dedupe_table(april, id=id, index=index, annotate=True, batch="april")
        assert result["duplicate_of"].to_pylist() == (["a", None, "c"] if id else [0, None, 2])
        assert result["cluster_size"].to_pylist() == [2, 1, 2]
    assert (len(index), index.batches()) == (3, {"april": 1})


def test_rows_with_ids_are_recognised_in_a_changed_table_unless_its_batch_is_new(tmp_path):
    options = {"id": "id", "index": tmp_path / "index"}
    dedupe_table(pa.table({"id": [1, 2], "text": [text(1), text(2)]}), **options)
    changed = pa.table({"id": [3, 2, 1], "text": [text(3), edited(text(2)), text(1)]})
    with pytest.warns(UserWarning, match="2 rows are kept"):
        assert dedupe_table(changed, **options).equals(changed)
    assert len(dedupe_table(changed.slice(1), batch="next", **options)) == 0


def test_no_row_is_dropped_for_one_that_an_interrupted_dedupe_never_wrote(tmp_path):
    def interrupt(stage, done, total):
        if stage == "write":
            raise KeyboardInterrupt

    (source := tmp_path / "rows.jsonl").write_text(json.dumps({"text": text(0)}))
    with pytest.raises(KeyboardInterrupt):
        dedupe(tmp_path / "index", source, tmp_path / "out", on_progress=interrupt)
    assert len(Index(tmp_path / "index")) == 1
    assert originals([text(0)], index=tmp_path / "index")[0] == [None]


def test_a_call_may_be_stricter_than_its_index(tmp_path):
    index, texts = Index(tmp_path / "index"), [text(0), edited(text(0))]
    assert originals(texts, index=index, threshold=0.99)[0] == [None, None]
    with pytest.raises(SettingsError, match="not looser"):
        originals(texts, index=index, threshold=0.5)
