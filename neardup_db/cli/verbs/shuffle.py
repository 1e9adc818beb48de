"""neardup-db shuffle"""

from typing import Any

import click

from neardup_db.cli.deduping import STAGES, report_dedupe, resumable, verdict_options
from neardup_db.cli.options import SETTINGS, batch_option, bundle, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import stage_bars
from neardup_db.cli.output.text import counted, size_text
from neardup_db.cli.reading import Reading, source_options_without, sources_argument
from neardup_db.jobs.dedupe import DedupeSummary

_SETTINGS = {flag: details for flag, details in SETTINGS.items() if "containment" not in flag}

_DEDUPE_OPTIONS = ("against", "signatures", "dropped", "keep", "annotate", "batch")


@verb(
    "shuffle",
    "neardup-db shuffle 'dump/*.jsonl.gz' --out pairs/ --scheduler tcp://127.0.0.1:8786",
    "neardup-db shuffle april/ --dedupe --out clean/april --against kept/march "
    "--signatures kept/april --scheduler tcp://127.0.0.1:8786",
)
@sources_argument
@click.option("--out", required=True, metavar="DIR", help="A new folder or URL for the outputs.")
@click.option("--scheduler", required=True, metavar="ADDRESS", help="The Dask scheduler.")
@click.option("--work", metavar="DIR", help="A folder or URL for the shuffle. Default: in --out.")
@click.option(
    "--dedupe",
    is_flag=True,
    help="Write the sources again without their near-duplicates, in place of pairs. The next six "
    "options go with it.",
)
@click.option(
    "--against",
    multiple=True,
    metavar="DIR",
    help="Earlier survivors: a folder from --signatures, or a file from export. Repeatable, "
    "oldest first.",
)
@click.option(
    "--signatures", metavar="DIR", help="Save the survivors' signatures in this new folder or URL."
)
@verdict_options
@batch_option
@click.option(
    "--collapse-copies",
    is_flag=True,
    help="Pair a document that repeats an older one with the oldest such, and with nothing else.",
)
@click.option(
    "--wide-keys",
    is_flag=True,
    help="For billions of documents: far less traffic, without the rare pairs found by chance.",
)
@click.option(
    "--partition-mb",
    type=click.IntRange(1, 4096),
    default=64,
    metavar="N",
    help="The MiB that a task loads at once. It needs several times that. Default: 64.",
)
@source_options_without("--meta-field")
@bundle("settings", "Settings, as for an index", dict, _SETTINGS)
def command(
    patterns: tuple[str, ...],
    out: str,
    dedupe: bool,
    partition_mb: int,
    reading: Reading,
    settings: dict[str, Any],
    **job: Any,
) -> None:
    """Find all similar pairs, or dedupe, on a Dask cluster with no index.

    The pairs are those that add and then pairs would give, as files of JSON Lines in --out. With
    --dedupe, the outputs are those of dedupe. Every worker must reach the sources and the folders,
    as URLs or under the same paths. The same command resumes an interrupted job.
    """
    from neardup_db.jobs.distributed.dedupe.job import shuffle_dedupe
    from neardup_db.jobs.distributed.shuffle.job import shuffle_pairs

    for name in ("collapse_copies",) if dedupe else _DEDUPE_OPTIONS:
        if job.pop(name) not in (None, False, (), "first"):
            needs = "is for pairs, not for" if dedupe else "goes with"
            raise click.UsageError(f"--{name.replace('_', '-')} {needs} --dedupe.")
    job |= reading.keywords | settings | {"out": out, "partition_bytes": partition_mb << 20}
    with stage_bars(STAGES) as on_progress, resumable():
        run = shuffle_dedupe if dedupe else shuffle_pairs
        summary = run(patterns, on_progress=on_progress, **job)
    reading.report(summary)
    if isinstance(summary, DedupeSummary):
        report_dedupe(summary, job)
        return
    if left_out := summary.rows - summary.documents:
        say(f"Left out {counted(left_out, 'row')}: empty, or replaced by a later one with its id.")
    say(
        f"Wrote {counted(summary.pairs, 'pair')} among {counted(summary.documents, 'document')} "
        f"to {out}, after shuffling {size_text(sum(summary.shuffled_bytes.values()))}."
    )
