"""Reading and signing on a cluster's workers, for this process to commit in input order.

The sources are cut into shares. Each share is a chain of tasks that give one piece each, so a file
of any size passes through in bounded memory.
"""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from neardup_db.errors import InputError, NearDupError
from neardup_db.extras import require
from neardup_db.jobs.distributed.cluster import Cluster
from neardup_db.jobs.distributed.reading import PART_BYTES, Share, parts_of, shares_of
from neardup_db.jobs.intake import Intake, Part, Position
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.sources import Source

_SHARE_BYTES = 32 << 20
_PIECE_BYTES = 8 << 20
_SHARES_PER_THREAD, _PIECES_PER_SHARE = 2, 8
_IDLE_SECONDS = 600

# On a worker: the readers that wait for their share's next task, which then need not start over.
_paused: dict[tuple[str, Position], tuple[float, Iterator[tuple[Part, int]]]] = {}
_paused_lock = threading.Lock()


@dataclass(slots=True)
class _Piece:
    """What a task gives: parts joined into one, and where its share goes on, unless that ended."""

    part: Part | None
    end: Position | None
    #: The bytes of the share that are read by now.
    reached: int
    #: What stops the job, after these rows.
    error: NearDupError | None
    worker: str


@dataclass(eq=False)
class _Chain:
    """The tasks of one share."""

    number: int
    share: Share
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: Where the next task starts, and the worker that has the file open there.
    start: Position | None = field(default_factory=Position)
    worker: str | None = None
    #: The piece that is being signed, and then those that are ready, each with its end.
    running: Any = None
    ready: deque[tuple[Any, Position | None]] = field(default_factory=deque)


def signed_on(
    cluster: Cluster,
    intake: Intake,
    settings: Settings,
    sources: Sequence[Source],
    on_progress: Callable[[int], object],
    origins: Sequence[str] | None = None,
    start: Position = Position(),  # noqa: B008
) -> Generator[tuple[Part, bool], None, None]:
    """What `intake` would give here, from the workers."""
    intake = replace(intake, workers=1, part_bytes=min(PART_BYTES, _PIECE_BYTES))
    task = partial(_sign_piece, settings.to_dict(), intake, _PIECE_BYTES)
    shares = shares_of(cluster, sources, intake.options, _SHARE_BYTES, origins)
    bytes_before, given = sum(share.size for share in shares if share.end <= start), start
    waiting = (
        _Chain(
            number,
            share,
            start=max(Position(start.source - share.start.source, start.after), Position()),
        )
        for number, share in enumerate(shares)
        if share.end > start
    )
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
            piece = future.result()
            if piece.end != expected and piece.error is None:
                raise InputError(
                    f"{head.share.sources[0].label} or a later file changed during the job."
                )
            # Nothing is read of a file after damage to an earlier span.
            is_wanted = given.source < head.share.start.source + len(head.share.sources)
            if is_wanted and piece.part is not None:
                given = (part := head.share.placed(piece.part)).end
                yield part, expected is not None or head.number + 1 < len(shares)
            if is_wanted and piece.error is not None:
                raise piece.error
            on_progress(bytes_before + piece.reached)
            if expected is None:
                bytes_before += chains.popleft().share.size
                width = _SHARES_PER_THREAD * cluster.threads()
    finally:
        for each in chains:
            for future in filter(None, (each.running, *(future for future, _ in each.ready))):
                future.release()
        for end in owners:
            end.release()


def _end_of(piece: _Piece) -> tuple[Position | None, str]:
    return piece.end, piece.worker


def _sign_piece(
    settings: dict[str, Any],
    intake: Intake,
    room: int,
    name: str,
    share: Share,
    start: Position,
) -> _Piece:
    now = time.monotonic()
    with _paused_lock:
        _, parts = _paused.pop((name, start), (0, None))
        for key in [key for key, (since, _) in _paused.items() if now - since > _IDLE_SECONDS]:
            del _paused[key]
    # from_dict refuses settings that this worker's version would sign in another way.
    parts = parts or parts_of(intake, Signer(Settings.from_dict(settings)), share, start)
    piece = _Piece(
        None, None, 0, None, require("distributed", "dask", "A task").get_worker().address
    )
    taken = []
    try:
        for part, piece.reached in parts:
            taken.append(part)
            room -= part.batch.nbytes + sum(512 + len(reject.raw) for reject in part.rejects)
            if room <= 0 and part.end.source < len(share.sources):
                with _paused_lock:
                    _paused[name, part.end], piece.end = (time.monotonic(), parts), part.end
                break
    except NearDupError as error:
        piece.error = error
    piece.part = Part.concatenate(taken) if taken else None
    return piece
