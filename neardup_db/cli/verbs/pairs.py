"""neardup-db pairs"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

import click

from neardup_db.cli.cursor_file import CursorFile
from neardup_db.cli.options import format_option, index_argument, threshold_option, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.results import chosen_format, write_rows
from neardup_db.cli.output.text import counted
from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.results import Pair

_SORTED_IN_A_TABLE = 10_000


@verb(
    "pairs",
    "neardup-db pairs seen.ndb --threshold 0.9 --format csv > pairs.csv",
    "neardup-db pairs seen.ndb --cursor-file seen.cursor >> new-pairs.jsonl",
)
@index_argument
@threshold_option
@click.option(
    "--cursor-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Give only the pairs that are new since the last run with this file.",
)
@format_option
def command(
    path: str, threshold: float | None, cursor_file: Path | None, format: str | None
) -> None:
    """List every pair of similar documents.

    Each pair comes once, and a is the older of the two. Pairs stream in no set order, but a table
    of up to 10,000 has the most similar first.

    The cursor file moves on only after every pair is written, and read if it went to a pipe.
    A run that fails, is stopped or loses its reader leaves it alone, and the next run gives those
    pairs again. A missing or empty file starts from the beginning.
    """
    with (
        Index(path, readonly=True) as index,
        CursorFile(cursor_file) if cursor_file else nullcontext() as cursor,
        share_bar("Finding pairs") as progress,
    ):
        since = cursor.read() if cursor else None
        try:
            pairs = index.pairs(threshold, since, progress=progress)
        except InputError as error:
            raise InputError(f"{cursor_file}: {error}") from error
        ordered = _best_first(pairs) if chosen_format(format) == "table" else pairs
        columns = ("a", "b", "similarity")
        count = write_rows(columns, map(attrgetter(*columns), ordered), format)
        if cursor:
            cursor.replace(pairs.cursor)
        found = counted(count, "pair" if since is None else "new pair")
        least = threshold or index.settings.threshold
        say(f"Found {found} at {least:g} or more among {counted(len(index), 'document')}.")


def _best_first(pairs: Iterator[Pair]) -> Iterable[Pair]:
    first = list(islice(pairs, _SORTED_IN_A_TABLE))
    return chain(sorted(first, key=lambda p: (-p.similarity, str(p.a), str(p.b))), pairs)
