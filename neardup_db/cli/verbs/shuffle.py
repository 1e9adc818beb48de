"""neardup-db shuffle"""

from typing import Any

import click

from neardup_db.cli.options import SETTINGS, bundle, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.output.progress import stage_bars
from neardup_db.cli.output.text import counted, size_text
from neardup_db.cli.reading import Reading, source_options_without, sources_argument

_STAGES = {
    "sign": "Signing",
    "settle": "Settling ids",
    "collapse": "Collapsing copies",
    "sift": "Sifting keys",
    "fetch": "Fetching signatures",
    "score": "Scoring",
}
_SETTINGS = {flag: details for flag, details in SETTINGS.items() if "containment" not in flag}


@verb(
    "shuffle",
    "neardup-db shuffle 'dump/*.jsonl.gz' --out pairs/ --scheduler tcp://127.0.0.1:8786",
)
@sources_argument
@click.option("--out", required=True, metavar="DIR", help="A new folder or URL for the pairs.")
@click.option("--scheduler", required=True, metavar="ADDRESS", help="The Dask scheduler.")
@click.option("--work", metavar="DIR", help="A folder or URL for the shuffle. Default: in --out.")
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
    partition_mb: int,
    reading: Reading,
    settings: dict[str, Any],
    **job: Any,
) -> None:
    """Find all similar pairs on a Dask cluster, with no index.

    The pairs are those that add and then pairs would give, as files of JSON Lines in --out. Every
    worker must reach the sources and the folders, as URLs or under the same paths.
    """
    from neardup_db.jobs.distributed.shuffle.job import shuffle_pairs

    with stage_bars(_STAGES) as on_progress:
        job |= reading.keywords | settings | {"partition_bytes": partition_mb << 20}
        summary = shuffle_pairs(patterns, out, on_progress=on_progress, **job)
    reading.report(summary)
    if left_out := summary.rows - summary.documents:
        say(f"Left out {counted(left_out, 'row')}: empty, or replaced by a later one with its id.")
    say(
        f"Wrote {counted(summary.pairs, 'pair')} among {counted(summary.documents, 'document')} "
        f"to {out}, after shuffling {size_text(sum(summary.shuffled_bytes.values()))}."
    )
