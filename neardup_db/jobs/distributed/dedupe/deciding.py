"""The stages from sources and earlier survivors to a verdict on every row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from neardup_db.bulk import Batch, Families
from neardup_db.jobs.dedupe.stretches import KEPT, Stretch
from neardup_db.jobs.distributed.dedupe import groups, shelves, verdicts
from neardup_db.jobs.distributed.dedupe.shelves import SHELF_BITS, DedupeJob, Shelf
from neardup_db.jobs.distributed.reading import shares_of
from neardup_db.jobs.distributed.shuffle import stages
from neardup_db.jobs.distributed.shuffle.course import Arguments, Course, Output, chunks
from neardup_db.jobs.distributed.shuffle.exchange import Partition
from neardup_db.jobs.distributed.shuffle.stages import ROW_BITS
from neardup_db.jobs.distributed.shuffle.tables import Frame, numbers
from neardup_db.jobs.intake import Position, Tally
from neardup_db.sources import Source

#: The task that brings in earlier survivors, what gives its arguments, and their total size.
Past = tuple[Callable[..., Output], Callable[[], Iterable[Arguments]], int]

_POSTING_BYTES = 16


@dataclass(frozen=True)
class Decided:
    """The shelves of the rows in order, those of them that have verdicts, and the run's counts."""

    shelves: list[Shelf]
    judged: set[int]
    tally: Tally
    dropped: int
    empty: int
    too_short: int
    crowded: int
    kinds: set[int]
    text_ids: bool
    has_revisits: bool


def decide(
    course: Course, sources: Sequence[Source], origins: Sequence[str] | None, past: Past
) -> Decided:
    """Reach the verdicts, in these stages.

    1. `recall` or `post`, and `sign`, send the postings of shelved documents by key.
    2. `sift`, `fetch` and `link` find links between documents that may be near.
    3. `connect` and `lower` take turns until the links of each group are a star.
    4. `summon` and `fetch` bring each group to one task.
    5. `judge` gives the verdicts, and `deliver` files them by shelf.
    """
    recalled = course.stage(*past, shelves.FOLDERS)
    signed = _sign(course, sources, origins, len(recalled))
    first_row = len(recalled) << SHELF_BITS << ROW_BITS
    spilled = sum(spill.size for each in (*recalled, *signed) for spill in each.spills)
    compared = groups.most_compared(course.job, spilled // _POSTING_BYTES)
    sifted = course.reduce(
        "keys",
        [*recalled, *signed],
        groups.sift,
        lambda partitions: ((each, first_row, compared) for each in partitions),
        ["requests", "links-0"],
    )
    fetched = course.reduce("requests", sifted, stages.fetch, _fetches("buckets"), ["buckets"])
    linked = course.reduce("buckets", fetched, groups.link, zip)
    name, stars = _stars(course, [*linked, *(Output(each.later) for each in sifted)])
    summoned = course.reduce(name, stars, groups.summon, chunks, ["members"])
    fetched = course.reduce("members", summoned, stages.fetch, _fetches("groups"), ["groups"])
    judged = course.reduce("groups", fetched, verdicts.judge, zip, ["verdicts"])
    delivered = course.reduce("verdicts", judged, verdicts.deliver, zip, ["judged"])

    def total(outputs: list[Output], name: str) -> int:
        return sum(each.facts[name] for each in outputs)

    listed = (shelf for each in signed for shelf in each.facts["shelves"])
    return Decided(
        [Shelf(number, first, Position(*end), aside) for number, first, end, aside in listed],
        {number for each in delivered for number in each.facts["shelves"]},
        sum((each.tally for each in signed), Tally()),
        total(delivered, "dropped"),
        total(signed, "empty"),
        total(signed, "too_short"),
        total(judged, "crowded"),
        {kind for each in signed for kind in each.facts["kinds"]},
        bool(total([*signed, *delivered], "text_ids")),
        bool(total(signed, "revisits")),
    )


def past_of_index(
    job: DedupeJob, dump: Iterable[tuple[Families, int, int]], documents: int
) -> Past:
    """The caller shelves the documents of an index, and the workers make their postings."""

    def batches() -> Iterator[Batch]:
        held, size = [], 0
        for families, _, _ in dump:
            held.append(families.originals)
            if 4 * (size := size + families.originals.nbytes) >= job.limit:
                yield Batch.concatenate(held)
                held, size = [], 0
        yield from [Batch.concatenate(held)] if held else ()

    def tasks() -> Iterator[Arguments]:
        for number, batch in enumerate(batches()):
            shelves.shelve_stored(job, number << SHELF_BITS, batch, [])
            yield number, len(batch)

    return shelves.post, tasks, documents


def with_verdicts(job: DedupeJob, number: int, is_judged: bool) -> tuple[Stretch, Frame]:
    """As `stretch_at`, with the verdicts among the columns of its rows."""
    stretch, rest = shelves.stretch_at(job, number)
    columns = np.zeros((len(stretch.rows), 4), np.int64)
    columns[:, 0] = KEPT
    if is_judged:
        table = verdicts.verdicts_at(job, number)
        columns[numbers(table, "address") % (1 << ROW_BITS)] = np.column_stack(
            (
                np.where(verdicts.is_duplicate(table), numbers(table, "of_source"), KEPT),
                numbers(table, "of_row"),
                numbers(table, "score").view(np.int64),
                numbers(table, "size"),
            )
        )
    stretch.rows = np.hstack((stretch.rows, columns))
    return stretch, rest


def _sign(
    course: Course, sources: Sequence[Source], origins: Sequence[str] | None, first: int
) -> list[Output]:
    total, options = sum(source.size or 0 for source in sources), course.job.intake.options

    def tasks() -> Iterable[Arguments]:
        size = course.share_bytes(total)
        return enumerate(shares_of(course.cluster, sources, options, size, origins), first)

    return stages.before_damage(course.stage(shelves.sign, tasks, total))


def _fetches(into: str) -> Callable[[Iterator[Partition]], Iterable[Arguments]]:
    return lambda partitions: ((chunk, into) for each in partitions for chunk in each.chunks)


def _stars(course: Course, links: list[Output]) -> tuple[str, list[Output]]:
    """The exchange that has the links as stars, and the outputs that spilled them."""
    for turn in count():
        name, into = f"links-{turn}", f"links-{turn + 1}"

        def whole(partitions: Iterator[Partition], into: str = into) -> Iterable[Arguments]:
            listed = [chunk for each in partitions for chunk in each.chunks]
            return [(chunk, len(listed) == 1, into) for chunk in listed]

        def by_key(partitions: Iterator[Partition], into: str = into) -> Iterable[Arguments]:
            return ((each, into) for each in partitions)

        task, divide = (groups.lower, by_key) if turn % 2 else (groups.connect, whole)
        links = course.reduce(name, links, task, divide, [into], spread=False)
        if all(each.facts["settled"] for each in links):
            break
    return into, links
