"""Sources as dedupe needs them: readable twice, and known again in a later run."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import xxhash

from neardup_db.errors import InputError
from neardup_db.extras import require
from neardup_db.sources import ReadOptions, Source
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.model import DamageError
from neardup_db.sources.streams import SUFFIXES, chunks_of, open_source


@dataclass(frozen=True, slots=True)
class Input:
    """A source of a run, with what a later run knows it by."""

    source: Source
    #: Its source label in the index: a URL with links resolved, or a hash of what a pipe gave.
    origin: str
    #: Changes when the content does.
    stamp: str

    @classmethod
    def of(cls, source: Source, options: ReadOptions, spare_path: Path) -> Input:
        """A pipe is first copied to `spare_path`."""
        if source.size is not None or source.is_url:
            origin = source.path if source.is_url else f"file://{os.path.realpath(source.path)}"
            return cls(source, origin, _stamp(source))
        digest = xxhash.xxh3_128()
        try:
            with open_source(source) as pipe, spare_path.open("wb") as copy:
                for chunk in chunks_of(pipe, lambda size: None):
                    digest.update(chunk)
                    copy.write(chunk)
        except DamageError as error:
            raise InputError(f"{source.label}: {error}") from None
        source = replace(source, copy=str(spare_path), size=spare_path.stat().st_size)
        if not PurePosixPath(source.name).suffix:
            source = replace(source, name=f"stdin{_extension(source, options)}")
        return cls(source, f"stdin-{digest.hexdigest()}", "")

    def require_unchanged(self) -> None:
        if self.source.copy is None and _stamp(self.source) != self.stamp:
            raise InputError(f"{self.source.label} changed during the run. Run the command again.")


def _stamp(source: Source) -> str:
    try:
        if source.is_url:
            files, path = require("fsspec", "remote", "Reading a URL").url_to_fs(source.path)
            files.invalidate_cache(path)
            about = {name.lower(): value for name, value in files.info(path).items()}
            marks = ("size", "etag", "mtime", "lastmodified", "last_modified", "created")
            return repr([about.get(name) for name in marks])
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
