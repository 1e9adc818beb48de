"""The report's HTML. It has no script and loads nothing; users' text goes through `_text`."""

import html
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from neardup_db.bulk import Survey
from neardup_db.index import Index
from neardup_db.jobs.compare.diff import Part
from neardup_db.jobs.compare.job import Comparison, score_text
from neardup_db.jobs.report.totals import Report
from neardup_db.results import Cluster, Pair

# Controls, marks that reorder text, and what UTF-8 cannot hold.
_INVISIBLE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_GENERATOR = '<meta name="generator" content="neardup-db">'
_MEMBERS_SHOWN = 50
_CHANGES_SHOWN = 60
_ID_LENGTH, _CHANGE_LENGTH, _CONTEXT_LENGTH = 300, 1200, 160


@dataclass(frozen=True, slots=True)
class Example:
    """A pair to judge, with its differences or the reason that there are none to show."""

    pair: Pair
    comparison: Comparison | None = None
    note: str | None = None


def render(
    index: Index, totals: Report, survey: Survey, largest: list[Cluster], examples: list[Example]
) -> str:
    settings, name = index.settings, _text(index.path.name)
    shingles = (
        "features" if settings.unit == "feature" else f"{settings.width}-{settings.unit} shingles"
    )
    scores = "exact" if settings.exact else "estimated"
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
{_GENERATOR}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Near-duplicates in {name}</title>
<style>{style}</style>
</head>
<body>
<h1>Near-duplicates in {name}</h1>
<p class="note">Threshold {survey.threshold:g} · {"weighted " * settings.weighted}{shingles}
· {scores} scores</p>
{_totals(totals)}
<h2>Scores</h2>
{_histogram(survey)}
<h2>Largest clusters</h2>
{_clusters(largest)}
<h2>Pairs around the threshold</h2>
{"".join(_examples(examples, survey.threshold))}
</body>
</html>
"""


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR.encode() in file.read(200)


def _text(value: object, length: int = _ID_LENGTH) -> str:
    """Markup that shows `value` as it is, with the middle of a long one left out."""

    def escape(text: str) -> str:
        return html.escape(_INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text))

    if len(text := str(value)) <= length + 40:
        return escape(text)
    head, tail = text[: length // 2], text[-(length // 2) :]
    left_out = len(text) - len(head) - len(tail)
    return f'{escape(head)}<span class="gap">{left_out:,} more characters</span>{escape(tail)}'


def _totals(totals: Report) -> str:
    share = totals.duplicates / max(totals.documents, 1)
    tiles = {
        "documents": f"{totals.documents:,}",
        "similar pairs": f"{totals.pairs:,}{'' if totals.complete else '+'}",
        "clusters": f"{totals.clusters:,}",
        f"duplicates ({share:.1%})": f"{totals.duplicates:,}",
    }
    cells = "".join(f"<div><b>{value}</b>{label}</div>" for label, value in tiles.items())
    return f'<div class="totals">{cells}</div>'


def _histogram(survey: Survey) -> str:
    threshold = survey.threshold
    first = -min(Survey.BINS_BELOW, math.floor(threshold / Survey.BIN_WIDTH))
    last = max(math.ceil((1 - threshold) / Survey.BIN_WIDTH - 1e-6) - 1, *survey.histogram, -1)
    tallest = max(survey.histogram.values(), default=1)
    bars = []
    for at in range(first, last + 1):
        count, low = survey.histogram.get(at, 0), threshold + at * Survey.BIN_WIDTH
        span = f"{low:.3g} to {min(low + Survey.BIN_WIDTH, 1):.3g}"
        tick = f"<small>{low:.3g}</small>" if at % (5 if last < 40 else 10) == 0 else ""
        label = f"<span>{count:,}</span>" if count == tallest else ""
        height = max(100 * count / tallest, 1 if count else 0)
        bars.append(
            f'<div class="{"below" if at < 0 else "above"}" title="{span}: {count:,}">'
            f'<i style="height:{height:.1f}%">{label}</i>{tick}</div>'
        )
    notes = [
        f"Pairs by score. Another {survey.identical:,} pairs are identical and score 1.",
        "Grey pairs fall short of the threshold; the index sees only some of those.",
    ]
    if not survey.complete:
        notes.append(f"<b>Counting stopped after {Survey.MAX_PAIRS:,} pairs: there are more.</b>")
    return f'<div class="histogram">{"".join(bars)}</div><p class="note">{" ".join(notes)}</p>'


def _clusters(largest: list[Cluster]) -> str:
    def row(cluster: Cluster) -> str:
        others = cluster.members[1:]
        items = [f"<li><bdi>{_text(id)}</bdi></li>" for id in others[1:_MEMBERS_SHOWN]]
        if len(others) > _MEMBERS_SHOWN:
            items.append(f'<li class="note">and {len(others) - _MEMBERS_SHOWN:,} more</li>')
        members = f"<bdi>{_text(others[0])}</bdi>"
        if items:
            members += f"<details><summary>{len(others) - 1:,} more</summary>"
            members += f"<ul>{''.join(items)}</ul></details>"
        return (
            f'<tr><td class="size">{len(cluster.members):,}</td>'
            f"<td><bdi>{_text(cluster.representative)}</bdi></td><td>{members}</td></tr>\n"
        )

    if not largest:
        return '<p class="note">No two documents match.</p>'
    head = '<tr><th class="size">Size</th><th>Representative</th><th>Other members</th></tr>'
    return f'<table class="clusters">{head}{"".join(map(row, largest))}</table>'


def _examples(examples: list[Example], threshold: float) -> Iterator[str]:
    if not examples:
        yield '<p class="note">No pair scores near the threshold.</p>'
    elif not any(example.comparison or example.note for example in examples):
        yield '<p class="note">Give the sources as well to see each pair side by side.</p>'
    for example in examples:
        pair, comparison = example.pair, example.comparison
        kind, verdict = (
            ("above", "match") if pair.similarity >= threshold else ("below", "no match")
        )
        exact = f" · exactly {score_text(comparison.similarity)}" if comparison else ""
        yield (
            f'<table class="pair"><caption><b class="{kind}">{verdict}</b> '
            f"scored {score_text(pair.similarity)}{exact}</caption>\n"
            f"<tr><th><bdi>{_text(pair.a)}</bdi></th><th><bdi>{_text(pair.b)}</bdi></th></tr>\n"
        )
        note = example.note and _text(example.note)
        if comparison:
            shown = comparison.parts[: 2 * _CHANGES_SHOWN]
            yield from map(_row, _rows(shown))
            if comparison.truncated or len(shown) < len(comparison.parts):
                note = "Only the beginning of these documents is shown."
        if note:
            yield f'<tr><td colspan="2" class="note">{note}</td></tr>'
        yield "</table>\n"


def _rows(parts: list[Part]) -> Iterator[list[Part | int]]:
    """Changes that lie close together, with their context; or a count of characters left out."""
    row: list[Part | int] = []
    for at, part in enumerate(parts):
        if not part.same or min(len(part.a), len(part.b)) <= 3 * _CONTEXT_LENGTH:
            row.append(part)
            continue
        before = _CONTEXT_LENGTH if at else _CONTEXT_LENGTH // 2
        after = _CONTEXT_LENGTH if at + 1 < len(parts) else _CONTEXT_LENGTH // 2
        head = Part(_first(part.a, before), _first(part.b, before), True)
        tail = Part(_first(part.a[::-1], after)[::-1], _first(part.b[::-1], after)[::-1], True)
        yield [*row, head]
        yield [len(part.a) - len(head.a) - len(tail.a)]
        row = [tail]
    yield row


def _first(text: str, length: int) -> str:
    """About so many characters, ending between words if one ends near."""
    space = text.rfind(" ", length - 30, length)
    return text[: space if space > 0 else length]


def _row(row: list[Part | int]) -> str:
    def cell(texts: list[tuple[str, bool]], tag: str) -> str:
        marked = (
            _text(text, _CHANGE_LENGTH) if same else f"<{tag}>{_text(text, _CHANGE_LENGTH)}</{tag}>"
            for text, same in texts
            if text
        )
        return f'<td dir="auto">{"".join(marked)}</td>'

    if row and isinstance(row[0], int):
        return f'<tr><td colspan="2" class="skip">{row[0]:,} characters alike</td></tr>\n'
    parts = [part for part in row if isinstance(part, Part)]
    left, right = [(p.a, p.same) for p in parts], [(p.b, p.same) for p in parts]
    return f"<tr>{cell(left, 'del')}{cell(right, 'ins')}</tr>\n"
