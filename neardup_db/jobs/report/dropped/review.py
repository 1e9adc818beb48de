"""From a dropped file and its sources to the page."""

from collections import Counter
from collections.abc import Callable
from itertools import chain

from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.jobs.compare.job import Comparison, compare_with, score_text
from neardup_db.jobs.documents import Documents, ids_and_contents
from neardup_db.jobs.report.dropped.listing import Drop, Listing, read_listing
from neardup_db.jobs.report.dropped.page import Case, render
from neardup_db.jobs.report.dropped.texts import Files, Texts
from neardup_db.jobs.report.totals import DroppedReport, SourceRate
from neardup_db.results import Progress
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signature
from neardup_db.signing.content import SEQUENTIAL, read_sequence
from neardup_db.sources import Source

# Texts that score further than this from the dropped file's score are not those that were judged.
_SCORE_TOLERANCE = 0.01


def review_dropped(
    index: Index | None,
    file: Source,
    sources: Files,
    against: Files,
    documents: Documents | None,
    examples: int,
    advance: Progress,
) -> tuple[DroppedReport, str]:
    """The totals, and the page."""
    total = sum(each.size or 0 for each in (file, *sources.sources, *against.sources)) or 1
    done = 0

    def reach_in(source: Source) -> Callable[[int], None]:
        nonlocal done
        before, done = done, done + (source.size or 0)
        return lambda position: advance(min((before + position) / total, 1))

    listing = read_listing(file, examples, reach_in(file))
    texts = Texts(listing, index)
    for source in sources.sources:
        texts.read_source(sources, source, reach_in(source))
    for source in against.sources:
        texts.read_others(against, source, reach_in(source))
    texts.read_documents(ids_and_contents(documents or ()))
    texts.read_origins(sources.options)

    settings = None if index is None else index.settings
    cases = {drop: _case(drop, texts, settings) for drop in listing.shown}
    rates = _rates(listing, texts)
    counts = [rate.rows for rate in rates]
    totals = DroppedReport(
        dropped=listing.by_source.total(),
        rows=None if None in counts or not counts else sum(filter(None, counts)),
        groups=listing.groups,
        examples=len(listing.doubtful),
        compared=sum(cases[drop].is_whole for drop in listing.doubtful),
        sources=rates,
    )
    return totals, render(file.label, settings, totals, listing, cases)


def _rates(listing: Listing, texts: Texts) -> tuple[SourceRate, ...]:
    """The highest rate first."""
    rows = {name: scanned.rows for name, scanned in texts.named.items()}
    named = {scanned.source for scanned in texts.named.values()}
    losing = (SourceRate(name, count, rows.get(name)) for name, count in listing.by_source.items())
    others = (each for each in texts.scanned if each.source not in named)
    # Beside a name that was not found, any other source may be that one, changed.
    is_sure = len(rows) == len(listing.by_source)
    taken = Counter(each.source.name for each in texts.scanned) + listing.by_source
    whole = (
        SourceRate(
            each.source.label if taken[each.source.name] > 1 else each.source.name, 0, each.rows
        )
        for each in others
        if is_sure
    )
    return tuple(sorted(chain(losing, whole), key=lambda each: (-(each.rate or 0), -each.dropped)))


def _case(drop: Drop, texts: Texts, settings: Settings | None) -> Case:
    """Without `settings` the defaults are tried, and hold if they give the recorded score."""
    tried = settings or Settings.create()
    content, originals = texts.of_drop(drop), texts.of_original(drop.original)
    dropped, original = _shown(content, tried), _shown(next(iter(originals), None), tried)
    if content is None or not originals or drop.similarity is None:
        return Case(drop, original, dropped)
    for candidate in originals:
        comparison = compare_with(tried, candidate, content)
        if _gives(comparison, drop.similarity):
            return Case(drop, _shown(candidate, tried), dropped, comparison)
    found = score_text(compare_with(tried, originals[0], content).similarity)
    doubt = f"The rows that were found score {found}, so they may not be those that were judged."
    if settings is None:
        doubt += " If the run had other settings than the defaults, give its index."
    return Case(drop, original, dropped, doubt=doubt)


def _gives(comparison: Comparison, score: float) -> bool:
    scores = comparison.estimate, comparison.similarity
    return any(abs(each - score) <= _SCORE_TOLERANCE for each in scores)


def _shown(content: Content | None, settings: Settings) -> str | None:
    if isinstance(content, Signature):
        raise InputError("A report needs the documents themselves, not their signatures.")
    if content is None:
        return None
    return str(read_sequence(content, settings) if isinstance(content, SEQUENTIAL) else content)
