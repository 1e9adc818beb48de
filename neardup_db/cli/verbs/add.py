"""neardup-db add"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import click

from neardup_db.cli.exits import set_note
from neardup_db.cli.options import (
    batch_option,
    index_argument,
    settings_for,
    settings_options,
    timeout_option,
    verb,
    workers_option,
)
from neardup_db.cli.output.messages import report_added, warn
from neardup_db.cli.output.text import counted, shortened
from neardup_db.cli.reading import Counts, Reading, source_options, sources_argument
from neardup_db.engine.format import row_codec as codec
from neardup_db.errors import InputError, NearDupError
from neardup_db.index import Index
from neardup_db.jobs.ledger import Ledger
from neardup_db.results import AddResult, Document
from neardup_db.sources import Reader, Reject, Row, total_size

_REPEATED = "repeated the id of an earlier row, and replaced it"
_REMEDY = "To keep every row, name a unique --id-field."


@verb(
    "add",
    "neardup-db add seen.ndb notes/ 'dump/*.jsonl.gz'",
    "neardup-db add seen.ndb posts.csv --text-field title --text-field body --batch 2026-03",
)
@index_argument
@sources_argument
@batch_option
@workers_option
@timeout_option
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Read and sign on the workers of this Dask scheduler, and commit here.",
)
@source_options
@settings_options
def command(
    path: str,
    patterns: tuple[str, ...],
    batch: str | None,
    workers: int | None,
    timeout: float | None,
    scheduler: str | None,
    reading: Reading,
    settings: dict[str, Any],
) -> None:
    """Add documents, and create the index if it is missing.

    A SOURCE is a file, a folder, a glob, a URL, or - for standard input. Each row of JSON Lines,
    JSON, CSV, TSV, Parquet or WARC is a document. Any other text or HTML file is one document, with
    its path as its id. A document replaces the stored one with the same id, so it is safe to run
    the same command again after a failure.
    """
    options = reading.options(settings_for(path, settings).unit)
    sources = reading.find(patterns)
    counts: Counts
    with reading.watching(sources, "Adding") as (on_reject, on_progress):
        if scheduler is None:
            counts = reader = Reader(sources, options, on_reject=on_reject, on_progress=on_progress)
            rows = _once_readable(reader)
            with Index(path, timeout=timeout, **settings) as index:
                result, total = _add_rows(index, rows, batch, workers), len(index)
        else:
            from neardup_db.jobs.distributed.adding import add_sources
            from neardup_db.jobs.distributed.cluster import connect

            # The workers read the rows again, and report the bad ones.
            if total_size(sources) is not None:
                _once_readable(Reader(sources, options, on_reject=_ignore if on_reject else None))
            with connect(scheduler) as cluster, Index(path, timeout=timeout, **settings) as index:
                before = len(index)
                counts = done = add_sources(
                    index,
                    sources,
                    options,
                    cluster.client,
                    batch=batch,
                    on_reject=on_reject,
                    on_progress=on_progress,
                )
                result, total = done.result, len(index)
            if (repeats := result.replaced - before) > 0:
                warn(f"At least {counted(repeats, 'row')} {_REPEATED}. {_REMEDY}")
    reading.report(counts)
    report_added(result, path, total)


def _ignore(reject: Reject) -> None:
    pass


def _storable(reader: Reader) -> Iterator[Row]:
    """The rows whose id and metadata an index takes. The others are bad rows like any other."""
    for row in reader:
        try:
            codec.encode_id(row.id)
            if row.meta is not None:
                codec.encode_meta(row.meta)
        except InputError as fault:
            reader.reject(Reject(row.source, row.number, row.line, fault))
        else:
            yield row


def _once_readable(reader: Reader) -> Iterator[Row]:
    """Read the first row now, so that a bad source leaves no empty index behind."""
    rows = _storable(reader)
    first = list(islice(rows, 1))
    if not first and reader.skipped_files:
        raise InputError(
            f"Found no documents, only {counted(reader.skipped_files, 'binary file')}. "
            "An index made with --unit byte takes any file."
        )
    return chain(first, rows)


def _add_rows(
    index: Index, rows: Iterable[Row], batch: str | None, workers: int | None
) -> AddResult:
    def documents() -> Iterator[Document]:
        for row in rows:
            ledger.note(row)
            yield Document(row.id, row.content, row.meta, row.seen, row.source.label, row.number)

    with Ledger() as ledger:
        try:
            result = index.add_many(documents(), batch, workers=workers)
        except NearDupError as error:
            done = error.committed or 0
            if isinstance(error, InputError) and error.position is not None:
                error.args = (f"{ledger[done].place}: {error}",)
            set_note(error, _how_far(ledger, done))
            raise
        except KeyboardInterrupt as stop:
            set_note(stop, "What was added so far stays. The same command adds the rest.")
            raise
        if result.replaced or result.empty:
            _warn_of_repeats(ledger)
    return result


def _how_far(ledger: Ledger, done: int) -> str:
    if not done:
        return "Nothing was added."
    return f"Added {counted(done, 'row')}, up to {ledger[done - 1].place}, and none after that."


def _warn_of_repeats(ledger: Ledger) -> None:
    if repeats := ledger.repeats():
        count, original, repeat = repeats
        warn(
            f"{counted(count, 'row')} {_REPEATED}. The first is {shortened(repr(repeat.id))} "
            f"({original.place} and {repeat.place}). {_REMEDY}"
        )
