"""The similar pairs within buckets of documents, as JSON Lines."""

import json
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Mask, Scores, firsts
from neardup_db.bulk import decode_label
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.tables import Frame, numbers, ragged, signatures_in
from neardup_db.signing.buckets import Buckets

_BYTES_PER_STEP = 8 << 20
_SECONDS_BETWEEN_CHECKS = 2.0
# A file in the folder of pairs, for as long as the job wants them.
RUNNING = "running"

Found = tuple[Ints, Ints, Scores]


class PairsFile(NamedTuple):
    path: str
    pairs: int


def similar(
    signer: KeySigner, table: Frame, split: int | None = None, least: float | None = None
) -> Iterator[Found]:
    """The similar rows with equal keys, each pair only from the first table that it collides in.

    With `split`, all rows have one key, and those before it are paired with those from it on.
    `least` is a score to use in place of the threshold.
    """
    signatures, key = signatures_in(table), numbers(table, "key")
    keys, digests = signer.keys(signatures), signer.record.digests(signatures)
    sides = np.arange(len(key)) >= (split or 0)
    order = np.lexsort((digests, sides, key))
    key, digests = key[order], digests[order]
    # Copies collide in the first table, so the others pass over them and stay linear.
    tables = (keys[order] == key[:, None]).argmax(axis=1)
    in_first = tables == 0
    if split is None:
        new_key = firsts(key)
        after_copies = _ends(new_key | firsts(digests))
        spans = [(np.where(in_first, np.arange(len(key)) + 1, after_copies), _ends(new_key))]
    else:
        left, right = digests[:split], digests[split:]
        low = split + right.searchsorted(left)
        high = np.where(in_first[:split], low, split + right.searchsorted(left, "right"))
        spans = [(np.full(split, split), low), (high, np.full(split, len(key)))]

    buckets = Buckets(signer, signatures, keys.T.copy(), order, tables)
    for starts, stops in spans:
        yield from buckets.similar(
            starts, stops, signer.settings.threshold if least is None else least
        )


def lines(table: Frame, found: Iterable[Found]) -> Iterator[bytes]:
    """The rows that the `pairs` verb prints, many at a time."""
    ages, ids, is_int = numbers(table, "age"), ragged(table, "id"), numbers(table, "is_int")
    quoted, known = np.empty(len(ages), object), np.zeros(len(ages), bool)
    step = max(1, _BYTES_PER_STEP // (64 + 2 * int(ids.lengths.max(initial=0))))
    for one, other, scores in found:
        rows = np.concatenate((one, other))
        for row in np.unique(rows[~known[rows]]).tolist():
            name = ids[row].tobytes()
            quoted[row] = name if is_int[row] else json.dumps(decode_label(name)).encode()
        known[rows] = True
        in_order = ages[one] < ages[other]
        columns = quoted[np.where(in_order, one, other)], quoted[np.where(in_order, other, one)]
        for start in range(0, len(one), step):
            part = (column[start : start + step].tolist() for column in (*columns, scores))
            triples = zip(*part, strict=True)
            yield b"".join([b'{"a": %b, "b": %b, "similarity": %r}\n' % each for each in triples])


def write_pairs(folder: Folder, blocks: Iterator[bytes]) -> list[PairsFile]:
    """One file, or none if there is no pair."""
    if (first := next(blocks, None)) is None:
        return []
    count, checked = 0, time.monotonic()
    with folder.files.open(path := folder.fresh(), "wb") as file:
        for block in chain([first], blocks):
            file.write(block)
            count += block.count(b"\n")
            # Dask cannot stop a running task, and this one may have billions of pairs to go.
            if time.monotonic() - checked > _SECONDS_BETWEEN_CHECKS:
                folder.files.invalidate_cache()
                folder.files.info(folder.file(RUNNING))
                checked = time.monotonic()
    return [PairsFile(path, count)]


def _ends(starts_run: Mask) -> Ints:
    """For each place, the end of its run."""
    ends: Ints = np.append(starts_run.nonzero()[0][1:], len(starts_run))
    return ends.repeat(np.diff(ends, prepend=0))
