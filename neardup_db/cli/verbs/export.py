"""neardup-db export"""

import click

from neardup_db.cli.options import index_argument, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.text import counted
from neardup_db.index import Index


@verb("export", "neardup-db export north.ndb north.parquet")
@index_argument
@click.argument("file", type=click.Path(readable=False))
def command(path: str, file: str) -> None:
    """Write the signatures to a new Parquet file.

    FILE, a path or a URL, gets the settings, and each document's id, signature, metadata, batch,
    times and source. Others may go on writing meanwhile. import reads it into another index.
    """
    from neardup_db.jobs.signature_files import export_signatures

    with Index(path, readonly=True) as index, share_bar("Exporting") as progress:
        count = export_signatures(index, file, progress=progress)
    say(f"Exported {counted(count, 'document')} to {file}.")
