"""The files and folders that jobs write to, which are local or behind a URL."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from xxhash import xxh3_64_hexdigest

from neardup_db import system
from neardup_db.errors import InputError, SettingsError, StorageError
from neardup_db.sources import Source
from neardup_db.sources.finding import PathLike
from neardup_db.sources.remote import WEB, filesystem_of, remote_errors


@dataclass(frozen=True, slots=True)
class Destination:
    """A path or URL to write to. No character in it is a wildcard."""

    where: Path | str

    @classmethod
    def of(cls, given: PathLike) -> Destination:
        name = os.fspath(given).removeprefix("file://")
        if "://" not in name:
            return cls(Path(name))
        if name.startswith(WEB):
            raise SettingsError(f"Cannot write {name}: files over HTTP can only be read.")
        try:
            filesystem_of(name)
        except InputError as error:
            raise SettingsError(f"Cannot write {name}: {error.__cause__}") from error
        return cls(name if name.endswith("://") else name.rstrip("/"))

    def __str__(self) -> str:
        return str(self.where)

    def __truediv__(self, name: str) -> Destination:
        where = self.where
        return Destination(where / name if isinstance(where, Path) else f"{where}/{name}")

    @property
    def local(self) -> Path | None:
        return self.where if isinstance(self.where, Path) else None

    def resolved(self) -> Destination:
        """One spelling for all that name the same file."""
        if self.local:
            return Destination(Path(os.path.realpath(self.local)))
        with self._remote() as (_, path):
            return Destination(f"{str(self).rpartition('://')[0]}://{self._host(path)}")

    def exists(self) -> bool:
        return os.path.lexists(self.local) if self.local else self._about() is not None

    def is_file(self) -> bool:
        return self.local.is_file() if self.local else self._kind() == "file"

    def is_folder(self) -> bool:
        return self.local.is_dir() if self.local else self._kind() == "directory"

    def as_source(self) -> Source:
        size = self.local.stat().st_size if self.local else (self._about() or {}).get("size")
        return Source(str(self), PurePosixPath(str(self)).name, size, listed=True)

    def remove(self) -> None:
        if self.local:
            self.local.unlink()
            system.sync_folder(self.local.parent)
            return
        with self._remote() as (files, path):
            files.rm_file(path)

    @contextmanager
    def whole(self, draft_name: str | None = None) -> Iterator[BinaryIO]:
        """A file that appears here whole, or not at all."""
        if self.local:
            draft = self.local.with_name(draft_name) if draft_name else None
            with system.atomic_write(self.local, draft) as file:
                yield file
            return
        with tempfile.TemporaryDirectory(prefix="neardup-db-") as folder:
            with (draft := Path(folder, "whole")).open("wb") as file:
                yield file
            self.take(draft)

    def take(self, finished: Path) -> None:
        """Put a finished local file here in one step. The caller syncs a local folder."""
        if self.local:
            self.local.parent.mkdir(parents=True, exist_ok=True)
            finished.replace(self.local)
            return
        with self._remote() as (files, path):
            # An object store shows an upload only once it is complete, and fsspec's
            # stand-in for a missing rename would read the names as globs.
            if files.async_impl or type(files).mv.__qualname__ == "AbstractFileSystem.mv":
                files.put_file(str(finished), path)
                return
            folder, slash, name = path.rpartition("/")
            draft = f"{folder}{slash}.neardup-db-{xxh3_64_hexdigest(os.fsencode(name))}"
            if folder:
                files.makedirs(folder, exist_ok=True)
            try:
                files.put_file(str(finished), draft)
                files.mv(draft, path)
            except BaseException:
                with suppress(Exception):
                    files.rm_file(draft)
                raise

    def _host(self, path: str) -> str:
        """`path` after its host, for protocols that keep the two apart. No password is in it."""
        address = str(self).rpartition("://")[2]
        host = address.partition("/")[0]
        in_path = path.lstrip("/").startswith(host)
        return path.lstrip("/") if in_path else host.rpartition("@")[2] + path

    def _kind(self) -> str | None:
        return (self._about() or {}).get("type")

    def _about(self) -> dict[str, Any] | None:
        with self._remote() as (files, path):
            files.invalidate_cache()
            with suppress(FileNotFoundError):
                return dict(files.info(path))
        return None

    @contextmanager
    def _remote(self) -> Iterator[tuple[Any, str]]:
        with remote_errors(str(self), "write", StorageError):
            yield filesystem_of(str(self))
