"""neardup-db batches"""

from neardup_db.cli.options import format_option, index_argument, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.results import write_rows
from neardup_db.cli.output.text import counted
from neardup_db.index import Index


@verb("batches", "neardup-db batches seen.ndb")
@index_argument
@format_option
def command(path: str, format: str | None) -> None:
    """List the batch labels, oldest first, with their numbers of documents."""
    with Index(path, readonly=True) as index:
        batches, total = index.batches(), len(index)
    write_rows(("batch", "documents"), batches.items(), format)
    found = counted(len(batches), "batch", "batches")
    say(f"Found {found}, with {sum(batches.values()):,} of {counted(total, 'document')}.")
