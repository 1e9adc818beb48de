"""The review of what an index holds."""

import heapq

from neardup_db.bulk import Bulk, encode_id
from neardup_db.index import Index
from neardup_db.jobs.compare.job import compare_with
from neardup_db.jobs.documents import Documents, ids_and_contents
from neardup_db.jobs.report.page import Example, render
from neardup_db.jobs.report.totals import Report
from neardup_db.results import Cluster, Id, Pair, Progress
from neardup_db.signing import Content

_LARGEST_CLUSTERS = 10


def review_stored(
    index: Index,
    documents: Documents | None,
    threshold: float | None,
    examples: int,
    advance: Progress,
) -> tuple[Report, str]:
    """The totals, and the page."""
    least = index.settings.threshold if threshold is None else threshold
    survey = Bulk(index).survey(least, examples, lambda share: advance(share / 2))
    clusters = duplicates = 0
    largest: list[tuple[int, int, Cluster]] = []
    for cluster in index.clusters(threshold, progress=lambda share: advance(0.5 + share / 2)):
        clusters, duplicates = clusters + 1, duplicates + len(cluster.members) - 1
        keep = heapq.heappush if len(largest) < _LARGEST_CLUSTERS else heapq.heappushpop
        keep(largest, (len(cluster.members), -clusters, cluster))

    shown = _examples(index, survey.examples, documents)
    totals = Report(
        documents=survey.documents,
        pairs=survey.pairs,
        clusters=clusters,
        duplicates=duplicates,
        complete=survey.complete,
        examples=len(shown),
        compared=sum(example.comparison is not None for example in shown),
        deduplicated=_is_deduplicated(index, duplicates),
    )
    ranked = [cluster for _, _, cluster in sorted(largest, reverse=True)]
    return totals, render(index, totals, survey, ranked, shown)


def _is_deduplicated(index: Index, duplicates: int) -> bool:
    """`dedupe` names its sources by URL. `add_if_new` leaves no sign but the lack of duplicates."""
    oldest = next(map(index.get, index), None)
    return oldest is not None and (not duplicates or (oldest.source or "").startswith("file://"))


def _examples(index: Index, pairs: list[Pair], documents: Documents | None) -> list[Example]:
    if documents is None or not pairs:
        return [Example(pair) for pair in pairs]
    ids = {id for pair in pairs for id in (pair.a, pair.b)}
    wanted = {encode_id(id): stored.signature for id in ids if (stored := index.get(id))}
    found: dict[bytes, Content] = {}
    changed: set[bytes] = set()
    for id, content in ids_and_contents(documents):
        if (name := encode_id(id)) in wanted and name not in found:
            # Another version under the same id would explain a score that it did not get.
            if index.sign(content) == wanted[name]:
                found[name] = content
            else:
                changed.add(name)
        if len(found) == len(wanted):
            break

    def absence(id: Id) -> str | None:
        if (name := encode_id(id)) in found:
            return None
        if name in changed:
            return f"The text of {id} in the sources is not the one that was indexed."
        return f"{id} is not in the sources."

    def example(pair: Pair) -> Example:
        if note := absence(pair.a) or absence(pair.b):
            return Example(pair, note=note)
        a, b = found[encode_id(pair.a)], found[encode_id(pair.b)]
        return Example(pair, compare_with(index.settings, a, b))

    return [example(pair) for pair in pairs]
