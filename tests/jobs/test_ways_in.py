"""One contract for every way in which rows reach an index. The oracle is a dict."""

import json

import pytest

from neardup_db import (
    Document,
    Index,
    InputError,
    ReadOptions,
    add_files,
    add_on_dask,
    dedupe,
    export_signatures,
    import_signatures,
)
from neardup_db.bulk import pipeline
from tests.cli.commands import run
from tests.texts import text

OPTIONS = ReadOptions(meta_fields=("n",))
ROWS = [{"id": n if n % 2 else f"é{n}", "text": text(n, 30).split(), "n": n} for n in range(60)]
BAD = {
    "syntax": "{oops",
    "weights": json.dumps({"id": 2, "text": {"a": 1}, "n": 0}),
    "long id": json.dumps({"id": "x" * 70_000, "text": ["a"], "n": 0}),
    "metadata": json.dumps({"id": 2, "text": ["a"], "n": 2**70}),
}


def by_add_files(index, source, rejects, client):
    add_files(index, source, batch="b", rejects=rejects, options=OPTIONS)


def by_dask(index, source, rejects, client):
    add_on_dask(index, source, client(), batch="b", rejects=rejects, options=OPTIONS)


def by_dedupe(index, source, rejects, client, keep="first"):
    out = source.with_name("out")
    dedupe(index, source, out, batch="b", rejects=rejects, options=OPTIONS, keep=keep)


def by_dedupe_of_longest(*arguments):
    by_dedupe(*arguments, keep="longest")


def by_verb(index, source, rejects, client):
    flags = ["--batch=b", "--meta-field=n", *(["--rejects", rejects] if rejects else [])]
    fails = rejects is None and len(source.read_text().splitlines()) > len(ROWS)
    result = run("add", index.path, source, *flags, status=int(fails))
    if fails:
        raise InputError(result.stderr)


def by_add_many(index, source, rejects, client):
    rows = enumerate(map(json.loads, source.read_text().splitlines()), 1)
    index.add_many(
        (Document(r["id"], r["text"], {"n": r["n"]}, None, str(source), at) for at, r in rows), "b"
    )


def by_merge(index, source, rejects, client):
    with Index(source.with_name("other"), unit="feature") as other:
        by_add_files(other, source, rejects, client)
        index.merge(other)


def by_import(index, source, rejects, client):
    with Index(source.with_name("other"), unit="feature") as other:
        by_add_files(other, source, rejects, client)
        export = source.with_name(f"{len(index)}.parquet")
        export_signatures(other, export)
    import_signatures(index, export)


FROM_FILES = [by_add_files, by_verb, by_dask, by_dedupe, by_dedupe_of_longest]


@pytest.fixture
def enter(tmp_path, monkeypatch, request):
    """A function that takes lines in by some way, and the index that they go to."""
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 16)

    def enter(way, lines, rejects=None):
        (source := tmp_path / "in.jsonl").write_text("\n".join(lines))
        way(enter.index, source, rejects, lambda: request.getfixturevalue("client"))

    with Index(tmp_path / "index", unit="feature") as enter.index:
        yield enter


def assert_holds(index, rows, numbers):
    wanted = {
        row["id"]: (index.sign(row["text"]), {"n": row["n"]}, "b", "in.jsonl", number)
        for row, number in zip(rows, numbers, strict=True)
    }
    stored = map(index.get, index)
    assert {d.id: (d.signature, d.meta, d.batch, d.source[-8:], d.row) for d in stored} == wanted


@pytest.mark.parametrize("way", [*FROM_FILES, by_add_many, by_merge, by_import])
def test_every_row_is_stored_whole_and_a_second_run_changes_nothing(enter, way):
    for _ in range(2):
        enter(way, list(map(json.dumps, ROWS)))
        assert_holds(enter.index, ROWS, range(1, 61))


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("way", FROM_FILES)
def test_a_bad_row_stops_the_run_or_is_set_aside(enter, tmp_path, way, bad):
    good = list(map(json.dumps, ROWS))
    lines = [*good[:37], BAD[bad], BAD[bad], *good[37:], BAD[bad]]
    with pytest.raises(InputError, match=r"in\.jsonl, line 38: "):
        enter(way, lines)
    before = 0 if way is by_dedupe_of_longest else 37
    assert_holds(enter.index, ROWS[:before], range(1, before + 1))

    enter(way, lines, rejects := tmp_path / "rejects.jsonl")
    assert_holds(enter.index, ROWS, [*range(1, 38), *range(40, 63)])
    assert [json.loads(line)["line"] for line in rejects.read_text().splitlines()] == [38, 39, 63]
