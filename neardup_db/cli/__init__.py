"""The `neardup-db` command. Each verb is a module with a `command`, loaded when it is used."""

import atexit
import gc
from functools import partial
from importlib import import_module
from typing import Any

import click

from neardup_db import __version__
from neardup_db.cli.exits import plain_exits

# Each section of the help, with its verbs.
VERBS = {
    "Build": ("init", "add", "screen", "dedupe", "decontaminate", "delete"),
    "Search": ("query", "pairs", "clusters"),
    "Review": ("stats", "batches", "list", "compare", "report"),
    "Choose settings": ("plan", "tune", "boilerplate"),
    "Upkeep": ("compact", "check", "backup", "merge", "configure"),
    "Many machines": ("export", "import", "shuffle", "serve"),
}
_MODULES = {"import": "import_"}


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in VERBS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (names := self.list_commands(ctx)):
            if ctx.resilient_parsing:
                return None
            from difflib import get_close_matches

            close = get_close_matches(cmd_name.lower(), names, 1)
            ctx.fail(
                f"No such verb {cmd_name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
            )
        command: click.Command = import_module(
            f"{__name__}.verbs.{_MODULES.get(cmd_name, cmd_name)}"
        ).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, names in VERBS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(section):
                formatter.write_dl(
                    [
                        (name.ljust(11), command.get_short_help_str(200))
                        for name, command in commands.items()
                        if command
                    ]
                )

    def invoke(self, ctx: click.Context) -> Any:
        # Rows come and go by the million and make no cycles, so the collector can run less often.
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(200_000)
        # Without this, Python searches every module for cycles as it exits.
        atexit.register(gc.freeze)
        with plain_exits(ctx):
            return super().invoke(ctx)


@click.group(
    "neardup-db",
    cls=_Verbs,
    subcommand_metavar="VERB [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Example:
  neardup-db add seen.ndb articles.jsonl notes/
  neardup-db pairs seen.ndb""",
)
@click.version_option(__version__, prog_name="neardup-db")
def main() -> None:
    """Find near-duplicate documents with a persistent index.

    Results go to standard output: a table on a terminal, and JSON Lines otherwise. Progress,
    warnings and summaries go to standard error.

    Exit status: 0 done, 1 failed, 2 wrong usage, 3 a match under --fail-on-match.
    """
