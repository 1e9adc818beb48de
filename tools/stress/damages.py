"""Seeded damage to an index's files. It reads LMDB's pages by itself, to aim at those in use."""

import os
import random
import struct
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

_KINDS = {
    "flipped bit": 8,
    "flipped bit in a header or pointer": 8,
    "zeroed page": 4,
    "garbled page": 1,
    "zeroed or garbled sector": 3,
    "page copied over another": 2,
    "truncation": 1.5,
    "missing or garbled file": 0.5,
}
_ROLES = {"meta": 2, "branch": 4, "leaf": 8, "overflow": 2, "free list": 4, "any": 2}
_META_SIZE = 152


class Damage(NamedTuple):
    """Bytes to put at an offset of a file. With None, the file ends there, or at -1 is removed."""

    kind: str
    place: str
    file: str
    offset: int
    content: bytes | None

    def apply(self, index: Path) -> None:
        path = index / self.file
        if self.offset < 0:
            path.unlink()
            if self.content is not None:
                path.write_bytes(self.content)
        elif self.content is None:
            os.truncate(path, self.offset)
        else:
            with path.open("r+b") as file:
                file.seek(self.offset)
                file.write(self.content)


class Anatomy:
    """The pages of a sound index by their roles, and where each has its headers and pointers."""

    def __init__(self, index: Path) -> None:
        (data,) = index.glob("generation-*/data.mdb")
        self.file, self.content = str(data.relative_to(index)), data.read_bytes()
        self.page_size = size = self._number("I", 40)
        self.pages = defaultdict[str, list[int]](list, meta=[0, size])
        self.pages["any"] = list(range(0, len(self.content), size))
        self.fields = {start: list(range(start, start + _META_SIZE)) for start in (0, size)}
        meta = max((0, size), key=lambda start: self._number("Q", start + 144))
        self.depths = self._number("H", meta + 94), self._number("H", meta + 46)
        self._walk(self._number("Q", meta + 128), None)
        self._walk(self._number("Q", meta + 80), "free list")

    def damage(self, chance: random.Random) -> Damage:
        (kind,) = chance.choices(list(_KINDS), list(_KINDS.values()))
        roles = [role for role in _ROLES if self.pages[role]]
        (role,) = chance.choices(roles, [_ROLES[role] for role in roles])
        size, start = self.page_size, chance.choice(self.pages[role])
        if kind == "missing or garbled file":
            file = chance.choice((self.file, "CURRENT", self.file.replace("data", "lock")))
            return Damage(kind, file, file, -1, chance.choice((None, b"", chance.randbytes(40))))
        content: bytes | None = None
        if kind == "truncation":
            start += chance.choice((0, chance.randrange(size)))
        elif kind in ("zeroed page", "garbled page"):
            content = bytes(size) if kind == "zeroed page" else chance.randbytes(size)
        elif kind == "zeroed or garbled sector":
            start += chance.choice((0, size - 512, chance.randrange(0, size, 512)))
            content = chance.choice((bytes(512), chance.randbytes(512)))
        elif kind == "page copied over another":
            source = chance.choice(self.pages[chance.choice((role, "any"))])
            content = self.content[source : source + size]
        else:
            words = [at for at in range(start, start + size, 8) if self._number("Q", at)]
            places = [chance.choice(words or [start]) + chance.randrange(8)]
            start = chance.choice(self.fields.get(start, places) if "header" in kind else places)
            content = bytes([self.content[start] ^ 1 << chance.randrange(8)])
        return Damage(kind, role, self.file, start, content)

    def _number(self, form: str, offset: int) -> int:
        return int(struct.unpack_from(f"={form}", self.content, offset)[0])

    def _walk(self, number: int, role: str | None) -> None:
        start = number * self.page_size
        is_branch, lower = self._number("H", start + 10) == 1, self._number("H", start + 12)
        self.pages[role or ("branch" if is_branch else "leaf")].append(start)
        fields = self.fields[start] = [*range(start, start + lower), *range(start + 10, start + 16)]
        for pointer in range(start + 16, start + lower, 2):
            node = start + self._number("H", pointer)
            value = node + 8 + self._number("H", node + 6)
            fields += [node, node + 1, *range(node, node + 8)]
            if is_branch:
                self._walk(self._number("I", node), role)
            elif self._number("H", node + 4):
                first = self._number("Q", value) * self.page_size
                self.pages[role or "overflow"].append(first)
                self.fields[first] = list(range(first, first + 16))
                fields += [value, value + 1] * 4
            elif role:
                fields += range(value, value + self._number("I", node), 8)
