"""Reading and signing on a worker, a bounded part at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from neardup_db.errors import InputError
from neardup_db.jobs.intake import Intake, Part, Position
from neardup_db.signing import Signer
from neardup_db.sources import Source
from neardup_db.sources.model import STDIN

PART_BYTES = 8 << 20
# What opening a file costs, besides its size.
_FILE_BYTES = 4096


def parts_of(
    intake: Intake, signer: Signer, share: Sequence[Source], start: Position
) -> Iterator[tuple[Part, int]]:
    """The parts of a share from `start` on, each with how many of its bytes are read by then."""
    reached = deque([0], 1)
    for source in share[start.source :]:
        _require_visible(source)
    for part, _ in intake.sign(signer, share, intake.read(share, start, reached.append)):
        yield part, reached[0]


def shares_of(sources: Iterable[Source], size: int) -> list[list[Source]]:
    """The sources in order, cut into shares of about `size` bytes. No file is split."""
    shares: list[list[Source]] = []
    room = -1
    for source in map(_shared, sources):
        cost = size if source.size is None else source.size + _FILE_BYTES
        if cost > room:
            shares.append([])
            room = size
        shares[-1].append(source)
        room -= cost
    return shares


def _shared(source: Source) -> Source:
    if source.is_url:
        return source
    if source.path == STDIN or source.size is None:
        raise InputError(f"Dask workers cannot read {source.label}: save it as a file first.")
    # Workers may run in other folders.
    return replace(source, path=str(Path(source.path).absolute()), shown=source.label)


def _require_visible(source: Source) -> None:
    """A worker without the file must not pass it off as one more reject."""
    if not source.is_url:
        try:
            size = Path(source.path).stat().st_size
        except OSError:
            size = None
        if size != source.size:
            raise InputError(
                f"{source.path} is missing on a worker, or has another size there. A source must "
                "be a URL or the same file on every worker, and must not change during the job."
            )
