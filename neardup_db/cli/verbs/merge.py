"""neardup-db merge"""

from contextlib import ExitStack

from neardup_db.bulk import Preference
from neardup_db.cli.options import (
    index_argument,
    paths_argument,
    prefer_option,
    timeout_option,
    verb,
)
from neardup_db.cli.output.messages import report_added
from neardup_db.cli.output.progress import share_bar
from neardup_db.index import Index
from neardup_db.results import AddResult


@verb("merge", "neardup-db merge all.ndb north.ndb south.ndb")
@index_argument
@paths_argument("others", "OTHER...")
@prefer_option
@timeout_option
def command(path: str, others: tuple[str, ...], prefer: Preference, timeout: float | None) -> None:
    """Add the documents of other indexes that sign alike.

    Only their signatures are needed, and the other indexes are left as they are. The settings that
    configure changes may differ.
    """
    with ExitStack() as stack:
        index = stack.enter_context(Index(path, create=False, timeout=timeout))
        # A mistyped path is found before anything is merged.
        opened = [stack.enter_context(Index(other, readonly=True)) for other in others]
        result = AddResult()
        for number, other in enumerate(opened, 1):
            with share_bar(f"Merging {number} of {len(opened)}") as progress:
                result += index.merge(other, prefer=prefer, progress=progress)
        report_added(result, path, len(index))
