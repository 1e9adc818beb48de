"""neardup-db dedupe"""

from typing import Any

import click

from neardup_db.cli.deduping import STAGES, report_dedupe, resumable, verdict_options
from neardup_db.cli.options import (
    batch_option,
    index_argument,
    settings_options,
    timeout_option,
    verb,
    workers_option,
)
from neardup_db.cli.output.progress import stage_bars
from neardup_db.cli.reading import Reading, source_options, sources_argument
from neardup_db.jobs.dedupe import dedupe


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
@verdict_options
@click.option("--dry-run", is_flag=True, help="Leave the index as it is. --out is then optional.")
@batch_option
@workers_option
@timeout_option
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the job on the workers of this Dask scheduler, and store the survivors here.",
)
@click.option(
    "--work", metavar="DIR", help="A folder or URL that those workers share. Default: in --out."
)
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
    with stage_bars(STAGES) as on_progress, resumable():
        job |= reading.keywords | settings
        summary = dedupe(path, patterns, on_progress=on_progress, **job)
    reading.report(summary)
    report_dedupe(summary, job)
