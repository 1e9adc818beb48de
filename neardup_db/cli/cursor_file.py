"""The file in which `pairs` remembers how far it got."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from neardup_db import system
from neardup_db.errors import InputError, StorageError
from neardup_db.sources.streams import Stream, Text

_LONGEST = 4096
_ONE_WORD = re.compile(r"[!-~]{1,100}")


class CursorFile:
    """A cursor file, and the successor that will replace it.

    The successor is opened first, so that a path that cannot be written fails before any output.
    It is also a lock: two runs at once would each report the same pairs.
    """

    def __init__(self, path: Path) -> None:
        self._name = path
        self._path = Path(os.path.realpath(path))
        self._successor = self._path.with_name(f".{self._path.name}.new")
        self._replaced = False

    def __enter__(self) -> Self:
        with self._explained():
            if self._path.exists() and not self._path.is_file():
                raise InputError(f"The cursor file {self._name} is not a regular file.")
            self._file = self._successor.open("ab", buffering=0)
        with suppress(FileNotFoundError):
            if system.lock(self._file.fileno(), wait=False) and os.path.samestat(
                os.fstat(self._file.fileno()), self._successor.stat()
            ):
                return self
        self._file.close()
        raise StorageError(f"Another run is using the cursor file {self._name}.")

    def __exit__(self, *exception: object) -> None:
        if not self._replaced:
            self._successor.unlink(missing_ok=True)
        self._file.close()

    def read(self) -> str | None:
        """None on the first run, when the file is missing or blank."""
        with self._explained():
            if not self._path.exists():
                return None
            with self._path.open("rb") as file:
                data = file.read(_LONGEST)
        with suppress(InputError):
            text = Text(Stream(iter([data] if data else [])), None)
            cursor = text.decode(b"".join(text.stream)).strip()
            if len(data) < _LONGEST and (not cursor or _ONE_WORD.fullmatch(cursor)):
                return cursor or None
        raise InputError(f"{self._name} is not a cursor file. Name a new file to start over.")

    def replace(self, cursor: str) -> None:
        """Atomically and durably, once the output is as safe as it can be made."""
        _settle_output()
        with self._explained():
            self._file.truncate(0)
            line = f"{cursor}\n".encode()
            if self._file.write(line) != len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            system.sync_file(self._file.fileno())
            self._successor.replace(self._path)
            self._replaced = True
            system.sync_folder(self._path.parent)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"Cannot use the cursor file {self._name}: {error.strerror}"
            raise StorageError(message) from error


def _settle_output() -> None:
    try:
        output = sys.stdout.fileno()
    except (AttributeError, OSError):
        return
    system.settle(output)
