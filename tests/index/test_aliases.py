"""Aliases through the public calls. tests/model checks their rules at random."""

import json
from pathlib import Path

import pytest

from neardup_db import (
    Document,
    FormatError,
    Index,
    UsageError,
    check,
    dedupe,
    export_signatures,
    import_signatures,
)
from neardup_db.engine.format.tables import ALIASES, ORIGINAL
from neardup_db.store import folder
from tests.cli.commands import jsonl
from tests.engine.upkeep.test_repair import block_of, zero
from tests.texts import edited, text
from tools.stress.workload import audit_here

PAGE, OTHER = text(1), text(2)
MIRRORS = ["mirror", 7, "caf\udce9"]


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.setattr("neardup_db.engine.upkeep.check.audit_in_child", audit_here)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def index():
    with Index("index", aliases=True) as index:
        index.add("page", PAGE, seen=1)
        for number, id in enumerate(MIRRORS):
            index.add_if_new(id, edited(PAGE, seed=number), {"n": 1}, batch="b", seen=10 + number)
        yield index


def test_turned_away_ids_are_remembered_and_are_no_documents(index):
    assert (index.aliases("page"), index.get("page").aliases) == (MIRRORS, 3)
    assert [index.canonical(id) for id in ("7", "page", "unknown")] == ["page", "page", None]
    assert index.aliases("mirror") == index.aliases("unknown") == []
    assert (len(index), "mirror" in index, index.get("mirror")) == (1, False, None)


def test_a_mirror_takes_over_from_an_original_that_is_no_longer_seen(index):
    assert index.expire(before=11) == 1
    assert [index.canonical(id) for id in MIRRORS] == [None, None, None]
    assert index.add_if_new(7, edited(PAGE, seed=1)).status == "new"
    assert index.aliases(7) == MIRRORS[2:]


def test_aliases_follow_an_original_only_while_it_resembles_what_it_was(index):
    index.add("page", edited(PAGE, seed=9))
    assert index.aliases("page") == MIRRORS
    index.add("twin", PAGE)
    assert index.add_if_new("page", PAGE).match.id == "twin"
    assert index.aliases("twin") == [*MIRRORS, "page"]
    assert index.add_if_new("twin", OTHER).status == "updated"
    assert (index.aliases("twin"), index.canonical("mirror")) == ([], None)


def test_a_version_that_knows_no_aliases_refuses_the_index(tmp_path, monkeypatch):
    earlier, index = Index("plain"), Index("plain")
    index.add("page", PAGE)
    with index.transaction(), pytest.raises(UsageError, match="inside a transaction"):
        index.configure(aliases=True)
    assert index.stats().format == 1
    index.configure(aliases=True)
    index.add_if_new("mirror", PAGE)
    index.configure(aliases=False)
    index.add_if_new("forgotten", PAGE)
    index.compact()
    index.backup("copy")
    assert (index.stats().format, index.aliases("page")) == (2, ["mirror"])
    monkeypatch.setattr(folder, "FORMATS", range(1, 2))
    for use in (earlier.compact, lambda: Index("plain"), lambda: Index("copy")):
        with pytest.raises(FormatError, match="format 2"):
            use()


def exported(source, target, **options):
    export_signatures(source, "all.parquet")
    import_signatures(target, "all.parquet", **options)
    Path("all.parquet").unlink()


def merged(source, target, **options):
    target.merge(source, **options)


@pytest.mark.parametrize("carry", [merged, exported])
def test_aliases_are_carried_into_any_index(index, carry):
    index.add("alone", OTHER)
    target = Index("target")
    for _ in range(2):
        carry(index, target)
        assert list(target.turned_away()) == list(index.turned_away())
    target.delete("page")
    assert target.add_if_new("mirror", edited(PAGE, seed=0)).status == "new"
    assert (target.aliases("mirror"), target.stats().format) == (MIRRORS[1:], 2)
    assert target.check().ok


@pytest.mark.parametrize("carry", [merged, exported])
@pytest.mark.parametrize(("prefer", "winner"), [("newer", "page"), ("ours", "ours")])
def test_in_a_merge_a_document_beats_an_alias(index, carry, prefer, winner):
    index.add("changed", text(3), seen=1)
    index.add_if_new("copy of the old text", text(3))
    target = Index("target", aliases=True)
    target.add_many([("ours", OTHER), ("mirror", text(4)), ("changed", text(5))])
    target.add_many_if_new([Document(7, OTHER, seen=5), Document("page", OTHER)])
    carry(index, target, prefer=prefer)
    expected = {"mirror": "mirror", "page": "page", 7: winner, "copy of the old text": None}
    assert {id: target.canonical(id) for id in expected} == expected
    assert target.check().ok


def test_an_export_has_the_first_format_unless_there_are_aliases(index):
    parquet = pytest.importorskip("pyarrow.parquet")

    def format_of(name):
        export_signatures(index, name)
        return json.loads(parquet.read_schema(name).metadata[b"neardup-db"])["format"]

    assert format_of("with.parquet") == 2
    assert (index.delete_batch("b"), format_of("without.parquet")) == (0, 1)


def run_dump(name, rows):
    dedupe("dumps.ndb", jsonl(Path(f"{name}.jsonl"), rows), name, batch=name, aliases=True)
    with Index("dumps.ndb") as index:
        return {document.id: document.aliases for document in index.documents()}


def test_dedupe_counts_each_copy_once_across_dumps_that_reuse_ids():
    first = [(0, PAGE), (1, OTHER), (2, PAGE), (3, edited(PAGE)), (4, OTHER), (4, PAGE)]
    # The same document, a document's id, an alias's id twice, and an alias's for a survivor.
    second = [(0, PAGE), (1, PAGE), (2, OTHER), (2, edited(PAGE, seed=5)), (3, text(3))]
    assert run_dump("first", first) == run_dump("first", first) == {0: 3, 1: 1}
    for name, rows in [("second", second), ("first", first), ("second", second)]:
        assert run_dump(name, rows) == {0: 4, 1: 2, 3: 0}
    assert check("dumps.ndb").ok


@pytest.fixture
def large():
    with Index("large", aliases=True) as index:
        signatures = [index.sign(text(number)) for number in range(3)]
        index.add_many_if_new((f"page {number}", signatures[number % 3]) for number in range(9000))
        return index.path, list(index.turned_away())


def test_repair_keeps_aliases_or_counts_those_that_are_lost(large):
    path, aliases = large
    zero(path, block_of(16))
    (path / "CURRENT").unlink()
    assert check(path, repair=True).lost == ()
    with Index(path, readonly=True) as index:
        assert (list(index.turned_away()), index.stats().format) == (aliases, 2)
    zero(path, block_of(ALIASES.number))
    report, kept = check(path, repair=True), list(Index(path).turned_away())
    assert report.ok and set(kept) < set(aliases)
    assert report.lost[0] == f"{len(aliases) - len(kept):,} aliases are lost."


@pytest.mark.parametrize("problem", ["counts 4 aliases", "is an alias", "id of a document"])
def test_check_finds_aliases_that_break_the_rules(index, problem):
    def spoil(writer):
        rows = writer.transaction.read(ALIASES)
        if problem == "is an alias":
            rows.cells[1, ORIGINAL] = rows.keys[0]
        elif problem == "id of a document":
            rows.data[:4], rows.cells[0, -2] = list(b"page"), 8
        else:
            writer.manifest.aliases += 1
        writer.update(rows, ALIASES)

    index._database.write(spoil)
    assert problem in " ".join(index.check().problems)
