"""The stages that sort documents into groups, such that any two that are near are in one.

A link joins two addresses. A group may have too many links, since its members are judged after all,
but never too few. So a bucket can be joined without a look at it, in linear time. The groups are
found by the alternating rounds of Kiveris et al., "Connected Components in MapReduce and Beyond".
"""

from collections.abc import Iterator

import numpy as np

from neardup_db.arrays import NONE, Ints, firsts, repeated
from neardup_db.bulk import Guard
from neardup_db.jobs.distributed.dedupe.shelves import DedupeJob
from neardup_db.jobs.distributed.shuffle import pairing
from neardup_db.jobs.distributed.shuffle.course import Job, Output
from neardup_db.jobs.distributed.shuffle.exchange import Blocks, Partition, size_of
from neardup_db.jobs.distributed.shuffle.stages import requests_for
from neardup_db.jobs.distributed.shuffle.tables import Frame, numbers, table_of
from neardup_db.signing.hashing import mix
from neardup_db.signing.record import TABLE_SPACE

_MOST_COMPARED = 32
# Groups grow without bound as the chance companions of a document approach one.
_TOLERATED_COMPANIONS = 0.25


def most_compared(job: Job, postings: int) -> int:
    """The size of the largest bucket whose members are compared before they are linked.

    That is needed only among so many postings that chance collisions would join all groups.
    """
    by_chance = not job.wide and postings / TABLE_SPACE > _TOLERATED_COMPANIONS
    return _MOST_COMPARED if by_chance else 0


def stars(one: Ints, other: Ints) -> tuple[Ints, Ints]:
    """The same groups as these links make, with each address but the least linked to the least."""
    addresses, places = np.unique(np.concatenate((one, other)), return_inverse=True)
    one, other, roots = places[: len(one)], places[len(one) :], np.arange(len(addresses))
    while len(one):
        np.minimum.at(roots, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        one, other = roots[one], roots[other]
        one, other = one[one != other], other[one != other]
    leaves = (roots != np.arange(len(roots))).nonzero()[0]
    return addresses[leaves], addresses[roots[leaves]]


def sift(job: Job, partition: Partition, first_row: int, most_compared: int) -> Output:
    """From postings by key to requests for small buckets, and links within large ones.

    Buckets with only earlier survivors, whose addresses are under `first_row`, are passed over.
    """
    output, links = Output(input_bytes=size_of(*partition.chunks)), job.exchange("links-0")
    if len(partition.chunks) > 1:
        output.later = links.spill(_joined(job, partition))
        return output
    table = job.load(partition.chunks[0])
    keys, addresses = numbers(table, "key"), numbers(table, "address")
    order = keys.argsort()
    order = order[repeated(keys[order])]
    keys, addresses = keys[order], addresses[order]
    starts = firsts(keys).nonzero()[0]
    sizes = np.diff(starts, append=len(keys))
    has_row = np.maximum.reduceat(addresses, starts) >= first_row
    is_small = sizes <= most_compared
    small, large = (has_row & is_small).repeat(sizes), (has_row & ~is_small).repeat(sizes)
    output.spills = job.exchange("requests").spill([requests_for(addresses[small], keys[small])])
    hubs = addresses[starts].repeat(sizes)
    output.later = links.spill([_links(*stars(addresses[large], hubs[large]))])
    return output


def link(job: DedupeJob, partition: Partition) -> Output:
    """From small buckets to links between their near members."""
    table, signer = job.load([each for chunk in partition.chunks for each in chunk]), job.signer()
    floor = Guard(signer, job.rules.threshold or signer.settings.threshold).floor
    found = [pairs[:2] for pairs in pairing.similar(signer, table, least=floor)]
    one, other = map(np.concatenate, zip((NONE, NONE), *found, strict=True))
    addresses = numbers(table, "address")
    spills = job.exchange("links-0").spill([_links(*stars(addresses[one], addresses[other]))])
    return Output(spills, input_bytes=size_of(*partition.chunks))


def connect(job: Job, chunk: list[Blocks], is_all: bool, into: str) -> Output:
    """From links by their higher end to stars, each link sent to both ends. `is_all` ends it."""
    leaves, roots = stars(*_ends(job.load(chunk)))
    tables = [_links(leaves, roots)] if is_all else [_links(leaves, roots), _links(roots, leaves)]
    spills = job.exchange(into).spill(tables)
    return Output(spills, facts={"settled": is_all}, input_bytes=size_of(chunk))


def lower(job: Job, partition: Partition, into: str) -> Output:
    """From links by either end to links by the higher, each moved to its lower end's least."""
    downward = []
    for chunk in partition.chunks:
        own, other = _ends(job.load(chunk))
        downward.append(np.column_stack((own, other))[other < own])
    pairs = np.concatenate(downward)
    pairs = pairs[np.lexsort(pairs.T[::-1])]
    least = pairs[is_first := firsts(pairs[:, 0])]
    # The links are stars if nothing has two lower ends, or both a lower and a higher.
    output = Output(facts={"settled": bool(is_first.all())}, input_bytes=size_of(*partition.chunks))

    def moved() -> Iterator[Frame]:
        for chunk in partition.chunks:
            own, other = _ends(job.load(chunk))
            own, other = own[other > own], other[other > own]
            has_lower = np.isin(own, least[:, 0])
            own[has_lower] = least[least[:, 0].searchsorted(own[has_lower]), 1]
            output.facts["settled"] &= not has_lower.any()
            yield _links(other, own)

    output.spills = job.exchange(into).spill(moved())
    return output


def summon(job: Job, chunk: list[Blocks], crowded: bool) -> Output:
    """From stars to requests that send each member to its group. A root may be asked for twice."""
    leaves, roots = _ends(job.load(chunk))
    heads = np.unique(roots)
    groups = mix(np.concatenate((roots, heads)).view(np.uint64))
    requests = requests_for(np.concatenate((leaves, heads)), groups)
    return Output(job.exchange("members").spill([requests]), input_bytes=size_of(chunk))


def _joined(job: Job, partition: Partition) -> Iterator[Frame]:
    """Links that join a bucket which is too large for memory."""
    hub = NONE
    for chunk in partition.chunks:
        addresses = numbers(job.load(chunk), "address")
        hub = hub if len(hub) else addresses[:1].copy()
        yield _links(*stars(addresses, hub.repeat(len(addresses))))


def _links(own: Ints, other: Ints) -> Frame:
    return table_of(key=mix(own.view(np.uint64)), own=own, other=other)


def _ends(table: Frame) -> tuple[Ints, Ints]:
    return numbers(table, "own"), numbers(table, "other")
