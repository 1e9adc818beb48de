"""neardup-db compare"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import click

from neardup_db.cli.options import format_option, settings_options, verb
from neardup_db.cli.output.results import chosen_format, write_object, write_text
from neardup_db.cli.output.text import printable
from neardup_db.cli.reading import Reading, source_options_without
from neardup_db.index import Index
from neardup_db.jobs.compare.job import Comparison, compare_with, score_text
from neardup_db.jobs.compare.picking import by_id, only_document, require_fields
from neardup_db.settings import Settings
from neardup_db.signing import Content
from neardup_db.signing.html import Html

_CHANGES_SHOWN = 50
_CONTEXT, _CHANGE = 30, 300


@verb(
    "compare",
    "neardup-db compare draft.txt final.txt",
    "neardup-db compare 1041 2377 --source articles.jsonl --index seen.ndb",
    'neardup-db compare --text "baca" "vaca" --unit char --width 2',
)
@click.argument("a")
@click.argument("b")
@click.option("--text", "typed", is_flag=True, help="A and B are the texts themselves.")
@click.option(
    "--source",
    "patterns",
    metavar="SOURCE",
    multiple=True,
    help="A and B are the ids of documents in this source. Repeatable.",
)
@click.option(
    "--against",
    metavar="SOURCE",
    multiple=True,
    help="B is an id in this source, and A one in --source. Repeatable.",
)
@click.option(
    "--against-field",
    metavar="NAME",
    multiple=True,
    help="A field with the text of --against. Repeatable. Default: as --text-field.",
)
@click.option("--index", "path", metavar="INDEX", help="Use the settings of this index.")
@format_option
@source_options_without("--meta-field", "--rejects")
@settings_options
def command(
    a: str,
    b: str,
    typed: bool,
    patterns: tuple[str, ...],
    against: tuple[str, ...],
    against_field: tuple[str, ...],
    path: str | None,
    format: str | None,
    reading: Reading,
    settings: dict[str, Any],
) -> None:
    """Show how similar two documents are, and where they differ.

    A and B are files. The similarity is exact; the estimate is the score that an index gives.
    An index matches the two only if they are candidates and the estimate reaches its threshold.
    Each source is read by those of the named fields that it has.
    """
    if typed and patterns:
        raise click.UsageError("Give --text or --source, not both.")
    if (against and not patterns) or (against_field and not against):
        raise click.UsageError("--against needs --source, and --against-field needs --against.")
    if path is None:
        resolved = Settings.create(**settings)
    else:
        with Index(path, readonly=True, **settings) as index:
            resolved = index.settings

    options = reading.options.for_unit(resolved.unit)
    if typed:
        contents = [_typed(text, resolved, reading.markup) for text in (a, b)]
    elif against:
        others = replace(options, text_fields=against_field or options.text_fields)
        contents = by_id(reading.find(patterns), options, a)
        contents += by_id(reading.find(against), others, b)
    elif patterns:
        require_fields(sources := reading.find(patterns), options)
        contents = by_id(sources, options, a, b)
    else:
        files = [(name, reading.find([name])) for name in (a, b)]
        require_fields([source for _, found in files for source in found], options)
        contents = [only_document(found, options, name) for name, found in files]
    comparison = compare_with(resolved, *contents)
    if chosen_format(format) == "table":
        write_object(_for_people(comparison), format)
        write_text("".join(_changes(comparison)))
    else:
        fields = asdict(comparison)
        changes = [
            {"a": part["a"], "b": part["b"]} for part in fields.pop("parts") if not part["same"]
        ]
        write_object(fields | {"differences": changes}, format)


def _typed(text: str, settings: Settings, markup: bool) -> Content:
    if settings.unit == "feature":
        raise click.UsageError("With the unit feature, documents come from files, not --text.")
    return Html(text) if markup else text


def _for_people(comparison: Comparison) -> dict[str, str]:
    def answer(fact: bool) -> str:
        return "yes" if fact else "no"

    chance = f"{comparison.probability:.1%} of pairs at this similarity are"
    return {
        "similarity": score_text(comparison.similarity),
        "estimate": score_text(comparison.estimate),
        "candidate": f"{answer(comparison.candidate)} ({chance})",
        "match": f"{answer(comparison.match)} (threshold {comparison.threshold:g})",
    }


def _changes(comparison: Comparison) -> Iterator[str]:
    """Each change on two lines, in brackets between the text around it."""
    parts = comparison.parts
    places = [at for at, part in enumerate(parts) if not part.same]
    for at in places[:_CHANGES_SHOWN]:
        yield "\n"
        for side in "ab":
            before, change, after = (
                getattr(parts[n], side) if 0 <= n < len(parts) else "" for n in (at - 1, at, at + 1)
            )
            if len(before) > _CONTEXT:
                before = "…" + before[-_CONTEXT:].split(" ", 1)[-1]
            if len(after) > _CONTEXT:
                after = after[:_CONTEXT].rsplit(" ", 1)[0] + "…"
            if len(change) > _CHANGE:
                change = f"{change[: _CHANGE // 2]} … {change[-_CHANGE // 2 :]}"
            words = change.rstrip()
            line = f"{before}[{words}]{change[len(words) :]}{after}"
            yield f"{side.upper()}: {printable(' '.join(line.split()))}\n"
    if (more := len(places) - _CHANGES_SHOWN) > 0:
        yield f"\nThere are {more:,} more differences; --format jsonl lists them all.\n"
    if comparison.truncated:
        yield "\nOnly the first million characters or bytes were searched for differences.\n"
