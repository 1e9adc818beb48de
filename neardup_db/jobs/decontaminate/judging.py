"""Judging one source. It needs nothing of the others, so any process may do it."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple

from neardup_db.bulk import pipeline
from neardup_db.errors import InputError
from neardup_db.jobs import intake
from neardup_db.jobs.decontaminate.hits import Hit, Matcher, Tally
from neardup_db.jobs.intake import Intake, Item
from neardup_db.results import Id
from neardup_db.signing.html import Html, extract
from neardup_db.sources import Reader, Reject, Row, Source
from neardup_db.sources.model import Block, FileEnd
from neardup_db.sources.rejects import reject_line
from neardup_db.system import cores

_PIECE_BYTES = 8 << 20


class Verdicts(NamedTuple):
    """Which rows of a source its output leaves out, as compressed bits, and if it is damaged."""

    left_out: bytes
    damaged: bool

    def keep(self) -> Callable[[int], bool]:
        bits = zlib.decompress(self.left_out)
        end = 8 * len(bits)
        return lambda number: number >= end or not bits[number >> 3] >> (number & 7) & 1


@dataclass
class Counts:
    """What became of the rows of some sources."""

    read: intake.Tally = field(default_factory=intake.Tally)
    dropped: int = 0
    hits: Tally = field(default_factory=Tally)
    #: WARC records that may point into another file.
    revisits: int = 0

    def add(self, other: Counts) -> None:
        self.read += other.read
        self.dropped += other.dropped
        self.revisits += other.revisits
        self.hits.add(other.hits)


class _Piece(NamedTuple):
    """A stretch of a source, judged. A hit comes with its row's number and id."""

    hits: list[tuple[int, Id, Hit]]
    rejects: list[Reject]
    counts: Counts


def judge_source(
    matcher: Matcher,
    reading: Intake,
    source: Source,
    name: str,
    dropped: BinaryIO | None,
    rejects: BinaryIO | None,
    on_progress: Callable[[int], object] | None = None,
) -> tuple[Verdicts, Counts]:
    """Judge a source whose output has this `name`, and write its lines of the two reports."""
    items = Reader([source], reading.options, on_progress=on_progress).blocks()
    pieces = pipeline.cut(items, matcher.settings, _content_of, _PIECE_BYTES)
    bits, damaged, counts = bytearray(), False, Counts()
    for judged, _ in pipeline.signed_ahead(pieces, partial(_judge_all, matcher, reading)):
        for piece in judged:
            counts.add(piece.counts)
            numbers = [each[0] for each in piece.hits] + [each.number for each in piece.rejects]
            damaged |= None in numbers
            for number in filter(None, numbers):
                bits += bytes(max((number >> 3) + 1 - len(bits), 0))
                bits[number >> 3] |= 1 << (number & 7)
            if dropped:
                dropped.writelines(_dropped_line(name, *each) for each in piece.hits)
            if rejects:
                rejects.writelines(map(reject_line, piece.rejects))
    return Verdicts(zlib.compress(bits, 1), damaged), counts


def _judge_all(matcher: Matcher, reading: Intake, items: list[Item | Block]) -> list[_Piece]:
    """Each block is judged where it lies, and the single items between blocks together."""
    pieces = []
    for is_block, group in groupby(items, lambda item: type(item) is Block):
        alike: list[Any] = list(group)
        if is_block:
            pieces += [each for block in alike for each in _judge_block(matcher, reading, block)]
        else:
            pieces += _judge(matcher, reading, alike)
    return pieces


def _judge_block(matcher: Matcher, reading: Intake, block: Block) -> list[_Piece]:
    try:
        found, tally = matcher.match(block.texts, reading.workers or cores())
    except InputError:
        return _judge(matcher, reading, list(block.rows()))
    hits = [(block.first + at, block.ids[at], hit) for at, hit in found.items()]
    return [_Piece(hits, [], Counts(intake.Tally(len(block)), len(hits), tally))]


def _judge(matcher: Matcher, reading: Intake, items: list[Item]) -> list[_Piece]:
    """A stretch that cannot be judged is halved, until the row at fault stands alone."""
    rows = [item for item in items if type(item) is Row]
    try:
        for row in rows:
            if isinstance(row.content, Html):
                row.content = extract(row.content, matcher.settings)
        found, tally = matcher.match([row.content for row in rows], reading.workers or cores())
    except InputError as fault:
        if not rows:
            raise
        if half := len(items) // 2:
            return _judge(matcher, reading, items[:half]) + _judge(matcher, reading, items[half:])
        return _judge(
            matcher, reading, [Reject(rows[0].source, rows[0].number, rows[0].line, fault)]
        )
    others = [item for item in items if type(item) is not Row] if len(rows) < len(items) else []
    ends = [item for item in others if isinstance(item, FileEnd)]
    bad = [item for item in others if isinstance(item, Reject)]
    bad += [end.damage for end in ends if end.damage]
    if bad and not reading.lenient:
        raise bad[0].error() from None
    notices = tuple(notice for end in ends for notice in end.notices)
    skipped = sum(notice.skipped for notice in notices), sum(end.skipped_records for end in ends)
    counts = Counts(intake.Tally(len(rows), len(bad), *skipped, notices), len(found), tally)
    counts.revisits = sum(len(end.revisits) for end in ends)
    return [_Piece([(rows[at].number, rows[at].id, hit) for at, hit in found.items()], bad, counts)]


def _content_of(item: Item | Block) -> object:
    if type(item) is Block:
        return item.texts.data
    return item.content if type(item) is Row else getattr(item, "raw", b"")


def _dropped_line(source: str, row: int, id: Id, hit: Hit) -> bytes:
    fields = {
        "id": id,
        "duplicate_of": hit.item,
        "similarity": hit.similarity,
        "source": source,
        "row": row,
        "against": hit.against,
        "against_row": hit.against_row,
    }
    if hit.shared is not None:
        fields |= {"shared": hit.shared, "shared_words": hit.shared_words}
    return json.dumps(fields).encode() + b"\n"
