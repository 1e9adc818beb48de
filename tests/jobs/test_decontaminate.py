"""`decontaminate`, against an oracle that compares every row with every item."""

import csv
import gzip
import json
import pickle
import random
from pathlib import Path

import pytest

from neardup_db import Index, InputError, ReadOptions, SettingsError, decontaminate
from neardup_db.jobs.decontaminate import judging
from neardup_db.jobs.decontaminate.overlap import Overlap
from neardup_db.jobs.decontaminate.reference import ReferenceFiles
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.settings import Settings
from tests.cli.commands import jsonl, run
from tests.texts import edited, exact_jaccard, text

# How each word may be written. The oracle sees only which word it is.
SPELLINGS = {
    "a": ["a", "A"],
    "strasse": ["Straße", "STRASSE"],
    "caf\xe9": ["caf\xe9", "Cafe\u0301"],
    "мир": ["мир", "МИР"],
    "日": ["日"],
    "42": ["42", "\uff14\uff12"],
}
QUESTION = text("question", 20)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return jsonl(Path(name), rows.items() if isinstance(rows, dict) else rows)


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def ids(name):
    return [row["id"] for row in lines(name)]


@pytest.fixture
def leak():
    write("test.jsonl", {"q": QUESTION})
    write("train.jsonl", {"clean": text(1), "leak": f"{text(2)} {QUESTION}", "copy": text(1)})


def holds(words, run):
    return f" {' '.join(run)} " in f" {' '.join(words)} "


@pytest.mark.parametrize(("seed", "ngram"), list(enumerate([13, 13, 13, 8, 6, 20])))
def test_it_agrees_with_brute_force(seed, ngram, monkeypatch):
    monkeypatch.setattr(judging, "_PIECE_BYTES", 3000)
    chance = random.Random(seed)

    def words(least, most):
        return chance.choices(list(SPELLINGS), k=chance.randint(least, most))

    def spelt(words):
        marks = [" ", ", ", "\n", " - "]
        return "".join(chance.choice(SPELLINGS[w]) + chance.choice(marks) for w in words)

    def overlaps(row, item):
        starts = range(max(len(item) - ngram + 1, 1))
        return any(holds(row, item[at : at + ngram]) for at in starts)

    items = {f"q{n}": words(5, 30) for n in range(30)}
    items |= {"twice": items["q0"], "part": items["q1"][2:] + words(3, 3)}
    files = {"a.jsonl": list(items)[:15], "b.jsonl": list(items)[15:]}
    rows = {}
    for n in range(120):
        item = chance.choice(list(items.values()))
        piece = item[chance.choice([0, 0, 1, 4]) :][: ngram + chance.choice([-1, 0, 9])]
        rows[f"r{n}"] = words(0, 20) + piece * (n % 3 > 0) + words(0, n % 2 * 20)
    for name, own in files.items():
        write(name, {id: spelt(items[id]) for id in own})
    write("train.jsonl", {id: spelt(row) for id, row in rows.items()})

    summary = decontaminate("train.jsonl", "out", list(files), ngram=ngram, dropped="hits.jsonl")

    hit = {id: {q for q, item in items.items() if overlaps(row, item)} for id, row in rows.items()}
    original = Path("train.jsonl").read_bytes().splitlines(keepends=True)
    kept = [line for line, id in zip(original, rows, strict=True) if not hit[id]]
    assert 20 < len(kept) < 100
    assert Path("out/train.jsonl").read_bytes() == b"".join(kept)
    assert (summary.kept, summary.dropped) == (len(kept), len(rows) - len(kept))
    assert ids("hits.jsonl") == [id for id in rows if hit[id]]
    for line in lines("hits.jsonl"):
        item, shared = line["duplicate_of"], line["shared"].split(" ")
        assert holds(rows[line["id"]], shared) and holds(items[item], shared)
        assert line["shared_words"] == len(shared) >= min(ngram, len(items[item]))
        assert files[line["against"]][line["against_row"] - 1] == item
        assert list(rows)[line["row"] - 1] == line["id"]
    for each, (name, own) in zip(summary.references, files.items(), strict=True):
        assert (each.reference, each.items) == (name, len(own))
        assert each.rows == sum(not found.isdisjoint(own) for found in hit.values())
        assert list(each.found) == [q for q in own if any(q in found for found in hit.values())]


def test_a_run_does_not_cross_from_one_item_to_the_next():
    write("test.jsonl", {"a": text("a", 14), "b": text("b", 14)})
    write("train.jsonl", {"r": " ".join(text("a", 14).split()[2:] + text("b", 14).split()[:12])})
    assert decontaminate("train.jsonl", None, "test.jsonl").dropped == 0


