"""The one path from sources to signed batches, with rejects: for add, dedupe and the cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from neardup_db.arrays import Ints
from neardup_db.bulk import Batch, pipeline
from neardup_db.columns import Columns
from neardup_db.errors import InputError
from neardup_db.results import Document
from neardup_db.signing import Signer
from neardup_db.signing.html import Html, extract
from neardup_db.signing.html.processes import Extractor
from neardup_db.sources.model import Block, FileEnd, Notice, ReadOptions, Reject, Row, Source
from neardup_db.sources.reader import Reader

Item = Row | Block | Reject | FileEnd

# The columns of `Part.rows`. A source is named by its place in the run; no line is 0.
SOURCE, NUMBER, LINE, HAS_ID, LENGTH = range(5)


class Position(NamedTuple):
    """A place in a run: reading goes on with this source, after this row."""

    source: int = 0
    after: int = 0


@dataclass
class Tally:
    """How many rows were signed, and what was left out."""

    rows: int = 0
    rejected: int = 0
    skipped_files: int = 0
    skipped_records: int = 0
    notices: tuple[Notice, ...] = ()

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(slots=True)
class Part:
    """A stretch of the input, up to `end`: its sound rows signed, and all that was left out."""

    batch: Batch
    #: Where each document of the batch came from.
    rows: Ints
    rejects: list[Reject]
    files: list[FileEnd]
    end: Position
    #: The value of each document's `rank_field`, if the options name one.
    ranks: list[object] = field(default_factory=list)

    @classmethod
    def concatenate(cls, parts: Sequence[Part]) -> Part:
        return cls(
            Batch.concatenate([part.batch for part in parts]),
            np.concatenate([part.rows for part in parts]),
            [reject for part in parts for reject in part.rejects],
            [file for part in parts for file in part.files],
            parts[-1].end,
            [rank for part in parts for rank in part.ranks],
        )

    @property
    def tally(self) -> Tally:
        notices = tuple(notice for file in self.files for notice in file.notices)
        files = sum(notice.skipped for notice in notices)
        records = sum(file.skipped_records for file in self.files)
        return Tally(len(self.batch), len(self.rejects), files, records, notices)


@dataclass(frozen=True, slots=True)
class Intake:
    """How rows are read and signed. Unless `lenient`, the first bad row is an error.

    With `part_bytes`, the same start always gives the same parts, so a lost one can be made again.
    """

    options: ReadOptions
    lenient: bool
    label: str | None = None
    workers: int | None = None
    part_bytes: int | None = None
    #: Whether the LENGTH of every row is needed. In a block it costs a pass over the texts.
    lengths: bool = False

    def read(
        self,
        sources: Sequence[Source],
        start: Position = Position(),  # noqa: B008
        on_progress: Callable[[int], object] | None = None,
        *,
        blocks: bool = False,
    ) -> Iterator[Item]:
        """`on_progress` is told how many bytes of all the sources are read.

        With `blocks`, many rows may come as one Block, which `sign` takes as it lies.
        """
        before = sum(source.size or 0 for source in sources[: start.source])
        advance = on_progress and (lambda done: on_progress(before + done))
        reader = Reader(sources[start.source :], self.options, on_progress=advance)
        for item in (reader.blocks if blocks else reader.items)(start.after):
            if type(item) is not Row and not self.lenient and (reject := _reject_in(item)):
                raise reject.error()
            yield item

    def sign(
        self,
        signer: Signer,
        sources: Sequence[Source],
        items: Iterable[Item],
        origins: Sequence[str] | None = None,
    ) -> Iterator[tuple[Part, bool]]:
        """Parts, each with whether more follow. `origins` are stored in place of file names."""
        names = origins or [source.label for source in sources]
        places = {source.path: (at, names[at]) for at, source in enumerate(sources)}
        pieces = pipeline.cut(items, signer.settings, _content_of, self.part_bytes, _rows_in)
        if self.part_bytes:
            # Other tasks use a worker's other cores.
            pieces = ((piece, False) for piece, _ in pieces)

        def sign(piece: list[Item]) -> Part:
            rows = [item for item in piece if type(item) is Row and type(item.content) is Html]
            for row, text in zip(rows, pages.texts([row.content for row in rows]), strict=True):
                row.content = text
            return self._sign_piece(signer, places, piece)

        with Extractor(signer.settings, 1 if self.part_bytes else self.workers) as pages:
            yield from pipeline.signed_ahead(pieces, sign)

    def _sign_piece(
        self, signer: Signer, places: Mapping[str, tuple[int, str]], items: list[Item]
    ) -> Part:
        """Blocks are signed as they lie. If any row is at fault, they are taken apart."""
        if any(type(item) is Block for item in items):
            parts: list[Part] = []
            try:
                for are_blocks, some in groupby(items, lambda item: type(item) is Block):
                    if are_blocks:
                        parts += (self._sign_block(signer, places, block) for block in some)
                    else:
                        parts.append(self._sign(signer, places, 0, list(some)))
                return Part.concatenate(parts)
            except InputError:
                # In place, as the error's position tells the pipeline which items to keep.
                items[:] = chain.from_iterable(
                    item.rows() if type(item) is Block else [item] for item in items
                )
        return self._sign(signer, places, 0, items)

    def _sign_block(
        self, signer: Signer, places: Mapping[str, tuple[int, str]], block: Any
    ) -> Part:
        at, origin = places[block.source.path]
        about = np.zeros((len(block), LENGTH + 1), np.int64)
        about[:, SOURCE], about[:, NUMBER], about[:, HAS_ID] = at, block.numbers, block.has_id
        about[:, LINE] = 0 if block.lines is None else block.lines
        about[:, LENGTH] = block.characters() if self.lengths else 0
        columns = Columns(block.ids, block.texts, origin, block.numbers, block.metas)
        batch = Batch.sign(signer, columns, self.label, self.workers)
        return Part(batch, about, [], [], Position(at, block.number), block.ranks or [])

    def _sign(
        self, signer: Signer, places: Mapping[str, tuple[int, str]], first: int, items: list[Item]
    ) -> Part:
        """A stretch that cannot be signed is halved, until the row at fault stands alone."""
        rows = [item for item in items if type(item) is Row]
        documents: list[Document] = []
        about: list[int] = []
        try:
            for row in rows:
                if isinstance(row.content, Html):
                    row.content = extract(row.content, signer.settings)
                at, origin = places[row.source.path]
                documents.append(
                    Document(row.id, row.content, row.meta, row.seen, origin, row.number)
                )
                about += (at, row.number, row.line or 0, row.has_id, len(row.content))
            batch = Batch.sign(signer, documents, self.label, self.workers)
        except InputError as fault:
            if not rows:
                raise
            if half := len(items) // 2:
                left = self._sign(signer, places, first, items[:half])
                return Part.concatenate(
                    [left, self._sign(signer, places, first + half, items[half:])]
                )
            reject = Reject(rows[0].source, rows[0].number, rows[0].line, fault)
            if self.lenient:
                return self._sign(signer, places, first, [reject])
            error = reject.error()
            error.position = first
            raise error from None
        others = [item for item in items if type(item) is not Row] if len(rows) < len(items) else []
        last, at = items[-1], places[items[-1].source.path][0]
        return Part(
            batch,
            np.array(about, np.int64).reshape(-1, LENGTH + 1),
            list(filter(None, map(_reject_in, others))),
            [item for item in others if isinstance(item, FileEnd)],
            Position(at + 1) if isinstance(last, FileEnd) else Position(at, last.number or 0),
            [row.rank for row in rows] if self.options.rank_field else [],
        )


def _reject_in(item: Item) -> Reject | None:
    return item.damage if isinstance(item, FileEnd) else item if isinstance(item, Reject) else None


def _rows_in(item: Item) -> int:
    return len(item) if type(item) is Block else 1


def _content_of(item: Item) -> object:
    if type(item) is Block:
        return item.texts.data
    return item.content if type(item) is Row else getattr(item, "raw", b"")
