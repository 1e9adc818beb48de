"""Adding and deleting documents, a batch or a stream at a time."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np

from neardup_db.arrays import Ints, Mask, distinct
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import ADDED, ALIASES, DOCUMENTS, ID_SIZE, LENGTH, NUMBER, SEEN
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.query.containment import FEWEST_SAMPLES
from neardup_db.engine.write import aliases, pipeline
from neardup_db.engine.write.verdicts.length import too_short as is_too_short
from neardup_db.errors import InputError, SettingsError
from neardup_db.results import AddResult, Id, Progress
from neardup_db.store.rows import Rows, RowTable

Preference = Literal["newer", "ours", "theirs"]

# A large commit reads nearly every block of ids, and its run must be merged up to the index's size.
# Both cost the same per document at any size, if each commit grows the index by the same share.
_LEAST_GROWTH = 64
# This bounds a commit's memory. Signatures with features or samples are too large to gather.
_MOST_MEGASHINGLES = 1 << 22


def store(writer: Writer, batch: Batch) -> AddResult:
    """Add a batch as if row by row: an id's last row wins, and an empty one deletes."""
    signer = writer.signer
    if count := int(np.count_nonzero(short := is_too_short(signer, batch.signatures))):
        left_out = AddResult(too_short=count, below_min_features=count)
        return store(writer, batch.where(~short)) + left_out
    filled = signer.record.has_features(batch.signatures)
    stored = int(np.count_nonzero(filled))
    empty, too_short = len(batch) - stored, 0
    if batch.signatures.samples is not None:
        few = batch.signatures.samples.lengths < 8 * FEWEST_SAMPLES
        too_short = int(np.count_nonzero(few & filled))
    added, unbroken = stored, np.ones(len(batch), bool)
    starts_filled = filled
    if len(batch) > 1 and _repeats_an_id(batch):
        last, first, unbroken, added = _outcomes(
            batch.ids, signer.record.digests(batch.signatures), filled
        )
        batch, filled, starts_filled = batch.take(last), filled[last], filled[first]

    fresh, former = filled.copy(), np.full(len(batch), -1)
    places, old = writer.documents_named(batch.ids, batch.id_keys)
    if len(places):
        added -= int(np.count_nonzero(starts_filled[places]))
        before = signer.record.digests(writer.signatures_of(old, whole=False))
        same = (before == signer.record.digests(batch.signatures)[places]) & (filled & unbroken)[
            places
        ]
        # The same text keeps its number, and so its age and its place behind any cursor.
        renewed = batch.documents.take(places[same])
        renewed.cells[:, NUMBER : ADDED + 1] = old.cells[same, NUMBER : ADDED + 1]
        writer.store_labels(batch.labels)
        writer.update(renewed)
        if writer.manifest.aliases and not same.all():
            changed, rows = old.where(~same), places[~same]
            scores = aliases.compare_versions(writer, changed, batch.signatures.take(rows))
            former[rows] = np.where(scores >= signer.settings.threshold, changed.keys, -1)
        writer.delete(old.keys[~same])
        fresh[places[same]] = False
    writer.append(batch.where(fresh))
    if writer.manifest.aliases:
        aliases.after_verdicts(writer, batch, np.full(len(batch), -1), former)
    return AddResult(added, stored - added, empty, too_short=too_short)


def _repeats_an_id(batch: Batch) -> bool:
    return len(distinct(batch.id_keys)) < len(batch) and len(set(batch.ids)) < len(batch)


def _outcomes(ids: list[bytes], digests: Ints, filled: Mask) -> tuple[Ints, Ints, Mask, int]:
    """Each id's last row, first row, and whether its content never changed; and the rows that add.

    Ids come in the order in which their last content first appeared, which is their age.
    """
    contents = np.where(filled, digests, 0).tolist()
    outcomes: dict[bytes, tuple[int, int, bool]] = {}
    added = 0
    for row, id in enumerate(ids):
        last, first, unbroken = outcomes.get(id, (row, row, True))
        added += bool(contents[row]) and (last == row or not contents[last])
        if contents[last] != contents[row]:
            del outcomes[id]
            unbroken = False
        outcomes[id] = row, first, unbroken
    lasts, firsts, unchanged = map(np.array, zip(*outcomes.values(), strict=True))
    return lasts, firsts, unchanged, added


def store_stream(
    database: Database,
    batches: Iterable[tuple[Batch, bool]],
    prefer: Preference = "theirs",
    on_commit: Callable[[int], object] | None = None,
) -> AddResult:
    """Commit batches in order, each given with whether more follow. Every bulk add ends here.

    `prefer` decides between a row and a stored document with its id. `on_commit` is told how many
    rows are done, and so is an error.
    """
    database.require_writable()
    if prefer not in get_args(Preference):
        raise SettingsError(f"prefer must be 'newer', 'ours' or 'theirs', not {prefer!r}.")
    total, done = AddResult(), 0

    def work(writer: Writer) -> AddResult:
        writer.in_bulk = more_follows or done > 0
        if prefer == "theirs":
            return store(writer, batch)
        return sum((_store_winners(writer, each, prefer) for each in _unique(batch)), AddResult())

    try:
        for batch, more_follows in _gathered(database, batches):  # noqa: B007
            total += database.write(work)
            done += len(batch)
            if on_commit is not None:
                on_commit(done)
    except Exception as error:
        pipeline.note_committed(error, done)
        raise
    return total


