"""What dedupe keeps, drops and writes."""

import gzip
import io
import json
import random
import sys

import pytest
from click.testing import CliRunner

from neardup_db import Index, InputError, ReadOnlyError, ReadOptions, SettingsError, dedupe
from neardup_db.cli import main
from neardup_db.engine.write import pipeline
from neardup_db.engine.write.verdicts import within
from tests.sources.formats.test_warc import archive
from tests.sources.support import TEXT_FORMATS, jsonl, pairs, parquet, save
from tests.texts import edited, exact_jaccard, text, words


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dump(path, *rows):
    """Each row is an (id, text) pair, or a text without an id."""
    rows = [{"text": r} if isinstance(r, str) else {"id": r[0], "text": r[1]} for r in rows]
    return save(path, jsonl(rows))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def ids(path):
    return [row["id"] for row in lines(path)]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def stored(path="index"):
    with Index(path, readonly=True) as index:
        return list(index)


def families(seed, count=300):
    """Texts that drift away from each other by small edits, so that chains are common."""
    rng, texts = random.Random(seed), []
    for number in range(count):
        fresh = not texts or rng.random() < 0.3
        parent = (
            text((seed, number).__repr__(), rng.randint(60, 140)) if fresh else rng.choice(texts)
        )
        texts.append(edited(parent, rng.randint(0, 2), number) + " more" * rng.randint(0, 1))
    return [(f"r{number}", each) for number, each in enumerate(texts)]


@pytest.mark.parametrize("keep", ["first", "longest"])
@pytest.mark.parametrize(("batch_rows", "candidates"), [(10**6, 10**6), (10**6, 200), (37, 10**6)])
def test_the_result_is_that_of_brute_force(tmp_path, monkeypatch, keep, batch_rows, candidates):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", batch_rows)
    monkeypatch.setattr(within, "_CANDIDATES_PER_STEP", candidates)
    rows, kept, expected = families(1, 150), [], {}
    for id, content in sorted(rows, key=lambda row: -len(row[1]) * (keep == "longest")):
        scores = ((other, exact_jaccard(content, theirs)) for other, theirs in kept)
        if match := next((each for each in scores if each[1] >= 0.8), None):
            expected[id] = (match[0], pytest.approx(match[1]))
        else:
            kept.append((id, content))
    dump(tmp_path / "a.jsonl", *rows[:90])
    dump(tmp_path / "b.jsonl", *rows[90:])
    summary = dedupe("index", "?.jsonl", "out", dropped="dropped", keep=keep, exact=True)
    dropped = lines(tmp_path / "dropped")
    assert {row["id"]: (row["duplicate_of"], row["similarity"]) for row in dropped} == expected
    assert pairs("out") == [row for row in rows if row[0] not in expected]
    assert stored() == [id for id, _ in kept]
    assert (summary.rows, summary.dropped) == (150, len(expected)) and len(expected) > 30


def test_a_chain_drops_only_its_middle(tmp_path):
    base = words(1, 300)
    a, b, c = (" ".join(base[start : start + 200]) for start in (0, 16, 32))
    assert exact_jaccard(a, b) > 0.84 and exact_jaccard(b, c) > 0.84 and exact_jaccard(a, c) < 0.73
    dedupe("index", dump(tmp_path / "a.jsonl", ("A", a), ("B", b), ("C", c)), "out", dropped="d")
    assert ids(tmp_path / "out/a.jsonl") == ["A", "C"]
    assert [(row["id"], row["duplicate_of"]) for row in lines(tmp_path / "d")] == [("B", "A")]


@pytest.mark.parametrize("keep", ["first", "longest"])
def test_earlier_survivors_stay_and_are_seen_again(tmp_path, keep):
    options = ReadOptions(meta_fields=("id",))
    march = dump(tmp_path / "march.jsonl", (1, text(1)))
    dedupe("index", march, "out", batch="march", keep=keep, options=options)
    april = dump(tmp_path / "april.jsonl", (2, text(1) + " longer"), (3, text(3)))
    dedupe("index", april, "out", dropped="d", batch="april", keep=keep)
    assert ids(tmp_path / "out/april.jsonl") == [3]
    assert [(row["id"], row["duplicate_of"]) for row in lines(tmp_path / "d")] == [(2, 1)]
    with Index("index") as index:
        first = index.get(1)
    assert (first.batch, first.meta, first.row) == ("march", {"id": 1}, 1)
    assert first.seen > first.added


