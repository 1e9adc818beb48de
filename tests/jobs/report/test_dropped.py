import gzip
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from selectolax.lexbor import LexborHTMLParser

from neardup_db import Index, InputError, dedupe, report
from tests.cli.commands import jsonl, run
from tests.texts import edited, exact_jaccard, text

ORIGINALS = [text(n, 200) for n in range(6)]
COPIES = [edited(ORIGINALS[n % 3], 1 + n % 2, n) for n in range(7)] + [ORIGINALS[0]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, texts, ids=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = [{"text": each} | ({"id": ids(n)} if ids else {}) for n, each in enumerate(texts)]
    jsonl(Path(name), rows)


def page():
    return LexborHTMLParser(Path("report.html").read_text(encoding="utf-8"))


def review(**arguments):
    with Index("i.ndb", readonly=True) as index:
        return report(index, "report.html", dropped="d.jsonl", **arguments)


def assert_true_pairs(count):
    """Each table marks the very words by which a copy differs from its original."""
    found = []
    for table in page().css(".pair"):
        added, removed = (" ".join(x.text() for x in table.css(tag)) for tag in ("ins", "del"))
        copy = next((each for each in COPIES if added and added.split()[0] in each), ORIGINALS[0])
        original = max(ORIGINALS, key=lambda each: exact_jaccard(each, copy))
        assert set(removed.split()) == set(original.split()) - set(copy.split())
        exact = float(table.css_first("caption").text().split()[-1])
        assert exact == pytest.approx(exact_jaccard(original, copy), abs=0.001)
        found.append(copy)
    assert len(set(found)) == count


@pytest.mark.parametrize("ids", [None, int, lambda n: "same"])
def test_rates_scores_groups_and_doubts(ids):
    write("in/a/part.jsonl", [*ORIGINALS, *COPIES[:2]], ids)
    write("in/b/part.jsonl", [*COPIES[2:], text(9)], ids)
    write("in/c.jsonl", [text(10)], ids)
    dedupe("i.ndb", ["in/a/part.jsonl", "in/b/part.jsonl", "in/c.jsonl"], "out", dropped="d.jsonl")
    lines = [json.loads(line) for line in Path("d.jsonl").read_text().splitlines()]
    # The run's paths were relative, and made ids hold them.
    totals = review(sources=Path("in").absolute())
    assert (totals.dropped, totals.rows, totals.groups, totals.compared) == (8, 16, 3, 8)
    assert [(each.dropped, each.rows) for each in totals.sources] == [(6, 7), (2, 8), (0, 1)]
    bars = [int(bar.attributes["title"].split()[-1]) for bar in page().css(".histogram div")]
    percents = Counter(int(line["similarity"] * 100) for line in lines)
    assert bars == [percents[at] for at in range(100 - len(bars), 100)] and sum(bars) == 7
    assert [size.text() for size in page().css(".group .size")] == ["4", "2", "2"]
    assert page().css_first(".group td").text().startswith(ORIGINALS[0][:300])
    assert_true_pairs(8)
    review(sources="in", examples=1)
    lowest = min(line["similarity"] for line in lines)
    assert float(page().css_first(".pair caption").text().split()[1]) == pytest.approx(lowest, 1e-2)


@pytest.mark.parametrize("ids", [None, int])
def test_survivors_of_an_earlier_run(ids):
    write("march/part.jsonl", [ORIGINALS[5], ORIGINALS[5], *ORIGINALS, text(7), text(8)], ids)
    write("april/part.jsonl", COPIES, ids)
    dedupe("i.ndb", "march", "out/march", batch="march")
    dedupe("i.ndb", "april", "out/april", batch="april", dropped="d.jsonl")
    for sources in ["april"], ["april", "march"]:
        assert review(sources=sources).sources[0].rate == 1
        assert_true_pairs(8)
    shutil.rmtree("march")
    assert "--against" in run("report", "i.ndb", "april", "--dropped", "d.jsonl").stderr
    assert review(sources="april", against="out/march").compared == 8
    assert_true_pairs(8)


def test_with_less_to_go_on():
    write("in.jsonl", ORIGINALS + COPIES, str)
    dedupe("i.ndb", "in.jsonl", "out", dropped="d.jsonl")
    assert "8 dropped rows of 14" in run("report", "in.jsonl", "--dropped", "d.jsonl").stderr
    assert_true_pairs(8)
    assert review(documents=enumerate(ORIGINALS + COPIES)).rows is None
    assert_true_pairs(8)
    packed = gzip.compress(Path("d.jsonl").read_bytes())
    assert "8 dropped rows, in 3 groups" in run("report", "--dropped", "-", input=packed).stderr
    assert "lack the dropped rows" in run("report", "i.ndb", "out", "--dropped", "d.jsonl").stderr
    write("in.jsonl", [*ORIGINALS, text(20), *COPIES[1:]], str)
    assert review(sources="in.jsonl").compared == 7
    assert "may not be those that were judged" in page().text()


def test_a_plain_report_does_not_claim_that_there_were_no_duplicates():
    write("in.jsonl", ORIGINALS + COPIES)
    dedupe("i.ndb", "in.jsonl", "out")
    assert "--dropped" in run("report", "i.ndb").stderr
    assert "duplicates" not in page().css_first(".totals").text()
    assert "--dropped" in page().css_first(".notice").text()
    run("add", "all.ndb", "in.jsonl")
    assert "--dropped" not in run("report", "all.ndb").stderr


def test_a_long_file_of_markup_gives_a_short_page_of_text():
    tag = "</td><script>\ud800</script>"
    line = {"id": tag, "similarity": 0.9, "row": 1}
    rows = (line | {"duplicate_of": f"{tag}{n % 7}", "source": f"{tag}{n}"} for n in range(3000))
    totals = report(None, "report.html", dropped=jsonl(Path("d.jsonl"), rows))
    assert (totals.dropped, totals.groups, len(totals.sources)) == (3000, 7, 3000)
    assert not page().css("script") and len(page().css("li")) == 7 * 51
    assert len(page().css(".counts td bdi")) == 1000


@pytest.mark.parametrize(
    "line, message",
    [
        ('{"id": 1, "text": "a"}', "line 2: .* no 'duplicate_of'"),
        ('{"id": 1, "duplicate_of": 2, "source": "a", "row": 1, "similarity": 7}', "no score"),
        ('{"id": 1, "duplicate_of": 2, "sou', "line 2: invalid JSON"),
        ("[1]", "line 2"),
    ],
)
def test_other_files_are_refused(line, message):
    Path("d.jsonl").write_text(f"\n{line}")
    with pytest.raises(InputError, match=message):
        report(None, "report.html", dropped="d.jsonl")


def test_an_empty_file_is_reviewed_and_never_overwritten():
    Path("d.jsonl").touch()
    assert report(None, "report.html", dropped="d.jsonl").dropped == 0
    with pytest.raises(InputError, match="overwrite"):
        report(None, "d.jsonl", dropped="d.jsonl")


@pytest.mark.parametrize("how", ["", "--threshold 0.8"])
def test_what_decontaminate_dropped(how):
    Path("test.csv").write_text("".join(f"{each}\n" for each in ["question", *ORIGINALS]))
    quote = ", ".join(ORIGINALS[4].upper().split()[50:65])
    write("train.jsonl", [text(30), *COPIES, f"{text(31, 900)} {quote} {text(32)}"])
    both = "train.jsonl --against test.csv --against-field question --dropped d.jsonl"
    run(*f"decontaminate {both} --out out {how}".split())
    said = run(*f"report {both}".split()).stderr
    assert f"{8 if how else 9} dropped rows of 10" in said and "Warning" not in said
    assert [cell.text() for cell in page().css(".counts bdi")] == ["train.jsonl", "test.csv"]
    if how:
        assert_true_pairs(8)
    else:
        marks = [mark.text() for mark in page().css_first(".pair").css("mark")]
        assert marks == [quote.lower().replace(",", ""), quote]
