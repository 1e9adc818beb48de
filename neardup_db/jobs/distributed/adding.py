"""`add` on a cluster: workers read and sign, and this process commits, in input order.

The sources are cut into shares. Each share is a chain of tasks that give one piece each, so a file
of any size passes through in bounded memory.
"""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import ingest
from neardup_db.errors import InputError, NearDupError
from neardup_db.extras import require
from neardup_db.index import Index
from neardup_db.jobs.distributed.cluster import Cluster, connect
from neardup_db.jobs.distributed.reading import (
    PART_BYTES,
    Part,
    Position,
    Reading,
    Tally,
    options_for,
    shares_of,
)
from neardup_db.results import AddResult
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.sources import ReadOptions, Reject, RejectsFile, Source, find_sources

PathLike = str | os.PathLike[str]

_SHARE_BYTES = 32 << 20
_PIECE_BYTES = 8 << 20
_SHARES_PER_THREAD, _PIECES_PER_SHARE = 2, 8
_IDLE_SECONDS = 600

# On a worker: the readers that wait for their share's next task, which then need not start over.
_paused: dict[tuple[str, Position], tuple[float, Iterator[Part]]] = {}
_paused_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class AddSummary:
    """What became of the `rows` that were read, and what was left out."""

    result: AddResult
    rows: int
    rejected: int
    skipped_files: int
    skipped_records: int


def add_on_dask(
    index: Index,
    sources: PathLike | Iterable[PathLike],
    scheduler: Any,
    *,
    batch: str | None = None,
    rejects: PathLike | None = None,
    options: ReadOptions | None = None,
) -> AddSummary:
    """Add the rows of files, folders, globs and URLs, which Dask workers read and sign.

    `scheduler` is an address or a Client. The index ends as a local `add` would leave it.
    Bad rows go to the file `rejects`, or else raise InputError once all before them is committed.
    """
    found = find_sources(sources, exclude=[] if rejects is None else [rejects])
    options = options_for(options, index.settings.unit)
    with ExitStack() as stack:
        on_reject = None if rejects is None else stack.enter_context(RejectsFile(rejects, found))
        return add_sources(index, found, options, scheduler, batch=batch, on_reject=on_reject)


