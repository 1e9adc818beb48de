"""neardup-db plan"""

from dataclasses import asdict, astuple
from typing import Any

import click

from neardup_db.cli.options import Share, format_option, settings_options, verb
from neardup_db.cli.output.messages import warn
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.results import chosen_format, write_object, write_rows, write_text
from neardup_db.cli.output.text import counted, size_text
from neardup_db.cli.reading import Reading, optional_sources_argument, source_options_without
from neardup_db.jobs.plan.job import Plan, plan
from neardup_db.jobs.plan.picture import check_picture
from neardup_db.settings import Settings

_BAR = 40
_NEAR_THRESHOLD = (-0.05, -0.02, 0, 0.02, 0.05)


@verb(
    "plan",
    "neardup-db plan --threshold 0.7 --documents 50_000_000",
    "neardup-db plan --layout 14,6,2 --threshold 0.95 --plot curve.png",
    "neardup-db plan sample.jsonl --try 0.7 --try 0.8",
)
@optional_sources_argument
@click.option(
    "--documents",
    type=click.IntRange(min=1),
    default=1_000_000,
    metavar="N",
    help="How many documents the index will hold. Default: 1,000,000.",
)
@click.option(
    "--features",
    type=click.IntRange(min=1),
    metavar="N",
    help="The mean number of shingles in a document. Default: the sample's, or 500.",
)
@click.option(
    "--id-bytes",
    type=click.IntRange(min=1),
    metavar="N",
    help="The mean length of an id. Default: the sample's, or 10.",
)
@click.option(
    "--try",
    "thresholds",
    type=Share(),
    multiple=True,
    help="A threshold to try on the sample. Repeatable. Default: four around --threshold.",
)
@click.option(
    "--sample-size",
    type=click.IntRange(min=2),
    default=10_000,
    metavar="N",
    help="How many documents to take from the start of the sources. Default: 10,000.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False),
    help="Also draw the curves in this PNG, SVG or PDF file.",
)
@format_option
@source_options_without("--meta-field")
@settings_options
def command(
    patterns: tuple[str, ...],
    thresholds: tuple[float, ...],
    plot: str | None,
    format: str | None,
    reading: Reading,
    settings: dict[str, Any],
    **sizes: Any,
) -> None:
    """Show what some settings would find, and how much disk they need.

    A pair is reported if it becomes a candidate and its score then reaches the threshold. Given
    sources, plan also measures recall and the removal rate on a sample of them.
    """
    if thresholds and not patterns:
        raise click.UsageError("--try needs a SOURCE to take a sample from.")
    if plot is not None:
        check_picture(plot)
    unit, sources = Settings.create(**settings).unit, reading.find(patterns) if patterns else []
    with reading.rows(sources, unit, "Reading") as reader, share_bar("Trying") as progress:
        sample = ((row.id, row.content) for row in reader) if patterns else None
        planned = plan(
            sample=sample, thresholds=thresholds or None, progress=progress, **sizes, **settings
        )
    if plot is not None:
        planned.plot(plot)
    if chosen_format(format) == "table":
        _show(planned)
    else:
        names = ("similarity", "candidate", "reported")
        curve = [dict(zip(names, point, strict=True)) for point in _curve(planned)]
        error = planned.error(planned.settings.threshold)
        write_object(asdict(planned) | {"curve": curve, "error": error}, format)
    for line in planned.advice:
        warn(line)


def _curve(planned: Plan) -> list[tuple[float, float, float]]:
    near = (round(planned.settings.threshold + step, 6) for step in _NEAR_THRESHOLD)
    points = {step / 10 for step in range(1, 11)} | {point for point in near if 0 < point <= 1}
    return [(point, planned.candidate(point), planned.reported(point)) for point in sorted(points)]


def _show(planned: Plan) -> None:
    settings, layout = planned.settings, planned.settings.layout
    summary = {
        "threshold": f"{settings.threshold:g}",
        "layout": f"{','.join(map(str, astuple(layout)))} ({counted(layout.keys, 'key')})",
        "document": f"{planned.features:,.0f} features, an id of {planned.id_bytes:,.0f} bytes",
        "score": f"a standard error of {planned.error(settings.threshold):.3f} at the threshold",
        "disk": f"{size_text(planned.bytes)} for {counted(planned.documents, 'document')} "
        f"({size_text(round(planned.bytes_per_document))} each), after compaction",
    }
    write_object(summary, "table")
    write_text("\n")
    rows = [
        (similarity, _percent(candidate, 9), _percent(reported, 8), _bar(candidate, reported))
        for similarity, candidate, reported in _curve(planned)
    ]
    write_rows(
        ("similarity", "candidate", "reported", "# reported, : candidate only"), rows, "table"
    )
    if planned.trials:
        write_text(f"\nOn a sample of {counted(planned.sampled, 'document')}:\n\n")
        trials = [
            (
                t.threshold,
                t.pairs,
                _percent(t.recall),
                _percent(t.precision, 9),
                _percent(t.removed, 7),
            )
            for t in planned.trials
        ]
        write_rows(("threshold", "pairs", "recall", "precision", "removed"), trials, "table")


def _percent(share: float | None, width: int = 6) -> str:
    return ("-" if share is None else f"{share:.1%}").rjust(width)


def _bar(candidate: float, reported: float) -> str:
    return ("#" * round(reported * _BAR)).ljust(round(candidate * _BAR), ":")
