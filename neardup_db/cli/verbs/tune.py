"""neardup-db tune"""

from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import Any

import click

from neardup_db.cli.options import SETTINGS, bundle, format_option, verb
from neardup_db.cli.output.messages import say, warn
from neardup_db.cli.output.progress import share_bar
from neardup_db.cli.output.results import write_rows
from neardup_db.cli.output.text import counted, size_text
from neardup_db.cli.reading import Reading, source_options_without, sources_argument
from neardup_db.errors import InputError
from neardup_db.jobs.tune.job import tune
from neardup_db.jobs.tune.labels import Labels
from neardup_db.settings import Settings
from neardup_db.sources import Reader, ReadOptions, find_sources

_COLUMNS = ("precision", "recall", "f1", "bytes_per_document", "flags")
_ANSWERS = dict.fromkeys(("true", "1", "1.0", "yes", "y", "wahr", "vrai"), True)
_ANSWERS |= dict.fromkeys(("false", "0", "0.0", "no", "n", "falsch", "faux"), False)


@verb(
    "tune",
    "neardup-db tune citations.jsonl --label-field cluster",
    "neardup-db tune bills.jsonl --pairs judged.csv",
)
@sources_argument
@click.option(
    "--label-field",
    metavar="NAME",
    help="The field whose value duplicates share.",
)
@click.option(
    "--pairs",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Judged pairs: rows with the ids a and b, and duplicate as true or false.",
)
@format_option
@source_options_without("--meta-field")
@bundle("settings", "Settings to hold fixed", dict, SETTINGS)
def command(
    patterns: tuple[str, ...],
    label_field: str | None,
    pairs: str | None,
    format: str | None,
    reading: Reading,
    settings: dict[str, Any],
) -> None:
    """Find the settings that agree best with labelled duplicates.

    Each row has settings at their best threshold, and how well their pairs fit all the labels. The
    summary says how the choice did on labels that were held out, which is what to expect.
    """
    if (label_field is None) == (pairs is None):
        raise click.UsageError("Give just one of --label-field and --pairs.")
    reading = replace(reading, meta_field=() if label_field is None else (label_field,))
    labels: Labels = [] if pairs is None else list(_judged(pairs))
    with reading.rows(
        reading.find(patterns), Settings.create(**settings).unit, "Reading"
    ) as reader:
        rows = list(reader)
    if label_field is not None:
        labels = {row.id: _blank_as_none((row.meta or {}).get(label_field)) for row in rows}
    with share_bar("Tuning") as progress:
        tuning = tune(
            ((row.id, row.content) for row in rows), labels, progress=progress, **settings
        )
    ranked = ((*astuple(each.fit), each.bytes_per_document, each.flags) for each in tuning.ranking)
    write_rows(_COLUMNS, ranked, format)
    documents, duplicates = counted(tuning.documents, "document"), tuning.duplicates
    say(f"Used {documents}, with {counted(duplicates, 'duplicate pair')}.")
    say(f"Best: {tuning.flags}, at {size_text(tuning.bytes_per_document)} a document.")
    say(
        f"On held-out labels: precision {tuning.precision:.3f}, recall {tuning.recall:.3f}, "
        f"F1 {tuning.f1:.3f}."
    )
    if "ignore" in tuning.settings and "ignore" not in settings:
        say("Make that file with: neardup-db boilerplate SOURCE... > boilerplate.jsonl")
    for warning in tuning.warnings:
        warn(warning)


def _judged(path: str) -> Iterator[tuple[Any, Any, bool]]:
    options = ReadOptions(id_field="a", text_fields=("b",), meta_fields=("duplicate",))
    for row in Reader(find_sources(path), options):
        answer = (row.meta or {}).get("duplicate")
        if _blank_as_none(answer) is None:
            continue
        if (duplicate := _ANSWERS.get(str(answer).strip().lower())) is None:
            raise InputError(f"{row.place}: duplicate must be true or false, not {answer!r}.")
        yield row.id, row.content, duplicate


def _blank_as_none(value: Any) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value
