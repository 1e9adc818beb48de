"""The page about a dropped file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from neardup_db.jobs.compare.job import Comparison, score_text
from neardup_db.jobs.report import markup
from neardup_db.jobs.report.dropped.listing import Drop, Group, Listing
from neardup_db.jobs.report.markup import Bar, text
from neardup_db.jobs.report.totals import DroppedReport, SourceRate
from neardup_db.settings import Settings

_SOURCES_OPEN, _SOURCES_SHOWN = 12, 1000
_EXCERPT, _GROUP_EXCERPT = 900, 320
# An excerpt may move by this much, to end between words or with its text.
_SLACK = 40
_MOST_BARS = 40


@dataclass(frozen=True, slots=True)
class Case:
    """A drop with the texts that were found. `doubt` says why they may be the wrong ones."""

    drop: Drop
    original: str | None
    dropped: str | None
    comparison: Comparison | None = None
    doubt: str | None = None

    @property
    def is_whole(self) -> bool:
        return self.original is not None and self.dropped is not None and not self.doubt


def render(
    name: str,
    settings: Settings | None,
    totals: DroppedReport,
    listing: Listing,
    cases: dict[Drop, Case],
) -> str:
    original = "reference item" if listing.by_reference else "survivor"
    parts = [
        f'<p class="note">{markup.method(settings)}</p>' if settings else "<p></p>",
        _totals(totals, listing, original),
        _missing(totals, cases, original),
    ]
    if totals.sources:
        parts += ["<h2>Sources</h2>", _sources(totals)]
    if listing.by_reference:
        parts += ["<h2>Reference files</h2>", _references(listing)]
    if totals.dropped:
        groups = (_group(group, cases[group.members[0]], original) for group in listing.largest)
        parts += [*_scores(listing), "<h2>Largest groups</h2>", *groups]
    if listing.doubtful:
        least = "lowest scores" if listing.by_percent else "fewest shared words"
        parts += [
            f'<h2>Doubtful drops</h2><p class="note">The drops with the {least}. The {original} '
            "is on the left, and the dropped row on the right.</p>",
            *(_doubtful(cases[drop], settings) for drop in listing.doubtful),
        ]
    return markup.whole_page(f"Dropped rows in {name}", "\n".join(parts))


def _totals(totals: DroppedReport, listing: Listing, original: str) -> str:
    tiles = {"dropped": f"{totals.dropped:,}"}
    if totals.rows:
        share = f"dropped ({totals.dropped / totals.rows:.1%})"
        tiles = {"rows": f"{totals.rows:,}", share: f"{totals.dropped:,}"}
    if listing.by_percent:
        tiles["of them scored 1"] = f"{listing.by_percent[100]:,}"
    return markup.tiles(tiles | {f"{original}s matched": f"{totals.groups:,}"})


def _missing(totals: DroppedReport, cases: dict[Drop, Case], original: str) -> str:
    advice = []
    if totals.dropped and any(case.dropped is None for case in cases.values()):
        advice.append("Give the run's sources, with its reading options, to see rates and texts.")
    elif any(case.original is None for case in cases.values()):
        advice.append(f"Give the files with the missing {original}s as <code>--against</code>.")
    return "".join(f'<p class="notice">{sentence}</p>' for sentence in advice)


def _sources(totals: DroppedReport) -> str:
    def row(source: SourceRate) -> str:
        rows = "–" if source.rows is None else f"{source.rows:,}"
        return _count_row(source.name, [rows, f"{source.dropped:,}"], source.rate)

    rows = list(map(row, totals.sources[:_SOURCES_SHOWN]))
    return _count_table(["Source", "Rows", "Dropped", "Rate"], rows, len(totals.sources))


def _references(listing: Listing) -> str:
    total = listing.by_reference.total()
    counts = listing.by_reference.most_common(_SOURCES_SHOWN)
    rows = [_count_row(name, [f"{count:,}"], count / total) for name, count in counts]
    return _count_table(["Reference", "Dropped", "Share"], rows, len(listing.by_reference))


def _count_row(name: str, counts: list[str], share: float | None) -> str:
    cells = [*counts, "–" if share is None else f"{share:.1%}"]
    numbers = "".join(f'<td class="number">{cell}</td>' for cell in cells)
    bar = f'<td class="share"><i style="width:{100 * min(share or 0, 1):.1f}%"></i></td>'
    return f"<tr><td><bdi>{text(name)}</bdi></td>{numbers}{bar}</tr>\n"


def _count_table(heads: list[str], rows: list[str], total: int) -> str:
    numbers = "".join(f'<th class="number">{head}</th>' for head in heads[1:])
    start = f'<table class="counts"><tr><th>{heads[0]}</th>{numbers}<th class="share"></th></tr>'
    table = f"{start}{''.join(rows[:_SOURCES_OPEN])}</table>"
    if rest := "".join(rows[_SOURCES_OPEN:]):
        cut = f'<p class="note">and {total - len(rows):,} more</p>' if total > len(rows) else ""
        table += f"<details><summary>{total - _SOURCES_OPEN:,} more</summary>"
        table += f"{start}{rest}</table>{cut}</details>"
    return table


def _scores(listing: Listing) -> Iterator[str]:
    if percents := listing.by_percent:
        yield "<h2>Scores</h2>"
        first = min(min(percents) // 5 * 5, 90)
        step = 5 if first > 60 else 10
        bars = []
        for at in range(first, 100):
            low, high = f"{at / 100:g}", f"{(at + 1) / 100:g}"
            bars.append(Bar(f"{low} to {high}", percents[at], "" if at % step else low))
        if min(percents) < 100:
            yield markup.histogram(bars)
        yield f'<p class="note">Dropped rows by score. Another {percents[100]:,} scored 1.</p>'
    if words := listing.by_words:
        first = min(words)
        last = max(min(max(words), first + _MOST_BARS), first + 9)
        bars = [
            Bar(f"{at} words", words[at], str(at) * (at == first or not at % 5))
            for at in range(first, last)
        ]
        longer = sum(count for length, count in words.items() if length >= last)
        bars.append(Bar(f"{last} words or more", longer, f"{last}+"))
        yield f"<h2>Shared words</h2>{markup.histogram(bars)}"
        yield '<p class="note">Dropped rows by the length of the run that they share.</p>'


def _group(group: Group, case: Case, original: str) -> str:
    items = [f"<li>{_dropped_name(drop)} {_score(drop)}</li>" for drop in group.members]
    if more := group.size - len(items):
        items.append(f'<li class="note">and {more:,} more</li>')
    members = (
        f'<tr><td colspan="2"><details><summary>The dropped rows</summary><ul>{"".join(items)}'
        "</ul></details></td></tr>"
    )
    caption = f'<b class="size">{group.size:,}</b> dropped for this {original}'
    if group.size > 1:
        caption += f", the least alike {_score(case.drop)}"
    rows = [*_excerpts(case, _GROUP_EXCERPT), members]
    return markup.pair_table(caption, _heads(case.drop), rows, "group")


def _doubtful(case: Case, settings: Settings | None) -> str:
    caption, comparison = _score(case.drop), case.comparison
    if comparison is None:
        return markup.pair_table(caption, _heads(case.drop), _excerpts(case, _EXCERPT))
    caption += f" · exactly {score_text(comparison.similarity)}"
    if settings and comparison.similarity < settings.threshold:
        caption += f' <b class="below">under the threshold of {settings.threshold:g}</b>'
    return markup.pair_table(caption, _heads(case.drop), markup.difference_rows(comparison))


def _score(drop: Drop) -> str:
    if drop.similarity is None:
        return f"shares {drop.score:,.0f} word{'s' * (drop.score != 1)}"
    return f"scored {score_text(drop.similarity)}"


def _heads(drop: Drop) -> tuple[str, str]:
    return _name(drop.duplicate_of, drop.reference, drop.reference_row), _dropped_name(drop)


def _dropped_name(drop: Drop) -> str:
    return _name(drop.id, drop.source, drop.row)


def _name(id: object, file: str | None, row: int | None) -> str:
    """An id with its place, unless it was made from that."""
    name = f"<bdi>{text(id)}</bdi>"
    if file is None or str(id).endswith((file, f"{file}:{row}")):
        return name
    place = text(file) if row is None else f"{text(file)}, row {row:,}"
    return f"{name} <small><bdi>{place}</bdi></small>"


def _excerpts(case: Case, length: int) -> Iterator[str]:
    shared = case.drop.shared
    if case.original is not None or case.dropped is not None:
        cells = (_excerpt(whole, shared, length) for whole in (case.original, case.dropped))
        yield f"<tr>{''.join(cells)}</tr>"
    if shared and not all(_place_of(shared, each or "") for each in (case.original, case.dropped)):
        yield markup.note_row(f"Shared: {shared}")
    if case.doubt:
        yield markup.note_row(case.doubt)


def _excerpt(whole: str | None, shared: str | None, length: int) -> str:
    """A cell with the start of a text, or with what surrounds the shared words."""
    if whole is None:
        return '<td class="note">Not in the files that were given, or changed since.</td>'
    start, stop = (_place_of(shared, whole) if shared else None) or (0, 0)
    first, last = max(start - length // 3, 0), stop + (length // 3 if stop else length)
    first = 0 if first < _SLACK else whole.find(" ", first, first + _SLACK) + 1 or first
    last = (
        len(whole)
        if len(whole) < last + _SLACK
        else max(whole.find(" ", last, last + _SLACK), last)
    )
    marked = f"<mark>{text(whole[start:stop], length)}</mark>" if stop else ""
    shown = f"{text(whole[first:start], 2 * length)}{marked}{text(whole[stop:last], 2 * length)}"
    return f'<td dir="auto">{markup.gap(first)}{shown}{markup.gap(len(whole[last:]))}</td>'


def _place_of(shared: str, whole: str) -> tuple[int, int] | None:
    pattern = r"[\W_]*+".join(re.findall(r"[^\W_]+", shared))
    found = re.search(pattern, whole, re.IGNORECASE)
    return found.span() if pattern and found else None
