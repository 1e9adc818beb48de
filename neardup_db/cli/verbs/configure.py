"""neardup-db configure"""

from typing import Any

import click

from neardup_db.cli.options import SETTINGS, bundle, index_argument, timeout_option, verb
from neardup_db.cli.output.messages import say
from neardup_db.index import Index
from neardup_db.settings import CONFIGURABLE

_FLAGS = {name: f"--{name.replace('_', '-')}" for name in CONFIGURABLE}
_OPTIONS = {
    flag: SETTINGS[flag] | {"help": SETTINGS[flag]["help"].partition(" Default:")[0]}
    for flag in _FLAGS.values()
}


@verb(
    "configure",
    "neardup-db configure seen.ndb --threshold 0.9",
    "neardup-db configure crawl.ndb --html-rules 2 --min-features 30",
)
@index_argument
@timeout_option
@bundle("settings", "Settings", dict, _OPTIONS)
def command(path: str, timeout: float | None, settings: dict[str, Any]) -> None:
    """Change the settings that no signature depends on.

    Stored documents stay as they are, and programs that have the index open follow at their next
    call. The layout stays too, so a much lower threshold misses pairs, and gets a warning.
    """
    if not settings:
        raise click.UsageError(f"Give one or more of {', '.join(_OPTIONS)}. stats shows them.")
    with Index(path, create=False, timeout=timeout) as index:
        before = index.settings
        index.configure(**settings)
    for name, value in settings.items():
        old = getattr(before, name)
        change = f"stays {value}" if value == old else f"is now {value}, and was {old}"
        say(f"{_FLAGS[name]} of {path} {change}.")
