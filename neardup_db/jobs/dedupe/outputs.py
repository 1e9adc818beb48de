"""Where each source is written, and how a file appears whole or not at all."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import count, islice
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from neardup_db import system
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
    return name.casefold() if system.IGNORES_CASE else name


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


def publish_lines(path: Path, lines: Iterable[bytes]) -> None:
    opened: AbstractContextManager[BinaryIO]
    # Opened by name, a redirected stream would be cut short and lose its position.
    if (descriptor := _STREAMS.get(str(path))) is not None:
        opened = os.fdopen(descriptor, "wb", closefd=False)
    # A device, a pipe or a link is written to, not replaced.
    elif path.is_symlink() or (path.exists() and not path.is_file()):
        opened = path.open("wb")
    else:
        opened = system.atomic_write(path)
    with opened as file:
        file.writelines(lines)
