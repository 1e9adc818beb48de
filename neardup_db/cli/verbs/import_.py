"""neardup-db import"""

import shlex

from neardup_db.bulk import Preference
from neardup_db.cli.exits import set_note
from neardup_db.cli.options import (
    index_argument,
    paths_argument,
    prefer_option,
    timeout_option,
    verb,
)
from neardup_db.cli.output.messages import report_added
from neardup_db.cli.output.progress import share_bar
from neardup_db.errors import IndexNotFoundError
from neardup_db.index import Index


@verb("import", "neardup-db import all.ndb north.parquet 'parts/*.parquet'")
@index_argument
@paths_argument("files", "FILE...")
@prefer_option
@timeout_option
def command(path: str, files: tuple[str, ...], prefer: Preference, timeout: float | None) -> None:
    """Add the documents of files that export wrote.

    A FILE may also be a folder, a glob or a URL. INDEX must exist and sign as the files do;
    init --like FILE makes such an index.
    """
    from neardup_db.jobs.signature_files import import_signatures

    try:
        index = Index(path, create=False, timeout=timeout)
    except IndexNotFoundError as error:
        set_note(error, f"Make it with: neardup-db init {shlex.join([path, '--like', files[0]])}")
        raise
    with index:
        with share_bar("Importing") as progress:
            result = import_signatures(index, files, prefer=prefer, progress=progress)
        report_added(result, path, len(index))
