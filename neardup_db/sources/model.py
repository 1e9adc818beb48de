"""What is read, how, and what comes out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import numpy as np

from neardup_db.arrays import Ints, Mask, Ragged
from neardup_db.errors import InputError, LimitError, SettingsError

MAX_ROW_BYTES = 256 << 20
MAX_NESTING = 256
FORMATS = (
    *("jsonl", "json", "csv", "tsv", "parquet", "arrow", "xlsx"),
    *("warc", "html", "text", "lines"),
    *("zip", "tar", "mbox", "eml", "pdf"),
)
STDIN = "-"
BINARY = "this is a binary file, not text; an index made with --unit byte takes any file"

Content = Literal["text", "html", "bytes", "features"]


class Span(NamedTuple):
    """A part of a file: the bytes of JSON Lines or the row groups of Parquet, `start` to `stop`."""

    start: int
    stop: int
    rows_before: int
    lines_before: int
    #: It ends where the file does.
    last: bool
    #: About how many stored bytes it has.
    size: int


@dataclass(frozen=True, slots=True)
class Source:
    """One file: a local path, an fsspec URL, or "-" for standard input."""

    path: str
    #: The path below the folder that it was found in, or else the file's own name.
    name: str
    size: int | None = None
    #: Found through a folder or a glob, so skipped and not refused if it is binary.
    listed: bool = False
    #: A local copy to read instead, for a stream that has to be read twice.
    copy: str | None = None
    #: Why it holds no rows, if it is a side file of a dataset or a project.
    side_file: str | None = None
    #: Its name in ids and messages, where `path` is an archive's, or was made absolute.
    shown: str | None = None
    #: The part of it to read, from `split_source`.
    span: Span | None = None

    @property
    def bytes_to_read(self) -> int:
        return self.span.size if self.span else self.size or 0

    @property
    def label(self) -> str:
        return self.shown or ("stdin" if self.path == STDIN else self.path)

    @property
    def is_url(self) -> bool:
        return "://" in self.path

    @property
    def partitions(self) -> dict[str, str | None]:
        """The fields that its `key=value` folders give, as Hive, Spark and pyarrow write them."""
        path = self.label.partition("?")[0] if self.is_url else self.label
        folders = (part.partition("=") for part in path.replace(os.sep, "/").split("/")[:-1])
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in folders
            if key and equals
        }


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How rows become documents. Format, encoding and delimiter are detected unless given."""

    id_field: str = "id"
    text_fields: tuple[str, ...] = ("text",)
    meta_fields: tuple[str, ...] = ()
    content: Content = "text"
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    #: Globs that filter what folders, globs and archives hold.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    #: The path of the list that holds the rows of a JSON file.
    records: str | None = None
    #: Make ids from file and row, even if there is an id field.
    row_ids: bool = False
    #: A field whose value each row carries as its `rank`. A file need not have it.
    rank_field: str | None = None

    def __post_init__(self) -> None:
        for name in ("include", "exclude"):
            globs = getattr(self, name)
            object.__setattr__(self, name, (globs,) if isinstance(globs, str) else tuple(globs))
        if self.row_ids and self.id_field != "id":
            raise SettingsError("give an id field or ask for row ids, not both")
        if self.records is not None and not self.records.strip("."):
            raise SettingsError("the path of the records is empty")
        if not self.text_fields:
            raise SettingsError("at least one text field is needed")
        if self.format not in (None, *FORMATS):
            raise SettingsError(f"unknown format {self.format!r}; choose {', '.join(FORMATS)}")
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        if (mark := self.delimiter) is not None and (
            len(mark) != 1 or not mark.isascii() or mark in '"\r\n'
        ):
            raise SettingsError(f"the delimiter must be one ASCII character, not {mark!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingsError(f"unknown encoding {self.encoding!r}") from None

    def for_unit(self, unit: str) -> ReadOptions:
        """These options, giving what an index of this unit takes."""
        if self.content not in ("text", "html"):
            return self
        text: Content = "bytes" if unit == "byte" and self.content == "text" else self.content
        return replace(self, content="features" if unit == "feature" else text)

    @property
    def required_fields(self) -> tuple[str, ...]:
        """The fields that a table must have. Only the default id field is optional."""
        named_id = () if self.id_field == "id" else (self.id_field,)
        return (*self.text_fields, *named_id, *self.meta_fields)

    @property
    def optional_fields(self) -> tuple[str, ...]:
        """The fields that are read if a table has them."""
        own_id = () if self.row_ids or self.id_field != "id" else ("id",)
        return (*own_id, self.rank_field) if self.rank_field else own_id


@dataclass(slots=True)
class Row:
    """A document, and where it came from."""

    id: str | int
    #: A str, Html, bytes, a list of features or a dict of their weights.
    content: Any
    meta: dict[str, Any] | None
    #: Seconds since the epoch, where the source has dates.
    seen: float | None
    source: Source
    #: Counts from 1, rejected rows included, headers and blank lines not.
    number: int
    line: int | None
    #: False if the id was made from the file and row.
    has_id: bool = False
    #: The value of the rank field: a number, a text, a date or the like, or None.
    rank: Any = None

    @property
    def place(self) -> str:
        return place(self.source, self.number, self.line)


@dataclass(slots=True)
class Block:
    """Sound rows in columns, numbered on from `first`. Their texts lie in one buffer of UTF-8."""

    ids: list[str | int]
    texts: Ragged
    metas: list[dict[str, Any] | None] | None
    ranks: list[Any] | None
    source: Source
    first: int
    lines: Ints | None
    has_id: Mask

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def number(self) -> int:
        """That of the last row."""
        return self.first + len(self) - 1

    @property
    def numbers(self) -> Ints:
        return np.arange(self.first, self.first + len(self), dtype=np.int64)

    def characters(self) -> Ints:
        """How many each text has."""
        continuing = np.flatnonzero(self.texts.data & 0xC0 == 0x80)
        return self.texts.lengths - np.diff(continuing.searchsorted(self.texts.offsets))

    def row(self, at: int) -> Row:
        text = str(self.texts[at].data, "utf-8")
        meta = self.metas[at] if self.metas else None
        line = None if self.lines is None else int(self.lines[at])
        has_id, rank = bool(self.has_id[at]), self.ranks[at] if self.ranks else None
        return Row(self.ids[at], text, meta, None, self.source, self.first + at, line, has_id, rank)

    def rows(self) -> Iterator[Row]:
        return map(self.row, range(len(self)))


@dataclass(frozen=True, slots=True)
class Reject:
    """A row that cannot be used, or with no number, the unreadable rest of a file."""

    source: Source
    number: int | None
    line: int | None
    cause: InputError
    raw: bytes = b""

    def error(self) -> InputError:
        kind = LimitError if isinstance(self.cause, LimitError) else InputError
        return kind(f"{place(self.source, self.number, self.line)}: {self.cause}")


@dataclass(frozen=True, slots=True)
class Notice:
    """Why a file or a member of an archive was `skipped`, or else a warning about it."""

    source: str
    message: str
    skipped: bool = False


@dataclass(slots=True)
class FileEnd:
    """What follows the rows of a source: what was passed over, and any damage that ended it."""

    source: Source
    #: It was passed over as a whole, for the reason in its last notice.
    skipped: bool = False
    #: WARC captures that hold no document, such as images and error pages.
    skipped_records: int = 0
    damage: Reject | None = None
    notices: tuple[Notice, ...] = ()
    #: The ids that a crawl saw again unchanged, each with the time.
    revisits: Sequence[tuple[str, float]] = ()


class DamageError(InputError):
    """Nothing more can be read from this file."""


class NoDocumentsError(DamageError):
    """A file is of no use. It is skipped if it was `listed`, and refused if it was named."""


def too_large(what: str = "the row") -> LimitError:
    return LimitError(f"{what} is larger than the limit of {MAX_ROW_BYTES >> 20} MiB")


def too_deep() -> LimitError:
    return LimitError(f"the row is nested more than {MAX_NESTING} levels deep")


def place(source: Source, number: int | None, line: int | None) -> str:
    if line is not None:
        return f"{source.label}, line {line}"
    return source.label if number is None else f"{source.label}, row {number}"
