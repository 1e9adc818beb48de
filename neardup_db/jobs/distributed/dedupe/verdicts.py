"""The stages that judge each group as a local run would, and send the verdicts to the shelves.

There is a verdict for each duplicate, and for each survivor that has any. The `of_` columns name
the survivor, and `size` is that of its cluster.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from neardup_db.arrays import Ints, firsts
from neardup_db.bulk import Batch, Bulk, Judge, Original, decode_label, pipeline
from neardup_db.columns import Columns
from neardup_db.index import Index
from neardup_db.jobs.dedupe.marks import fits_integer_column
from neardup_db.jobs.dedupe.stretches import STORED
from neardup_db.jobs.distributed.cluster import worker_folder
from neardup_db.jobs.distributed.dedupe.shelves import DedupeJob
from neardup_db.jobs.distributed.shuffle.course import Job, Output
from neardup_db.jobs.distributed.shuffle.exchange import Blocks, Partition, encode, load, size_of
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.shuffle.stages import ROW_BITS, shelf_at, shelf_keys
from neardup_db.jobs.distributed.shuffle.tables import (
    Frame,
    arrow,
    joined,
    numbers,
    ragged,
    signatures_in,
    table_of,
)
from neardup_db.results import Id

#: The columns that say which document a row of a shelf is.
NAMING = ["source", "row", "id", "is_int"]
_VERDICTS_PER_STEP = 1 << 16


def judge(job: DedupeJob, partition: Partition) -> Output:
    """From whole groups to verdicts by shelf. Survivors are kept in a scratch index meanwhile."""
    settings = job.narrow_signer().settings.keywords()
    settings |= {"containment": False, "aliases": False, "min_features": 1}
    with (
        tempfile.TemporaryDirectory("", "neardup-db-", worker_folder()) as folder,
        Index(Path(folder, "index"), **settings) as index,
    ):
        bench = _Bench(Bulk(index), job.rules.threshold)
        for table in _best_first(job, partition, Folder.of(folder)):
            for start in range(0, len(table), pipeline.MAX_ITEMS):
                bench.take(table.slice(start, pipeline.MAX_ITEMS))
    spills = job.exchange("verdicts").spill(bench.verdicts())
    return Output(spills, facts={"crowded": bench.crowded}, input_bytes=size_of(*partition.chunks))


def deliver(job: DedupeJob, partition: Partition) -> Output:
    """From verdicts by shelf to a file for each shelf, in order and with the rows' own names."""
    table = job.load([each for chunk in partition.chunks for each in chunk]).sort_by("address")
    shelves, places = np.divmod(numbers(table, "address"), 1 << ROW_BITS)
    starts = firsts(shelves).nonzero()[0].tolist()
    dropped = table.filter(arrow().array(is_duplicate(table)))
    facts = {"shelves": shelves[starts].tolist(), "dropped": len(dropped), "text_ids": False}
    if job.rules.annotate:
        facts["text_ids"] = not all(fits_integer_column(each.id) for each in originals_in(dropped))
    output = Output(facts=facts, input_bytes=size_of(*partition.chunks))
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
        own = shelf_at(job, shelves[start]).select(NAMING).take(places[start:stop])
        block = encode(joined(table.slice(start, stop - start), own))
        (job.work / "judged").put(str(shelves[start]), block)
        output.shelved_bytes += len(block)
    return output


def verdicts_at(job: Job, number: int) -> Frame:
    return job.load_file((job.work / "judged").file(str(number)))


def is_duplicate(verdicts: Frame) -> np.ndarray:
    return np.asarray(numbers(verdicts, "address") != numbers(verdicts, "of_address"))


def ids_in(table: Frame, prefix: str = "") -> list[Id]:
    names, are_integers = ragged(table, f"{prefix}id").tolist(), numbers(table, f"{prefix}is_int")
    both = zip(names, are_integers.tolist(), strict=True)
    return [int(name) if is_int else decode_label(name) for name, is_int in both]


def originals_in(verdicts: Frame) -> list[Original]:
    both = zip(ids_in(verdicts, "of_"), numbers(verdicts, "score").tolist(), strict=True)
    return [Original(0, id, score, 0, 0) for id, score in both]


