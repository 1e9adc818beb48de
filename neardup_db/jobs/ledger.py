"""A record of the rows of one run, to name the place of any row and to find repeated ids.

A long run keeps it in temporary files, so that memory does not grow with the input.
"""

import json
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from neardup_db.results import Id
from neardup_db.sources import Row

_ROWS_PER_PAGE = 1 << 14
_HASHES_PER_PASS = 1 << 23
_BYTES_IN_MEMORY = 16 << 20


@dataclass(frozen=True)
class Entry:
    id: Id
    place: str


class Ledger:
    def __init__(self) -> None:
        self._hashes = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._pages = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._page_starts: list[int] = []
        self._ids: list[Id] = []
        self._lines: list[int] = []
        # The label of each source, by its first row on this page.
        self._labels: dict[int, str] = {}
        self._source: object = None

    def note(self, row: Row) -> None:
        if row.source is not self._source:
            self._source, self._labels[len(self._ids)] = row.source, row.source.label
        self._ids.append(row.id)
        self._lines.append(row.line or -row.number)
        if len(self._ids) == _ROWS_PER_PAGE:
            self._turn_page()

    def __len__(self) -> int:
        return len(self._page_starts) * _ROWS_PER_PAGE + len(self._ids)

    def __getitem__(self, position: int) -> Entry:
        page, at = divmod(position, _ROWS_PER_PAGE)
        ids, lines, labels = self._page(page)
        label = [label for first, label in labels if first <= at][-1]
        where = f"line {lines[at]}" if lines[at] > 0 else f"row {-lines[at]}"
        return Entry(ids[at], label if ids[at] == label else f"{label}, {where}")

    def repeats(self) -> tuple[int, Entry, Entry] | None:
        """How many rows have the id of an earlier one; the first such row's original, and it."""
        passes = 1 + len(self) // _HASHES_PER_PASS
        count, first = 0, (len(self), 0)
        for residue in range(passes):
            hashes, positions = self._share(residue, passes)
            order = hashes.argsort(kind="stable")
            hashes, positions = hashes[order], positions[order]
            if len(again := np.flatnonzero(hashes[1:] == hashes[:-1])):
                count += len(again)
                at = again[positions[again + 1].argmin()]
                first = min(first, (int(positions[at + 1]), int(positions[at])))
        return (count, self[first[1]], self[first[0]]) if count else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._hashes.close()
        self._pages.close()

    def _open_page(self) -> list[Any]:
        return [self._ids, self._lines, list(self._labels.items())]

    def _open_hashes(self) -> NDArray[np.int64]:
        # 7 and "7" name one document.
        return np.fromiter(map(hash, map(str, self._ids)), np.int64, len(self._ids))

    def _turn_page(self) -> None:
        self._hashes.seek(0, 2)
        self._hashes.write(self._open_hashes().tobytes())
        start = self._pages.seek(0, 2)
        self._pages.write(json.dumps(self._open_page()).encode() + b"\n")
        self._page_starts.append(start)
        self._ids, self._lines, self._labels, self._source = [], [], {}, None

    def _page(self, page: int) -> Any:
        if page == len(self._page_starts):
            return self._open_page()
        self._pages.seek(self._page_starts[page])
        return json.loads(self._pages.readline())

    def _share(self, residue: int, passes: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The hashes of one pass, and the positions of their rows."""
        self._hashes.seek(0)
        hashes, positions = [], []
        for start in range(0, len(self) + 1, _ROWS_PER_PAGE):
            stored = self._hashes.read(8 * _ROWS_PER_PAGE)
            page = np.frombuffer(stored, np.int64) if stored else self._open_hashes()
            chosen = np.flatnonzero(page % passes == residue)
            hashes.append(page[chosen])
            positions.append(chosen + start)
        return np.concatenate(hashes), np.concatenate(positions)
