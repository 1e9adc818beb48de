"""JSON whose rows are not lines: an array, indented objects, or a list inside an object."""

import re
from collections.abc import Iterator
from typing import Any

from neardup_db.errors import InputError
from neardup_db.sources.annotations import no_columns
from neardup_db.sources.formats.base import Keep, Piece
from neardup_db.sources.formats.json import JsonLines
from neardup_db.sources.formats.json_shapes import BY_COLUMNS
from neardup_db.sources.model import (
    MAX_NESTING,
    MAX_ROW_BYTES,
    DamageError,
    Reject,
    too_deep,
    too_large,
)

_STRUCTURE = re.compile(rb'["\[\]{},]')
_STRING_STOP = re.compile(rb'["\\]')
_CONTENT = re.compile(rb"\S")
_CLOSERS = {b"[": b"]", b"{": b"}"}
_KEYS_SHOWN = 40


class JsonValues(JsonLines):
    """JSON that is cut into rows at its brackets, so that a bad row spoils no other.

    Only one row is in memory at a time. All that lies around the rows is written again as it is.
    """

    extension = ".json"

    def pieces(self) -> Iterator[Piece]:
        self._chunks = iter(self.text.stream)
        self._buffer = bytearray()
        #: The brackets that would close the pieces given so far, the outermost first.
        self._closers: list[bytes] = []
        self._lists = 0
        self._passed: dict[str, None] = {}
        self._has_other_lists = self._has_texts = False
        if self.options.records:
            yield from self._records(self.options.records)
        elif self.text.stream.head.lstrip().startswith(b"["):
            yield self._open(self._find(_CONTENT, 0))
            yield from self._rows()
            if self._find(_CONTENT, 0) >= 0:
                raise DamageError("invalid JSON: there is more after the end of the array")
        else:
            yield from self._rows()
        yield self._take(len(self._buffer), is_row=False)

    def fields(self, piece: Piece) -> dict[str, Any]:
        if self.options.records and _is_string(piece):
            return {self.options.text_fields[0]: self.parse(piece.raw)}
        return super().fields(piece)

    def check_annotatable(self) -> None:
        super().check_annotatable()
        if self._has_texts:
            raise no_columns(self.source.label)

    def kept_pieces(self, keep: Keep) -> Iterator[Piece]:
        comma = b""
        try:
            for piece in super().kept_pieces(keep):
                if piece.is_row and self._closers:
                    piece.raw, comma = comma + piece.raw, b","
                else:
                    comma = b""
                yield piece
        except DamageError:
            if self._closers:
                yield Piece(None, b"".join(reversed(self._closers)) + b"\n", is_row=False)
            raise

    def _records(self, path: str) -> Iterator[Piece]:
        while (start := self._find(_CONTENT, 0)) >= 0:
            if self._buffer[start] not in b"[{":
                self._take(start, is_row=False)
                raise DamageError("invalid JSON: an object or an array was expected")
            yield from self._value(start, path)
        if not self._lists and self.text.stream.head.strip():
            keys = ", ".join(map(repr, self._passed)) or "none"
            raise self._refusal(f"there is no list at {path!r}; the fields found are: {keys}")
        # To drop a text from one column would shift it against the others.
        if self._has_texts and self._has_other_lists:
            raise self._refusal(BY_COLUMNS)

    def _value(self, start: int, path: str | None) -> Iterator[Piece]:
        """The value at `start`. Its rows are at `path`, and it has none if that is None."""
        mark = bytes(self._buffer[start : start + 1])
        if mark == b"[" and path == "":
            self._lists += 1
            yield self._open(start)
            yield from self._rows()
        elif mark in (b"[", b"{") and path:
            yield self._open(start)
            yield from self._members(path)
        else:
            self._has_other_lists |= mark == b"["
            yield self._take(self._end_of_value(start), is_row=False)

    def _members(self, path: str) -> Iterator[Piece]:
        """The rest of an open object or list. A piece that opens a value starts with its key."""
        while self._buffer[(start := self._next(0))] not in b"]}":
            if self._buffer[start] in b",":
                start = self._next(start + 1)
            rest: str | None = path
            if self._closers[-1] == b"}":
                key, start = self._key(start)
                is_step = f"{path}.".startswith(f"{key}.")
                rest = path[len(key) + 1 :] if is_step else None
                if len(self._passed) < _KEYS_SHOWN:
                    self._passed[key[:60]] = None
            yield from self._value(start, rest)
        yield self._close(start)

    def _key(self, start: int) -> tuple[str, int]:
        """The key at `start`, and where its value starts."""
        if self._buffer[start] in b'"' and (end := self._end_of_string(start)) >= 0:
            colon = self._next(end + 1)
            try:
                if self._buffer[colon] in b":":
                    return self.parse(bytes(self._buffer[start : end + 1])), self._next(colon + 1)
            except DamageError:
                raise
            except InputError:
                pass
        raise DamageError("invalid JSON: a key and a colon were expected")

    def _rows(self) -> Iterator[Piece]:
        """The rest of the open list, or if there is none, of the file."""
        while (start := self._next(0) if self._closers else self._find(_CONTENT, 0)) >= 0:
            if self._closers and self._buffer[start] in b"]":
                yield self._close(start)
                return
            if self._buffer[start] in b",":
                self._take(start + 1, is_row=False)
            else:
                self._has_texts |= bool(self.options.records) and self._buffer[start] in b'"'
                yield self._take(self._end_of_value(start), start)

    def _open(self, start: int) -> Piece:
        if len(self._closers) >= MAX_NESTING:
            raise DamageError(str(too_deep()))
        self._closers.append(_CLOSERS[bytes(self._buffer[start : start + 1])])
        return self._take(start + 1, is_row=False)

    def _close(self, start: int) -> Piece:
        self._closers.pop()
        return self._take(start + 1, is_row=False)

    def _take(self, end: int, start: int = 0, *, is_row: bool = True) -> Piece:
        raw = bytes(self._buffer[:end])
        del self._buffer[:end]
        before = self.line or 0
        self.line = before + raw.count(b"\n")
        return Piece(before + raw.count(b"\n", 0, start) + 1, raw, is_row=is_row)

    def _next(self, at: int) -> int:
        """The next byte that is not blank, inside an open list or object."""
        if (at := self._find(_CONTENT, at)) < 0:
            kind = "array" if self._closers[-1] == b"]" else "object"
            raise DamageError(f"the JSON {kind} is never closed; the file may be truncated")
        return at

    def _find(self, pattern: re.Pattern[bytes], at: int) -> int:
        """The next place of a one-byte pattern, reading on as needed; -1 at the end."""
        while not (found := pattern.search(self._buffer, at)):
            at = max(at, len(self._buffer))
            if at > MAX_ROW_BYTES:
                way = "if its rows are a list inside it, give --records"
                raise DamageError(
                    f"{too_large()}; {way}" if not self._closers else str(too_large())
                )
            if not (chunk := next(self._chunks, b"")):
                return -1
            self._buffer += chunk
        return found.start()

    def _end_of_string(self, at: int) -> int:
        while (at := self._find(_STRING_STOP, at + 1)) >= 0 and self._buffer[at] in b"\\":
            at += 1
        return at

    def _end_of_value(self, start: int) -> int:
        depth, at = 0, start
        while (at := self._find(_STRUCTURE, at)) >= 0:
            mark = self._buffer[at]
            if mark in b'"':
                if (at := self._end_of_string(at)) < 0:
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

    def _refusal(self, message: str) -> InputError:
        return Reject(self.source, None, None, InputError(message)).error()


def _is_string(piece: Piece) -> bool:
    return piece.raw.lstrip().startswith(b'"')
