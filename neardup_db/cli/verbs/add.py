"""neardup-db add"""

from typing import Any

import click

from neardup_db.cli.exits import set_note
from neardup_db.cli.options import (
    batch_option,
    index_argument,
    settings_options,
    timeout_option,
    verb,
    workers_option,
)
from neardup_db.cli.output.messages import report_added, warn
from neardup_db.cli.output.progress import stage_bars
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, source_options, sources_argument
from neardup_db.index import Index
from neardup_db.jobs.add import add_files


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
    path: str, patterns: tuple[str, ...], reading: Reading, settings: dict[str, Any], **job: Any
) -> None:
    """Add documents, and create the index if it is missing.

    A SOURCE is a file, a folder, a glob, a URL, or - for standard input. Each row of a table,
    page of a WARC file or message of a mailbox is a document. Any other text, HTML, mail or PDF
    file is one document, with its path as its id. zip and tar files are read as folders. A document
    replaces the stored one with the same id, so it is safe to run the same command again after a
    failure.
    """
    reading.announce(patterns)
    with stage_bars({"read": "Adding"}) as on_progress:
        try:
            job |= reading.keywords | settings
            summary = add_files(path, patterns, on_progress=on_progress, **job)
        except KeyboardInterrupt as stop:
            set_note(stop, "What was added so far stays. The same command adds the rest.")
            raise
    if summary.repeated_ids:
        warn(
            f"{counted(summary.repeated_ids, 'row')} repeated the id of an earlier row, and "
            f"replaced it. The first is {summary.first_repeat}. "
            "To keep every row, name a unique --id-field, or give --row-ids."
        )
    reading.report(summary)
    with Index(path, readonly=True) as index:
        report_added(summary.result, path, len(index))
