"""Where each source is written, and how a file appears whole or not at all."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import xxhash

from neardup_db.jobs.dedupe.inputs import Input

_NAMES_REMEMBERED = 64
_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def choose_names(
    inputs: list[Input], out: Path, owner_of: Callable[[str], str | None]
) -> list[str]:
    """A name below `out` for each input: its own, or if that is taken, one with its folders.

    `owner_of` gives the origin of the source that an earlier run wrote under a name.
    """
    wanted = Counter(_folded(each.source.name) for each in inputs)
    taken: set[str] = set()
    names = []
    for each in inputs:

        def is_ours(name: str, origin: str = each.origin) -> bool:
            return _folded(name) not in taken and owner_of(name) == origin

        def is_free(name: str, own: str = each.source.name) -> bool:
            unwanted = wanted[_folded(name)] == (name == own) and _folded(name) not in taken
            return unwanted and not (owner_of(name) and (out / name).exists())

        name = each.source.name
        if not (is_ours(name) or is_free(name)):
            earlier = filter(is_ours, islice(_other_names(each), _NAMES_REMEMBERED))
            name = next(earlier, "") or next(
                name for name in _other_names(each) if is_free(name) or is_ours(name)
            )
        taken.add(_folded(name))
        names.append(name)
    return names


def _folded(name: str) -> str:
    return name.casefold() if sys.platform == "darwin" else name


def _other_names(each: Input) -> Iterator[str]:
    source = each.source
    name = PurePosixPath(source.name)
    if source.copy is None:
        path = source.path.partition("://")[2] or os.path.normpath(Path(source.path).absolute())
        folders = [part for part in PurePosixPath(path).parts if part.strip("/.")]
        for depth in range(len(folders) - len(name.parts) - 1, -1, -1):
            yield str(PurePosixPath(*folders[depth : -len(name.parts)], name))
    stem, dot, extensions = name.name.partition(".")
    for number in count(2):
        yield str(name.with_name(f"{stem}-{number}{dot}{extensions}"))


def publish(path: Path, partial: Path, write: Callable[[BinaryIO], bool]) -> bool:
    """Have `write` fill `partial`, and if it returns True, move that to `path`."""
    try:
        with partial.open("wb", buffering=1 << 20) as file:
            if not write(file):
                return False
            file.flush()
            os.fsync(file.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)
        return True
    finally:
        partial.unlink(missing_ok=True)


def publish_lines(path: Path, lines: Iterable[bytes]) -> None:
    def write(file: BinaryIO) -> bool:
        file.writelines(lines)
        return True

    # Opened by name, a redirected stream would be cut short and lose its position.
    if (descriptor := _STREAMS.get(str(path))) is not None:
        with os.fdopen(descriptor, "wb", closefd=False) as file:
            write(file)
    # A device, a pipe or a link is written to, not replaced.
    elif path.is_symlink() or (path.exists() and not path.is_file()):
        with path.open("wb") as file:
            write(file)
    else:
        partial = f".neardup-db-{xxhash.xxh3_64_hexdigest(os.fsencode(path.name))}"
        publish(path, path.with_name(partial), write)
        sync_folders([path.parent])


def sync_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
