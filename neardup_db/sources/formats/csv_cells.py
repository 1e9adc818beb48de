"""Splitting the lines of a CSV or TSV file into rows of cells, in spite of stray quotes."""

import csv
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from neardup_db.errors import InputError, LimitError
from neardup_db.sources.formats.base import Piece
from neardup_db.sources.model import MAX_ROW_BYTES, too_large

#: Each byte is one character in this codec, so cells are split before the encoding matters.
BYTES = "latin-1"
# With one column any line could be a row, so only a long quoted cell is in doubt.
_FEWEST_LINES_OF_ONE_COLUMN = 20
_UNCLOSED = "a double quote opens a cell and is never closed"
_GOES_ON = 'a quoted cell goes on after its closing quote; write a quote in it as ""'


class _Lines(Iterator[str]):
    """The lines that the csv module reads. It remembers those taken, and can take them back."""

    def __init__(self, lines: Iterator[bytes | None]) -> None:
        self._lines = lines
        self._returned: deque[bytes | None] = deque()
        self._failure = ""
        self.start_row()

    def start_row(self) -> None:
        self.taken: list[bytes | None] = []
        self._size = 0

    def __next__(self) -> str:
        # A quoted cell that runs into lines that were taken back would end as the last one did.
        # To find that out again for each row would take quadratic time.
        if self.taken and self._returned:
            raise csv.Error(self._failure)
        self.taken.append(line := self._returned.popleft() if self._returned else next(self._lines))
        self._size += len(line or b"")
        if line is None or self._size > MAX_ROW_BYTES:
            raise csv.Error(_UNCLOSED)
        return line.decode(BYTES)

    def return_all_but_first(self, failure: str) -> None:
        if len(self.taken) > 1:
            self._returned.extend(self.taken[1:])
            self._failure = failure
            del self.taken[1:]


class Splitter:
    """The rows below a header of `width` columns, which ends at `line`.

    Many programs write TSV with no quoting at all, so a quote in it may be a mere character.
    """

    def __init__(self, delimiter: str, width: int, line: int, warn: Callable[[str], None]) -> None:
        if csv.field_size_limit() < MAX_ROW_BYTES:
            csv.field_size_limit(MAX_ROW_BYTES)
        self._delimiter, self._width, self._warn = delimiter, width, warn
        self.line = line
        #: Whether a row was seen that only quoting explains.
        self._is_quoted = False

    def learn(self, head: list[bytes]) -> None:
        """See from the first lines whether the file quotes its cells."""
        trial = Splitter(self._delimiter, self._width, 0, lambda message: None)
        self._is_quoted = any(trial._is_quoted for _ in trial.rows(iter(head)))

    def rows(self, raw_lines: Iterator[bytes | None]) -> Iterator[Piece]:
        """Pieces whose values are lists of cells."""
        lines = _Lines(raw_lines)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        while True:
            lines.start_row()
            cells: list[str] = []
            fault: InputError | None = None
            try:
                cells = next(reader)
                if len(lines.taken) > 1 or len(cells) != self._width or not self._is_quoted:
                    self._check_quotes(cells, [line or b"" for line in lines.taken])
            except StopIteration:
                return
            except csv.Error as error:
                # A stray quote must not swallow the rows after it.
                is_unclosed = "end of data" in str(error) or str(error) == _UNCLOSED
                lines.return_all_but_first(failure := _UNCLOSED if is_unclosed else _GOES_ON)
                if (first := lines.taken[0]) is None:
                    fault = too_large()
                elif self._delimiter == "\t" and self._is_row(first):
                    cells = first.decode(BYTES).rstrip("\r\n").split("\t")
                else:
                    fault = InputError(failure)
            except MemoryError:
                lines.return_all_but_first(_UNCLOSED)
                fault = LimitError("the row does not fit in memory")
            start, self.line = self.line + 1, self.line + len(lines.taken)
            yield Piece(start, b"".join(filter(None, lines.taken)), cells, fault)

    def _check_quotes(self, cells: list[str], lines: list[bytes]) -> None:
        """Raise csv.Error if the quotes that made these lines one row are stray ones."""
        fits, is_tsv = len(cells) == self._width, self._delimiter == "\t"
        if len(lines) == 1:
            if is_tsv and not fits and self._is_row(lines[0]):
                raise csv.Error(_UNCLOSED)
            if fits and b'"' in lines[0] and not self._is_quoted:
                escapes = lines[0].count(b'""') and not any('""' in cell for cell in cells)
                self._is_quoted = bool(escapes) or not self._is_row(lines[0])
        elif not self._are_rows(lines):
            self._is_quoted |= fits
        elif not fits or (is_tsv and not self._is_quoted):
            raise csv.Error(_UNCLOSED)
        elif len(lines) > 2 or not self._is_quoted:
            self._warn(
                f"lines {self.line + 1} to {self.line + len(lines)} are read as one row, though "
                "each could be a row of its own; if they are, a double quote in the first is stray"
            )

    def _is_row(self, line: bytes) -> bool:
        return line.count(self._delimiter.encode()) + 1 == self._width

    def _are_rows(self, lines: list[bytes]) -> bool:
        """Whether the first, the last and most of the lines could each be a row."""
        if self._width == 1:
            return len(lines) >= _FEWEST_LINES_OF_ONE_COLUMN and all(map(bytes.strip, lines))
        fit = [self._is_row(line) for line in lines if line.strip()]
        return fit[0] and fit[-1] and 2 * sum(fit) > len(fit)


def first_cells(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that starts at the first of `lines`, and how many lines it has."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        return next(reader), reader.line_num
    return next(csv.reader(lines[:1], delimiter=delimiter, skipinitialspace=True)), 1
