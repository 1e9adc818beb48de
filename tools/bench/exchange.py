"""Our exchange through files beside Dask's peer-to-peer shuffle, on a shuffle's first stages.

    python -m tools.bench.exchange [--rows 2000000]

Tasks sign short texts, their postings are sent by key, and those that share a key are counted. Each
case gets a new cluster of two workers. With hot keys, half of the postings have one key. A worker
is lost at the moment when the first partition has been counted.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, as_completed

from neardup_db.jobs.distributed.cluster import connect
from neardup_db.jobs.distributed.shuffle.course import PARTITION_BYTES
from neardup_db.jobs.distributed.shuffle.exchange import Exchange, Partition, flatten, load
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.tables import Frame, numbers, table_of
from neardup_db.settings import Settings
from tools.local_cluster import LocalCluster

_ROWS_PER_TASK = 50_000
_POSTING_BYTES = 16


def postings(log: Path, hot: bool, task: int) -> Frame:
    (log / uuid.uuid4().hex).touch()
    signer = KeySigner(Settings.create(), wide=False)
    rows = np.arange(task * _ROWS_PER_TASK, (task + 1) * _ROWS_PER_TASK)
    keys = signer.keys(signer.sign([f"this is row {row} of all" for row in rows.tolist()], 1))
    if hot:
        keys[::2] = 1
    return table_of(key=keys.ravel(), address=rows.repeat(keys.shape[1]))


def shared(keys: Any) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts[counts > 1].sum())


def _spill(exchange: Exchange, make: Callable[[int], Frame], task: int) -> Any:
    return exchange.spill([make(task)])


def _count(exchange: Exchange, partition: Partition) -> int:
    return sum(shared(numbers(load(exchange.folder.files, c), "key")) for c in partition.chunks)


def through_files(
    client: Client, folder: Path, make: Any, tasks: int, on_count: Callable[[], None]
) -> int:
    exchange = Exchange(Folder.of(folder).make(), PARTITION_BYTES)
    with connect(client) as cluster:
        spills = flatten(cluster.run(partial(_spill, exchange, make), range(tasks)))
        partitions = exchange.partitions(cluster, spills, [], 4)
        return sum(cluster.run(partial(_count, exchange), partitions, lambda count: on_count()))


def peer_to_peer(
    client: Client, folder: Path, make: Any, tasks: int, on_count: Callable[[], None]
) -> int:
    from dask import dataframe

    tables = KeySigner(Settings.create(), wide=False).record.tables
    parts = -(-tasks * _ROWS_PER_TASK * tables * _POSTING_BYTES // PARTITION_BYTES)
    meta = {"key": "uint64", "address": "int64"}
    frame = dataframe.from_map(lambda task: make(task).to_pandas(), range(tasks), meta=meta)
    with client.as_current():
        sent = frame.shuffle("key", npartitions=max(parts, 4), shuffle_method="p2p")
        counts = sent.map_partitions(lambda part: part[:1].assign(key=shared(part.key)), meta=meta)
        futures = client.compute(counts.to_delayed())
    for _ in as_completed(futures, loop=client.loop):
        on_count()
    return sum(int(part.key.sum()) for part in client.gather(futures))


def measure(way: Callable[..., int], case: str, tasks: int) -> str:
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(Path(name), 2) as cluster,
        Client(cluster.address) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        (log := Path(name, "log")).mkdir()
        make = partial(postings, log, case == "hot keys")
        way(client, Path(name, "warm"), make, 2, lambda: None)
        waiting = [cluster.replace_worker] if case == "a lost worker" else []
        started, spent, signed = time.perf_counter(), cluster.cpu_seconds(), len([*log.iterdir()])
        found = way(client, Path(name, "work"), make, tasks, lambda: waiting and waiting.pop()())
        wall, spent = time.perf_counter() - started, cluster.cpu_seconds() - spent
        again = len([*log.iterdir()]) - signed - tasks
        return (
            f"| {case} | {way.__name__} | {wall:.1f} | {spent:.1f} | "
            f"{cluster.peak_megabytes():,.0f} | {again} of {tasks} | {found:,} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--case", choices=(cases := ("even keys", "hot keys", "a lost worker")))
    arguments = parser.parse_args()
    print("| case | way | seconds | CPU seconds | a worker's peak, MB | signed again | shared |")
    for case in [arguments.case] if arguments.case else cases:
        for way in (through_files, peer_to_peer):
            print(measure(way, case, arguments.rows // _ROWS_PER_TASK), flush=True)


if __name__ == "__main__":
    main()
