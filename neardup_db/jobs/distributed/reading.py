"""Cutting sources into shares, and reading and signing one on a worker in bounded parts."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from neardup_db.errors import InputError, MissingExtraError
from neardup_db.jobs.advice import SAMPLE_SIZE, Sample
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.distributed.cluster import Cluster
from neardup_db.jobs.intake import SOURCE, Intake, Part, Position
from neardup_db.signing import Signer
from neardup_db.sources import ReadOptions, Source, split_source
from neardup_db.sources.model import STDIN

PART_BYTES = 8 << 20
# What opening a file costs, besides its size.
_FILE_BYTES = 4096
_HASHED_AT_ONCE = 32 << 20


@dataclass(frozen=True, slots=True)
class Share:
    """What one worker reads: some whole sources, or one span of a large one."""

    sources: list[Source]
    #: Where it starts and ends in the run.
    start: Position
    end: Position
    #: What is stored in place of the sources' names.
    origins: Sequence[str] | None = None

    @property
    def size(self) -> int:
        return sum(source.bytes_to_read or 0 for source in self.sources)

    def placed(self, part: Part) -> Part:
        """One of its parts, with places in the run. Damage ends a source's later spans too."""
        rows, (source, after) = part.rows.copy(), part.end
        rows[:, SOURCE] += self.start.source
        ends_here = source == len(self.sources) and not part.files[-1].damage
        end = self.end if ends_here else Position(self.start.source + source, after)
        return replace(part, rows=rows, end=end)


def parts_of(
    intake: Intake, signer: Signer, share: Share, start: Position
) -> Iterator[tuple[Part, int]]:
    """The parts from `start` on, each with the bytes read by then. Places are in `share`."""
    reached, sources = deque([0], 1), share.sources
    for source in sources[start.source :]:
        require_visible(source)
    items = intake.read(sources, start, reached.append, blocks=True)
    for part, _ in intake.sign(signer, sources, items, share.origins):
        yield part, reached[0]


def shares_of(
    cluster: Cluster,
    sources: Iterable[Source],
    options: ReadOptions,
    size: int,
    origins: Sequence[str] | None = None,
) -> list[Share]:
    """The sources in order, in shares of about `size` bytes. Workers find where to split a file."""
    shared = list(map(for_workers, sources))
    large = [at for at, source in enumerate(shared) if (source.size or 0) > size]
    split = partial(split_source, options=options, size=size)
    spans = dict(zip(large, cluster.run(split, (shared[at] for at in large)), strict=True))
    shares = []
    for group in groups_of(shared, size):
        first, named = group.start, origins and origins[group.start : group.stop]
        parts = spans.get(first, [])
        cuts = [Position(first, each.span.rows_before) for each in parts[1:] if each.span]
        lists = [[each] for each in parts] or [shared[first : group.stop]]
        bounds = zip(lists, [Position(first), *cuts], [*cuts, Position(group.stop)], strict=True)
        shares += [Share(*each, named) for each in bounds]
    return shares


def groups_of(sources: Sequence[Source], size: int) -> list[range]:
    """The places of neighbors that fit in `size` bytes together. A larger one stands alone."""
    starts, room = [], -1
    for at, source in enumerate(sources):
        cost = size if source.size is None else source.size + _FILE_BYTES
        if cost > room:
            starts.append(at)
            room = size
        room -= cost
    return list(map(range, starts, [*starts[1:], len(sources)]))


def inputs_on(cluster: Cluster, sources: Iterable[Source], *, hashed: bool = True) -> list[Input]:
    """The sources as the workers see them. Unless `hashed`, they are known by size and time."""
    shared = list(map(for_workers, sources))
    groups = (shared[each.start : each.stop] for each in groups_of(shared, _HASHED_AT_ONCE))
    return list(chain.from_iterable(cluster.each(partial(_inputs, hashed), groups)))


def _inputs(hashed: bool, sources: list[Source]) -> list[Input]:
    for source in sources:
        require_visible(source)
    return [Input.of_file(source, hashed=hashed) for source in sources]


def first_rows(intake: Intake, signer: Signer, sources: Sequence[Source]) -> Sample:
    """A sample to give advice by, read here. The workers will say what is wrong with a file."""
    sample, intake = Sample(), replace(intake, lenient=True)
    with suppress(InputError, MissingExtraError):
        items = sample.watch(islice(intake.read(sources), SAMPLE_SIZE))
        # Signing puts the text of a page in place of its markup.
        deque(intake.sign(signer, sources, items), 0)
    return sample


def for_workers(source: Source) -> Source:
    if source.is_url:
        return source
    if source.path == STDIN or source.size is None:
        raise InputError(f"Dask workers cannot read {source.label}: save it as a file first.")
    # Workers may run in other folders.
    return replace(source, path=str(Path(source.path).absolute()), shown=source.label)


def require_visible(source: Source) -> None:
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
