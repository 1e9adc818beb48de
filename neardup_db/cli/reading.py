"""The options of the verbs that read documents, and the reading itself."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import click

from neardup_db.cli.options import bundle, paths_argument
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import bytes_bar
from neardup_db.cli.output.text import counted
from neardup_db.errors import InputError
from neardup_db.sources import (
    FORMATS,
    Notice,
    Reader,
    ReadOptions,
    RejectsFile,
    Source,
    find_sources,
    total_size,
)
from neardup_db.sources.notices import skip_sentences, warning_sentences


class Counts(Protocol):
    """What a reader or a job left out."""

    @property
    def rejected(self) -> int: ...
    @property
    def notices(self) -> Sequence[Notice]: ...
    @property
    def skipped_records(self) -> int: ...


@dataclass(frozen=True)
class Reading:
    """What the user said about the sources."""

    id_field: str = "id"
    text_field: tuple[str, ...] = ("text",)
    meta_field: tuple[str, ...] = ()
    markup: bool = False
    input_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    records: str | None = None
    row_ids: bool = False
    rejects: str | None = None

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(
            id_field=self.id_field,
            text_fields=self.text_field,
            meta_fields=self.meta_field,
            content="html" if self.markup else "text",
            format=self.input_format,
            encoding=self.encoding,
            delimiter=self.delimiter,
            include=self.include,
            exclude=self.exclude,
            records=self.records,
            row_ids=self.row_ids,
        )

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments that these give to a job."""
        return {"options": self.options, "rejects": self.rejects}

    def announce(self, patterns: Sequence[str]) -> None:
        if "-" in patterns and sys.stdin is None:
            raise InputError("Standard input is closed.")
        if "-" in patterns and sys.stdin.isatty():
            say("Reading from the terminal. Ctrl-D ends the input.")

    def find(self, patterns: Sequence[str], unit: str = "word") -> list[Source]:
        self.announce(patterns)
        options = self.options.for_unit(unit)
        return find_sources(patterns, options, exclude=[self.rejects] if self.rejects else [])

    @contextmanager
    def rows(self, sources: list[Source], unit: str, label: str) -> Iterator[Reader]:
        """The rows, for an index of this unit, under a bar. What was passed over is said after."""
        with ExitStack() as stack:
            rejects = None
            if self.rejects is not None:
                rejects = stack.enter_context(RejectsFile(self.rejects, sources))
            bar = stack.enter_context(bytes_bar(label, total_size(sources)))
            reader = Reader(
                sources, self.options.for_unit(unit), on_reject=rejects, on_progress=bar
            )
            yield reader
        self.report(reader)

    def report(self, counts: Counts) -> None:
        """Say what was passed over."""
        notices = getattr(counts, "notices", ())
        for sentence in skip_sentences(notices):
            say(sentence)
        for sentence in warning_sentences(notices):
            warn(sentence)
        if counts.skipped_records:
            say(f"Skipped {counted(counts.skipped_records, 'WARC record')} with no document.")
        if counts.rejected:
            warn(f"Set aside {counted(counts.rejected, 'bad row')} in {self.rejects}.")


SOURCE_OPTIONS: dict[str, dict[str, Any]] = {
    "--id-field": {
        "metavar": "NAME",
        "help": "The field with the id. Default: id, or else the file and row.",
    },
    "--row-ids": {
        "is_flag": True,
        "help": "Make ids from the file and row, even if there is an id field.",
    },
    "--text-field": {
        "metavar": "NAME",
        "multiple": True,
        "help": "A field with the text; a.b is nested. Repeat to join several. Default: text.",
    },
    "--meta-field": {
        "metavar": "NAME",
        "multiple": True,
        "help": "A field to store, which comes back with matches. Repeatable.",
    },
    "--records": {"metavar": "PATH", "help": "The rows of a JSON file are the list at this path."},
    "--include": {
        "metavar": "GLOB",
        "multiple": True,
        "help": "Read only these files of folders, globs and archives. Repeatable.",
    },
    "--exclude": {
        "metavar": "GLOB",
        "multiple": True,
        "help": "Leave out these files of folders, globs and archives. Repeatable.",
    },
    "--markup": {"is_flag": True, "help": "The texts are HTML, whatever their files are called."},
    "--input-format": {
        "type": click.Choice(FORMATS),
        "metavar": "FORMAT",
        "help": f"One of {', '.join(FORMATS)}. With lines, each line is a document. "
        "Default: detected.",
    },
    "--encoding": {"metavar": "NAME", "help": "The encoding of the sources. Default: detected."},
    "--delimiter": {"metavar": "CHAR", "help": "What separates CSV cells. Default: detected."},
    "--rejects": {
        "type": click.Path(dir_okay=False),
        "help": "Write bad rows to this file and go on. Default: stop at the first.",
    },
}


def source_options_without(*flags: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    options = {flag: details for flag, details in SOURCE_OPTIONS.items() if flag not in flags}
    return bundle("reading", "Reading sources", Reading, options)


source_options = source_options_without()
sources_argument = paths_argument("patterns", "SOURCE...")
optional_sources_argument = paths_argument("patterns", "[SOURCE]...")