def test_the_item_named_is_the_one_that_shares_more_than_a_template():
    write("test.jsonl", {n: f"{text('prompt', 30)} {text(n, 5)}" for n in range(9)})
    write("train.jsonl", {"r": f"{text('prompt', 30)} {text(7, 5)}"})
    decontaminate("train.jsonl", None, "test.jsonl", dropped="hits.jsonl")
    assert [(e["duplicate_of"], e["shared_words"]) for e in lines("hits.jsonl")] == [(7, 35)]


def test_short_common_and_empty_items_are_named_and_can_be_ignored():
    notice = text("notice", 15)
    write("test.jsonl", {"tiny": "Yes.", "usual": notice, "blank": "?!", "rare": QUESTION})
    rows = [f"{text(n, 9)} {notice if n % 2 else 'yes'}" for n in range(20)]
    write("train.jsonl", enumerate([*rows, QUESTION]))
    _, empty, short, common = decontaminate("train.jsonl", None, "test.jsonl").warnings
    assert "blank of test.jsonl" in empty
    assert 'tiny of test.jsonl, "yes" in 10 rows' in short
    assert "usual of test.jsonl" in common and "rare" not in common
    assert decontaminate("train.jsonl", None, "test.jsonl", ignore=["yes", notice]).dropped == 1


@pytest.mark.parametrize("threshold", [None, 0.8])
@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"text": "..."}\n{"text": null}\n',
        b'{"question": "what"}\n',
        b'{"text": "what"}\n{broken\n',
        gzip.compress(b'{"text": "what"}\n' * 999)[:-20],
        b"\0\1\2\xff" * 99,
        None,
    ],
    ids=["empty", "no words", "other field", "bad row", "cut short", "binary", "missing"],
)
def test_a_useless_reference_is_an_error_even_beside_a_good_one(leak, content, threshold):
    if content is not None:
        Path("bad.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.jsonl"):
        against = ["test.jsonl", "bad.jsonl"]
        decontaminate("train.jsonl", "out", against, rejects="rejects", threshold=threshold)
    assert not Path("out").exists()


def test_an_empty_file_in_a_reference_folder_is_a_warning(leak):
    write("evals/a.jsonl", {"q": QUESTION})
    write("evals/b.jsonl", {})
    assert "evals/b.jsonl" in decontaminate("train.jsonl", None, "evals").warnings[0]


def test_each_reference_file_gives_the_fields_that_it_has(leak):
    write("evals/a.jsonl", [{"question": QUESTION}])
    Path("evals/b.csv").write_text(f"n,prompt\n1,{text(1, 13)}\n")
    summary = decontaminate("train.jsonl", None, "evals", against_field=["question", "prompt"])
    assert [each.rows for each in summary.references] == [1, 2]
    with pytest.raises(InputError, match="'promt'"):
        decontaminate("train.jsonl", None, "evals/a.jsonl", against_field=["question", "promt"])


def test_with_a_threshold_whole_rows_are_compared_exactly():
    items = {f"q{n}": text(n) for n in range(20)}
    rows = {f"r{n}": edited(text(n % 20), n % 6, n) for n in range(90)}
    rows["holds one"] = f"{text(0)} {text('more')}"
    write("test.jsonl", items)
    write("train.jsonl", rows)
    summary = decontaminate("train.jsonl", "out", "test.jsonl", threshold=0.8, dropped="hits")
    best = {id: max((exact_jaccard(r, i), q) for q, i in items.items()) for id, r in rows.items()}
    assert ids("out/train.jsonl") == [id for id in rows if best[id][0] < 0.8]
    assert all((e["similarity"], e["duplicate_of"]) == best[e["id"]] for e in lines("hits"))
    assert 0 < summary.references[0].rows == summary.dropped == len(lines("hits"))


def test_an_index_is_a_reference_for_whole_rows_and_stays_as_it_is(leak):
    with Index("seen") as index:
        with pytest.raises(InputError, match="empty"):
            decontaminate("train.jsonl", None, index, threshold=0.8)
        index.add("old", edited(text(1)))
    with pytest.raises(SettingsError, match="threshold"):
        decontaminate("train.jsonl", "out", "seen")
    summary = decontaminate("train.jsonl", "out", "seen", threshold=0.8, dropped="hits")
    assert ids("out/train.jsonl") == ["leak"]
    assert {(e["against"], e["duplicate_of"]) for e in lines("hits")} == {("seen", "old")}
    assert (summary.references[0].rows, summary.references[0].found) == (2, ("old",))
    with Index("seen") as index:
        assert len(index) == 1


def test_the_luckiest_of_an_indexs_crowd_is_no_hit():
    def page(n):
        return f"{text('template', 530)} {text(n, 74)}"  # Any two are 0.78 alike.

    with Index("seen") as index:
        index.add_many((n, page(n)) for n in range(200))
    write("train.jsonl", {n: page(n) for n in range(199, 260)})
    summary = decontaminate("train.jsonl", None, "seen", threshold=0.8)
    assert 199 in summary.references[0].found
    assert summary.dropped <= 3 and summary.crowded > 30


