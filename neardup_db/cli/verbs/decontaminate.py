"""neardup-db decontaminate"""

from dataclasses import replace
from typing import Any

import click

from neardup_db.cli.options import SETTINGS, Decorator, Share, bundle, verb, workers_option
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import stage_bars
from neardup_db.cli.output.text import counted
from neardup_db.cli.reading import Reading, source_options_without, sources_argument
from neardup_db.jobs.decontaminate import DecontaminationSummary, decontaminate
from neardup_db.jobs.decontaminate.job import NGRAM, ROW_SETTINGS, WORD_SETTINGS
from neardup_db.sources import FORMATS

_STAGES = {"read": "Searching", "write": "Writing"}
_OUTPUTS_NAMED = 3
_REFERENCES_NAMED = 100


def _settings(argument: str, section: str, names: tuple[str, ...]) -> Decorator:
    flags = [f"--{name.replace('_', '-')}" for name in names]
    return bundle(argument, section, dict, {flag: SETTINGS[flag] for flag in flags})


@verb(
    "decontaminate",
    "neardup-db decontaminate train/ --against gsm8k.jsonl --against-field question --out clean",
    "neardup-db decontaminate train.parquet --against test.parquet --threshold 0.8 --out clean",
)
@sources_argument
@click.option(
    "--against",
    metavar="SOURCE",
    multiple=True,
    required=True,
    type=click.Path(readable=False),
    help="A file, folder, glob or URL of reference items. Repeatable. With --threshold, it may be "
    "one index.",
)
@click.option(
    "--against-field",
    metavar="NAME",
    multiple=True,
    help="A field with an item's text. Repeat to join those that a file has. Default: as "
    "--text-field.",
)
@click.option(
    "--against-format",
    type=click.Choice(FORMATS),
    metavar="FORMAT",
    help="As --input-format, for the reference. With lines, each line is an item.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="The folder or URL to write each source to, without its hits. Default: only count them.",
)
@click.option(
    "--dropped",
    type=click.Path(dir_okay=False, readable=False),
    help="List each dropped row here, as JSON Lines, with the item and the shared words.",
)
@click.option(
    "--ngram",
    type=int,
    default=NGRAM,
    metavar="N",
    help=f"How many shared words in a row are a hit. Default: {NGRAM}.",
)
@click.option(
    "--threshold", type=Share(), help="Compare whole rows instead: this similarity is a hit."
)
@workers_option
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Judge and write the sources on the workers of this Dask scheduler.",
)
@source_options_without("--meta-field")
@_settings("words", "What counts as a word", WORD_SETTINGS)
@_settings("rows", "With --threshold", ROW_SETTINGS)
def command(
    patterns: tuple[str, ...],
    reading: Reading,
    words: dict[str, Any],
    rows: dict[str, Any],
    **job: Any,
) -> None:
    """Write sources again without the rows that overlap a reference set.

    A row goes if it shares a run of words with an item of the reference, such as a test question,
    or holds the whole of a shorter item. Case, spacing and punctuation do not count. Nothing else
    changes: no index is made, and rows are not compared with each other.
    """
    reading.announce([*patterns, *job["against"]])
    with stage_bars(_STAGES) as on_progress:
        job |= reading.keywords | words | rows
        summary = decontaminate(patterns, on_progress=on_progress, **job)
    reading.report(summary)
    _report(summary, job["out"])


def _report(summary: DecontaminationSummary, out: str | None) -> None:
    say(
        f"Kept {summary.kept:,} of {counted(summary.rows, 'row')}, and dropped "
        f"{summary.dropped:,} ({summary.removal_rate:.1%})."
    )
    named = list(summary.references)
    if len(named) > _REFERENCES_NAMED:
        named = sorted((each for each in named if each.rows), key=lambda each: -each.rows)
        del named[_REFERENCES_NAMED:]
    for each in named:
        found = f"{len(each.found):,} of its {counted(each.items, 'item')}"
        say(f"{each.reference}: {counted(each.rows, 'row')} hit {found}.")
    if others := len(summary.references) - len(named):
        hit = sum(bool(each.rows) for each in summary.references) - len(named)
        say(f"Rows hit {hit:,} of the {counted(others, 'other reference file')}.")
    if summary.crowded:
        say(
            f"Kept {counted(summary.crowded, 'row')} that reached the threshold only with the "
            "luckiest of a crowd of similar items. The reference's own files settle it."
        )
    if out is None:
        say("Wrote no sources, since there is no --out.")
    elif 0 < len(summary.outputs) <= _OUTPUTS_NAMED:
        say(f"Wrote {', '.join(map(str, summary.outputs))}.")
    else:
        say(f"Wrote {counted(len(summary.outputs), 'file')} in {out}.")
    # The warnings about single files have been given.
    for warning in replace(summary, notices=()).warnings:
        warn(warning)
