"""JSON Lines."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Ragged
from neardup_db.errors import InputError, LimitError
from neardup_db.sources.annotations import COLUMNS, Annotation, refuse_clash
from neardup_db.sources.formats.base import Piece
from neardup_db.sources.formats.json_shapes import doubt_of, records_advice
from neardup_db.sources.formats.names import format_by_name
from neardup_db.sources.formats.stretches import InStretches
from neardup_db.sources.formats.tabular import TabularText
from neardup_db.sources.model import MAX_NESTING, Block, Span, place, too_deep, too_large
from neardup_db.sources.streams import HEAD, lines_in

try:
    if os.environ.get("NEARDUP_DB_KERNEL") == "numpy":
        raise ImportError
    from neardup_db.sources.formats._json_texts import lift as _lift
except ImportError:
    _lift = None  # type: ignore[assignment]

# Tabs and other control characters are often left unescaped, and mean only one thing.
_DECODER = json.JSONDecoder(strict=False)
_BLOCK_ROWS = 1 << 16
_CONTAINERS = frozenset((dict, list))
_ADDED_KEYS = [f'"{name}"'.encode() for name in COLUMNS]


@cache
def _fast_decoder() -> Callable[[bytes], Any] | None:
    try:
        import msgspec
    except ImportError:
        return None
    return msgspec.json.Decoder().decode


def parse_json(text: str) -> Any:
    try:
        return _within_depth(_DECODER.decode(text))
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20].strip()
        raise InputError(f"invalid JSON: {error.msg.removesuffix(' at')} near {near!r}") from None
    except LimitError:
        raise
    except ValueError:
        raise InputError("invalid JSON: a number has too many digits") from None


def _within_depth(value: Any) -> Any:
    if type(value) is dict and _CONTAINERS.isdisjoint(map(type, value.values())):
        return value
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(MAX_NESTING):
        level = [
            item
            for outer in level
            for item in (outer.values() if type(outer) is dict else outer)
            if type(item) in _CONTAINERS
        ]
        if not level:
            return value
    raise too_deep()


class _Lifted(NamedTuple):
    """The rows that start a stretch: their texts, a JSON array of all else, and their lines."""

    texts: Ragged
    rests: bytes
    lines: Ints
    lines_read: int
    bytes_read: int


class JsonLines(InStretches, TabularText):
    """An object on each line."""

    extension = ".jsonl"
    may_wrap_rows = True

    @cached_property
    def _fast(self) -> Callable[[bytes], Any] | None:
        # For a short file, the import would take longer than the parsing.
        return _fast_decoder() if len(self.text.stream.head) > HEAD // 2 else None

    @cached_property
    def _lone_cr(self) -> bool:
        head = self.text.stream.head
        return b"\r" in head and b"\n" not in head and not self.source.span

    @property
    def _is_plain(self) -> bool:
        """Whether it is JSON Lines itself, and not a format that only shares its rows."""
        return type(self) is JsonLines and not self._lone_cr

    @property
    def gives_blocks(self) -> bool:
        return _lift is not None and self._is_plain and super().gives_blocks

    def stretches(self) -> Iterator[bytes]:
        """An empty one stands for a line that is over the limit."""
        stretches = (each or b"" for each in self.text.stream.whole_lines(lone_cr=self._lone_cr))
        for first in islice(stretches, 1):
            # The first stretch is read row by row, so it is kept short.
            cut = first.find(b"\n", HEAD) + 1
            yield from (first[:cut], first[cut:]) if 0 < cut < len(first) else (first,)
        yield from stretches

    def pieces_in(self, stretch: bytes) -> Iterator[Piece]:
        lines = lines_in(stretch or None, lone_cr=self._lone_cr)
        for line, raw in enumerate(lines, (self.line or 0) + 1):
            self.line = line
            if raw is None:
                yield Piece(self.line, b"", fault=too_large())
            else:
                yield Piece(self.line, raw, None, None, not raw.isspace())

    def size_of(self, stretch: bytes) -> int:
        return len(stretch)

    def lift(self, stretch: bytes) -> _Lifted | None:
        if not stretch:
            return None
        key = self.options.text_fields[0].encode(errors="surrogatepass")
        texts, rests = np.empty(len(stretch), np.uint8), np.empty(len(stretch) + 1, np.uint8)
        table = np.empty((_BLOCK_ROWS, 2), np.int64)
        count, lines, end, size = _lift(stretch, key, MAX_NESTING, texts, rests[1:], table)
        if not count:
            return None
        rests[0], rests[size] = b"[]"
        ragged = Ragged(texts[: table[count - 1, 0]], np.append(0, table[:count, 0]))
        return _Lifted(ragged, rests[: size + 1].tobytes(), table[:count, 1].copy(), lines, end)

    def block_in(self, stretch: bytes, lifted: _Lifted, before: int) -> tuple[Block | None, Any]:
        try:
            others = self._parse_strictly(lifted.rests)
        except ValueError:
            return None, stretch
        line = self.line or 0
        if not (block := self.block(lifted.texts, others, before, line + lifted.lines)):
            return None, stretch
        self.line = line + lifted.lines_read
        return block, stretch[lifted.bytes_read :] or None

    def _parse_strictly(self, data: bytes) -> Any:
        """Raises ValueError unless it is sound JSON in UTF-8."""
        try:
            if self._fast:
                return self._fast(data)
        except ValueError:
            pass
        return _DECODER.decode(data.decode())

    def spans(self, size: int) -> list[Span]:
        if not self._is_plain or self.text.codec not in (None, "utf-8"):
            return []
        spans: list[Span] = []
        start, stop, before, rows, lines = 0, len(self.text.bom), (0, 0), 0, 0
        for line in self.text.stream.lines():
            if line is None:
                return []
            # The first span must hold the rows that tell whether a field is misspelt.
            if stop - start >= size and rows > 1:
                spans.append(Span(start, stop, *before, False, stop - start))
                start, before = stop, (rows, lines)
            stop, rows, lines = stop + len(line), rows + (not line.isspace()), lines + 1
        return [*spans, Span(start, stop, *before, True, stop - start)]

    def fields(self, piece: Piece) -> dict[str, Any]:
        if type(fields := self.parse(piece.raw)) is not dict:
            raise InputError("a row must be a JSON object, with named fields")
        return fields

    def parse(self, raw: bytes) -> Any:
        # msgspec takes only strict UTF-8 JSON. The json module judges whatever it declines.
        try:
            if self._fast:
                return _within_depth(self._fast(raw))
        except (ValueError, RecursionError):
            pass
        # Files that were joined have a byte-order mark where each one starts.
        return parse_json(self.text.decode(raw).removeprefix("\ufeff"))

    def annotated(self, piece: Piece, annotation: Annotation) -> bytes:
        body, brace, rest = piece.raw.rpartition(b"}")
        fields = body.rstrip()
        added = json.dumps(dict(zip(COLUMNS, annotation, strict=True)))[1:-1].encode()
        return b"".join((fields, b", ", added, body[len(fields) :], brace, rest))

    def check_annotatable(self) -> None:
        """Any row may have a field that the others lack, so all are looked at."""
        super().check_annotatable()
        for piece in self.pieces():
            if piece.is_row and any(map(piece.raw.lower().__contains__, _ADDED_KEYS)):
                with suppress(InputError):
                    refuse_clash(place(self.source, None, piece.line), self.fields(piece))

    def advice(self, fields: dict[str, Any]) -> str:
        return records_advice(fields, self.options)

    def check_only_row(self, fields: dict[str, Any]) -> None:
        options = self.options
        is_meant = options.records or options.format or format_by_name(self.source.name) == "jsonl"
        if is_meant or options.content == "features" or not (doubt := doubt_of(fields, options)):
            return
        if doubt.is_sure and not self.source.listed:
            raise InputError(
                f"this is the file's only row; {doubt.advice}; "
                "or to read it as one document, give --input-format json"
            )
        self.warn(f"read as one document; {doubt.advice}")
