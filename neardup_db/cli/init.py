"""neardup-db init"""

from pathlib import Path
from typing import Any

from neardup_db.cli.messages import say
from neardup_db.cli.options import index_argument, settings_options, timeout_option, verb
from neardup_db.cli.text import counted
from neardup_db.index import Index


@verb(
    "init",
    "neardup-db init seen.ndb --threshold 0.9",
    "neardup-db init titles.ndb --unit char --width 3 --threshold 0.6",
)
@index_argument
@timeout_option
@settings_options
def command(path: str, timeout: float | None, settings: dict[str, Any]) -> None:
    """Create an empty index.

    An index is a folder. If it exists already it is left as it is, and a setting that differs from
    its own is an error. add and dedupe take the same settings, and also create an index.
    """
    existed = Path(path, "CURRENT").exists()
    with Index(path, timeout=timeout, **settings) as index:
        if existed:
            say(f"{path} exists already, with {counted(len(index), 'document')}.")
        else:
            say(f"Created {path}, for similarities of {index.settings.threshold:g} and more.")