def test_a_bad_row_changes_no_output_unless_it_is_set_aside(leak):
    Path("more.jsonl").write_text('{"id": "x", "text": "fine"}\n{broken\n')
    with pytest.raises(InputError, match=r"more\.jsonl, line 2"):
        decontaminate(["train.jsonl", "more.jsonl"], "out", "test.jsonl")
    assert list(Path("out").iterdir()) == []
    summary = decontaminate(["train.jsonl", "more.jsonl"], "out", "test.jsonl", rejects="bad")
    assert (summary.kept, summary.dropped, summary.rejected) == (3, 1, 1)
    assert (ids("out/more.jsonl"), lines("bad")[0]["raw"]) == (["x"], "{broken")


def test_neither_inputs_nor_the_reference_nor_other_data_are_overwritten(leak):
    write("evals/train.jsonl", {"q": QUESTION})
    write("other/train.jsonl", {"o": text("other")})
    write("fields/train.jsonl", [{"body": "other"}])
    before = {path: path.read_bytes() for path in Path().rglob("*.jsonl")}
    for out, against, dropped in [
        (".", "test.jsonl", None),
        ("evals", "evals/train.jsonl", None),
        ("evals", "evals", None),
        ("out", "test.jsonl", "test.jsonl"),
        ("other", "test.jsonl", None),
        ("fields", "test.jsonl", None),
        ("out", "train.jsonl", None),
    ]:
        with pytest.raises(SettingsError):
            decontaminate("train.jsonl", out, against, dropped=dropped)
    assert {path: path.read_bytes() for path in Path().rglob("*.jsonl")} == before


def test_a_folder_is_cleaned_without_its_test_split_and_again_with_more(leak):
    write("data/test.jsonl", {"q": QUESTION})
    write("data/train.jsonl", {"a": text(1), "b": QUESTION, "c": text(3)})
    Path("data/page.html").write_text(f"<p>{QUESTION.replace(' ', ' <b></b>')}</p>")
    summary = decontaminate("data", "data/clean", "data/test.jsonl")
    assert summary.outputs == (Path("data/clean/train.jsonl"),)
    assert (summary.dropped, summary.skipped_files) == (2, 1)
    decontaminate("data", "data/clean", ["data/test.jsonl", write("more.jsonl", {"m": text(1)})])
    assert ids("data/clean/train.jsonl") == ["c"]


def test_tables_keep_their_format():
    parquet, arrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    parquet.write_table(
        arrow.table({"body": [text(1), QUESTION, None], "n": [1, 2, 3]}), "a.parquet"
    )
    Path("b.csv").write_text(f"body,n\n{QUESTION},1\nfine,2\n")
    write("test.jsonl", [{"body": QUESTION}])
    options = ReadOptions(text_fields=("body",))
    decontaminate(["a.parquet", "b.csv"], "out", "test.jsonl", options=options)
    assert parquet.read_table("out/a.parquet")["n"].to_pylist() == [1, 3]
    assert list(csv.reader(Path("out/b.csv").read_text().splitlines()))[1:] == [["fine", "2"]]


def test_a_matcher_can_be_sent_to_another_process(leak):
    files = ReferenceFiles.find(["test.jsonl"], ReadOptions(), Targets(None, None, None, None))
    matcher = pickle.loads(pickle.dumps(Overlap(files, Settings.create(width=13), 1)))
    assert {at: hit.item for at, hit in matcher.match(["no", QUESTION], 1)[0].items()} == {1: "q"}


@pytest.mark.parametrize(
    "given", [{"ngram": 0}, {"ngram": 5, "threshold": 0.5}, {"width": 3}, {"seed": 1}]
)
def test_settings_that_do_not_apply_are_refused(leak, given):
    with pytest.raises(SettingsError, match=next(iter(given))):
        decontaminate("train.jsonl", "out", "test.jsonl", **given)


def test_the_verb_reads_a_pipe_and_lines_of_items(leak):
    Path("items.txt").write_text(f"nothing like it\n{QUESTION}\n")
    given = "-", "--against", "items.txt", "--against-format", "lines", "--out", "out"
    said = run("decontaminate", *given, input=Path("train.jsonl").read_bytes()).stderr
    assert "items.txt: 1 row hit 1 of its 2 items." in said
    assert ids("out/stdin.jsonl") == ["clean", "copy"]
    assert (
        "--against-field"
        in run(
            "decontaminate", "train.jsonl", "--against", write("q.jsonl", [{"q": "a"}]), status=1
        ).stderr
    )
