"""Show that `dedupe` takes linear time and bounded memory on each format. Linux only.

Each format is generated at the usual size and at ten times that, and is read, judged and written
again by a process whose address space is capped at 2 GB. A tenth of the rows are copies.
"""

import csv
import io
import json
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from tools.bench.generated import distinct_texts
from tools.bench.measure import NEARDUP_DB, Run, run_watched

CAP_BYTES = 2 << 30
GROWTH = 10
# Growth beyond the input's that is put down to noise and to the index's merges.
SLACK = 1.5
_BATCH_ROWS = 10_000

Rows = Iterator[dict[str, str]]


def rows_of(count: int) -> Rows:
    for start in range(0, count, _BATCH_ROWS):
        numbers = np.arange(start, min(start + _BATCH_ROWS, count))
        texts = distinct_texts(numbers - (numbers % 10 == 9))
        yield from ({"id": f"r{n}", "text": text} for n, text in zip(numbers, texts, strict=True))


def write_jsonl(path: Path, rows: Rows) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_json(path: Path, rows: Rows) -> None:
    with path.open("w") as file:
        file.writelines(",["[not at] + json.dumps(row) for at, row in enumerate(rows))
        file.write("]")


def write_csv(path: Path, rows: Rows, delimiter: str = ",") -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", "text"], delimiter=delimiter, quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(rows)


def write_batches(path: Path, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    new: Any = pq.ParquetWriter if path.suffix == ".parquet" else pa.ipc.new_stream
    with new(path, pa.schema({"id": pa.string(), "text": pa.string()})) as writer:
        while batch := list(islice(rows, _BATCH_ROWS)):
            writer.write_table(pa.Table.from_pylist(batch))


def write_xlsx(path: Path, rows: Rows) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["id", "text"])
    for row in rows:
        sheet.append(list(row.values()))
    book.save(path)


def write_warc(path: Path, rows: Rows) -> None:
    from warcio.warcwriter import WARCWriter

    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=False)
        for row in rows:
            url, body = f"http://site.test/{row['id']}", row["text"].encode()
            writer.write_record(
                writer.create_warc_record(
                    url, "conversion", io.BytesIO(body), len(body), warc_content_type="text/plain"
                )
            )


def write_mbox(path: Path, rows: Rows) -> None:
    with path.open("w") as file:
        file.writelines(f"From a@b.test\nSubject: {row['id']}\n\n{row['text']}\n\n" for row in rows)


def write_tar(path: Path, rows: Rows) -> None:
    with tarfile.open(path, "w") as archive:
        for row in rows:
            member = tarfile.TarInfo(f"{row['id']}.txt")
            member.size = len(data := row["text"].encode())
            archive.addfile(member, io.BytesIO(data))


WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    "jsonl": write_jsonl,
    "json": write_json,
    "csv": write_csv,
    "tsv": partial(write_csv, delimiter="\t"),
    "parquet": write_batches,
    "arrow": write_batches,
    "xlsx": write_xlsx,
    "warc": write_warc,
    "mbox": write_mbox,
    "tar": write_tar,
}


def measure(name: str, count: int) -> Run:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        WRITERS[name](source := folder / f"rows.{name}", rows_of(count))
        command = [*NEARDUP_DB, "dedupe", folder / "index", source, "--out", folder / "out"]
        run = run_watched("prlimit", f"--as={CAP_BYTES}", *command, "--dropped", folder / "dropped")
        if (dropped := len((folder / "dropped").read_bytes().splitlines())) != count // 10:
            raise RuntimeError(f"{name}: {dropped:,} of {count:,} rows were dropped")
    return run


@click.command(help=__doc__)
@click.argument("formats", nargs=-1, type=click.Choice(list(WRITERS)))
@click.option("--rows", default=20_000, show_default=True, help="The usual size.")
def main(formats: tuple[str, ...], rows: int) -> None:
    print(f"| format | seconds, {rows:,} rows | {GROWTH * rows:,} rows | MB | MB, {GROWTH} times |")
    print("|---|---|---|---|---|")
    is_linear = True
    for name in formats or WRITERS:
        usual, large = measure(name, rows), measure(name, GROWTH * rows)
        cells = (f"{usual.seconds:.1f}", f"{large.seconds:.1f}")
        peaks = (f"{usual.peak_megabytes:.0f}", f"{large.peak_megabytes:.0f}")
        print("|", " | ".join((name, *cells, *peaks)), "|", flush=True)
        is_linear &= large.seconds <= SLACK * GROWTH * usual.seconds
    sys.exit(0 if is_linear else "A format took more than linear time.")


if __name__ == "__main__":
    main()
