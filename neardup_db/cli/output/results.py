"""Results on standard output, streamed in the format that the user chose."""

import errno
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Self

from neardup_db.cli.output import formats
from neardup_db.cli.output.formats import Row
from neardup_db.cli.output.progress import erase_bar
from neardup_db.cli.output.table import Table

FORMATS = ("table", "jsonl", "csv", "tsv")

_ROWS_PER_WRITE = 4096


def chosen_format(format: str | None) -> str:
    return format or ("table" if _on_terminal() else "jsonl")


def write_rows(columns: Sequence[str], rows: Iterable[Row], format: str | None) -> int:
    """Write tuples in the order of `columns`, and give their number."""
    with Results(columns, format) as results:
        results.write(rows)
    return results.count


def write_object(fields: Mapping[str, Any], format: str | None) -> None:
    """One row, which a table shows as a list of names and values."""
    if chosen_format(format) == "table":
        write_text("".join(Table.of_fields(fields)))
    else:
        write_rows(list(fields), [tuple(fields.values())], format)


def write_text(text: str) -> None:
    """Write text as it is, and flush. Pass what users wrote through `printable` first."""
    if not text:
        return
    if sys.stdout is None:
        raise BrokenPipeError(errno.EPIPE, "Standard output is closed")
    if on_terminal := _on_terminal():
        erase_bar()
    encoding = sys.stdout.encoding if on_terminal else "utf-8"
    rest = memoryview(text.encode(encoding, "backslashreplace"))
    try:
        # Under `python -u` the stream is raw, and may take only a part.
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OSError(error.errno, f"Cannot write the results: {error.strerror}") from error


class Results:
    """Rows that come a few at a time. All have been written when the block ends.

    The last column may be `optional`: JSON Lines and tables leave it out where it is None.
    """

    def __init__(
        self, columns: Sequence[str], format: str | None, *, optional: bool = False
    ) -> None:
        self.count = 0
        self._format = chosen_format(format)
        self._held: list[Row] = []
        self._header = ""
        self._encode: Callable[[Sequence[Row]], str]
        if self._format == "table":
            self._encode = Table(columns, optional=optional, fit=_on_terminal()).lines
        elif self._format == "jsonl":
            self._encode = lambda rows: formats.json_lines(columns, rows, optional=optional)
        else:
            delimiter = "," if self._format == "csv" else "\t"
            self._encode = lambda rows: formats.delimited(rows, delimiter)
            self._header = self._encode([tuple(columns)])

    def write(self, rows: Iterable[Row]) -> None:
        remaining = iter(rows)
        while part := list(islice(remaining, _ROWS_PER_WRITE)):
            self.count += len(part)
            self._held += part
            # A table waits for enough rows to choose the widths of its columns.
            if self._format != "table" or self.count >= _ROWS_PER_WRITE:
                self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None or (self._held and issubclass(kind, Exception)):
            self.flush()

    def flush(self) -> None:
        rows, header = self._held, self._header
        self._held, self._header = [], ""
        write_text(header + (self._encode(rows) if rows else ""))


def _on_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()
