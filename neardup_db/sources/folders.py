"""The files behind a local path, folder or glob."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from neardup_db.errors import InputError
from neardup_db.index_folder import is_index
from neardup_db.sources.model import STDIN, Source

_WILDCARD = re.compile(r"[*?[]")


def local_sources(pattern: str, excluded: set[Path]) -> Iterator[Source]:
    path = Path(pattern)
    if pattern == STDIN:
        yield Source(STDIN, "stdin")
    elif not pattern:
        raise InputError("the name of a source is empty")
    elif path.is_dir():
        if is_index(path):
            raise InputError(f"{path} is an index, not a source of documents")
        yield from _walk(path, path, excluded)
    elif os.path.lexists(path) or not is_glob(pattern):
        status = path.stat()
        yield Source(str(path), path.name, status.st_size if stat.S_ISREG(status.st_mode) else None)
    else:
        yield from _glob(pattern, excluded)


def is_glob(pattern: str) -> bool:
    return bool(_WILDCARD.search(pattern))


def split_glob(pattern: str, is_folder: Callable[[str], bool]) -> tuple[str, str]:
    """The folder that a glob starts in, and its rest. A real folder may be called "run[1]"."""
    base, rest = "", pattern
    while "/" in rest:
        part, _, after = rest.partition("/")
        if is_glob(part) and ("*" in part or not is_folder(base + part)):
            break
        base, rest = f"{base}{part}/", after
    return base, rest


def _glob(pattern: str, excluded: set[Path]) -> Iterator[Source]:
    start, rest = split_glob(pattern.replace(os.sep, "/"), os.path.isdir)
    base = Path(start)
    matches = {base}
    for part in filter(None, rest.split("/")):
        matches = {found for each in matches if each.is_dir() for found in _expand(each, part)}
    if rest.endswith("/"):
        matches = set(filter(Path.is_dir, matches))
    if not matches:
        raise InputError(f"no file matches {pattern}")
    found: dict[str, Source] = {}
    for match in () if is_index(base) else sorted(matches):
        folders = [folder for folder in match.parents if base in folder.parents]
        if not any(is_index(folder) or folder.resolve() in excluded for folder in folders):
            found |= {source.path: source for source in _walk(match, base, excluded)}
    # A file that links to folders also lead to is read once, under its own path if that matches.
    once: dict[Path, Source] = {}
    for source in found.values():
        real = Path(source.path).parent.resolve() / Path(source.path).name
        if real not in once or real == base.resolve() / source.name:
            once[real] = source
    yield from sorted(once.values(), key=lambda source: Path(source.path))


def _expand(folder: Path, part: str) -> list[Path]:
    """The standard library's globs follow links in circles, or match hidden entries."""
    if part == "**":
        return _folders_below(folder)
    if not is_glob(part):
        return [folder / part] if os.path.lexists(folder / part) else []
    return [path for path in _entries(folder, part.startswith(".")) if fnmatch(path.name, part)]


def _folders_below(top: Path) -> list[Path]:
    """Each real folder once. Links come last, so that a folder is met under its own name."""
    found: dict[Path, Path] = {}
    pending = deque([top])
    while pending:
        folder = pending.popleft()
        if found.setdefault(folder.resolve(), folder) is folder:
            for path in filter(Path.is_dir, _entries(folder, hidden=False)):
                (pending.append if path.is_symlink() else pending.appendleft)(path)
    return list(found.values())


def _entries(folder: Path, hidden: bool) -> list[Path]:
    """Sorted, and without the links that lead back to the folder or above it."""
    return [
        path
        for path in sorted(folder.iterdir())
        if (hidden or not path.name.startswith("."))
        and not (path.is_symlink() and folder.resolve().is_relative_to(os.path.realpath(path)))
    ]


def _walk(top: Path, base: Path, excluded: set[Path]) -> Iterator[Source]:
    excluded_names = {path.name for path in excluded}
    pending = [top]
    while pending:
        path = pending.pop()
        if (
            path != base
            and path.name in excluded_names
            and Path(os.path.realpath(path)) in excluded
        ):
            continue
        if path.is_file():
            name = path.relative_to(base).as_posix()
            yield Source(str(path), name, path.stat().st_size, listed=True)
        # A link to a folder may lead in a circle.
        elif path.is_dir() and (path == top or not path.is_symlink()) and not is_index(path):
            names = sorted((entry.name for entry in path.iterdir()), reverse=True)
            pending.extend(path / name for name in names if not name.startswith("."))