def add_sources(
    index: Index,
    sources: Sequence[Source],
    options: ReadOptions,
    scheduler: Any,
    *,
    batch: str | None = None,
    on_reject: Callable[[Reject], object] | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> AddSummary:
    """`add_on_dask` for sources that are found already, with the callbacks of a Reader."""
    database = index._database
    database.require_writable()
    if batch is not None:
        codec.encode_label(batch)
    shares = shares_of(sources, _SHARE_BYTES)
    reading = Reading(options, on_reject is not None, batch, min(PART_BYTES, _PIECE_BYTES))
    task = partial(_sign_piece, index.settings.to_dict(), reading, _PIECE_BYTES)
    total, tally = AddResult(), Tally()
    try:
        with connect(scheduler) as cluster, closing(_pieces(cluster, task, shares)) as pieces:
            for piece, size, more_follows in pieces:
                for signed in piece.batches:
                    total += database.write(partial(_store, signed, more_follows))
                tally += piece.tally
                if on_reject is not None:
                    for reject in piece.rejects:
                        on_reject(reject)
                if piece.error is not None:
                    raise piece.error
                if on_progress is not None:
                    on_progress(size)
    except NearDupError as error:
        error.committed = tally.rows
        error.add_note(f"The first {tally.rows:,} rows were dealt with; the rest were not.")
        raise
    return AddSummary(total, *astuple(tally))


def _store(batch: Batch, more_follows: bool, writer: Writer) -> AddResult:
    writer.in_bulk = more_follows
    return ingest.store(writer, batch)


@dataclass(eq=False)
class _Chain:
    """The tasks of one share."""

    number: int
    share: list[Source]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: Where the next task starts, and the worker that has the file open there.
    start: Position | None = field(default_factory=Position)
    worker: str | None = None
    #: The piece that is being signed, and then those that are ready, each with its end.
    running: Any = None
    ready: deque[tuple[Any, Position | None]] = field(default_factory=deque)
    reached: int = 0


def _pieces(
    cluster: Cluster, task: Callable[..., Any], shares: list[list[Source]]
) -> Generator[tuple[Part, int, bool], None, None]:
    """Each piece in input order, with its bytes of input and whether more follow."""
    waiting = (_Chain(number, share) for number, share in enumerate(shares))
    chains: deque[_Chain] = deque()
    owners: dict[Any, _Chain] = {}
    finished = cluster.completions()
    width = _SHARES_PER_THREAD * cluster.threads()
    try:
        while True:
            chains += islice(waiting, max(0, width - len(chains)))
            if not chains:
                return
            for each in chains:
                if each.start is None or each.running or len(each.ready) >= _PIECES_PER_SHARE:
                    continue
                near = (
                    {"workers": [each.worker], "allow_other_workers": True} if each.worker else {}
                )
                work = partial(task, each.name, each.share, each.start)
                each.running = cluster.submit(work, priority=-each.number, **near)
                # Pieces stay on the workers until their turn. Only their ends are fetched early.
                owners[end := cluster.submit(_end_of, each.running, priority=1)] = each
                finished.add(end)
            head = chains[0]
            if finished.has_ready() or not head.ready:
                end = next(finished)
                each = owners.pop(end)
                each.start, each.worker = end.result()
                each.ready.append((each.running, each.start))
                each.running = None
                continue
            future, expected = head.ready.popleft()
            piece = future.result()[0]
            if piece.end != expected and piece.error is None:
                raise InputError(f"{head.share[0].label} or a later file changed during the job.")
            size, head.reached = max(0, piece.reached - head.reached), piece.reached
            yield piece, size, expected is not None or head.number + 1 < len(shares)
            if expected is None:
                chains.popleft()
                width = _SHARES_PER_THREAD * cluster.threads()
    finally:
        for each in chains:
            for future in filter(None, (each.running, *(future for future, _ in each.ready))):
                future.release()
        for end in owners:
            end.release()


def _end_of(signed: tuple[Part, str]) -> tuple[Position | None, str]:
    return signed[0].end, signed[1]


def _sign_piece(
    settings: dict[str, Any],
    reading: Reading,
    room: int,
    name: str,
    share: list[Source],
    start: Position,
) -> tuple[Part, str]:
    """Parts joined until they fill `room`, and the address of this worker."""
    now = time.monotonic()
    with _paused_lock:
        _, parts = _paused.pop((name, start), (0, None))
        for key in [key for key, (since, _) in _paused.items() if now - since > _IDLE_SECONDS]:
            del _paused[key]
    # from_dict refuses settings that this worker's version would sign in another way.
    parts = parts or reading.parts(Signer(Settings.from_dict(settings)), share, start)
    piece = Part()
    for part in parts:
        piece.batches += part.batches
        piece.rejects += part.rejects
        piece.tally += part.tally
        piece.end, piece.reached, piece.error = part.end, part.reached, part.error
        room -= sum(map(_size_of, part.batches))
        room -= sum(512 + len(reject.raw) for reject in part.rejects)
        if room <= 0 and piece.end is not None:
            with _paused_lock:
                _paused[name, piece.end] = time.monotonic(), parts
            break
    piece.batches = [Batch.concatenate(piece.batches)] if piece.batches else []
    return piece, require("distributed", "dask", "A Dask task").get_worker().address


def _size_of(batch: Batch) -> int:
    signatures = batch.signatures
    payloads = (signatures.features, signatures.samples, batch.documents.payload)
    fixed = signatures.records.nbytes + batch.documents.cells.nbytes
    return fixed + sum(payload.data.nbytes for payload in payloads if payload is not None)
