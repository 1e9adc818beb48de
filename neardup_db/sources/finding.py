"""Finds the files behind the paths, folders, globs and URLs that a user gives."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from neardup_db.errors import InputError
from neardup_db.extras import require
from neardup_db.index_folder import is_index
from neardup_db.sources.model import STDIN, ReadOptions, Source

PathLike = str | os.PathLike[str]
_WILDCARD = re.compile(r"[*?[]")
_REPORT = re.compile(rb'\{"source": .*, "error": |\{"id": .*, "duplicate_of": |\Z')


def find_sources(
    patterns: PathLike | Iterable[PathLike],
    options: ReadOptions | None = None,
    *,
    exclude: Iterable[PathLike] = (),
) -> list[Source]:
    """Every file once, in the order given; within a folder or glob, sorted by name.

    Folders and globs pass over hidden entries, indexes, and the outputs in `exclude`: folders, and
    files of rejects or dropped rows. Any other file there is listed, so that it is not overwritten.
    """
    if isinstance(patterns, str | os.PathLike):
        patterns = [patterns]
    excluded = {path.resolve() for path in map(Path, exclude) if _is_output(path)}
    found: dict[str, Source] = {}
    for pattern in (os.fspath(given) for given in patterns):
        try:
            sources = list(_remote(pattern) if "://" in pattern else _local(pattern, excluded))
        except OSError as error:
            cause = error.strerror or repr(error)
            raise InputError(f"cannot read {error.filename or pattern}: {cause}") from error
        if not sources:
            raise InputError(f"no files found in {pattern}")
        for source in sources:
            key = source.path if source.is_url else os.path.normpath(Path(source.path).absolute())
            found.setdefault(key, source)
    return list(found.values())


def total_size(sources: Iterable[Source]) -> int | None:
    """The bytes to be read, or None if one of the sources is a pipe."""
    sizes = [source.size for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


def _local(pattern: str, excluded: set[Path]) -> Iterator[Source]:
    path = Path(pattern)
    if pattern == STDIN:
        yield Source(STDIN, "stdin")
    elif not pattern:
        raise InputError("the name of a source is empty")
    elif path.is_dir():
        if is_index(path):
            raise InputError(f"{path} is an index, not a source of documents")
        yield from _walk(path, path, excluded)
    elif path.exists() or not _WILDCARD.search(pattern):
        status = path.stat()
        yield Source(str(path), path.name, status.st_size if stat.S_ISREG(status.st_mode) else None)
    else:
        yield from _glob(pattern, excluded)


def _glob(pattern: str, excluded: set[Path]) -> Iterator[Source]:
    # Path.glob would match hidden files, and takes no absolute pattern.
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"no file matches {pattern}")
    base = Path(_fixed_part(pattern))
    for match in matches:
        folders = [folder for folder in match.parents if base in folder.parents]
        if not is_index(base) and not any(
            is_index(folder) or folder.resolve() in excluded for folder in folders
        ):
            yield from _walk(match, base, excluded)


def _fixed_part(pattern: str) -> str:
    head, slash, _ = _WILDCARD.split(pattern)[0].rpartition("/")
    return head + slash


def _walk(top: Path, base: Path, excluded: set[Path]) -> Iterator[Source]:
    excluded_names = {path.name for path in excluded}
    pending = [top]
    while pending:
        path = pending.pop()
        if path != base and path.name in excluded_names and path.resolve() in excluded:
            continue
        if path.is_file():
            name = path.relative_to(base).as_posix()
            yield Source(str(path), name, path.stat().st_size, listed=True)
        # A link to a folder may lead in a circle.
        elif path.is_dir() and (path == top or not path.is_symlink()) and not is_index(path):
            names = sorted((entry.name for entry in path.iterdir()), reverse=True)
            pending.extend(path / name for name in names if not name.startswith("."))


def _is_output(path: Path) -> bool:
    if not path.is_file():
        return True
    try:
        with path.open("rb") as file:
            return bool(_REPORT.match(file.readline(1 << 20)))
    except OSError:
        return False


def _remote(url: str) -> Iterator[Source]:
    fsspec = require("fsspec", "remote", "Reading a URL")
    try:
        files, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot read {url}: {error}") from error
    # On the web "?" starts a query, and every page with links looks like a folder.
    on_web = url.startswith(("http://", "https://"))
    if not on_web and _WILDCARD.search(path):
        base, entries = _fixed_part(path), files.glob(path, detail=True)
    elif not on_web and files.isdir(path):
        base, entries = path, files.find(path, detail=True)
    else:
        yield Source(url, PurePosixPath(path.partition("?")[0]).name, files.size(path))
        return
    for found in sorted(entries, key=PurePosixPath):
        name = PurePosixPath(found).relative_to(base)
        if entries[found]["type"] == "file" and not any(p.startswith(".") for p in name.parts):
            size = entries[found].get("size")
            yield Source(files.unstrip_protocol(found), str(name), size, listed=True)