class _Bench:
    """What judges documents in turn. In its index, their ids are their addresses."""

    def __init__(self, index: Bulk, threshold: float | None) -> None:
        self._index, self.crowded = index, 0
        self._judge = Judge([set()], lambda start, stop: False, threshold=threshold)
        self._survivors: list[Frame] = []
        #: The addresses of duplicates and of their originals, and their scores.
        self._dropped: list[tuple[Ints, Ints, np.ndarray]] = []

    def take(self, table: Frame) -> None:
        addresses, index = numbers(table, "address"), self._index
        batch = Batch.of(Columns(addresses, ()), signatures_in(table))
        kept = np.ones(len(table), bool)
        if stored := int((numbers(table, "source") == STORED).sum()):
            index.store([(batch.take(np.arange(stored)), False)])
        if len(rows := np.arange(stored, len(table))):
            judged = batch.take(rows), np.zeros_like(rows), np.ones_like(rows)
            outcome, _ = index.judge(self._judge, judged, index, ("", lambda *_: None), True)
            dropped, found = stored + np.fromiter(outcome.dropped, int), outcome.dropped.values()
            originals = np.array([each.stored_id for each in found], np.int64)
            scores = np.array([each.similarity for each in found])
            self._dropped.append((addresses[dropped], originals, scores))
            self.crowded += outcome.crowded
            kept[dropped] = False
        self._survivors.append(table.select(["address", *NAMING]).take(kept.nonzero()[0]))

    def verdicts(self) -> Iterator[Frame]:
        if not self._dropped:
            return
        survivors = arrow().concat_tables(self._survivors).combine_chunks().sort_by("address")
        named = survivors.rename_columns([f"of_{name}" for name in survivors.column_names])
        kept = numbers(survivors, "address")
        addresses, originals, scores = map(np.concatenate, zip(*self._dropped, strict=True))
        places = kept.searchsorted(originals)
        sizes = np.bincount(places, minlength=len(kept)) + 1
        heads = ((sizes > 1) & (numbers(survivors, "source") != STORED)).nonzero()[0]
        for own, of, score in (
            (addresses, places, scores),
            (kept[heads], heads, np.ones(len(heads))),
        ):
            for start in range(0, len(own), _VERDICTS_PER_STEP):
                some = slice(start, start + _VERDICTS_PER_STEP)
                table = table_of(
                    key=shelf_keys(own[some]),
                    address=own[some],
                    score=score[some],
                    size=sizes[of[some]],
                )
                yield joined(table, named.take(of[some]))


def _best_first(job: Job, partition: Partition, scratch: Folder) -> Iterator[Frame]:
    """The members in the order of judging, each once, in tables that fit in memory."""
    names = ["source", "rank", "address"]
    if (count := len(partition.chunks)) == 1:
        table = job.load(partition.chunks[0])
        yield table.take(_order_of(table))
        return
    # Only the ranks of one large group are held. Its documents are sorted through local files.
    ranks = [_own_copy(job.load(chunk).select(names)) for chunk in partition.chunks]
    bounds = np.cumsum([0, *map(len, ranks)])
    order = _order_of(arrow().concat_tables(ranks).combine_chunks())
    turns = np.full(bounds[-1], -1)
    turns[order] = np.arange(len(order)) * count // len(order)
    del ranks, order
    pieces: list[list[Blocks]] = [[] for _ in range(count)]
    with Path(path := scratch.fresh()).open("wb") as file:
        for chunk, own in zip(partition.chunks, np.split(turns, bounds[1:-1]), strict=True):
            table = job.load(chunk)
            for turn in np.unique(own[own >= 0]).tolist():
                start = file.tell()
                file.write(encode(table.take((own == turn).nonzero()[0])))
                pieces[turn].append(Blocks(path, start, file.tell()))
    for blocks in filter(None, pieces):
        table = load(scratch.files, blocks)
        yield table.take(_order_of(table))


def _order_of(table: Frame) -> Ints:
    """Earlier survivors come first. Ties between ranks go to the older."""
    is_row, addresses = numbers(table, "source") != STORED, numbers(table, "address")
    by = arrow().table({"is_row": is_row, "rank": table["rank"], "address": addresses})
    placed = by.append_column("place", [np.arange(len(table))])
    order = numbers(placed.sort_by([(name, "ascending") for name in by.column_names]), "place")
    return order[firsts(addresses[order])]


def _own_copy(table: Frame) -> Frame:
    """One that keeps no larger buffer alive."""
    return table.take(np.arange(len(table)))
