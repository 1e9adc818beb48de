"""Recall and removal rates of real, temporary indexes over a sample."""

import tempfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from neardup_db.bulk import encode_id
from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.jobs.documents import Documents, ids_and_contents, readable
from neardup_db.layout import LOWEST_THRESHOLD, Layout, derive_layout
from neardup_db.results import Progress
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signer

MAX_SAMPLE_FEATURES = 10_000_000
MAX_PAIRS = 500_000

_Pairs = dict[tuple[int, int], float]


@dataclass(frozen=True, slots=True)
class Trial:
    """An index with this `threshold`, against the sample's `pairs` that truly reach it.

    Identical documents count as one in `pairs`, `recall` and `precision`; the last two are None
    with no pair to judge by. `removed` is the share of documents that match an earlier kept one.
    """

    threshold: float
    pairs: int
    recall: float | None
    precision: float | None
    removed: float


@dataclass(frozen=True, slots=True)
class Sample:
    """The documents that have features; None stands for a copy of an earlier one."""

    contents: list[Content | None]
    #: Those with none, which symbols may give some.
    empty: list[Content]
    features: float
    id_bytes: float


def take_sample(documents: Documents, settings: Settings, size: int) -> Sample:
    signer = Signer(replace(settings, exact=True, containment=False))
    contents: list[Content | None] = []
    empty: list[Content] = []
    digests: set[int] = set()
    features = id_bytes = 0
    for id, content in islice(ids_and_contents(documents), size):
        content = readable(id, content, settings)
        try:
            signed = signer.sign([content])
        except InputError as error:
            raise type(error)(f"Document {id!r}: {error}") from None
        assert signed.features is not None
        if count := len(signed.features.data) // (16 if settings.weighted else 8):
            digest = signer.record.digest_of_one(signed)
            contents.append(None if digest in digests else content)
            digests.add(digest)
            features, id_bytes = features + count, id_bytes + len(encode_id(id))
        else:
            empty.append(content)
        if features >= MAX_SAMPLE_FEATURES:
            break
    if not contents:
        raise InputError(
            "The sample has no document with any features. Symbols count with --symbols."
        )
    return Sample(contents, empty, features / len(contents), id_bytes / len(contents))


def measure(
    contents: list[Content | None],
    variants: list[Settings],
    progress: Progress | None,
) -> tuple[int, list[Trial]]:
    """How many of the documents were used, and a trial for each variant, lowest threshold first."""
    lowest = variants[0].threshold
    layout = derive_layout(lowest, exact=True) if lowest >= LOWEST_THRESHOLD else Layout(1, 1000)
    # Another seed, so that the oracle does not miss just the pairs that the trials miss.
    seed = variants[0].seed ^ 1
    runs = [replace(variants[0], exact=True, layout=layout, seed=seed), *variants]
    results: list[_Pairs] = []
    while len(results) < len(runs):
        if (pairs := _pairs(contents, runs[len(results)])) is None:
            contents, results = contents[: len(contents) // 2], []
            continue
        results.append(pairs)
        if progress is not None:
            progress(len(results) / len(runs))

    trials, copies = [], sum(content is None for content in contents)
    for settings, found in zip(variants, results[1:], strict=True):
        true = {pair for pair, score in results[0].items() if score >= settings.threshold}
        right = len(true & found.keys())
        recall, precision = (right / len(whole) if whole else None for whole in (true, found))
        removed = (copies + _count_dropped(found)) / len(contents)
        trials.append(Trial(settings.threshold, len(true), recall, precision, removed))
    return len(contents), trials


def _pairs(contents: list[Content | None], settings: Settings) -> _Pairs | None:
    """Pairs by their places in `contents`, or None if there are too many."""
    keywords = replace(settings, containment=False).keywords()
    with (
        tempfile.TemporaryDirectory(prefix="neardup-db-plan-") as folder,
        Index(Path(folder, "trial.ndb"), **keywords) as index,
    ):
        index.add_many((at, each) for at, each in enumerate(contents) if each is not None)
        pairs = {
            (int(pair.a), int(pair.b)): pair.similarity
            for pair in islice(index.pairs(), MAX_PAIRS + 1)
        }
    return pairs if len(pairs) <= MAX_PAIRS else None


def _count_dropped(pairs: _Pairs) -> int:
    dropped: set[int] = set()
    for older, newer in sorted(pairs):
        if older not in dropped:
            dropped.add(newer)
    return len(dropped)
