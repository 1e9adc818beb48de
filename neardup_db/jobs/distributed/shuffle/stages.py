"""The tasks of a shuffle, in the order of their stages. Each reads files and writes new ones.

A table of documents has a `key`, an `age` that rises through the input, the `id` and the signature.
"""

from collections.abc import Callable, Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

from neardup_db.arrays import Ints, Ragged, firsts, repeated
from neardup_db.jobs.distributed.reading import Share, parts_of
from neardup_db.jobs.distributed.shuffle import pairing
from neardup_db.jobs.distributed.shuffle.course import Job, Output
from neardup_db.jobs.distributed.shuffle.exchange import Blocks, Partition, encode, size_of
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.tables import (
    Frame,
    Keys,
    arrow,
    numbers,
    ragged,
    signatures_in,
    table_of,
    with_key,
)
from neardup_db.jobs.intake import Part, Position
from neardup_db.signing import Signatures
from neardup_db.signing.hashing import mix
from neardup_db.sources.rejects import reject_line

# An age is a share's number and then a row's; an address is a shelf's number and then a row's.
_AGE_BITS = 36
ROW_BITS = 25


def sign(job: Job, number: int, share: Share) -> Output:
    """From sources to documents, by id."""
    output, signer = Output(facts={"rejects": []}), job.signer()

    def documents() -> Iterator[Frame]:
        age = number << _AGE_BITS
        for part, output.input_bytes in parts_of(job.intake, signer, share, Position()):
            note_reach(output, share, share.placed(part))
            output.tally += part.tally
            if part.rejects:
                output.facts["rejects"].append(path := (job.work / "rejects").fresh())
                job.work.files.pipe_file(path, b"".join(map(reject_line, part.rejects)))
            if batch := part.batch:
                yield table_of(
                    key=np.fromiter(map(xxh3_64_intdigest, batch.ids), np.uint64, len(batch)),
                    age=np.arange(age, age := age + len(batch)),
                    id=Ragged.of(batch.ids),
                    is_int=batch.integer_ids.view(np.uint8),
                    record=batch.signatures.records,
                    features=batch.signatures.features,
                )

    output.spills = job.exchange("ids").spill(documents())
    return output


def settle(job: Job, number: int, partition: Partition, by_content: bool) -> Output:
    """From documents by id to the last version of each: shelved, or sent on `by_content`."""
    signer = job.signer()
    table = _fold(job, partition, lambda table: _last_versions(signer, table))
    table = table.take(signer.record.has_features(signatures_in(table)).nonzero()[0])
    if by_content:
        digests = mix(signer.record.digests(signatures_in(table)).view(np.uint64))
        output = Output(job.exchange("contents").spill([with_key(table, digests)]))
    else:
        output = _shelve(job, signer, number, table)
    output.facts["documents"], output.input_bytes = len(table), size_of(*partition.chunks)
    return output


def collapse(job: Job, number: int, partition: Partition) -> Output:
    """Shelve the oldest of each set of identical documents, and pair it with the others."""

    def oldest(table: Frame) -> Frame:
        return table.take(np.unique(_oldest_copies(table)))

    def lines() -> Iterator[bytes]:
        for chunk in partition.chunks:
            table = arrow().concat_tables([originals, job.load(chunk)]).combine_chunks()
            models, ages = _oldest_copies(table), numbers(table, "age")
            copies = (ages != ages[models]).nonzero()[0]
            yield from pairing.lines(table, [(models[copies], copies, np.ones(len(copies)))])

    originals = _fold(job, partition, oldest)
    output = _shelve(job, job.signer(), number, originals)
    output.facts["pairs"] = pairing.write_pairs(job.pending, lines())
    output.input_bytes = size_of(*partition.chunks)
    return output


def sift(job: Job, chunk: list[Blocks], crowded: bool) -> Output:
    """From addresses by megashingle to those that share theirs, by shelf. Most share none."""
    table = job.load(chunk)
    keys, addresses = numbers(table, "key"), numbers(table, "address")
    if not crowded:
        order = keys.argsort()
        order = order[repeated(keys[order])]
        keys, addresses = keys[order], addresses[order]
    requests = requests_for(addresses, keys)
    return Output(job.exchange("requests").spill([requests]), input_bytes=size_of(chunk))


