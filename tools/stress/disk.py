"""A model of a disk, fed by strace, which gives the states that a power cut could leave.

It promises only what POSIX does. Syncing a file keeps its content, but not its name; syncing a
folder keeps its names. Of all else, any part may last: a write by sectors of 512 bytes, a name
by itself. Only a rename within one folder is all or nothing.
"""

from __future__ import annotations

import random
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SECTOR = 512
MARK = "mark "

_CALLS = (
    "?open,openat,write,writev,pwrite64,pwritev,lseek,ftruncate,truncate,fsync,fdatasync,"
    "?rename,?renameat,renameat2,?mkdir,mkdirat,?link,linkat,?unlink,unlinkat,?rmdir"
)
_LINE = re.compile(r"\d+ +(\w+)\((.*)\) += (\d+)(?:<(.*)>)?")
# A string, and the folder that it is relative to if it is a path.
_STRING = re.compile(r'(?:<([^>]*)>, )?"([^"]*)"')

# The files of a folder by their paths below it. A folder is None.
Tree = dict[str, bytes | None]


class Write(NamedTuple):
    """Bytes at an offset, or with None, a new size."""

    offset: int
    data: bytes | None


@dataclass(eq=False)
class File:
    synced: bytearray = field(default_factory=bytearray)
    unsynced: list[Write] = field(default_factory=list)

    def sync(self) -> None:
        self.synced, self.unsynced = self.after(Cut(random.Random(), 1)), []

    def after(self, cut: Cut) -> bytearray:
        content = self.synced.copy() if self.unsynced else self.synced
        for offset, data in self.unsynced:
            if data is None:
                if cut.keeps():
                    content[:] = content[:offset].ljust(offset, b"\0")
                continue
            end = offset + len(data)
            sectors = range(offset - offset % SECTOR + SECTOR, end, SECTOR) if cut.tears else ()
            for start, stop in zip((offset, *sectors), (*sectors, end), strict=True):
                if cut.keeps():
                    _put(content, start, data[start - offset : stop - offset])
            # The new size can reach the disk without the data.
            if cut.tears and cut.keeps():
                _put(content, end, b"")
        return content


@dataclass(eq=False)
class Folder:
    now: dict[str, File | Folder] = field(default_factory=dict)
    synced: dict[str, File | Folder] = field(default_factory=dict)
    unsynced: list[dict[str, File | Folder | None]] = field(default_factory=list)

    def change(self, names: dict[str, File | Folder | None]) -> None:
        self.unsynced.append(names)
        self.now = {name: node for name, node in (self.now | names).items() if node}

    def sync(self) -> None:
        self.synced, self.unsynced = self.now, []

    def after(self, cut: Cut, prefix: str = "") -> Tree:
        names: dict[str, File | Folder | None] = {**self.synced}
        for change in self.unsynced:
            names |= change if cut.keeps() else {}
        tree: Tree = {}
        for name, node in sorted(names.items()):
            if isinstance(node, Folder):
                tree |= {prefix + name: None} | node.after(cut, f"{prefix}{name}/")
            elif node:
                tree[prefix + name] = bytes(node.after(cut))
        return tree


class Cut(NamedTuple):
    """A power cut, after which each unsynced change lasts with the probability `share`."""

    chance: random.Random
    share: float
    tears: bool = False

    def keeps(self) -> bool:
        return self.chance.random() < self.share


@dataclass
class _Descriptor:
    node: File | Folder
    flags: str
    position: int = 0


def record(command: list[str], log: Path, cwd: Path) -> None:
    """Run a command, and log its changes to files. It marks moments by lines that it prints."""
    options = ["-f", "--seccomp-bpf", "-qqq", "-z", "-y", "-xx", "-s", str(1 << 24)]
    strace = ["strace", *options, "-e", f"trace={_CALLS}", "-e", "signal=none", "-o", str(log)]
    subprocess.run([*strace, *command], check=True, stdout=subprocess.DEVNULL, cwd=cwd)


