"""Tables that are read a stretch at a time, so that plain rows become blocks."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from neardup_db.arrays import Ints, Ragged
from neardup_db.errors import InputError
from neardup_db.sources.ahead import read_ahead
from neardup_db.sources.fields import id_of, meta_of, rank_of
from neardup_db.sources.formats.base import Piece
from neardup_db.sources.formats.tabular import Tabular
from neardup_db.sources.model import Block, Reject, Row
from neardup_db.sources.paths import MISSING, first_step, look_up, plain_name


class InStretches(Tabular):
    """A table whose texts can go from its buffers to the kernel without becoming objects.

    A block is only a faster way to the same rows. The start of the file, and any stretch with a
    fault or an unusual row, is read row by row.
    """

    @abstractmethod
    def stretches(self) -> Iterator[Any]:
        """The table in parts, each of whole rows."""

    @abstractmethod
    def pieces_in(self, stretch: Any) -> Iterator[Piece]: ...

    @abstractmethod
    def size_of(self, stretch: Any) -> int:
        """Its bytes in memory."""

    @abstractmethod
    def lift(self, stretch: Any) -> Any:
        """What `block_in` needs of a stretch's texts, or None. It may run ahead, on a thread."""

    @abstractmethod
    def block_in(self, stretch: Any, lifted: Any, before: int) -> tuple[Block | None, Any]:
        """The plain rows that start a stretch, which follow `before` rows, and any rest of it."""

    def pieces(self) -> Iterator[Piece]:
        for stretch in self.stretches():
            yield from self.pieces_in(stretch)

    def blocks(self, after: int) -> Iterator[Row | Block | Reject]:
        if not self.gives_blocks:
            yield from self.read(after)
            return
        stretches, number = self.stretches(), self.rows_before

        def counted(stretch: Any) -> Iterator[Piece]:
            nonlocal number
            for piece in self.pieces_in(stretch):
                number += piece.is_row
                yield piece

        def start() -> Iterator[Piece]:
            for stretch in stretches:
                yield from counted(stretch)
                if self.is_checked and number >= after:
                    return

        yield from self.rows_after(start(), after)
        coming = ((stretch, self.lift(stretch)) for stretch in stretches)
        # A source of no known size may never answer, and its thread could not be stopped.
        if self.source.size:
            coming = read_ahead(coming, lambda each: self.size_of(each[0]))
        with closing(coming):
            for stretch, lifted in coming:
                block, rest = None, stretch
                if lifted is not None:
                    block, rest = self.block_in(stretch, lifted, number)
                if block:
                    number += len(block)
                    yield block
                if rest is not None:
                    pieces = (self.parsed(piece) for piece in counted(rest) if piece.is_row)
                    yield from self.rows(pieces, number)

    @property
    def gives_blocks(self) -> bool:
        """Whether the text is one field as it stands, from which no other field is taken."""
        options, text = self.options, self.options.text_fields[0]
        others = (options.id_field, *options.meta_fields, options.rank_field or "")
        return (
            options.content == "text"
            and len(options.text_fields) == 1
            and not self.is_pipe
            and not first_step(text)[1]
            and all(plain_name(first_step(name)[0]) != plain_name(text) for name in others)
        )

    def block(
        self, texts: Ragged, others: list[dict[str, Any]], before: int, lines: Ints | None = None
    ) -> Block | None:
        """The rows with these texts and other fields, or None if one of them is bad."""
        options, label = self.options, self.source.label
        for fields in others if self.partitions else ():
            self.add_partitions(fields)
        try:
            ids = self._own_ids(others)
            metas = [meta_of(each, options) for each in others] if options.meta_fields else None
            ranks = [rank_of(each, options) for each in others] if options.rank_field else None
        except InputError:
            return None
        has_id = np.ones(len(ids), bool)
        if None in ids:
            has_id = np.array([each is not None for each in ids])
            numbered = enumerate(ids, before + 1)
            ids = [f"{label}:{number}" if each is None else each for number, each in numbered]
        return Block(ids, texts, metas, ranks, self.source, before + 1, lines, has_id)

    def _own_ids(self, others: list[dict[str, Any]]) -> list[Any]:
        if self.options.row_ids:
            return [None] * len(others)
        name = self.options.id_field
        values = [fields.get(name, MISSING) for fields in others]
        kinds = set(map(type, values))
        if kinds == {int} or (kinds == {str} and all(map(str.strip, values))):
            return values
        if kinds == {object} and look_up(dict.fromkeys(set().union(*others)), name) is MISSING:
            return [None] * len(others)
        return [id_of(look_up(fields, name)) for fields in others]
