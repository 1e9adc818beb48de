"""Excel workbooks, through openpyxl."""

import re
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, BinaryIO

from neardup_db.errors import InputError, NearDupError
from neardup_db.extras import require
from neardup_db.sources.annotations import COLUMNS, refuse_clash
from neardup_db.sources.formats.base import Keep, Piece
from neardup_db.sources.formats.containers import Budget
from neardup_db.sources.formats.csv import HEADER_LINES, with_features
from neardup_db.sources.formats.tabular import Tabular
from neardup_db.sources.model import DamageError, NoDocumentsError, ReadOptions, Source
from neardup_db.sources.paths import plain_name
from neardup_db.sources.streams import CHUNK, spooled

_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_WIDTH = re.compile(rb"<(?:\w+:)?col ([^>]*)>")
_ATTRIBUTE = re.compile(rb'(\w+)="([^"]*)"')
_STYLES = ("font", "fill", "border", "alignment", "protection", "number_format")
_PROPERTIES = "docProps/core.xml"
_EXACT_DIGITS = 15


@dataclass(frozen=True, slots=True)
class _Header:
    """The row of a sheet that names its columns."""

    line: int
    names: tuple[str, ...]


class Xlsx(Tabular):
    """A workbook. Its rows are those of each sheet that has the text field, below the header.

    Its copy has every sheet, with values, cell styles and column widths.
    """

    extension = ".xlsx"

    def __init__(self, source: Source, options: ReadOptions, file: BinaryIO) -> None:
        super().__init__(source, options, None)
        self._excel = require("openpyxl", "xlsx", "Reading xlsx")
        self._file = file
        with _reading():
            self._zip = zipfile.ZipFile(file)
            Budget(file.seek(0, 2)).spend(sum(info.file_size for info in self._zip.infolist()))
        self._book = self._load(data_only=True)

    def pieces(self) -> Iterator[Piece]:
        for sheet in self._book.worksheets:
            if header := self._headers.get(sheet.title):
                columns = self.find_columns(header.names, None)
                for line, row in enumerate(_rows(sheet, values_only=True), 1):
                    if _is_row(row, line, header):
                        cells = {name: row[at] for name, at in columns.items() if at < len(row)}
                        yield Piece(None, b"", dict.fromkeys(columns) | cells)
            elif any(map(any, islice(_rows(sheet, values_only=True), HEADER_LINES))):
                self.warn(f"the sheet {sheet.title!r} lacks the text field, and was not read")

    def fields(self, piece: Piece) -> dict[str, Any]:
        fields = {name: _unescaped(value) for name, value in piece.value.items()}
        if isinstance(own_id := fields.get(self.options.id_field), str):
            fields[self.options.id_field] = own_id.strip()
        return with_features(fields, self.options)

    def check_annotatable(self) -> None:
        super().check_annotatable()
        for header in self._headers.values():
            refuse_clash(self.source.label, header.names)

    def write(self, keep: Keep, out: BinaryIO) -> None:
        book = self._excel.Workbook(write_only=True)
        book.epoch, book.loaded_theme = self._book.epoch, self._book.loaded_theme
        self._styles: dict[Any, Any] = {}
        number = 0
        try:
            for sheet in self._book.worksheets:
                copy = book.create_sheet(sheet.title)
                copy.sheet_state = sheet.sheet_state
                number = self._copy_sheet(sheet, copy, number, keep)
        finally:
            self._save(book, out)

    @cached_property
    def _headers(self) -> dict[str, _Header]:
        """Those of the sheets that have the text field, or else the likeliest of any sheet."""
        wanted, headers, others = set(map(plain_name, self.options.text_fields)), {}, []
        for sheet in self._book.worksheets:
            for line, row in enumerate(islice(_rows(sheet, values_only=True), HEADER_LINES), 1):
                header = _Header(line, _names(row))
                if wanted.intersection(map(plain_name, header.names)):
                    headers[sheet.title] = header
                    break
                others.append((sheet.title, header))
        if not headers and any(any(header.names) for _, header in others):
            return dict([max(others, key=lambda pair: sum(map(bool, pair[1].names)))])
        return headers

    def _load(self, *, data_only: bool) -> Any:
        with _reading():
            book = self._excel.load_workbook(self._file, read_only=True, data_only=data_only)
        if not book.worksheets:
            raise NoDocumentsError("no sheet can be read; save it as an ordinary Excel workbook")
        # Some programs state a size that leaves rows out.
        for sheet in book.worksheets:
            sheet.reset_dimensions()
        return book

    def _copy_sheet(self, sheet: Any, copy: Any, number: int, keep: Keep) -> int:
        """`number` is that of the last row before the sheet. Returns that of its own last."""
        header, added = self._headers.get(sheet.title), self.annotations
        has_formulas = self._copy_layout(sheet, copy)
        formulas = _rows(self._load(data_only=False)[sheet.title]) if has_formulas else None
        # The added columns stand right of every cell, even of one with no name above it.
        width = max(map(len, _rows(sheet, values_only=True))) if header and added else 0
        written = 0
        for line, row in enumerate(_rows(sheet), 1):
            originals = next(formulas) if formulas else row
            more: tuple[Any, ...] = COLUMNS if header and line == header.line else ()
            if header and _is_row([cell.value for cell in row], line, header):
                if not keep(number := number + 1):
                    continue
                more = added.of(number) if added else ()
            written += 1
            cells = [
                self._copy_cell(copy, *pair, written) for pair in zip(row, originals, strict=True)
            ]
            if added and more:
                cells += [None] * (width - len(cells)) + [
                    self._new_cell(copy, each) for each in more
                ]
            copy.append(cells)
        return number

    def _copy_layout(self, sheet: Any, copy: Any) -> bool:
        """Copy the widths of the columns, which streaming skips. Tells whether it has formulas."""
        with _reading(), self._zip.open(sheet._worksheet_path) as xml:
            chunk = xml.read(CHUNK)
            for column in _WIDTH.findall(chunk.partition(b"sheetData")[0]):
                about = dict(_ATTRIBUTE.findall(column))
                first, last = int(about[b"min"]), int(about[b"max"])
                size = copy.column_dimensions[self._excel.utils.get_column_letter(first)]
                size.min, size.max, size.width = first, last, float(about.get(b"width", 0))
                size.hidden = about.get(b"hidden") in (b"1", b"true")
            while not _FORMULA.search(chunk):
                if not (more := xml.read(CHUNK)):
                    return False
                chunk = chunk[-20:] + more
        return True

    def _copy_cell(self, sheet: Any, cell: Any, original: Any, line: int) -> Any:
        """A formula becomes its value, as the rows that it names may be gone or have moved."""
        if not hasattr(cell, "style_array"):
            return None
        copy = self._excel.cell.WriteOnlyCell(sheet)
        if (style := self._styles.get(key := tuple(cell.style_array))) is None:
            for name in _STYLES:
                setattr(copy, name, getattr(cell, name))
            style = self._styles[key] = copy._style
        copy._style = style.__copy__()
        if cell.value is None and original.data_type == "f" and isinstance(original.value, str):
            # It was never calculated, so there is nothing else to write.
            translator = self._excel.formula.translate.Translator(original.value, cell.coordinate)
            copy.value = translator.translate_formula(row_delta=line - cell.row)
        else:
            _set(copy, cell.value, is_error=cell.data_type == "e")
        return copy

    def _new_cell(self, sheet: Any, value: Any) -> Any:
        if isinstance(value, int) and abs(value) >= 10**_EXACT_DIGITS:
            value = str(value)
        if isinstance(value, str):
            value = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        _set(cell := self._excel.cell.WriteOnlyCell(sheet), value)
        return cell

    def _save(self, book: Any, out: BinaryIO) -> None:
        """With no trace of the present time, so that the same rows give the same bytes."""
        book.properties.created = book.properties.modified = datetime(1980, 1, 1)
        with spooled(()) as file:
            self._excel.writer.excel.ExcelWriter(book, zipfile.ZipFile(file, "w")).save()
            with zipfile.ZipFile(file) as saved, zipfile.ZipFile(out, "w") as archive:
                for name in saved.namelist():
                    is_kept = name == _PROPERTIES and name in self._zip.namelist()
                    origin, info = self._zip if is_kept else saved, zipfile.ZipInfo(name)
                    info.compress_type = zipfile.ZIP_DEFLATED
                    info.file_size = origin.getinfo(name).file_size
                    with origin.open(name) as part, archive.open(info, "w") as member:
                        shutil.copyfileobj(part, member, CHUNK)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (NearDupError, MemoryError):
        raise
    except zipfile.BadZipFile as error:
        if "not a zip" in str(error):
            raise NoDocumentsError("not an xlsx file, or one that needs a password") from None
        raise DamageError(f"not a readable xlsx file ({error})") from None
    # openpyxl lets through whatever its parsers raise.
    except Exception as error:
        raise DamageError(f"not a readable xlsx file ({error or repr(error)})") from None


def _rows(sheet: Any, *, values_only: bool = False) -> Iterator[Any]:
    rows = iter(sheet.iter_rows(values_only=values_only))
    while True:
        some: list[Any] = []
        damage = None
        try:
            with _reading():
                some.extend(islice(rows, HEADER_LINES))
        except InputError as error:
            damage = error
        yield from some
        if damage:
            raise damage
        if not some:
            return


def _names(row: Any) -> tuple[str, ...]:
    return tuple("" if value is None else str(value).strip() for value in row)


def _is_row(values: Any, line: int, header: _Header) -> bool:
    names = _names(values)
    return line > header.line and any(names) and names != header.names


def _unescaped(value: Any) -> Any:
    """XML has no room for control characters, so Excel spells them out."""
    is_escaped = isinstance(value, str) and "_x00" in value
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value) if is_escaped else value


def _set(cell: Any, value: Any, *, is_error: bool = False) -> None:
    """openpyxl would cut a long text, take "=" for a formula, and round a number."""
    if isinstance(value, str):
        cell._value, cell.data_type = value, "e" if is_error else "s"
    elif type(value) in (int, float):
        cell._value, cell.data_type = repr(value), "n"
    else:
        cell.value = value