class Disk:
    """What is below `root`, which was empty when the log began.

    It ignores the syncs of paths that match `without`, as if the program had left them out.
    """

    def __init__(self, root: Path, without: str | None = None) -> None:
        self.root, self.top, self._without = root, Folder(), without
        self._open: dict[str, _Descriptor] = {}

    def replay(self, log: Path) -> Iterator[str | None]:
        """Stops with each mark, and with None just before each sync: then most is at stake."""
        with log.open() as lines:
            for match in filter(None, map(_LINE.match, lines)):
                call, arguments, result, opened = match.groups()
                if "open" in call:
                    self._note_open(result, _path(opened), arguments)
                elif "write" in call or "sync" in call or call in ("lseek", "ftruncate"):
                    yield from self._use_descriptor(call, arguments, int(result))
                else:
                    paths = [_path(at) / _path(name) for at, name in _STRING.findall(arguments)]
                    if paths[-1].is_relative_to(self.root):
                        self._use_paths(call, paths, arguments)

    def _note_open(self, number: str, path: Path, flags: str) -> None:
        self._open.pop(number, None)
        if path.is_relative_to(self.root) and "O_TMPFILE" not in flags:
            if path != self.root and path.name not in self._folder(path.parent).now:
                self._folder(path.parent).change({path.name: File()})
            node = self._node(path)
            if isinstance(node, File) and "O_TRUNC" in flags:
                node.unsynced.append(Write(0, None))
            self._open[number] = _Descriptor(node, flags)

    def _use_descriptor(self, call: str, arguments: str, result: int) -> Iterator[str | None]:
        number, _, rest = arguments.partition("<")
        path, last = _path(rest.partition(">")[0]), arguments.rpartition(", ")[2]
        data = b"".join(_bytes(text) for _, text in _STRING.findall(arguments))[:result]
        if number == "1" and data.startswith(MARK.encode()):
            yield data.decode().removeprefix(MARK).strip()
        if number not in self._open or not path.is_relative_to(self.root):
            return
        opened = self._open[number]
        node, syncs = opened.node, not (self._without and re.search(self._without, str(path)))
        if "sync" in call:
            yield None
            if syncs:
                node.sync()
        elif call == "lseek":
            opened.position = result
        elif call == "ftruncate":
            _file(node).unsynced.append(Write(int(last), None))
        else:
            offset = int(last) if call.startswith("p") else opened.position
            opened.position += 0 if call.startswith("p") else result
            _file(node).unsynced.append(Write(offset, data))
            if "SYNC" in opened.flags:
                yield None
                if syncs:
                    # This syncs only its own bytes.
                    _file(node).unsynced.pop()
                    _put(_file(node).synced, offset, data)

    def _use_paths(self, call: str, paths: list[Path], arguments: str) -> None:
        source, target = paths[0], paths[-1]
        if call == "truncate":
            _file(self._node(target)).unsynced.append(Write(int(arguments.split()[-1]), None))
        elif target == self.root:
            return
        elif "mkdir" in call:
            self._folder(target.parent).change({target.name: Folder()})
        elif "unlink" in call or call == "rmdir":
            self._folder(target.parent).change({target.name: None})
        elif "rename" in call and source.parent == target.parent:
            self._folder(target.parent).change({source.name: None, target.name: self._node(source)})
        else:
            self._folder(target.parent).change({target.name: self._node(source)})
            if "rename" in call:
                self._folder(source.parent).change({source.name: None})

    def _node(self, path: Path) -> File | Folder:
        return self.top if path == self.root else self._folder(path.parent).now[path.name]

    def _folder(self, path: Path) -> Folder:
        node = self._node(path)
        assert isinstance(node, Folder)
        return node


def _file(node: File | Folder) -> File:
    assert isinstance(node, File)
    return node


def _put(content: bytearray, offset: int, data: bytes) -> None:
    content.extend(bytes(max(0, offset - len(content))))
    content[offset : offset + len(data)] = data


def _bytes(escaped: str) -> bytes:
    return bytes.fromhex(escaped.replace("\\x", ""))


def _path(escaped: str | None) -> Path:
    return Path(_bytes((escaped or "").partition(">")[0]).decode(errors="replace"))
