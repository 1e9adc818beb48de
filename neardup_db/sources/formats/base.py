"""The base class of the file formats."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import xxhash

from neardup_db.errors import InputError
from neardup_db.sources.annotations import Annotations, no_columns
from neardup_db.sources.model import STDIN, Block, Notice, ReadOptions, Reject, Row, Source, Span

Keep = Callable[[int], bool]
_MOST_WARNINGS = 10


class Format(ABC):
    """One open source, which is either read or written again, once."""

    extension: str

    def __init__(self, source: Source, options: ReadOptions, compression: str | None) -> None:
        self.source = source
        self.options = options
        self.compression = compression
        #: The last whole line that was read, in formats that have lines.
        self.line: int | None = None
        #: Records that hold something other than a document.
        self.skipped = 0
        self.notices: list[Notice] = []
        #: What `write` adds to each row, if the format passes `check_annotatable`.
        self.annotations: Annotations | None = None

    @abstractmethod
    def read(self, after: int) -> Iterator[Row | Reject]:
        """The rows numbered above `after`. Raises DamageError where no more can be read."""

    def blocks(self, after: int) -> Iterator[Row | Block | Reject]:
        """As `read`, but where that is faster, with many rows in a block."""
        return self.read(after)

    def spans(self, size: int) -> list[Span]:
        """Parts of about `size` stored bytes that can be read apart, if the format has such."""
        return []

    @abstractmethod
    def write(self, keep: Keep, out: BinaryIO) -> None:
        """Write the source without the rows whose numbers `keep` declines."""

    def check_annotatable(self) -> None:
        """Raise SettingsError unless `write` can add its columns to every row."""
        raise no_columns(self.source.label)

    def warn(self, message: str) -> None:
        notice = Notice(self.source.label, message)
        if len(self.notices) < _MOST_WARNINGS and notice not in self.notices:
            self.notices.append(notice)

    @property
    def is_pipe(self) -> bool:
        return self.source.path == STDIN or self.source.label.startswith(("/dev/", "/proc/"))

    def made_id(self, number: int | None, content: Any) -> str:
        name = self.source.label
        if self.is_pipe:
            # Every pipe has the same name, so its rows would replace those of the last one.
            name = f"stdin-{xxhash.xxh3_64_hexdigest(ascii(content).encode())[:12]}"
        return name if number is None else f"{name}:{number}"


@dataclass(slots=True)
class Piece:
    """A piece of a file: a row before its fields are picked, or what lies between rows."""

    line: int | None
    raw: bytes
    value: Any = None
    fault: InputError | None = None
    is_row: bool = True