def _gathered(
    database: Database, batches: Iterable[tuple[Batch, bool]]
) -> Iterator[tuple[Batch, bool]]:
    """The same rows. Batches wait, briefly, to be joined into a commit worthy of the index."""
    settings = database.signer.settings
    most = (
        0 if settings.exact or settings.containment else _MOST_MEGASHINGLES // settings.layout.keys
    )
    waiting: list[Batch] = []
    deadline = time.monotonic() + pipeline.MAX_SECONDS

    def is_due() -> bool:
        stored = database.read(lambda snapshot: snapshot.manifest.documents)
        enough = sum(map(len, waiting)) >= min(stored // _LEAST_GROWTH, most)
        return enough or time.monotonic() > deadline

    try:
        for batch, more_follows in batches:
            waiting += [batch] if len(batch) else []
            if waiting and (not more_follows or is_due()):
                batch, waiting = Batch.concatenate(waiting), []
                yield batch, more_follows
                deadline = time.monotonic() + pipeline.MAX_SECONDS
    except Exception:
        if waiting:
            yield Batch.concatenate(waiting), False
        raise
    if waiting:
        yield Batch.concatenate(waiting), False


def _unique(batch: Batch) -> Iterator[Batch]:
    """The batch in parts that have no id twice, so that `prefer` decides between repeats too."""
    start = 0
    seen: set[bytes] = set()
    for row, id in enumerate(batch.ids if _repeats_an_id(batch) else ()):
        if id in seen:
            yield batch.take(np.arange(start, row))
            start, seen = row, set()
        seen.add(id)
    yield batch.take(np.arange(start, len(batch))) if start else batch


def _store_winners(writer: Writer, batch: Batch, prefer: Preference) -> AddResult:
    losers, stored = writer.documents_named(batch.ids, batch.id_keys)
    if prefer == "newer":
        losers = losers[batch.documents.cells[losers, SEEN] <= stored.cells[:, SEEN]]
    wanted = np.ones(len(batch), bool)
    wanted[losers] = False
    return store(writer, batch.where(wanted)) + AddResult(skipped=len(losers))


def set_meta(writer: Writer, id: bytes, meta: bytes) -> bool:
    """False if no document has this id."""
    _, stored = writer.documents_named([id])
    if len(stored):
        stored.cells[:, LENGTH] = (stored.cells[:, ID_SIZE] >> 1) + len(meta)
        writer.update(Rows(stored.cells, np.frombuffer(id + meta, np.uint8)))
    return len(stored) > 0


def delete_named(writer: Writer, ids: Sequence[bytes]) -> int:
    """Delete the documents and aliases with these ids, and count both."""
    documents = distinct(writer.documents_named(ids)[1].keys)
    writer.delete(documents)
    forgotten = distinct(writer.aliases_named(ids)[1].keys)
    writer.delete(forgotten, ALIASES)
    return len(documents) + len(forgotten)


def delete_stream(database: Database, ids: Iterable[Id]) -> int:
    if isinstance(ids, str | bytes):
        raise InputError("delete_many takes a collection of ids. For one id, use delete.")
    database.require_writable()
    deleted, committed = 0, 0
    try:
        for names, _ in pipeline.cut(map(codec.encode_id, ids), database.signer.settings, bytes):
            deleted += database.write(partial(delete_named, ids=names))
            committed += len(names)
    except Exception as error:
        pipeline.note_committed(error, committed)
        raise
    return deleted


def delete_where(
    database: Database, doomed: Callable[[Rows], Mask], progress: Progress | None
) -> int:
    """Delete what `doomed` picks of the documents and aliases so far, and count the documents.

    Each slice is a transaction.
    """
    database.require_writable()
    manifest = database.read(lambda snapshot: snapshot.manifest)
    stop, tables = manifest.next_number, [DOCUMENTS, ALIASES] if manifest.aliases else [DOCUMENTS]
    deleted = dict.fromkeys(tables, 0)

    def step(writer: Writer, table: RowTable, start: int) -> tuple[int, int]:
        rows = next(writer.transaction.scan(table, start, stop), None)
        if rows is None:
            return 0, stop
        numbers = rows.keys[doomed(rows)]
        writer.delete(numbers, table)
        return len(numbers), int(rows.keys[-1]) + 1

    for done, table in enumerate(tables):
        start = 0
        while start < stop:
            count, start = database.write(partial(step, table=table, start=start))
            deleted[table] += count
            if progress is not None:
                progress((done + start / stop) / len(tables))
    return deleted[DOCUMENTS]
