"""Undoing batches: their documents go, and the runs that dropped rows for them are named."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from neardup_db.bulk import Bulk, key_of
from neardup_db.index import Index
from neardup_db.jobs.dedupe.history import Dump, History
from neardup_db.results import Progress


@dataclass(frozen=True, slots=True)
class Rerun:
    """Sources of a batch, or of runs with no label, whose outputs lack rows that should be back."""

    batch: str | None
    #: How many rows they dropped for the undone documents. None if that was not recorded.
    rows: int | None
    sources: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class UndoSummary:
    """What was deleted, or in a dry run would be, and what to run again."""

    #: The number of documents under each label that was asked for.
    documents: dict[str, int]
    reruns: tuple[Rerun, ...]


def undo_batches(
    index: Index,
    batches: str | Iterable[str],
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> UndoSummary:
    """Delete the documents with these labels, and say which runs of `dedupe` relied on them.

    No output file is changed. A dry run only says so, and the index may be read-only.
    """
    labels = [batches] if isinstance(batches, str) else list(dict.fromkeys(batches))
    keys, sizes = {str(key_of(label)) for label in labels}, index.batches()
    history = History(Bulk(index), index.path.resolve())
    dumps = list(history.dumps())
    others = [dump for dump in dumps if dump.labels[0] not in labels]
    reruns = (*_recorded(history, others, keys), *_unrecorded(history, labels, list(sizes)))
    if dry_run:
        return UndoSummary({label: sizes.get(label, 0) for label in labels}, reruns)
    documents = {label: index.delete_batch(label, progress=progress) for label in labels}
    for dump in dumps:
        if dump.labels[0] in labels and dump.dropped_for:
            dump.dropped_for = {}
            history.put_dump(dump)
    history.save()
    return UndoSummary(documents, reruns)


def _recorded(history: History, dumps: list[Dump], keys: set[str]) -> Iterable[Rerun]:
    rows: dict[str | None, int] = defaultdict(int)
    sources = defaultdict(list)
    for dump in sorted(dumps, key=lambda dump: (dump.start, dump.origin)):
        if count := sum(dump.dropped_for.get(key, 0) for key in keys):
            file = next(history.files_at(dump.files[0]), None)
            rows[dump.labels[0]] += count
            sources[dump.labels[0]].append(str(file or _shown(dump.origin)))
    return (Rerun(label, rows[label], tuple(sources[label])) for label in rows)


def _unrecorded(history: History, labels: list[str], by_age: list[str]) -> Iterable[Rerun]:
    """The first release noted only its outputs, so any of its later batches may be concerned."""
    if not (ages := [by_age.index(label) for label in labels if label in by_age]):
        return ()
    spared, sources = {*by_age[: min(ages)], *labels}, defaultdict(set)
    for origin, _, label in history.all("output"):
        if label not in spared and not history.dump(origin, label):
            sources[label].add(_shown(origin))
    return (Rerun(label, None, tuple(sorted(sources[label]))) for label in sorted(sources, key=str))


def _shown(origin: str) -> str:
    return origin.removeprefix("file://")
