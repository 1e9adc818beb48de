"""neardup-db report"""

from contextlib import nullcontext
from pathlib import Path

import click

from neardup_db.cli.options import threshold_option, verb
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, optional_sources_argument, source_options_without
from neardup_db.index import Index
from neardup_db.index_folder import is_index
from neardup_db.jobs.report.job import report, without_page
from neardup_db.sources import FORMATS


@verb(
    "report",
    "neardup-db report seen.ndb articles.jsonl --out review.html",
    "neardup-db report seen.ndb march/ --dropped dropped.jsonl",
    "neardup-db report train/ --dropped hits.jsonl --against test.jsonl",
)
@click.argument("path", metavar="[INDEX]", type=click.Path(readable=False), required=False)
@optional_sources_argument
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    help="The page to write. Default: report.html.",
)
@click.option(
    "--dropped",
    metavar="FILE",
    help="Review the rows that dedupe or decontaminate listed here. INDEX is then optional.",
)
@click.option(
    "--against",
    metavar="SOURCE",
    multiple=True,
    help="With --dropped, where the reference items or earlier survivors are. Repeatable.",
)
@click.option(
    "--against-field",
    metavar="NAME",
    multiple=True,
    help="A field with the text of --against. Repeatable. Default: as --text-field.",
)
@click.option(
    "--against-format",
    type=click.Choice(FORMATS),
    metavar="FORMAT",
    help="The format of --against, as for --input-format. Default: detected.",
)
@threshold_option
@click.option(
    "--examples",
    type=click.IntRange(0, 1000),
    default=10,
    metavar="N",
    help="The pairs to show on each side of the threshold, or the doubtful drops. Default: 10.",
)
@source_options_without("--meta-field")
def command(
    path: str | None,
    patterns: tuple[str, ...],
    out: Path,
    dropped: str | None,
    against: tuple[str, ...],
    against_field: tuple[str, ...],
    against_format: str | None,
    threshold: float | None,
    examples: int,
    reading: Reading,
) -> None:
    """Write an HTML page of an index's duplicates, or of the rows that a run dropped.

    Given the sources, with the options that they were read with, it shows the differences of
    borderline pairs side by side. The page is one file, and needs no network.
    """
    if dropped is None:
        if path is None:
            raise click.UsageError("Missing argument 'INDEX'.")
        if against or against_field or against_format:
            raise click.UsageError("--against and its options need --dropped.")
        _review_index(path, patterns, out, threshold, examples, reading)
        return
    if threshold is not None:
        raise click.UsageError("Give --dropped or --threshold, not both.")
    if path is not None and not is_index(Path(path)):
        patterns, path = (path, *patterns), None
    if path is None and len(against) == 1 and is_index(Path(against[0])):
        path, against = against[0], ()
    reading.announce([dropped, *patterns, *against])
    with (
        nullcontext() if path is None else Index(path, readonly=True) as index,
        share_bar("Reading") as progress,
    ):
        totals = report(
            index,
            out,
            dropped=dropped,
            sources=patterns,
            against=against,
            options=reading.options,
            against_field=against_field,
            against_format=against_format,
            examples=examples,
            progress=progress,
        )
    lost = counted(totals.dropped, "dropped row")
    if totals.rows:
        lost += f" of {totals.rows:,} ({totals.dropped / totals.rows:.1%})"
    say(f"Wrote {out}: {lost}, in {counted(totals.groups, 'group')}.")
    unread = [source.name for source in totals.sources if source.rows is None]
    if unread and not patterns:
        say("Give the run's sources as well, to see rates and texts.")
    elif unread:
        warn(
            f"The sources lack the dropped rows of {counted(len(unread), 'file')}, such as "
            f"{unread[0]}. Give the run's inputs, with its options for reading them."
        )
    elif missing := totals.examples - totals.compared:
        warn(
            f"The texts of {counted(missing, 'doubtful drop')} were not found as they were judged. "
            "Give the files that hold what they matched as --against."
        )


def _review_index(
    path: str,
    patterns: tuple[str, ...],
    out: Path,
    threshold: float | None,
    examples: int,
    reading: Reading,
) -> None:
    with Index(path, readonly=True) as index:
        sources = without_page(reading.find(patterns), out) if patterns else []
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
    if totals.deduplicated:
        say("Rows that dedupe dropped are not in the index. To review those, give --dropped FILE.")
    if patterns and (missing := totals.examples - totals.compared):
        warn(
            f"The sources lack the indexed texts of {counted(missing, 'pair')}. Give the paths "
            "and fields as they were given to add."
        )
