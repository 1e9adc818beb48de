"""Time `add` and `dedupe` from process start to exit, beside another installed version.

The inputs are the corpus from `python -m tools.bench.corpus`, as JSON Lines and as Parquet.
"""

import json
import os
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import pyarrow as pa
import pyarrow.parquet as pq

from tools.bench.corpus import DEFAULT_FOLDER
from tools.bench.measure import NEARDUP_DB, Run, interleave, run_watched

_ROW_GROUP_ROWS = 10_000


def run_job(program: tuple[object, ...], verb: str, source: Path, scratch: str) -> Run:
    with TemporaryDirectory(dir=scratch) as name:
        out = ("--out", Path(name) / "out") if verb == "dedupe" else ()
        return run_watched(*program, verb, Path(name) / "index", source, *out)


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True))
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), default=DEFAULT_FOLDER)
@click.option("--repeats", default=3, show_default=True)
@click.option("--only", type=click.Choice(["jsonl", "parquet"]))
def main(other: str, corpus: Path, repeats: int, only: str | None) -> None:
    programs = {"ours": NEARDUP_DB, "other": ("env", "-u", "PYTHONPATH", os.fspath(other))}
    lines = corpus / "corpus.jsonl"
    print("| job | seconds | the other's | times as fast | private MB |\n|---|---|---|---|---|")
    with TemporaryDirectory(dir=corpus) as scratch:
        with lines.open("rb") as file:
            table = pa.Table.from_pylist(list(map(json.loads, file)))
        pq.write_table(table, columns := Path(scratch) / "corpus.parquet", _ROW_GROUP_ROWS)
        for verb in ("add", "dedupe"):
            for source in (each for each in (lines, columns) if only in (None, each.suffix[1:])):
                job = partial(run_job, verb=verb, source=source, scratch=scratch)
                runs = interleave({k: partial(job, v) for k, v in programs.items()}, repeats)
                ours, theirs = (median(run.seconds for run in each) for each in runs.values())
                peak = max(run.peak_megabytes for run in runs["ours"])
                figures = f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} | {peak:.0f}"
                print(f"| `{verb}`, {source.suffix[1:]} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