@pytest.mark.parametrize("name", [*TEXT_FORMATS, "a.parquet"])
def test_each_format_is_written_with_every_column(tmp_path, name):
    make = TEXT_FORMATS.get(name, parquet)
    rows = [{"id": f"r{n}", "text": text(n // 2), "lang": f"l{n}"} for n in range(6)]
    dedupe("index", save(tmp_path / name, make(rows)), "out")
    meta = {"text_fields": ("text", "lang")}
    assert pairs(f"out/{name}", **meta) == pairs(
        save(tmp_path / "x" / name, make(rows[::2])), **meta
    )


def test_a_warc_file_is_judged_by_its_main_text_and_dates(tmp_path):
    pages = [f"<nav>{text(0, 80)}</nav><p>{text(n)}" for n in (1, 2)] + [f"<main>{text(1)}"]
    captures = [("200 OK", {"Content-Type": "text/html"}, page.encode()) for page in pages]
    save(tmp_path / "a.warc.gz", archive([*captures, ("404 No", {}, b"")], compress=True))
    assert dedupe("index", "a.warc.gz", "out").skipped_records == 1
    assert [id for id, _ in pairs("out")] == ["http://site.test/0", "http://site.test/1"]
    with Index("index") as index:
        assert index.get("http://site.test/0").seen.isoformat() == "2026-03-01T00:00:00+00:00"


def test_a_folder_is_copied_without_its_duplicates(tmp_path):
    given = {"a.txt": text(1), "sub/b.txt": text(1), "sub/c.txt": text(2), "d.bin": bytes(50)}
    for name, data in given.items():
        save(tmp_path / "docs" / name, data)
    save(tmp_path / "docs/clean/.keep", "")
    for _ in range(2):
        summary = dedupe("docs/index", "docs", "docs/clean", dropped="docs/dropped.jsonl")
        assert set(files(tmp_path / "docs/clean")) == {".keep", "a.txt", "sub/c.txt"}
        assert (summary.kept, summary.dropped, summary.skipped_files) == (2, 1, 1)


@pytest.mark.parametrize("keep", ["first", "longest"])
def test_repeated_rows_and_reused_ids(tmp_path, keep):
    rows = [(7, text(1, 130)), (7, text(1, 130)), (7, text(2)), (8, text(2)), (9, ""), (9, "?!")]
    path = dump(tmp_path / "a.jsonl", *rows)
    for _ in range(2):
        summary = dedupe("index", path, "out", dropped="d", keep=keep)
        assert pairs("out") == [rows[0], rows[2], rows[4], rows[5]]
        assert [(row["row"], row["duplicate_of"]) for row in lines(tmp_path / "d")] == [
            (2, 7),
            (4, 7),
        ]
        assert (summary.reused_ids, summary.empty) == (1, 2) and "reuse" in summary.warnings[0]
        assert stored() == [7, lines(tmp_path / "d")[1]["stored_as"]]
    later = dump(tmp_path / "b.jsonl", (7, text(3)), (1, text(1, 130)), (2, text(2)), (3, text(3)))
    dedupe("index", later, "out")
    assert pairs("out/b.jsonl") == [(7, text(3))]


def test_rows_without_ids(tmp_path):
    dump(tmp_path / "a.jsonl", text(1), text(2), text(1))
    dedupe("index", "a.jsonl", "out", dropped="d")
    assert stored() == ["a.jsonl:1", "a.jsonl:2"]
    assert lines(tmp_path / "d") == [
        {
            "id": "a.jsonl:3",
            "duplicate_of": "a.jsonl:1",
            "similarity": 1,
            "source": "a.jsonl",
            "row": 3,
        }
    ]


def test_a_flood_of_copies_costs_one_comparison_each(tmp_path, monkeypatch):
    from neardup_db.signing import Signer

    compared, score = [], Signer.score
    monkeypatch.setattr(
        Signer, "score", lambda s, a, i, b, j: compared.append(len(i)) or score(s, a, i, b, j)
    )
    page = text(1, 40)
    path = dump(tmp_path / "a.jsonl", *((n, f"{page} at {n % 50_000}") for n in range(100_000)))
    summary = dedupe("index", path, "out")
    assert summary.kept == 1 and sum(compared) < 200_000
    assert "100% of the rows were dropped" in summary.warnings[0]


def test_features(tmp_path):
    dump(tmp_path / "a.jsonl", ("a", [1, 2, 3]), ("b", [3, 2, 1]), ("c", {"x": 1}), ("d", [4]))
    with pytest.raises(InputError, match=r"a\.jsonl, line 3: .*weighted=True"):
        dedupe("index", "a.jsonl", "out", unit="feature")
    dedupe("index", "a.jsonl", "out", rejects="rejects")
    assert ids(tmp_path / "out/a.jsonl") == ["a", "d"]
    assert [row["line"] for row in lines(tmp_path / "rejects")] == [3]


def test_bad_rows_stop_the_run_or_are_set_aside(tmp_path):
    good = jsonl({"id": n, "text": text(n)} for n in range(3))
    save(tmp_path / "a.jsonl", good + "{oops\n" + jsonl([{"id": "x" * 70_000, "text": "x"}]))
    more = gzip.compress(jsonl([{"id": 5, "text": text(5)}]).encode())
    save(tmp_path / "b.jsonl.gz", more + more[:20])
    with pytest.raises(InputError, match=r"a\.jsonl, line 4: invalid JSON"):
        dedupe("index", "*.jsonl*", "out")
    assert files(tmp_path / "out") == {}
    summary = dedupe("index", "*.jsonl*", "out", rejects="rejects")
    assert [id for id, _ in pairs("out")] == stored() == [0, 1, 2, 5]
    places = [(row["source"], row["line"]) for row in lines(tmp_path / "rejects")]
    assert places == [("a.jsonl", 4), ("a.jsonl", 5), ("b.jsonl.gz", 2)] and summary.rejected == 3


@pytest.mark.parametrize(
    "targets",
    [
        {"out": "data"},
        {"out": "link"},
        {"out": "data/sub"},
        {"out": "out", "dropped": "data/a.jsonl"},
        {"out": "out", "rejects": "link/a.jsonl"},
        {"out": "out", "dropped": "out/a.jsonl"},
        {"out": "out", "dropped": "same", "rejects": "same"},
        {"out": "out", "dropped": "index/CURRENT"},
        {"out": "index/out"},
        {"out": "data/a.jsonl"},
    ],
    ids=str,
)
def test_nothing_overwrites_an_input_or_another_output(tmp_path, targets):
    dump(tmp_path / "data/a.jsonl", text(1), text(1))
    dump(tmp_path / "data/sub/a.jsonl", text(2))
    (tmp_path / "link").symlink_to("data")
    before = files(tmp_path)
    with pytest.raises(SettingsError):
        dedupe("index", "data", **targets)
    assert files(tmp_path) == before


def test_sources_with_one_name_do_not_collide_in_a_run_or_across_runs(tmp_path):
    for number, month in enumerate(["march", "april", "may", "june"]):
        dump(tmp_path / month / "part.jsonl", (month, text(number)))
    for _ in range(2):
        for sources in (["march", "april"], ["may"], ["june"]):
            dedupe("index", sources, "out")
        assert {name: json.loads(data)["id"] for name, data in files(tmp_path / "out").items()} == {
            "march/part.jsonl": "march",
            "april/part.jsonl": "april",
            "part.jsonl": "may",
            "june/part.jsonl": "june",
        }


def test_standard_input(tmp_path, monkeypatch):
    def run(*texts):
        data = gzip.compress(jsonl({"text": each} for each in texts).encode(), mtime=0)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        (path,) = dedupe("index", "-", "out").outputs
        return path.name, [content for _, content in pairs(path)]

    assert run(text(1), text(1)) == run(text(1), text(1)) == ("stdin.jsonl.gz", [text(1)])
    assert run(text(1), text(2)) == ("stdin-2.jsonl.gz", [text(2)])


@pytest.mark.parametrize("keep", ["first", "longest"])
def test_a_dry_run_gives_the_real_result_and_changes_no_index(tmp_path, monkeypatch, keep):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 40)
    rows = families(2, 200)
    for name, part in (("a.jsonl", rows[:100]), ("b.jsonl", rows[100:]), ("a.jsonl", rows[:100])):
        dump(tmp_path / name, *((number % 90, row[1]) for number, row in enumerate(part)))
        before = {
            name: data for name, data in files(tmp_path / "index").items() if "lock" not in name
        }
        dry = dedupe("index", name, "dry", dropped="dry/d", keep=keep, dry_run=True)
        assert before.items() <= files(tmp_path / "index").items()
        assert bool(before) == (tmp_path / "index").exists()
        real = dedupe("index", name, "real", dropped="real/d", keep=keep)
        assert files(tmp_path / "dry") == files(tmp_path / "real")
        assert dry.dropped == real.dropped > 10
    with Index("index", readonly=True) as index:
        assert dedupe(index, "a.jsonl", keep=keep, dry_run=True).kept == real.kept
        with pytest.raises(ReadOnlyError):
            dedupe(index, "a.jsonl", "out")


def test_the_verb(tmp_path):
    save(tmp_path / "a.csv", "key;body\n" + "".join(f"{n};{text(n // 8)}\n" for n in range(9)))

    def run(arguments):
        return CliRunner().invoke(main, ["dedupe", "index", "a.csv", *arguments.split()])

    assert run("").exit_code == 2
    wrong = run("--out out")
    assert wrong.exit_code == 1 and "'key', 'body'" in wrong.stderr
    assert not (tmp_path / "index").exists()
    result = run("--out out --id-field key --text-field body --dropped d --threshold 0.9")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "Kept 2 of 9 rows, and dropped 7 duplicates (77.8%)" in result.stderr
    assert "Warning: 78% of the rows" in result.stderr
    assert stored() == ["0", "8"] and len(lines(tmp_path / "d")) == 7


def test_dropped_rows_on_standard_output(tmp_path, capfd):
    dump(tmp_path / "a.jsonl", ("a", text(1)), ("b", text(1)))
    dedupe("index", "a.jsonl", dropped="/dev/stdout", dry_run=True)
    assert json.loads(capfd.readouterr().out)["duplicate_of"] == "a"
