"""Workbooks."""

import io
import zipfile
from datetime import datetime

import openpyxl
import pytest

from neardup_db.errors import InputError
from neardup_db.sources import Reader, find_sources
from tests.sources.support import PAIRS, ROWS, pairs, read, rewrite, save, xlsx


def test_each_sheet_with_the_field_is_read_and_every_sheet_is_written(tmp_path):
    more = [["Survey"], [], [" Text ", "ID"], ["one_x000D_", 7], [], [" Text ", "ID"], ["two"]]
    path = save(tmp_path / "a.xlsx", xlsx(ROWS, notes=[["About", 1]], more=more))
    reader = Reader(find_sources(path))
    assert [(row.id, row.content) for row in reader] == [*PAIRS, (7, "one\r"), (f"{path}:5", "two")]
    assert "'notes' lacks the text field" in reader.notices[0].message
    written = rewrite(path, lambda number: number in (1, 5))
    book = openpyxl.load_workbook(io.BytesIO(written))
    assert list(book["notes"].values) == [("About", 1)]
    assert [text for _, text in pairs(save(tmp_path / "unnamed", written))] == [PAIRS[0][1], "two"]
    assert {each.date_time[0] for each in zipfile.ZipFile(io.BytesIO(written)).infolist()} == {1980}


def test_values_styles_and_widths_stay(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["text", "n", "at"], ["gone"], ["=1+1", 0.25, datetime(2026, 3, 1, 12), "=B3*2"]):
        sheet.append(row)
    sheet["A3"].data_type, sheet["B3"].number_format = "s", "0%"
    sheet["A1"].font = openpyxl.styles.Font(bold=True)
    sheet.column_dimensions["A"].width = 80
    book.save(path := tmp_path / "a.xlsx")
    copy = openpyxl.load_workbook(io.BytesIO(rewrite(path, lambda number: number == 2))).active
    assert list(copy.values)[1:] == [("=1+1", 0.25, datetime(2026, 3, 1, 12), "=B2*2")]
    assert (copy["A2"].data_type, copy["B2"].number_format, copy["A1"].font.b) == ("s", "0%", True)
    assert copy.column_dimensions["A"].width == 80


def changed(data, change):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return out.getvalue()


def test_a_sheet_that_understates_its_size(tmp_path):
    data = changed(xlsx(ROWS), lambda xml: xml.replace(b'ref="A1:C4"', b'ref="A1:A1"'))
    assert pairs(save(tmp_path / "a.xlsx", data)) == PAIRS


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:99], lambda data: changed(data, lambda xml: xml[:-60])]
)
def test_a_damaged_workbook(tmp_path, spoil):
    with pytest.raises(InputError, match=r"a\.xlsx.*xlsx file"):
        read(save(tmp_path / "a.xlsx", spoil(xlsx(ROWS))))
