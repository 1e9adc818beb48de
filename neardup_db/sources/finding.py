"""Finds the files behind the paths, folders, globs and URLs that a user gives."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from neardup_db.errors import InputError
from neardup_db.sources.filters import is_wanted
from neardup_db.sources.folders import is_glob, local_sources, split_glob
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.model import DamageError, NoDocumentsError, ReadOptions, Reject, Row, Source
from neardup_db.sources.remote import WEB, filesystem_of, remote_errors
from neardup_db.sources.side_files import Listing, if_any_is_sound
from neardup_db.sources.streams import HEAD, open_source

PathLike = str | os.PathLike[str]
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
    With `options`, made `for_unit`, they are filtered and their side files are marked.
    """
    if isinstance(patterns, str | os.PathLike):
        patterns = [patterns]
    excluded = {Path(os.path.realpath(path)) for path in map(Path, exclude) if _is_output(path)}
    found: dict[str, Source] = {}
    filtered = False
    for pattern in (os.fspath(given) for given in patterns):
        try:
            sources = list(_sources_in(pattern, excluded))
        except OSError as error:
            cause = error.strerror or repr(error)
            raise InputError(f"cannot read {error.filename or pattern}: {cause}") from error
        if not sources:
            raise InputError(f"no files found in {pattern}")
        if options is not None and sources[0].listed:
            sources, filtered = list(_chosen(sources, options)), True
        for source in sources:
            key = source.path if source.is_url else os.path.normpath(Path(source.path).absolute())
            if key not in found or (found[key].side_file and not source.listed):
                found[key] = source
    if filtered and not found:
        raise InputError("no file is left by --include and --exclude")
    return list(found.values())


def total_size(sources: Iterable[Source]) -> int | None:
    """The bytes to be read, or None if one of the sources is a pipe."""
    sizes = [source.size for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


def _sources_in(pattern: str, excluded: set[Path]) -> Iterator[Source]:
    if "://" not in pattern:
        yield from local_sources(pattern, excluded)
    elif pattern.startswith("file://") and "::" not in pattern:
        for source in local_sources(filesystem_of(pattern)[1], excluded):
            yield replace(source, path=f"file://{source.path}" if source.listed else pattern)
    else:
        with remote_errors(pattern):
            yield from _remote(pattern)


def _chosen(sources: list[Source], options: ReadOptions) -> Iterator[Source]:
    listing = Listing(options)
    for source in sources:
        listing.note(source.name, partial(_head_of, source))
    for source in sources:
        if is_wanted(source, options):
            reason = listing.side_file(source.name)
            if not reason and listing.may_lack_rows(source.name):
                reason = _why_no_rows(source, options)
            yield replace(source, side_file=reason) if reason else source


def _head_of(source: Source) -> bytes:
    try:
        with open_source(source) as file:
            return file.read(HEAD)
    except DamageError:
        return b""


def _why_no_rows(source: Source, options: ReadOptions) -> str | None:
    def items() -> Iterator[Row | Reject]:
        with open_format(source, options, lambda position: None) as opened:
            yield from opened.read(0)

    try:
        if_any_is_sound(items())
    except NoDocumentsError as error:
        return str(error)
    return None


def _is_output(path: Path) -> bool:
    if not path.is_file():
        return True
    try:
        with path.open("rb") as file:
            return bool(_REPORT.match(file.readline(1 << 20)))
    except OSError:
        return False


def _remote(url: str) -> Iterator[Source]:
    files, path = filesystem_of(url)
    files.invalidate_cache()
    # On the web "?" starts a query, and every page with links looks like a folder.
    if path.startswith(WEB):
        yield Source(url, PurePosixPath(path.partition("?")[0]).name, files.size(path))
        return
    if files.isdir(path):
        base, rest, entries = path, "", files.find(path, detail=True)
    elif not is_glob(path) or files.isfile(path):
        yield Source(url, PurePosixPath(path).name, files.size(path))
        return
    else:
        base, rest = split_glob(path, files.isdir)
        entries = files.glob(glob.escape(base) + rest, detail=True)
        for folder in [name for name, about in entries.items() if about["type"] == "directory"]:
            if str(PurePosixPath(folder).parent) not in entries:
                entries |= files.find(folder, detail=True)
    for found in sorted(entries, key=PurePosixPath):
        name = PurePosixPath(found).relative_to(base)
        # Object stores mark a folder with an empty object whose name ends in a slash.
        is_file = entries[found]["type"] == "file" and not found.endswith("/") and name.parts
        parts = name.parts[1:] if rest.startswith(".") else name.parts
        if is_file and not any(part.startswith(".") for part in parts):
            size = entries[found].get("size")
            yield Source(_url_of(found, url, files, path), str(name), size, listed=True)


def _url_of(found: str, url: str, files: Any, path: str) -> str:
    """`url` with `found` in the place of its `path`, so that a host or an outer file stays."""
    links, path = url.split("::"), path.strip("/")
    for at, link in enumerate(links):
        protocol, slashes, place = link.partition("://")
        if slashes and (place := place.rstrip("/")).endswith(path):
            host = place.removesuffix(path).strip("/")
            if host or len(links) > 1:
                links[at] = (
                    f"{protocol}://{host}/{found.lstrip('/')}" if host else f"{protocol}://{found}"
                )
                return "::".join(links)
    return str(files.unstrip_protocol(found))
