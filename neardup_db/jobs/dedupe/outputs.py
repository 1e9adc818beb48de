"""The names of the outputs, and the writing of the lists of dropped and rejected rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain, count, islice
from json.encoder import encode_basestring_ascii
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from neardup_db import system
from neardup_db.bulk import Original
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.destinations import Destination
from neardup_db.results import Id

_NAMES_REMEMBERED = 64
_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def choose_names(
    inputs: list[Input], origins: list[str], owner_of: Callable[[str], tuple[str | None, bool]]
) -> list[str]:
    """A name for each input's output: its own, or if that is taken, one with its folders.

    `owner_of` gives the origin of the source that an earlier run wrote under a name, and whether
    that file is still there. The files of a dataset's folder are renamed together.
    """
    wanted = Counter(_folded(each.name) for each in inputs)
    taken: set[str] = set()
    chosen: dict[int, str] = {}

    def is_ours(at: int, name: str) -> bool:
        return _folded(name) not in taken and owner_of(name)[0] == origins[at]

    def is_free(at: int, name: str) -> bool:
        unwanted = wanted[_folded(name)] == (name == inputs[at].name)
        return is_ours(at, name) or (
            unwanted and _folded(name) not in taken and not owner_of(name)[1]
        )

    for group in _groups(inputs):
        first, names = group[0], [inputs[at].name for at in group]
        if len(group) > 1:
            numbered = (PurePosixPath(f"dataset-{number}") for number in count(2))
            prefixes = chain([PurePosixPath()], _folders(inputs[first]), numbered)
            choices = ([str(prefix / name) for name in names] for prefix in prefixes)
            names = next(each for each in choices if all(map(is_free, group, each)))
        elif not is_free(first, names[0]):
            others = islice(_other_names(inputs[first]), _NAMES_REMEMBERED)
            earlier = (name for name in others if is_ours(first, name))
            free = (name for name in _other_names(inputs[first]) if is_free(first, name))
            names = [next(chain(earlier, free))]
        taken.update(map(_folded, names))
        chosen.update(zip(group, names, strict=True))
    return [chosen[at] for at in range(len(inputs))]


def _groups(inputs: list[Input]) -> Iterable[list[int]]:
    """The places of the inputs: together if their folder has side files, and else each alone."""
    folders = [each.source.path.removesuffix(each.source.name) for each in inputs]
    datasets = {at for at, each in zip(folders, inputs, strict=True) if each.source.side_file}
    groups: dict[str | int, list[int]] = defaultdict(list)
    for at, folder in enumerate(folders):
        groups[folder if folder in datasets and inputs[at].source.listed else at].append(at)
    return groups.values()


def _folded(name: str) -> str:
    return name.casefold() if system.IGNORES_CASE else name


def _folders(each: Input) -> Iterator[PurePosixPath]:
    """The folder that an input was found in, with more and more of those above it."""
    source = each.source
    if source.copy is None:
        path = source.path.partition("://")[2] or os.path.normpath(Path(source.path).absolute())
        folders = [part for part in PurePosixPath(path).parts if part.strip("/.")]
        above = folders[: -len(PurePosixPath(source.name).parts)]
        for depth in reversed(range(len(above))):
            yield PurePosixPath(*above[depth:])


def _other_names(each: Input) -> Iterator[str]:
    name = PurePosixPath(each.name)
    yield from (str(folder / name) for folder in _folders(each))
    stem, dot, extensions = name.name.partition(".")
    for number in count(2):
        yield str(name.with_name(f"{stem}-{number}{dot}{extensions}"))


def publish_lines(report: Destination, lines: Iterable[bytes]) -> None:
    opened: AbstractContextManager[BinaryIO]
    path = report.local
    # Opened by name, a redirected stream would be cut short and lose its position.
    if (descriptor := _STREAMS.get(str(path))) is not None:
        opened = os.fdopen(descriptor, "wb", closefd=False)
    # A device or a pipe is written to, not replaced.
    elif path and path.exists() and not path.is_file():
        opened = path.open("wb")
    else:
        opened = (report.resolved() if path else report).whole()
    with opened as file:
        file.writelines(lines)


def dropped_line(id: Id, name: str, row: int, original: Original) -> bytes:
    """The line of the dropped file for a row of the output `name`, as `json.dumps` has it."""
    given, stored = original.id, original.stored_id
    alias = "" if given == stored else f', "stored_as": {_json(stored)}'
    return (
        f'{{"id": {_json(id)}, "duplicate_of": {_json(given)}, "similarity": '
        f'{original.similarity!r}, "source": {_json(name)}, "row": {row}{alias}}}\n'
    ).encode()


def _json(id: Id) -> str:
    return encode_basestring_ascii(id) if isinstance(id, str) else str(id)
