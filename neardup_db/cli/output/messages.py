"""Summaries and warnings, on standard error. Each is one line, and safe for users' text."""

import click

from neardup_db.cli.output.progress import erase_bar, is_quiet
from neardup_db.cli.output.text import counted, printable
from neardup_db.results import AddResult


def say(message: str) -> None:
    """A summary, which --quiet leaves out."""
    if not is_quiet():
        tell(message)


def warn(message: str) -> None:
    tell(f"Warning: {message}")


def tell(message: str) -> None:
    erase_bar()
    click.echo(printable(message), err=True)


def report_added(result: AddResult, path: str, total: int) -> None:
    parts = [f"Added {counted(result.added, 'document')}"]
    if result.replaced:
        parts.append(f"replaced {result.replaced:,}")
    if result.skipped:
        parts.append(f"kept our own version of {result.skipped:,}")
    if result.empty:
        parts.append(f"left out {counted(result.empty, 'empty one')}")
    if result.below_min_features:
        parts.append(f"left out {result.below_min_features:,} as too short")
    say(f"{', '.join(parts)}. {path} now holds {total:,}.")
    if unsampled := result.too_short - result.below_min_features:
        warn(
            f"query --contained-in cannot find {counted(unsampled, 'document')} with too "
            "few sampled shingles. A smaller --containment-modulus samples more."
        )
