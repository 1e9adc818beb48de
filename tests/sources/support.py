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


def arrow(rows, row_group_size=None, new=pa.ipc.new_stream, **options):
    out = io.BytesIO()
    rows = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    with new(out, rows.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(rows, row_group_size)
    return out.getvalue()


def xlsx(rows, **sheets):
    """`rows` are dicts. Each of the other `sheets` is a list of lists of cells."""
    import openpyxl

    book = openpyxl.Workbook()
    for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(row)
    for title, cells in sheets.items():
        sheet = book.create_sheet(title)
        for row in cells:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


TEXT_FORMATS = {
    "a.jsonl": jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
    "objects.json": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "lines.json": jsonl,
    "a.csv": table,
    "a.tsv": lambda rows: table(rows, delimiter="\t"),
}
TABLE_FORMATS = {**TEXT_FORMATS, "a.parquet": parquet, "a.arrow": arrow, "a.xlsx": xlsx}


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def read(path, on_reject=None, **options):
    return list(Reader(find_sources(path), ReadOptions(**options), on_reject=on_reject))


def pairs(path, on_reject=None, **options):
    return [(row.id, row.content) for row in read(path, on_reject, **options)]


def rewrite(path, keep, damaged=False, annotations=None, **options):
    out = io.BytesIO()
    source, options = find_sources(path)[0], ReadOptions(**options)
    write_source(source, options, keep, out, damaged=damaged, annotations=annotations)
    return out.getvalue()
