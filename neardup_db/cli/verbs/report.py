"""neardup-db report"""

from pathlib import Path

import click

from neardup_db.cli.options import index_argument, threshold_option, verb
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, optional_sources_argument, source_options_without
from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.jobs.report.job import report
from neardup_db.jobs.report.page import is_report
from neardup_db.sources import Source


@verb(
    "report",
    "neardup-db report seen.ndb",
    "neardup-db report seen.ndb articles.jsonl --out review.html",
)
@index_argument
@optional_sources_argument
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    help="The page to write. Default: report.html.",
)
@threshold_option
@click.option(
    "--examples",
    type=click.IntRange(0, 1000),
    default=10,
    metavar="N",
    help="The pairs to show on each side of the threshold. Default: 10.",
)
@source_options_without("--meta-field")
def command(
    path: str,
    patterns: tuple[str, ...],
    out: Path,
    threshold: float | None,
    examples: int,
    reading: Reading,
) -> None:
    """Write an HTML page of an index's scores, clusters and borderline pairs.

    Given the sources, with the options that they were added with, it shows the differences of
    those pairs side by side. The page is one file, and needs no network.
    """
    with Index(path, readonly=True) as index:
        sources = _without_page(reading.find(patterns), out) if patterns else []
        with (
            reading.rows(sources, index.settings.unit, "Reading") as reader,
            share_bar("Finding pairs") as progress,
        ):
            documents = ((row.id, row.content) for row in reader) if patterns else None
            totals = report(
                index, out, documents, threshold=threshold, examples=examples, progress=progress
            )
    pairs = ("" if totals.complete else "over ") + counted(totals.pairs, "pair")
    clusters = counted(totals.clusters, "cluster")
    say(f"Wrote {out}: {counted(totals.documents, 'document')}, {pairs}, {clusters}.")
    if patterns and (missing := totals.examples - totals.compared):
        warn(
            f"The sources lack the indexed texts of {counted(missing, 'pair')}. Give the paths "
            "and fields as they were given to add."
        )


def _without_page(sources: list[Source], out: Path) -> list[Source]:
    """An earlier report in a source folder may be replaced; no other source may."""
    if not out.exists():
        return sources
    others = [s for s in sources if not (Path(s.path).exists() and out.samefile(s.path))]
    if len(others) < len(sources) and not is_report(out):
        raise InputError(f"The report would overwrite the source {out}. Choose another --out.")
    return others
