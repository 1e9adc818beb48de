"""The folders in which the machines of a job leave files for each other."""

from __future__ import annotations

import glob
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgpack
from xxhash import xxh3_64_digest

from neardup_db.errors import CorruptionError, SettingsError
from neardup_db.extras import require

_TEXT = "surrogatepass"
_CHECKSUM_BYTES = 8


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder of an fsspec file system, which every worker can reach."""

    files: Any
    path: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Folder:
        if not (name := os.fspath(path)):
            raise SettingsError("The name of a folder is empty.")
        fsspec = require("fsspec", "dask", "A shuffle")
        try:
            files, inner = fsspec.url_to_fs(name)
        except (ImportError, ValueError) as error:
            raise SettingsError(f"Cannot use {name}: {error}") from error
        return cls(files, inner.rstrip("/"))

    def __truediv__(self, name: str) -> Folder:
        return replace(self, path=self.file(name))

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Folder:
        return replace(self, path=self.path.rpartition("/")[0])

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    def fresh(self) -> str:
        return self.file(uuid.uuid4().hex)

    def has(self, name: str) -> bool:
        self.files.invalidate_cache()
        return bool(self.files.exists(self.file(name)))

    def names(self) -> list[str]:
        self.files.invalidate_cache()
        paths = self.files.ls(self.path, detail=False) if self.files.exists(self.path) else []
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def make(self) -> Folder:
        self.files.makedirs(self.path, exist_ok=True)
        return self

    def put(self, name: str, data: bytes) -> None:
        """Write a file that no reader sees a part of. An object store does that by itself."""
        if self.files.async_impl:
            self.files.pipe_file(self.file(name), data)
        else:
            self.files.pipe_file(draft := self.fresh(), data)
            self.files.mv(draft, self.file(name))

    def put_value(self, name: str, value: Any) -> None:
        data = msgpack.packb(value, unicode_errors=_TEXT)
        self.put(name, xxh3_64_digest(data) + data)

    def value(self, name: str) -> Any:
        stored = memoryview(self.files.cat_file(self.file(name)))
        if xxh3_64_digest(data := stored[_CHECKSUM_BYTES:]) != stored[:_CHECKSUM_BYTES]:
            raise damaged(self.file(name))
        return msgpack.unpackb(data, unicode_errors=_TEXT)

    def discard(self, name: str) -> None:
        with suppress(OSError):
            self.files.rm_file(self.file(name))

    def remove(self, first: str | None = None) -> None:
        """The file `first` goes before the rest, so that a half-removed folder shows as such."""
        if first:
            self.discard(first)
        # A task that ran twice may still be writing.
        for _ in range(3):
            with suppress(OSError):
                self.files.invalidate_cache()
                # `rm` would take the name for a glob.
                if self.files.async_impl and glob.has_magic(self.path):
                    for path in self.files.find(self.path):
                        self.files.rm_file(path)
                elif self.files.exists(self.path):
                    self.files.rm(self.path, recursive=True)
                return


def damaged(path: str) -> CorruptionError:
    return CorruptionError(f"The job's work file {path} is damaged. Run the job again.")