def fetch(job: Job, chunk: list[Blocks], into: str) -> Output:
    """From requests by shelf to whole documents, by the key that each is wanted under."""
    requests = job.load(chunk)
    addresses, keys = numbers(requests, "address"), numbers(requests, "wanted")
    shelves, rows = np.divmod(addresses, 1 << ROW_BITS)

    def documents() -> Iterator[Frame]:
        for number in np.unique(shelves).tolist():
            shelf = shelf_at(job, number)
            wanted = (shelves == number).nonzero()[0]
            lengths = np.full(len(shelf), shelf["record"].type.byte_width + 32)
            for name in {"id", "features", "rank"}.intersection(shelf.column_names):
                lengths += ragged(shelf, name).lengths
            steps = lengths[rows[wanted]].cumsum() // max(1, job.limit // 4)
            for some in np.split(wanted, firsts(steps).nonzero()[0][1:]):
                yield with_key(shelf.take(rows[some]), keys[some])

    return Output(job.exchange(into).spill(documents()), input_bytes=size_of(chunk))


def score(job: Job, chunk: list[Blocks], other: list[Blocks] | None) -> Output:
    """From buckets to pairs: within a chunk, or between two chunks of one bucket."""
    table, split = job.load(chunk), None
    if other is not None:
        table, split = arrow().concat_tables([table, job.load(other)]).combine_chunks(), len(table)
    found = pairing.similar(job.signer(), table, split)
    pairs = pairing.write_pairs(job.pending, pairing.lines(table, found))
    return Output(facts={"pairs": pairs}, input_bytes=size_of(chunk) if other is None else 0)


def publish(job: Job, path: str, target: str) -> Output:
    # The first run of this task may have moved the file, and then been killed.
    files = job.pending.files
    files.invalidate_cache()
    if files.exists(path) or not files.exists(target):
        files.mv(path, target)
    return Output()


def note_reach(output: Output, share: Share, part: Part) -> None:
    """Note for `before_damage` which sources a task has, and how far it has come in the run."""
    output.facts["reach"] = share.start.source + len(share.sources), part.end.source


def before_damage(signed: list[Output]) -> list[Output]:
    """Without the spans of a file that follow a damaged one, since reading ends there."""
    wanted, finished = [], 0
    for output in signed:
        stop, reached = output.facts["reach"]
        if finished < stop:
            wanted.append(output)
            finished = reached
    return wanted


def postings(job: Job, signer: KeySigner, rows: Signatures, addresses: Ints) -> Iterator[Frame]:
    step = max(1, job.limit // (64 * signer.record.tables))
    for start in range(0, len(rows), step):
        keys = signer.keys(Signatures(rows.records[start : start + step]))
        own = addresses[start : start + step].repeat(signer.record.tables)
        yield table_of(key=keys.ravel(), address=own)


def requests_for(addresses: Ints, keys: Keys) -> Frame:
    """What has `fetch` send the documents at these addresses by these keys."""
    return table_of(key=shelf_keys(addresses), address=addresses, wanted=keys)


def shelf_keys(addresses: Ints) -> Keys:
    return mix((addresses >> ROW_BITS).view(np.uint64))


def shelf_at(job: Job, number: int) -> Frame:
    return job.load_file((job.work / "shelves").file(str(number)))


def _shelve(job: Job, signer: KeySigner, number: int, table: Frame) -> Output:
    """Put documents where an address finds them, and send those addresses by megashingle."""
    if not len(table):
        return Output()
    # A second run writes the same bytes.
    (job.work / "shelves").put(str(number), block := encode(table))
    addresses = (number << ROW_BITS) + np.arange(len(table))
    spills = job.exchange("keys").spill(postings(job, signer, signatures_in(table), addresses))
    return Output(spills, shelved_bytes=len(block))


def _fold(job: Job, partition: Partition, reduce: Callable[[Frame], Frame]) -> Frame:
    """Reduce a partition, whose chunks are in input order, holding one at a time."""
    kept: list[Frame] = []
    for chunk in partition.chunks:
        kept = [reduce(arrow().concat_tables([*kept, job.load(chunk)]).combine_chunks())]
    return kept[0]


def _last_versions(signer: KeySigner, table: Frame) -> Frame:
    """As in an index, an id's last row wins, and is as old as its unbroken run of equal content."""
    ids = table["id"].combine_chunks().dictionary_encode().indices.to_numpy()
    ages = numbers(table, "age")
    order = np.lexsort((ages, ids))
    new_id = firsts(ids[order])
    new_run = new_id | firsts(signer.record.digests(signatures_in(table))[order])
    run_starts = np.maximum.accumulate(np.arange(len(order)) * new_run)
    last = np.roll(new_id, -1)
    return table.take(order[last]).set_column(
        1, "age", arrow().array(ages[order[run_starts[last]]])
    )


def _oldest_copies(table: Frame) -> Ints:
    """For each row, the oldest with the same signature. Among billions, digests alone collide."""
    records = table["record"].combine_chunks().dictionary_encode().indices.to_numpy()
    order = np.lexsort((numbers(table, "age"), records))
    oldest: Ints = order[firsts(records[order])][records]
    return oldest
