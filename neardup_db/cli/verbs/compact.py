"""neardup-db compact"""

from neardup_db.cli.options import index_argument, timeout_option, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.text import size_text
from neardup_db.index import Index


@verb("compact", "neardup-db compact seen.ndb")
@index_argument
@timeout_option
def command(path: str, timeout: float | None) -> None:
    """Rewrite an index at its smallest and fastest.

    Others can read and write meanwhile. The disk needs room for the new copy.
    """
    with Index(path, create=False, timeout=timeout) as index, share_bar("Compacting") as progress:
        before = index.stats().bytes
        index.compact(progress=progress)
        say(f"Compacted {path} from {size_text(before)} to {size_text(index.stats().bytes)}.")
