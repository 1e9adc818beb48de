import re

import pytest
from selectolax.lexbor import LexborHTMLParser

from neardup_db import Document, Index, StorageError, report
from neardup_db.engine.query import survey
from tests.texts import edited, exact_jaccard, text

DOCUMENTS = {f"a{n}": text(n, 300) for n in range(40)}
DOCUMENTS |= {f"b{n}": edited(text(n, 300), 1 + n % 11, n) for n in range(40)}
DOCUMENTS |= {f"c{n}": text(n % 2, 300) for n in range(7)}


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "i.ndb") as index:
        yield index


def read(path):
    return LexborHTMLParser(path.read_text(encoding="utf-8"))


def test_totals_and_histogram_agree_with_the_index(index, tmp_path):
    index.add_many(DOCUMENTS.items())
    index.delete_many(["a0", "c1", "b5", "a7"])
    totals = report(index, tmp_path / "r.html")
    page, clusters = read(tmp_path / "r.html"), list(index.clusters())
    scores = [pair.similarity for pair in index.pairs()]
    expected = [83, len(scores), len(clusters), sum(len(c.members) - 1 for c in clusters)]
    assert [totals.documents, totals.pairs, totals.clusters, totals.duplicates] == expected
    assert [int(tile.text()) for tile in page.css(".totals b")] == expected
    bars = [bar.attributes["title"] for bar in page.css(".histogram .above")]
    assert len(bars) == 20
    for bar in bars:
        low, high, count = map(float, re.findall(r"[\d.]+", bar))
        assert count == sum(low <= score < high for score in scores)
    assert f"Another {scores.count(1)} pairs" in page.text()
    sizes = sorted((len(cluster.members) for cluster in clusters), reverse=True)
    assert [int(cell.text()) for cell in page.css("td.size")] == sizes[:10]


def test_pairs_on_both_sides_are_shown_with_their_differences(index, tmp_path):
    index.add_many(DOCUMENTS.items())
    totals = report(index, tmp_path / "r.html", iter(DOCUMENTS.items()), examples=4)
    tables = read(tmp_path / "r.html").css(".pair")
    assert totals.examples == totals.compared == 8
    assert [t.css_first("caption b").text() for t in tables] == ["match"] * 4 + ["no match"] * 4
    for table in tables:
        a, b = (DOCUMENTS[cell.text()] for cell in table.css("th"))
        exact = float(table.css_first("caption").text().split()[-1])
        assert exact == pytest.approx(exact_jaccard(a, b), abs=0.001)
        assert abs(exact - 0.8) < 0.1
        for tag, own, other in (("del", a, b), ("ins", b, a)):
            marked = " ".join(mark.text() for mark in table.css(tag)).split()
            assert set(marked) == set(own.split()) - set(other.split())


@pytest.mark.parametrize(
    "second, note", [([], "2 is not in the sources"), ([Document("2", "new")], "not the one")]
)
def test_a_missing_or_changed_text_is_not_compared(index, tmp_path, second, note):
    index.add_many([(1, text(1)), (2, edited(text(1)))])
    totals = report(index, tmp_path / "r.html", [("1", text(1)), *second])
    assert (totals.examples, totals.compared) == (1, 0)
    assert note in read(tmp_path / "r.html").text()


def test_markup_and_controls_stay_text(tmp_path):
    markup = "</td></table></title><script>alert(1)</script><img src=x onerror=\"a('b')\">&amp;"
    documents = [
        (markup, f"{markup} {text(1, 400)}"),
        ("\ud800\0\x1b\u202e", f"<style>*{{}}</style> {text(1, 400)} <!--\udc00"),
    ]
    with Index(tmp_path / "<iframe>.ndb") as index:
        index.add_many(documents)
        report(index, tmp_path / "r.html", documents)
    page = read(tmp_path / "r.html")
    assert not page.css("script, img, iframe, body style, [src], [href]")
    assert [cell.text() for cell in page.css(".pair th")] == [markup, r"\ud800\x00\x1b\u202e"]
    assert markup in page.css_first(".pair td").text()
    assert page.css_first("h1").text().endswith("<iframe>.ndb")


def test_many_copies_are_counted_without_listing_their_pairs(index, tmp_path):
    index.add_many((n, "404 not found") for n in range(100_000))
    totals = report(index, tmp_path / "r.html")
    assert (totals.pairs, totals.duplicates, totals.complete) == (4_999_950_000, 99_999, True)
    assert (tmp_path / "r.html").stat().st_size < 20_000


def test_a_count_that_is_cut_short_says_so(index, tmp_path, monkeypatch):
    monkeypatch.setattr(survey.Survey, "MAX_PAIRS", 10)
    index.add_many((n, edited(text(1), 1, n)) for n in range(300))
    assert not report(index, tmp_path / "r.html").complete
    assert "Counting stopped" in read(tmp_path / "r.html").text()


@pytest.mark.parametrize("threshold", [0.2, 0.875, 1])
def test_an_empty_index(tmp_path, threshold):
    with Index(tmp_path / "i", threshold=threshold) as index:
        assert report(index, tmp_path / "r.html", []).pairs == 0
        with pytest.raises(StorageError, match="existing folder"):
            report(index, tmp_path / "missing" / "r.html")
        with pytest.raises(StorageError, match="inside the index"):
            report(index, index.path / "CURRENT")
    assert "No two documents match" in read(tmp_path / "r.html").text()
