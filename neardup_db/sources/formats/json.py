"""JSON Lines, JSON arrays, and indented objects one after another."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

from neardup_db.errors import InputError, LimitError
from neardup_db.sources.formats.base import Keep, Piece, TabularText
from neardup_db.sources.model import MAX_NESTING, MAX_ROW_BYTES, DamageError, too_deep, too_large
from neardup_db.sources.streams import HEAD

# Tabs and other control characters are often left unescaped, and mean only one thing.
_DECODER = json.JSONDecoder(strict=False)
_CONTAINERS = frozenset((dict, list))
_STRUCTURE = re.compile(rb'["\[\]{},]')
_STRING_STOP = re.compile(rb'["\\]')
_CONTENT = re.compile(rb"\S")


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


class JsonLines(TabularText):
    extension = ".jsonl"

    @cached_property
    def _fast(self) -> Callable[[bytes], Any] | None:
        # For a short file, the import would take longer than the parsing.
        return _fast_decoder() if len(self.text.stream.head) > HEAD // 2 else None

    def pieces(self) -> Iterator[Piece]:
        stream = self.text.stream
        lone_cr = b"\r" in stream.head and b"\n" not in stream.head
        for self.line, raw in enumerate(stream.lines(lone_cr=lone_cr), 1):
            if raw is None:
                yield Piece(self.line, b"", fault=too_large())
            else:
                yield Piece(self.line, raw, None, None, not raw.isspace())

    def fields(self, piece: Piece) -> dict[str, Any]:
        # msgspec takes only strict UTF-8 JSON. The json module judges whatever it declines.
        try:
            fields = self._fast and _within_depth(self._fast(piece.raw))
        except (ValueError, RecursionError):
            fields = None
        if fields is None:
            # Files that were joined have a byte-order mark where each one starts.
            fields = parse_json(self.text.decode(piece.raw).removeprefix("\ufeff"))
        if type(fields) is not dict:
            raise InputError("a row must be a JSON object, with named fields")
        return fields


class JsonValues(JsonLines):
    """JSON whose rows span lines. Brackets end each row, so that a bad one spoils no other."""

    extension = ".json"

    def pieces(self) -> Iterator[Piece]:
        self._chunks = iter(self.text.stream)
        self._buffer = bytearray()
        self._in_array = self.text.stream.head.lstrip().startswith(b"[")
        if self._in_array:
            yield self._take(self._find(_CONTENT, 0) + 1, is_row=False)
        while (start := self._find(_CONTENT, 0)) >= 0:
            mark = self._buffer[start : start + 1]
            if self._in_array and mark == b"]":
                yield self._take(start + 1, is_row=False)
                if self._find(_CONTENT, 0) >= 0:
                    raise DamageError("invalid JSON: there is more after the end of the array")
                break
            if mark == b",":
                self._take(start + 1, is_row=False)
            else:
                yield self._take(self._end_of_value(start), start)
        else:
            if self._in_array:
                raise DamageError("the JSON array is never closed; the file may be truncated")
        yield self._take(len(self._buffer), is_row=False)

    def kept_pieces(self, keep: Keep) -> Iterator[Piece]:
        comma, closed = b"", False
        try:
            for piece in super().kept_pieces(keep):
                if piece.is_row and self._in_array:
                    piece.raw, comma = comma + piece.raw, b","
                closed = not piece.is_row and piece.raw.endswith(b"]")
                yield piece
        except DamageError:
            if self._in_array and not closed:
                yield Piece(None, b"]\n", is_row=False)
            raise

    def _take(self, end: int, start: int = 0, *, is_row: bool = True) -> Piece:
        raw = bytes(self._buffer[:end])
        del self._buffer[:end]
        before = self.line or 0
        self.line = before + raw.count(b"\n")
        return Piece(before + raw.count(b"\n", 0, start) + 1, raw, is_row=is_row)

    def _find(self, pattern: re.Pattern[bytes], at: int) -> int:
        """The next place of a one-byte pattern, reading on as needed; -1 at the end."""
        while not (found := pattern.search(self._buffer, at)):
            at = max(at, len(self._buffer))
            if at > MAX_ROW_BYTES:
                raise DamageError(str(too_large()))
            if not (chunk := next(self._chunks, b"")):
                return -1
            self._buffer += chunk
        return found.start()

    def _end_of_value(self, start: int) -> int:
        depth, at = 0, start
        while (at := self._find(_STRUCTURE, at)) >= 0:
            mark = self._buffer[at]
            if mark in b'"':
                while (at := self._find(_STRING_STOP, at + 1)) >= 0 and self._buffer[at] in b"\\":
                    at += 1
                if at < 0:
                    break
            elif mark in b"[{":
                if (depth := depth + 1) > MAX_NESTING:
                    raise DamageError(str(too_deep()))
            elif depth == 0:
                return max(at, start + 1)
            elif mark in b"]}" and (depth := depth - 1) == 0:
                return at + 1
            at += 1
        self._take(start, is_row=False)
        raise DamageError("invalid JSON: the row that starts here is never closed")
