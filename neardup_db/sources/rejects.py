"""The file in which bad rows are set aside."""

import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from neardup_db.errors import SettingsError, StorageError
from neardup_db.sources.model import STDIN, Reject, Source


def reject_line(reject: Reject) -> bytes:
    """One line of JSON. Bytes of the row that are not UTF-8 become lone surrogates."""
    fields = {
        "source": reject.source.label,
        "line": reject.line,
        "row": reject.number,
        "error": str(reject.cause),
        "raw": reject.raw.decode(errors="surrogateescape").strip("\r\n"),
    }
    return json.dumps(fields).encode() + b"\n"


def refuse_overwrite(outputs: Iterable[Path], sources: Iterable[Source]) -> None:
    """Refuse an output that is an input, under any name or link."""
    existing = {identity: path for path in outputs if (identity := _identity(path))}
    for source in sources if existing else ():
        path = source.path.removeprefix("file://")
        if output := existing.get(_identity(0 if path == STDIN else path) or (0, 0)):
            raise SettingsError(f"writing {output} would overwrite the input {source.label}")


def _identity(file: Path | str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class RejectsFile:
    """A Reader's `on_reject` that writes JSON Lines, and never over one of `sources`."""

    def __init__(self, path: str | os.PathLike[str], sources: Iterable[Source] = ()) -> None:
        self._path = Path(path)
        refuse_overwrite([self._path], sources)
        try:
            self._file = self._path.open("wb", buffering=0)
        except OSError as error:
            raise self._failure(error) from error

    def __call__(self, reject: Reject) -> None:
        line = memoryview(reject_line(reject))
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise self._failure(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def _failure(self, error: OSError) -> StorageError:
        return StorageError(f"cannot write {self._path}: {error.strerror}")
