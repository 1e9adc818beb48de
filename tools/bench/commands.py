"""The command line as a user runs it: start-up, and `dedupe` from file to file."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from neardup_db import Index
from tools.bench.measure import NEARDUP_DB, Run, interleave, run_watched, seconds
from tools.bench.report import OURS, Bars, Result, Table, Target
from tools.bench.workbench import Workbench, generated_documents

STARTS_PER_REPEAT = 5
COPIES = 10
# No JSON escape uses these letters, so they can be swapped in encoded text.
SWAPPABLE = b"ghijklmopqsvwxyz"


@dataclass(frozen=True)
class Deduped:
    run: Run
    megabytes: float
    kept: int


def startup(bench: Workbench) -> Result:
    documents = generated_documents(0, 1000)
    # An installed package has its bytecode cached; this makes sure that a checkout has too.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    run = partial(subprocess.run, check=True, capture_output=True, env=environment)
    with bench.folder() as folder:
        with Index(folder / "index") as index:
            index.add_many(documents)
        query = partial(run, [*NEARDUP_DB, "query", folder / "index", "--text", documents[0][1]])
        if documents[0][0].encode() not in query().stdout:
            raise RuntimeError("The query did not find the stored document")
        numpy = partial(run, [sys.executable, "-c", "import numpy"])
        runs = interleave(
            {f"{OURS} query": partial(seconds, query), "import numpy": partial(seconds, numpy)},
            STARTS_PER_REPEAT * bench.repeats,
        )
    ours, bare = (median(times) * 1000 for times in runs.values())
    method = (
        f"An index of {len(documents):,} documents. Medians of "
        f"{STARTS_PER_REPEAT * bench.repeats} interleaved runs."
    )
    return Result(
        [Table("Start-up", ["command", "ms"], list(zip(runs, (ours, bare), strict=True)), method)],
        [Target("CLI query: ms more than importing numpy", ours - bare, "≤", 150)],
        raw=runs,
    )


def dedupe(bench: Workbench) -> Result:
    with bench.folder() as folder:
        once = _write_copies(folder / "once.jsonl", bench.all_texts, 1)
        ours = [_our_dedupe(bench, once)]
        peer = _datasketch_dedupe(bench, once)
        ours += [_our_dedupe(bench, once) for _ in range(bench.repeats - 1)]
        tenfold = _our_dedupe(bench, _write_copies(folder / "many.jsonl", bench.all_texts, COPIES))
    runs = {OURS: ours, "datasketch": [peer], f"{OURS}, {COPIES} times the input": [tenfold]}
    times = {name: median(job.run.seconds for job in jobs) for name, jobs in runs.items()}
    peaks = {name: max(job.run.peak_megabytes for job in jobs) for name, jobs in runs.items()}
    rates = {name: jobs[0].megabytes / times[name] for name, jobs in runs.items()}
    rows = [
        [name, jobs[0].megabytes, jobs[0].kept, times[name], rates[name], peaks[name]]
        for name, jobs in runs.items()
    ]
    columns = ["job", "input MB", "rows kept", "seconds", "MB/s", "peak private MB"]
    method = (
        f"{len(bench.all_texts):,} rows of JSON Lines, from process start to exit. Ours is the "
        f"median of {bench.repeats} runs; datasketch and the larger input run once. Each copy in "
        "the larger input has its letters swapped differently, so that the index grows as well."
    )
    return Result(
        [Table("Dedupe", columns, rows, method)],
        [
            Target("Dedupe: rate ÷ datasketch's", rates[OURS] / rates["datasketch"], "≥", 10),
            *(
                Target(f"Dedupe: private MB, {name}", peak, "<", 500)
                for name, peak in peaks.items()
                if name.startswith(OURS)
            ),
        ],
        [Bars("Dedupe", "MB/s", rates)],
        runs,
    )


def _write_copies(path: Path, texts: list[str], copies: int) -> Path:
    encoded = [json.dumps(text, ensure_ascii=False).encode() for text in texts]
    with path.open("wb") as out:
        for copy in range(copies):
            rotated = SWAPPABLE[copy:] + SWAPPABLE[:copy]
            swap = bytes.maketrans(SWAPPABLE + SWAPPABLE.upper(), rotated + rotated.upper())
            for number, text in enumerate(encoded, copy * len(encoded)):
                out.write(b'{"id": "%010d", "text": %b}\n' % (number, text.translate(swap)))
        out.flush()
        os.fsync(out.fileno())  # Or the job's first sync would pay for this file.
    return path


def _our_dedupe(bench: Workbench, source: Path) -> Deduped:
    with bench.folder() as folder:
        run = run_watched(*NEARDUP_DB, "dedupe", folder / "index", source, "--out", folder / "out")
        return _outcome(run, source, folder / "out" / source.name)


def _datasketch_dedupe(bench: Workbench, source: Path) -> Deduped:
    with bench.folder() as folder:
        out = folder / source.name
        run = run_watched(sys.executable, "-m", "tools.bench.datasketch_dedupe", source, out)
        return _outcome(run, source, out)


def _outcome(run: Run, source: Path, out: Path) -> Deduped:
    with out.open("rb") as lines:
        return Deduped(run, source.stat().st_size / 1e6, sum(1 for _ in lines))
