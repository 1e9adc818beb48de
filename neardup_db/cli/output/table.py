"""Rows as aligned columns, for people to read."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from neardup_db.cli.output.formats import Row, to_json
from neardup_db.cli.output.text import display_width, printable

_GAP = "  "
# One very long id does not push every other row off the screen.
_WIDEST_PADDING = 100


class Table:
    """Rows as aligned text. The first fix the widths, and a list takes a line for each item.

    To `fit` a terminal, a folder that all paths share is named once, above the table.
    """

    def __init__(self, columns: Sequence[str], *, optional: bool, fit: bool) -> None:
        self._columns = list(columns)
        self._optional, self._fit = optional, fit
        self._widths: list[int] = []
        self._is_number: list[bool] = []
        self._folder = ""

    @staticmethod
    def of_fields(fields: Mapping[str, Any]) -> Iterator[str]:
        width = max(map(display_width, map(printable, fields)), default=0)
        for name, value in fields.items():
            label = printable(name)
            for text in _texts(value):
                yield f"{_padded(label, width)}{_GAP}{text}".rstrip() + "\n"
                label = ""

    def lines(self, rows: Sequence[Row]) -> str:
        lines = [line for row in rows for line in self._cells(row)]
        heading = "" if self._widths else self._lay_out(rows, lines)
        return heading + "".join(map(self._line, lines))

    def _cells(self, row: Row) -> Iterator[list[str]]:
        if self._optional and row[-1] is not None:
            row = (*row[:-1], to_json(row[-1]))
        cells = [_texts(value) for value in row]
        for at in range(max(map(len, cells))):
            yield [texts[at] if at < len(texts) else "" for texts in cells]

    def _lay_out(self, rows: Sequence[Row], lines: list[list[str]]) -> str:
        names = list(self._columns)
        if self._optional and all(row[-1] is None for row in rows):
            names[-1] = ""
        self._is_number = [
            all(isinstance(value, int | float) for value in column)
            for column in zip(*rows, strict=True)
        ]
        self._measure([names, *lines])
        heading = ""
        width = sum(self._widths) + len(_GAP) * (len(names) - 1)
        if self._fit and width > shutil.get_terminal_size().columns:
            paths = [text for line in lines for text in line if "/" in text]
            if len(folder := _shared_folder(paths)) > 8:
                self._folder, heading = folder + "/", f"... stands for {folder}\n\n"
                self._measure([names, *lines])
        rules = ["-" * width * bool(name) for name, width in zip(names, self._widths, strict=True)]
        return heading + self._line(names) + self._line(rules)

    def _measure(self, lines: list[list[str]]) -> None:
        self._widths = [
            min(max(display_width(self._short(text)) for text in column), _WIDEST_PADDING)
            for column in zip(*lines, strict=True)
        ]

    def _short(self, text: str) -> str:
        if self._folder and text.startswith(self._folder):
            return f".../{text.removeprefix(self._folder)}"
        return text

    def _line(self, cells: list[str]) -> str:
        padded = (
            text.rjust(width) if is_number else _padded(self._short(text), width)
            for text, width, is_number in zip(cells, self._widths, self._is_number, strict=True)
        )
        return _GAP.join(padded).rstrip() + "\n"


def _padded(text: str, width: int) -> str:
    return text + " " * (width - display_width(text))


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in value] or [""] if isinstance(value, list) else [_text(value)]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else printable(value if isinstance(value, str) else to_json(value))


def _shared_folder(paths: list[str]) -> str:
    levels = zip(*(path.split("/")[:-1] for path in set(paths)), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
