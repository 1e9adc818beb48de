"""Files to read, made by other programs' writers."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq

from neardup_db.sources import Reader, ReadOptions, find_sources, write_source

ROWS = [
    {"id": "a", "text": 'She said "yes", then; left', "lang": "en"},
    {"id": "b", "text": "Café crème — déjà vu\nand a second line", "lang": "fr"},
    {"id": "c", "text": "brackets ]} and a backslash \\", "lang": "en"},
]
PAIRS = [(row["id"], row["text"]) for row in ROWS]
COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(ROWS[0]), **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def parquet(rows, **options):
    out = io.BytesIO()
    pq.write_table(
        rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), out, **options
    )
    return out.getvalue()


TEXT_FORMATS = {
    "a.jsonl": jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
    "objects.json": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "lines.json": jsonl,
    "a.csv": table,
    "a.tsv": lambda rows: table(rows, delimiter="\t"),
}


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def read(path, on_reject=None, **options):
    return list(Reader(find_sources(path), ReadOptions(**options), on_reject=on_reject))


def pairs(path, on_reject=None, **options):
    return [(row.id, row.content) for row in read(path, on_reject, **options)]


def rewrite(path, keep, damaged=False, **options):
    out = io.BytesIO()
    write_source(find_sources(path)[0], ReadOptions(**options), keep, out, damaged=damaged)
    return out.getvalue()
