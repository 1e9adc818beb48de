"""What the reports are built of. A page has no script and loads nothing; `text` escapes for it."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from neardup_db.jobs.compare.diff import Part
from neardup_db.jobs.compare.job import Comparison
from neardup_db.settings import Settings

# Controls, marks that reorder text, and what UTF-8 cannot hold.
_INVISIBLE = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_GENERATOR = '<meta name="generator" content="neardup-db">'
_CHANGES_SHOWN = 60
_ID_LENGTH, _CHANGE_LENGTH, _CONTEXT_LENGTH = 300, 1200, 160


@dataclass(frozen=True, slots=True)
class Bar:
    """One bar of a histogram: what it covers, and the label on the axis at its left edge."""

    span: str
    count: int
    tick: str = ""
    kind: str = "above"


def whole_page(title: str, body: str) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
{_GENERATOR}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{text(title)}</title>
<style>{style}</style>
</head>
<body>
<h1>{text(title)}</h1>
{body}
</body>
</html>
"""


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR.encode() in file.read(200)


def text(value: object, length: int = _ID_LENGTH) -> str:
    """Markup that shows `value` as it is, with the middle of a long one left out."""

    def escape(part: str) -> str:
        return html.escape(_INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], part))

    if len(whole := str(value)) <= length + 40:
        return escape(whole)
    head, tail = whole[: length // 2], whole[-(length // 2) :]
    return f"{escape(head)}{gap(len(whole) - len(head) - len(tail))}{escape(tail)}"


def gap(characters: int) -> str:
    return f'<span class="gap">{characters:,} more characters</span>' if characters else ""


def method(settings: Settings) -> str:
    """How an index compares, in a few words."""
    shingles = (
        "features" if settings.unit == "feature" else f"{settings.width}-{settings.unit} shingles"
    )
    scores = "exact" if settings.exact else "estimated"
    return f"{'weighted ' * settings.weighted}{shingles} · {scores} scores"


def tiles(values: dict[str, str]) -> str:
    cells = "".join(f"<div><b>{value}</b>{label}</div>" for label, value in values.items())
    return f'<div class="totals">{cells}</div>'


def histogram(bars: list[Bar]) -> str:
    tallest = max((bar.count for bar in bars), default=0) or 1

    def draw(bar: Bar) -> str:
        tick = bar.tick and f"<small>{bar.tick}</small>"
        label = f"<span>{bar.count:,}</span>" if bar.count == tallest else ""
        height = max(100 * bar.count / tallest, 1 if bar.count else 0)
        return (
            f'<div class="{bar.kind}" title="{bar.span}: {bar.count:,}">'
            f'<i style="height:{height:.1f}%">{label}</i>{tick}</div>'
        )

    return f'<div class="histogram">{"".join(map(draw, bars))}</div>'


def pair_table(
    caption: str, heads: tuple[str, str], rows: Iterable[str], kind: str = "pair"
) -> str:
    return (
        f'<table class="{kind}"><caption>{caption}</caption>\n'
        f"<tr><th>{heads[0]}</th><th>{heads[1]}</th></tr>\n{''.join(rows)}</table>\n"
    )


def note_row(note: str) -> str:
    return f'<tr><td colspan="2" class="note">{text(note, _CHANGE_LENGTH)}</td></tr>'


def difference_rows(comparison: Comparison) -> Iterator[str]:
    shown = comparison.parts[: 2 * _CHANGES_SHOWN]
    yield from map(_row, _rows(shown))
    if comparison.truncated or len(shown) < len(comparison.parts):
        yield note_row("Only the beginning of these documents is shown.")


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


def _first(words: str, length: int) -> str:
    """About so many characters, ending between words if one ends near."""
    space = words.rfind(" ", length - 30, length)
    return words[: space if space > 0 else length]


def _row(row: list[Part | int]) -> str:
    def cell(texts: list[tuple[str, bool]], tag: str) -> str:
        marked = (
            text(each, _CHANGE_LENGTH) if same else f"<{tag}>{text(each, _CHANGE_LENGTH)}</{tag}>"
            for each, same in texts
            if each
        )
        return f'<td dir="auto">{"".join(marked)}</td>'

    if row and isinstance(row[0], int):
        return f'<tr><td colspan="2" class="skip">{row[0]:,} characters alike</td></tr>\n'
    parts = [part for part in row if isinstance(part, Part)]
    left, right = [(p.a, p.same) for p in parts], [(p.b, p.same) for p in parts]
    return f"<tr>{cell(left, 'del')}{cell(right, 'ins')}</tr>\n"
