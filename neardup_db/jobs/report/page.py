"""The page about an index."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from neardup_db.bulk import Survey
from neardup_db.index import Index
from neardup_db.jobs.compare.job import Comparison, score_text
from neardup_db.jobs.report import markup
from neardup_db.jobs.report.markup import Bar, text
from neardup_db.jobs.report.totals import Report
from neardup_db.results import Cluster, Pair

_MEMBERS_SHOWN = 50
_ONLY_SURVIVORS = (
    '<p class="notice"><b>This page counts only what is stored.</b> <code>dedupe</code> and '
    "<code>add_if_new</code> turn duplicates away, so those are not here. To see what a run "
    "removed, give its dropped file: <code>neardup-db report INDEX SOURCE… --dropped FILE</code>."
    "</p>"
)


@dataclass(frozen=True, slots=True)
class Example:
    """A pair to judge, with its differences or the reason that there are none to show."""

    pair: Pair
    comparison: Comparison | None = None
    note: str | None = None


def render(
    index: Index, totals: Report, survey: Survey, largest: list[Cluster], examples: list[Example]
) -> str:
    body = f"""<p class="note">Threshold {survey.threshold:g} · {markup.method(index.settings)}</p>
{_ONLY_SURVIVORS if totals.deduplicated else ""}
{_totals(totals)}
<h2>Scores</h2>
{_histogram(survey)}
<h2>Largest clusters</h2>
{_clusters(largest)}
<h2>Pairs around the threshold</h2>
{"".join(_examples(examples, survey.threshold))}"""
    return markup.whole_page(f"Near-duplicates in {index.path.name}", body)


def _totals(totals: Report) -> str:
    tiles = {
        "documents": f"{totals.documents:,}",
        "similar pairs": f"{totals.pairs:,}{'' if totals.complete else '+'}",
        "clusters": f"{totals.clusters:,}",
    }
    if totals.duplicates or not totals.deduplicated:
        share = totals.duplicates / max(totals.documents, 1)
        label = "duplicates still stored" if totals.deduplicated else "duplicates"
        tiles[f"{label} ({share:.1%})"] = f"{totals.duplicates:,}"
    return markup.tiles(tiles)


def _histogram(survey: Survey) -> str:
    threshold = survey.threshold
    first = -min(Survey.BINS_BELOW, math.floor(threshold / Survey.BIN_WIDTH))
    last = max(math.ceil((1 - threshold) / Survey.BIN_WIDTH - 1e-6) - 1, *survey.histogram, -1)
    bars = []
    for at in range(first, last + 1):
        low = threshold + at * Survey.BIN_WIDTH
        span = f"{low:.3g} to {min(low + Survey.BIN_WIDTH, 1):.3g}"
        tick = f"{low:.3g}" if at % (5 if last < 40 else 10) == 0 else ""
        bars.append(Bar(span, survey.histogram.get(at, 0), tick, "below" if at < 0 else "above"))
    notes = [
        f"Pairs by score. Another {survey.identical:,} pairs are identical and score 1.",
        "Grey pairs fall short of the threshold; the index sees only some of those.",
    ]
    if not survey.complete:
        notes.append(f"<b>Counting stopped after {Survey.MAX_PAIRS:,} pairs: there are more.</b>")
    return f'{markup.histogram(bars)}<p class="note">{" ".join(notes)}</p>'


def _clusters(largest: list[Cluster]) -> str:
    def row(cluster: Cluster) -> str:
        others = cluster.members[1:]
        items = [f"<li><bdi>{text(id)}</bdi></li>" for id in others[1:_MEMBERS_SHOWN]]
        if len(others) > _MEMBERS_SHOWN:
            items.append(f'<li class="note">and {len(others) - _MEMBERS_SHOWN:,} more</li>')
        members = f"<bdi>{text(others[0])}</bdi>"
        if items:
            members += f"<details><summary>{len(others) - 1:,} more</summary>"
            members += f"<ul>{''.join(items)}</ul></details>"
        return (
            f'<tr><td class="size">{len(cluster.members):,}</td>'
            f"<td><bdi>{text(cluster.representative)}</bdi></td><td>{members}</td></tr>\n"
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
        rows = list(markup.difference_rows(comparison)) if comparison else []
        yield markup.pair_table(
            f'<b class="{kind}">{verdict}</b> scored {score_text(pair.similarity)}{exact}',
            (f"<bdi>{text(pair.a)}</bdi>", f"<bdi>{text(pair.b)}</bdi>"),
            [markup.note_row(example.note)] if example.note else rows,
        )
