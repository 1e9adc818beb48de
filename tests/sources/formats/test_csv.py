"""Quotes in CSV and TSV, stray or not."""

import pytest

from neardup_db.sources import Reader, find_sources
from neardup_db.sources.formats import csv_cells
from tests.sources.support import pairs, read, rewrite, save, table


def warnings_of(path):
    reader = Reader(find_sources(path))
    return list(reader), [notice.message for notice in reader.notices]


@pytest.mark.parametrize("layout", ["{id}\t{text}", "{text}\t{id}", "{id}\t{text}\tx", "{text}"])
@pytest.mark.parametrize("last", [11, 900])
def test_stray_quotes_in_unquoted_tsv_swallow_no_rows(tmp_path, layout, last):
    texts = [f"row {n}" for n in range(1000)]
    texts[10], texts[last if "id" in layout else 900] = '"row 10', 'a screen of 27"'
    lines = [layout.format(id=n, text=text) + "\n" for n, text in enumerate(texts)]
    header = layout.format(id="id", text="text") + "\n"
    path = save(tmp_path / "a.tsv", header + "".join(lines))
    assert [row.content for row in read(path)] == texts
    assert rewrite(path, lambda number: number % 2).decode() == header + "".join(lines[::2])


def test_quoted_tsv_keeps_cells_that_look_like_rows(tmp_path):
    rows = [{"id": "a", "text": "x\ty\nz\tw"}, {"id": "b", "text": 'a "quote"'}]
    path = save(tmp_path / "a.tsv", table(rows, delimiter="\t"))
    assert pairs(path) == [(row["id"], row["text"]) for row in rows]


def test_in_csv_such_quotes_are_legal_and_get_a_warning(tmp_path):
    path = save(tmp_path / "a.csv", 'id,text\n1,a\n2,"b\n3,c\n4,27"\n5,e\n')
    rows, (warning,) = warnings_of(path)
    assert len(rows) == 3 and warning.startswith("lines 3 to 5 are read as one row")
    assert warnings_of(save(path, 'id,text\n1,"Dear Ann,\nit is late.\nBob"\n'))[1] == []


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_stray_quotes_in_every_row_take_linear_work(tmp_path, monkeypatch, name):
    data = "id,text\n" + '1","text\n' * 500
    path = save(tmp_path / name, data.replace(",", "\t") if name == "a.tsv" else data)
    taken, take = [], csv_cells._Lines.__next__
    monkeypatch.setattr(csv_cells._Lines, "__next__", lambda self: taken.append(1) or take(self))
    rejects = []
    assert len(read(path, rejects.append)) + len(rejects) == 500
    assert len(taken) < 10 * 500


@pytest.mark.parametrize("header", ['"Long\nname",text', '"a\r\nb\r\nc","te\nxt"'])
def test_a_line_break_in_the_header(tmp_path, header):
    path = save(tmp_path / "a.csv", f"Title\n{header}\n1,one\n2,two\n")
    assert [row.content for row in read(path)] == ["one", "two"]
    assert rewrite(path, lambda number: number == 2).decode() == f"Title\n{header}\n2,two\n"


def test_ids_that_a_spreadsheet_rounded(tmp_path):
    path = save(tmp_path / "a.csv", "id,text\n1.23457E+18,a\n1.23457E+18,b\n")
    (warning,) = warnings_of(path)[1]
    assert "--row-ids" in warning
