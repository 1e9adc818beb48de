"""neardup-db check"""

from dataclasses import asdict

import click

import neardup_db
from neardup_db.cli.exits import FAILED
from neardup_db.cli.options import format_option, index_argument, timeout_option, verb
from neardup_db.cli.output.messages import say, tell
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.results import chosen_format, write_object, write_text
from neardup_db.cli.output.text import counted, printable


@verb("check", "neardup-db check seen.ndb", "neardup-db check seen.ndb --repair")
@index_argument
@click.option(
    "--repair",
    is_flag=True,
    help="Rebuild a damaged index from its stored signatures, and list what could not be saved.",
)
@timeout_option
@format_option
def command(path: str, repair: bool, timeout: float | None, format: str | None) -> None:
    """Check every checksum and cross-reference.

    The exit status is 1 if the index is damaged. With --repair, it is 1 if the index is still
    damaged or anything was lost.
    """
    with share_bar("Checking") as progress:
        report = neardup_db.check(path, repair=repair, timeout=timeout, progress=progress)
    if chosen_format(format) == "table":
        lines = [*(f"Damage: {p}" for p in report.problems), *(f"Lost: {p}" for p in report.lost)]
        write_text("".join(f"{printable(line)}\n" for line in lines))
    else:
        write_object(asdict(report), format)
    documents = counted(report.documents, "document")
    if report.repaired and report.ok:
        outcome = "Some data was lost." if report.lost else "Nothing was lost."
        tell(f"Repaired {path}, which holds {documents}. {outcome}")
    elif report.ok:
        say(f"{path} is sound, and holds {documents}.")
    else:
        remedy = "Restore a backup." if repair else "Restore a backup, or run check --repair."
        tell(f"Error: {path} is damaged. {remedy}")
    if report.lost or not report.ok:
        raise click.exceptions.Exit(FAILED)
