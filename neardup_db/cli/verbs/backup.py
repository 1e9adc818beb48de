"""neardup-db backup"""

import click

from neardup_db.cli.options import index_argument, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.text import counted, size_text
from neardup_db.index import Index


@verb("backup", "neardup-db backup seen.ndb monday.ndb")
@index_argument
@click.argument("copy", type=click.Path(readable=False))
def command(path: str, copy: str) -> None:
    """Write a consistent copy, while others go on writing.

    COPY is a new index like any other. Nothing is overwritten.
    """
    with Index(path, readonly=True) as index, share_bar("Copying") as progress:
        index.backup(copy, progress=progress)
    with Index(copy, readonly=True) as written:
        stats = written.stats()
    say(f"Copied {counted(stats.documents, 'document')} to {copy} ({size_text(stats.bytes)}).")
