"""neardup-db list"""

from dataclasses import fields
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import Any

import click

from neardup_db.cli.options import age_in_seconds, format_option, index_argument, verb, where_option
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.results import write_rows
from neardup_db.cli.output.text import counted
from neardup_db.index import Index
from neardup_db.results import Alias

_COLUMNS = ("id", "batch", "added", "seen", "source", "row", "aliases", "meta")
_ALIAS_COLUMNS = tuple(each.name for each in fields(Alias))


@verb(
    "list",
    "neardup-db list seen.ndb --batch 2026-03",
    "neardup-db list crawl.ndb --not-seen-for 90d --where site=example.org",
    "neardup-db list crawl.ndb --aliases",
)
@index_argument
@click.option("--batch", metavar="LABEL", help="Only those with this label.")
@click.option(
    "--not-seen-for",
    metavar="AGE",
    callback=age_in_seconds,
    help="Only those last seen longer ago than this, such as 12h or 90d.",
)
@where_option
@click.option("--aliases", is_flag=True, help="List the ids that were turned away instead.")
@click.option("--limit", type=click.IntRange(0, 1 << 48), metavar="N", help="List at most N.")
@format_option
def command(
    path: str,
    where: dict[str, Any] | None,
    aliases: bool,
    limit: int | None,
    format: str | None,
    **chosen: Any,
) -> None:
    """List the stored documents, oldest first.

    With --batch or --not-seen-for, these are what delete would remove. Times are in UTC. The column
    aliases counts the copies that were turned away, if the index remembers them.
    """
    if aliases and where:
        raise click.UsageError("An alias has no metadata, so --where does not go with --aliases.")
    with Index(path, readonly=True) as index:
        found = index.turned_away(**chosen) if aliases else index.documents(where=where, **chosen)
        columns = _ALIAS_COLUMNS if aliases else _COLUMNS
        rows = (tuple(map(_cell, attrgetter(*columns)(each))) for each in islice(found, limit))
        count = write_rows(columns, rows, format)
        stats = index.stats()
    if not aliases:
        say(f"Listed {count:,} of {counted(stats.documents, 'document')}.")
    elif stats.aliases or stats.settings.aliases:
        say(f"Listed {count:,} of {counted(stats.aliases, 'alias', 'aliases')}.")
    else:
        say(f"{path} remembers no aliases. configure --aliases makes it do so from now on.")


def _cell(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value
