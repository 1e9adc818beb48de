"""What the verbs that remove duplicates share: options, stages and the closing summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click

from neardup_db.cli.exits import set_note
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.text import counted
from neardup_db.errors import SettingsError
from neardup_db.jobs.dedupe import DedupeSummary
from neardup_db.jobs.keeping import Keep

#: The labels of the bars, for a local run and for both kinds of shuffle.
STAGES = {
    "revise": "Checking changed files",
    "read": "Reading",
    "screen": "Comparing",
    **dict.fromkeys(("recall", "post"), "Reading earlier signatures"),
    "sign": "Signing",
    "settle": "Settling ids",
    "collapse": "Collapsing copies",
    "sift": "Sifting keys",
    "fetch": "Fetching signatures",
    "score": "Scoring",
    "link": "Linking near rows",
    **dict.fromkeys(("connect", "lower"), "Finding groups"),
    "summon": "Gathering groups",
    "judge": "Judging groups",
    "deliver": "Filing verdicts",
    "store": "Storing",
    "write": "Writing",
    "list_dropped": "Listing dropped rows",
    "save": "Saving signatures",
}
_OUTPUTS_NAMED = 3


def _keep(ctx: click.Context, param: click.Parameter, value: str) -> str:
    try:
        return str(Keep.parse(value))
    except SettingsError as error:
        raise click.BadParameter(str(error)) from None


def verdict_options(command: Any) -> Any:
    options = [
        click.option(
            "--dropped",
            type=click.Path(dir_okay=False, readable=False),
            help="List each dropped row here, as JSON Lines, with the kept row it matches.",
        ),
        click.option(
            "--keep",
            metavar="RULE",
            default="first",
            callback=_keep,
            help="Which of similar rows to keep: first, longest, max:FIELD or min:FIELD. "
            "Earlier runs' survivors stay. Default: first.",
        ),
        click.option(
            "--annotate",
            is_flag=True,
            help="Write every row, with the columns duplicate_of, similarity and cluster_size.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        set_note(stop, "The same command finishes the run.")
        raise


def report_dedupe(summary: DedupeSummary, job: dict[str, Any]) -> None:
    """`job` has the arguments of the call. Only one with an index has `dry_run`."""
    out, dry_run = job["out"], job.get("dry_run")
    if summary.resumed:
        say(f"Resumed after {counted(summary.resumed, 'row')}.")
    say(
        f"Kept {summary.kept:,} of {counted(summary.rows, 'row')}, and "
        f"{'marked' if job['annotate'] else 'dropped'} "
        f"{counted(summary.dropped, 'duplicate')} ({summary.removal_rate:.1%})."
    )
    if summary.empty:
        say(f"Kept {counted(summary.empty, 'empty row')}, which can match nothing.")
    if summary.too_short:
        say(f"Kept {counted(summary.too_short, 'row')} too short to judge.")
    if summary.crowded:
        say(
            f"Kept {counted(summary.crowded, 'row')} that reached the threshold only as the "
            "luckiest of a crowd of similar rows. If they share a template, see boilerplate and "
            "--ignore; --exact settles it."
        )
    if summary.kept_before and not summary.resumed:
        say(
            f"An earlier run over the same files had kept {summary.kept_before:,} of these. "
            "If a file holds a new dump, give it a new --batch."
        )
        if job["keep"] != "first":
            say("Earlier survivors stay, whatever --keep says. To choose again, use a new index.")
    if 0 < len(summary.outputs) <= _OUTPUTS_NAMED:
        say(f"Wrote {', '.join(map(str, summary.outputs))}.")
    elif out is not None:
        say(f"Wrote {counted(len(summary.outputs), 'file')} in {out}.")
    if (
        summary.dropped
        and job["dropped"]
        and "dry_run" in job
        and not job["dropped"].startswith("/dev/")
    ):
        say(f"To review them: neardup-db report INDEX SOURCE... --dropped {job['dropped']}")
    if dry_run:
        say("This was a dry run: the index is unchanged.")
    # The warnings about single files have been given.
    for warning in replace(summary, notices=()).warnings:
        warn(warning)
