"""neardup-db delete"""

from collections.abc import Iterator
from itertools import chain

import click

from neardup_db.cli.exits import set_note
from neardup_db.cli.id_lists import read_ids
from neardup_db.cli.options import age_in_seconds, index_argument, timeout_option, verb
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import bytes_bar, share_bar
from neardup_db.cli.output.text import counted, shortened
from neardup_db.errors import NearDupError
from neardup_db.index import Index
from neardup_db.jobs.dedupe import undo_batches
from neardup_db.results import Id
from neardup_db.sources import find_sources, total_size

# To name one that is missing.
_IDS_LOOKED_UP = 1000
_SOURCES_NAMED = 3


@verb(
    "delete",
    "neardup-db delete seen.ndb notes/monday.txt notes/tuesday.txt",
    "neardup-db delete seen.ndb --batch 2026-03 --dry-run",
    "neardup-db delete seen.ndb --not-seen-for 90d",
)
@index_argument
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--ids-from",
    "lists",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FILE",
    help="A file with an id on each line, or JSON Lines, CSV or Parquet with an id field; "
    "- is standard input. Repeatable.",
)
@click.option(
    "--id-field", metavar="NAME", help="The field of --ids-from with the id. Default: id."
)
@click.option("--encoding", metavar="NAME", help="The encoding of --ids-from. Default: detected.")
@click.option(
    "--batch",
    "labels",
    multiple=True,
    metavar="LABEL",
    help="Delete the documents with this label. Repeatable.",
)
@click.option(
    "--not-seen-for",
    metavar="AGE",
    callback=age_in_seconds,
    help="Delete what was last seen longer ago than this, in s, min, h, d, w or y: as in 90d.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="With --batch: only say what would go, and which batches should then be run again.",
)
@timeout_option
def command(
    path: str,
    ids: tuple[str, ...],
    lists: tuple[str, ...],
    id_field: str | None,
    encoding: str | None,
    labels: tuple[str, ...],
    not_seen_for: float | None,
    dry_run: bool,
    timeout: float | None,
) -> None:
    """Delete documents by id, by batch or by age.

    An id that is not in the index is counted, and is no error. The space is reused by later
    writes; compact gives it back.
    """
    if sum(map(bool, (ids or lists, labels, not_seen_for is not None))) != 1:
        raise click.UsageError("Give just one of: ids (or --ids-from), --batch, --not-seen-for.")
    if dry_run and not labels:
        raise click.UsageError("--dry-run goes with --batch.")
    with Index(path, create=False, readonly=dry_run, timeout=timeout) as index:
        if not_seen_for is not None:
            with share_bar("Expiring") as progress:
                deleted = index.expire(not_seen_for, progress=progress)
        elif labels:
            deleted = _delete_batches(index, labels, dry_run)
        else:
            deleted = _delete_ids(index, ids, lists, id_field, encoding)
        documents = counted(deleted, "document")
        if dry_run:
            say(f"Would delete {documents}, and leave {len(index) - deleted:,}.")
        else:
            say(f"Deleted {documents}. {path} now holds {len(index):,}.")


def _delete_batches(index: Index, labels: tuple[str, ...], dry_run: bool) -> int:
    with share_bar("Deleting") as progress:
        summary = undo_batches(index, labels, dry_run=dry_run, progress=progress)
    for label, documents in summary.documents.items():
        if not documents:
            warn(f"No document is in the batch {label!r}. neardup-db batches lists the labels.")
    for rerun in summary.reruns:
        who = "Runs with no --batch" if rerun.batch is None else f"The batch {rerun.batch!r}"
        what = (
            "may have dropped rows"
            if rerun.rows is None
            else f"dropped {counted(rerun.rows, 'row')}"
        )
        more = len(rerun.sources) - _SOURCES_NAMED
        sources = ", ".join(rerun.sources[:_SOURCES_NAMED]) + f" and {more:,} more" * (more > 0)
        warn(f"{who} {what} for these documents. To get those back, rerun dedupe on {sources}.")
    return sum(summary.documents.values())


def _delete_ids(
    index: Index,
    ids: tuple[str, ...],
    lists: tuple[str, ...],
    id_field: str | None,
    encoding: str | None,
) -> int:
    sources, given = find_sources(lists), 0
    example = ""

    def every_id() -> Iterator[Id]:
        nonlocal given, example
        for id in chain(ids, read_ids(sources, id_field, encoding, on_progress)):
            given += 1
            if not example and given <= _IDS_LOOKED_UP and id not in index:
                example = f" There is no {shortened(repr(id))}."
            yield id

    with bytes_bar("Deleting", total_size(sources)) as on_progress:
        try:
            deleted = index.delete_many(every_id())
        except NearDupError as error:
            done = counted(error.committed or 0, "id")
            set_note(error, f"Stopped after {done}." if error.committed else "Nothing was deleted.")
            raise
    if deleted < given:
        idle = f"{given - deleted:,} of {counted(given, 'id')}"
        warn(f"{idle} matched no document, or came twice.{example}")
    return deleted
