"""Sources as dedupe needs them: readable twice, and known again in a later run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import xxhash

from neardup_db.errors import InputError, MissingExtraError
from neardup_db.sources import Reader, ReadOptions, Row, Source
from neardup_db.sources.compression import SUFFIXES
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.model import DamageError
from neardup_db.sources.remote import filesystem_of, remote_errors
from neardup_db.sources.streams import chunks_of, open_source


@dataclass(frozen=True, slots=True)
class Input:
    """A source of a run, with what a later run knows it by."""

    source: Source
    #: A URL with links resolved, or a hash of what a pipe gave.
    origin: str
    #: A hash of its bytes.
    content: str
    #: Its size and time, which tell cheaply whether it changes during the run.
    stamp: str

    @classmethod
    def of(cls, source: Source, options: ReadOptions, spare_path: Path) -> Input:
        """A pipe is first copied to `spare_path`."""
        if source.size is not None or source.is_url:
            return cls.of_file(source)
        try:
            with spare_path.open("wb") as copy:
                content = _hash(source, copy.write)
        except DamageError as error:
            raise InputError(f"{source.label}: {error}") from None
        source = replace(source, copy=str(spare_path), size=spare_path.stat().st_size)
        if not PurePosixPath(source.name).suffix:
            source = replace(source, name=f"stdin{_extension(source, options)}")
        return cls(source, f"stdin-{content}", content, "")

    @classmethod
    def of_file(cls, source: Source, *, hashed: bool = True) -> Input:
        """Unless it is `hashed`, only a file without a stamp is read."""
        origin = source.path if source.is_url else f"file://{os.path.realpath(source.path)}"
        stamp = _stamp(source)
        content = cls.hash_of(source) if hashed or not stamp else ""
        return cls(source, origin, content, stamp)

    @staticmethod
    def hash_of(source: Source) -> str:
        """Of a file that cannot be read, the reader will say why."""
        try:
            return _hash(source, len)
        except DamageError:
            return f"unread {source.path}"

    @property
    def place(self) -> Path | str:
        local = self.origin.removeprefix("file://")
        return self.origin if local == self.origin else Path(local)

    @property
    def name(self) -> str:
        """The name that it would like for its output."""
        return self.source.name

    def require_unchanged(self) -> None:
        source = self.source
        if source.copy is not None:
            return
        # A server need not say that a file has changed.
        on_web = source.path.startswith(("http://", "https://"))
        if self.hash_of(source) != self.content if on_web else _stamp(source) != self.stamp:
            raise InputError(f"{source.label} changed during the run. Run the command again.")


def rows_of(source: Source, options: ReadOptions) -> Iterator[Row]:
    """The sound rows of a file, as far as it can be read with these options."""
    with suppress(InputError, MissingExtraError):
        yield from Reader([source], options, on_reject=lambda reject: None)


def _hash(source: Source, on_chunk: Callable[[bytes], object]) -> str:
    digest = xxhash.xxh3_128()
    with open_source(source) as file:
        for chunk in chunks_of(file, lambda size: None):
            digest.update(chunk)
            on_chunk(chunk)
    return digest.hexdigest()


def _stamp(source: Source) -> str:
    if source.path.startswith(("http://", "https://")):
        return ""
    if source.is_url:
        files, path = filesystem_of(source.path)
        with remote_errors(source.path):
            files.invalidate_cache(path)
            about = {name.lower(): value for name, value in files.info(path).items()}
        marks = ("size", "etag", "mtime", "lastmodified", "last_modified", "created")
        return repr([about.get(name) for name in marks])
    try:
        status = Path(source.path).stat()
    except OSError as error:
        raise InputError(f"cannot read {source.label}: {error.strerror or error!r}") from error
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _extension(source: Source, options: ReadOptions) -> str:
    try:
        with open_format(source, options, lambda position: None) as opened:
            packed = (suffix for suffix, name in SUFFIXES.items() if name == opened.compression)
            return opened.extension + next(packed, "")
    except DamageError:
        return ""
