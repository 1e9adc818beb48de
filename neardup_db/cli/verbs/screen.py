"""neardup-db screen"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import click

from neardup_db.bulk import Bulk, pipeline
from neardup_db.cli.exits import FAILED
from neardup_db.cli.options import (
    batch_option,
    format_option,
    index_argument,
    settings_options,
    timeout_option,
    verb,
    where_option,
    workers_option,
)
from neardup_db.cli.output.formats import Row as Answer
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.results import Results, chosen_format
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, optional_sources_argument, source_options_without
from neardup_db.index import Index
from neardup_db.jobs.opening import open_for_run
from neardup_db.jobs.screen import screen_rows
from neardup_db.sources import Reader, Reject, Row
from neardup_db.sources.live import Pipe
from neardup_db.sources.model import STDIN, FileEnd
from neardup_db.sources.notices import refuse_all_skipped

_COLUMNS = ("id", "status", "duplicate_of", "similarity", "error")
# A parent that does not read our standard error would otherwise block us on it.
_WARNINGS_SHOWN = 10


@verb(
    "screen",
    "crawler | neardup-db screen seen.ndb --id-field url --text-field html --markup",
    "neardup-db screen seen.ndb today.jsonl --format csv",
)
@index_argument
@optional_sources_argument
@batch_option
@where_option
@format_option
@workers_option
@timeout_option
@source_options_without("--rejects")
@settings_options
def command(
    path: str,
    patterns: tuple[str, ...],
    format: str | None,
    timeout: float | None,
    reading: Reading,
    settings: dict[str, Any],
    **options: Any,
) -> None:
    """Judge each document, and store it unless it is a duplicate.

    Each row gets an answer, in order: its id, a status (new, duplicate, unchanged, updated, empty
    or too_short), and for a duplicate the id of its original and their similarity. An answer is
    written once it is on disk. The index is created if it is missing.

    With no SOURCE, standard input is read. From a pipe, each line of JSON is answered at once, so
    a program can run this as its child. A bad row gets the status error, the others go on, and the
    exit status is 1.
    """
    with ExitStack() as stack:
        index, options["threshold"] = open_for_run(path, settings, timeout, stack)
        unit = settings.get("unit") or "word" if index is None else index.settings.unit
        sources = reading.find(patterns or (STDIN,), unit)
        if index is None:
            index = stack.enter_context(Index(path, timeout=timeout, **settings))
        # CSV keeps to its four columns.
        width = 5 if chosen_format(format) in ("jsonl", "table") else 4
        results = stack.enter_context(Results(_COLUMNS[:width], format, optional=width == 5))
        screen = _Screen(index, options)
        if pipe := Pipe.open(sources, reading.options.for_unit(unit), expect_json=True):
            for part in pipe.parts():
                results.write(answer[:width] for answer in screen.answers(part))
                results.flush()
        else:
            reader = stack.enter_context(reading.rows(sources, unit, "Screening"))
            for items, _ in pipeline.cut(screen.items_of(reader), index.settings, _content_of):
                results.write(answer[:width] for answer in screen.answers(items))
            screen.note_revisits()
            refuse_all_skipped(sources, reader.notices)
    screen.report()
    if screen.counts["error"]:
        raise click.exceptions.Exit(FAILED)


class _Screen:
    """The answers of one command, with the counts for its summary."""

    def __init__(self, index: Index, options: dict[str, Any]) -> None:
        self._index, self._options = index, options
        self.counts: Counter[str] = Counter()
        self._revisits: list[tuple[str, float]] = []

    def items_of(self, reader: Reader) -> Iterator[Row | Reject]:
        for item in reader.items():
            if not isinstance(item, FileEnd):
                yield item
                continue
            reader.notices += item.notices
            reader.skipped_records += item.skipped_records
            self._revisits += item.revisits
            if item.damage is not None:
                yield item.damage

    def note_revisits(self) -> None:
        if self._revisits:
            Bulk(self._index).touch(self._revisits)
            self._revisits = []

    def answers(self, items: Sequence[Row | Reject | None]) -> Iterable[Answer]:
        rows = [item for item in items if isinstance(item, Row)]
        verdicts = screen_rows(self._index, rows, **self._options)
        for item in items:
            id, outcome = (item.id, next(verdicts)) if isinstance(item, Row) else (None, item)
            answer: Answer
            if outcome is None:
                answer = None, "empty", None, None, None
            elif isinstance(outcome, Reject):
                answer = id, "error", None, None, str(outcome.error())
                if self.counts["error"] < _WARNINGS_SHOWN:
                    warn(str(outcome.error()))
            else:
                original = outcome.match and outcome.match.id
                answer = id, outcome.status, original, outcome.similarity, None
            self.counts[answer[1]] += 1
            yield answer

    def report(self) -> None:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.counts.most_common())
        say(f"Screened {counted(self.counts.total(), 'row')}{counts and ': '}{counts}.")


def _content_of(item: Row | Reject) -> object:
    return item.content if isinstance(item, Row) else item.raw
