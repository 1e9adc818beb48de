"""datatrove's four MinHash stages with their defaults, on two processes. It prints the seconds.

    python datatrove_stages.py SOURCES WORK

It imports nothing of this project, so that it can run in an environment of its own.
"""

import sys
import time
from importlib import import_module


def main(sources: str, work: str) -> None:
    executor, minhash, readers, writers = (
        import_module(f"datatrove.{name}")
        for name in ("executor", "pipeline.dedup.minhash", "pipeline.readers", "pipeline.writers")
    )
    config, files = minhash.MinhashConfig(), 8
    signatures, buckets, removals = (f"{work}/{name}" for name in ("signed", "pairs", "removals"))
    writer = writers.JsonlWriter(f"{work}/out", compression=None)
    stages = [
        (files, [readers.JsonlReader(sources), minhash.MinhashDedupSignature(signatures, config)]),
        (config.num_buckets, [minhash.MinhashDedupBuckets(signatures, buckets, config=config)]),
        (1, [minhash.MinhashDedupCluster(buckets, removals, config)]),
        (files, [readers.JsonlReader(sources), minhash.MinhashDedupFilter(removals), writer]),
    ]
    started = time.perf_counter()
    for number, (tasks, pipeline) in enumerate(stages):
        logs = f"{work}/logs-{number}"
        executor.LocalPipelineExecutor(pipeline, tasks, min(tasks, 2), logs).run()
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
