"""neardup-db clusters"""

from collections.abc import Iterator

import click

from neardup_db.cli.options import format_option, index_argument, threshold_option, verb
from neardup_db.cli.output.formats import Row
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.results import write_rows
from neardup_db.cli.output.text import counted
from neardup_db.index import Index


@verb("clusters", "neardup-db clusters seen.ndb", "neardup-db clusters seen.ndb --connected")
@index_argument
@threshold_option
@click.option("--connected", is_flag=True, help="Join documents through any chain of matches.")
@format_option
def command(path: str, threshold: float | None, connected: bool, format: str | None) -> None:
    """List groups of near-duplicates.

    Each member of a group matches its representative, which is the oldest and is listed first.
    No document is in two groups. In CSV and TSV, the members are a JSON list in one cell.
    """
    members = 0

    def rows() -> Iterator[Row]:
        nonlocal members
        for cluster in index.clusters(threshold, connected=connected, progress=progress):
            members += len(cluster.members)
            yield cluster.representative, cluster.members

    with Index(path, readonly=True) as index, share_bar("Finding clusters") as progress:
        found = counted(write_rows(("representative", "members"), rows(), format), "cluster")
        say(f"Found {found}, with {members:,} of {counted(len(index), 'document')}.")
