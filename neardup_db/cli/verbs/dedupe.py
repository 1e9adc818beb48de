"""neardup-db dedupe"""

from dataclasses import replace
from typing import Any

import click

from neardup_db.cli.exits import set_note
from neardup_db.cli.options import (
    batch_option,
    index_argument,
    settings_options,
    timeout_option,
    verb,
    workers_option,
)
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import stage_bars
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, source_options, sources_argument
from neardup_db.errors import SettingsError
from neardup_db.jobs.dedupe import DedupeSummary, dedupe
from neardup_db.jobs.keeping import Keep

_STAGES = {
    "revise": "Checking changed files",
    "read": "Reading",
    "screen": "Comparing",
    "write": "Writing",
}
_OUTPUTS_NAMED = 3


def _keep(ctx: click.Context, param: click.Parameter, value: str) -> str:
    try:
        return str(Keep.parse(value))
    except SettingsError as error:
        raise click.BadParameter(str(error)) from None


@verb(
    "dedupe",
    "neardup-db dedupe seen.ndb 'march/*.jsonl.gz' --out clean/march --batch 2026-03",
    "neardup-db dedupe seen.ndb posts.parquet --out clean --keep max:quality --annotate",
    "neardup-db dedupe seen.ndb posts.csv --dry-run --dropped dropped.jsonl",
)
@index_argument
@sources_argument
@click.option(
    "--out",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="The folder or URL to write each source to, without its duplicates.",
)
@click.option(
    "--dropped",
    type=click.Path(dir_okay=False, readable=False),
    help="List each dropped row here, as JSON Lines, with the kept row that it matches.",
)
@click.option(
    "--keep",
    metavar="RULE",
    default="first",
    callback=_keep,
    help="Which of this run's similar rows to keep: first, longest, max:FIELD or min:FIELD. "
    "Earlier survivors stay. Default: first.",
)
@click.option(
    "--annotate",
    is_flag=True,
    help="Write every row, with the columns duplicate_of, similarity and cluster_size.",
)
@click.option("--dry-run", is_flag=True, help="Leave the index as it is. --out is then optional.")
@batch_option
@workers_option
@timeout_option
@source_options
@settings_options
def command(
    path: str, patterns: tuple[str, ...], reading: Reading, settings: dict[str, Any], **job: Any
) -> None:
    """Write sources again without their near-duplicates.

    Each row is checked against all that were kept so far, in this run and in earlier ones. The
    survivors are added to the index, which is created if it is missing, and written in the source's
    own format. The same command resumes an interrupted run, and always gives the same files.
    --threshold may be stricter than that of an existing index.
    """
    if job["out"] is None and not job["dry_run"]:
        raise click.UsageError("Give --out DIR, or --dry-run.")
    with stage_bars(_STAGES) as on_progress:
        try:
            job |= reading.keywords | settings
            summary = dedupe(path, patterns, on_progress=on_progress, **job)
        except KeyboardInterrupt as stop:
            set_note(stop, "The same command finishes the run.")
            raise
    reading.report(summary)
    _report(summary, job)


def _report(summary: DedupeSummary, job: dict[str, Any]) -> None:
    out, dry_run = job["out"], job["dry_run"]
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
    if summary.dropped and job["dropped"] and not job["dropped"].startswith("/dev/"):
        say(f"To review them: neardup-db report INDEX SOURCE... --dropped {job['dropped']}")
    if dry_run:
        say("This was a dry run: the index is unchanged.")
    # The warnings about single files have been given.
    for warning in replace(summary, notices=()).warnings:
        warn(warning)
