"""neardup-db init"""

from pathlib import Path
from typing import Any

import click

import neardup_db
from neardup_db.cli.options import index_argument, settings_options, timeout_option, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.text import counted
from neardup_db.index import Index
from neardup_db.index_folder import is_index


@verb(
    "init",
    "neardup-db init seen.ndb --threshold 0.9",
    "neardup-db init titles.ndb --unit char --width 3 --threshold 0.6",
)
@index_argument
@click.option(
    "--like",
    type=click.Path(readable=False),
    metavar="OTHER",
    help="Take the settings of another index, or of a file from export, to merge or import later.",
)
@timeout_option
@settings_options
def command(path: str, like: str | None, timeout: float | None, settings: dict[str, Any]) -> None:
    """Create an empty index.

    An index is a folder. If it exists already it is left as it is, and a setting that differs from
    its own is an error. add and dedupe take the same settings, and also create an index.
    """
    if like is not None:
        if settings:
            raise click.UsageError("--like gives every setting, so leave the others out.")
        settings = _settings_of(like)
    existed = is_index(Path(path))
    with Index(path, timeout=timeout, **settings) as index:
        if existed:
            say(f"{path} exists already, with {counted(len(index), 'document')}.")
        else:
            say(f"Created {path}, for similarities of {index.settings.threshold:g} and more.")


def _settings_of(other: str) -> dict[str, Any]:
    if not is_index(Path(other)):
        return dict(neardup_db.signature_settings(other))
    with Index(other, readonly=True) as index:
        return index.settings.keywords()
