"""An index's documents as a Parquet file of signatures, and back. See docs/distributed.md."""

import json
import os
import shlex
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, count
from typing import Any, BinaryIO

from neardup_db.bulk import Batch, Bulk, Portable, Preference, from_portable, to_portable
from neardup_db.errors import InputError, NearDupError, SettingsError, StorageError
from neardup_db.extras import require
from neardup_db.index import Index
from neardup_db.jobs.destinations import Destination
from neardup_db.results import AddResult, Progress
from neardup_db.settings import Settings, shown
from neardup_db.signing import Signer
from neardup_db.sources import Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.streams import open_source

_FORMAT = 1
_HEADER_KEY = b"neardup-db"
_GROUP_BYTES = 16 << 20
_TEXT_COLUMNS = ("id", "batch", "source")
# The years 1 to 9999, in microseconds.
_TIMES = range(-62135596800 * 10**6, 253402300800 * 10**6)


def export_signatures(index: Index, path: PathLike, *, progress: Progress | None = None) -> int:
    """Write all documents as of now, oldest first, to a new file or URL. Gives their number."""
    pa, parquet = _libraries()
    header = json.dumps({"format": _FORMAT, **index.settings.to_header()})
    schema = _schema().with_metadata({_HEADER_KEY: header})
    options = {"compression": "zstd", "write_page_checksum": True}
    options |= {"use_dictionary": ["batch", "source"], "write_statistics": False}
    bulk, done = Bulk(index), 0
    with (
        _new_file(os.fspath(path)) as file,
        parquet.ParquetWriter(file, schema, **options) as writer,
    ):
        held: list[Any] = []
        for batch, total in bulk.dump():
            held.append(pa.record_batch(_columns(to_portable(bulk.signer, batch)), schema=schema))
            done += len(batch)
            if done == total or sum(each.nbytes for each in held) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held.clear()
            if progress is not None:
                progress(done / total)
    return done


def import_signatures(
    index: Index,
    paths: PathLike | Iterable[PathLike],
    *,
    prefer: Preference = "newer",
    progress: Progress | None = None,
) -> AddResult:
    """Add the documents of exported files, by the rules of `Index.merge`.

    Every file's settings are checked first. If one is damaged, `committed` says how far it got.
    """
    bulk = Bulk(index)
    bulk.require_writable()
    sources, rows = find_sources(paths), 0
    for source in sources:
        with _opened(source) as (file, settings):
            rows += file.metadata.num_rows
        if name := index.settings.difference(settings):
            raise SettingsError(
                f"{source.label} was exported with {name}={shown(getattr(settings, name))}, "
                f"and {index.path} has {shown(getattr(index.settings, name))}. Import it into an "
                f"index made by: neardup-db init INDEX --like {shlex.quote(source.label)}"
            )
    batches = (batch for source in sources for batch in _batches(bulk.signer, source))
    return bulk.merge(batches, rows, prefer, progress)


def signature_settings(path: PathLike) -> dict[str, Any]:
    """The settings of an exported file: `Index(new, **signature_settings(path))` can import it."""
    with _opened(find_sources(path)[0]) as (_, settings):
        return settings.keywords()


def _libraries() -> tuple[Any, Any]:
    purpose = "A file of signatures"
    return require("pyarrow", "parquet", purpose), require("pyarrow.parquet", "parquet", purpose)


def _schema() -> Any:
    pa, _ = _libraries()
    time = pa.timestamp("us", "UTC")
    return pa.schema(
        [
            ("id", pa.large_string(), False),
            ("id_is_int", pa.bool_(), False),
            ("signature", pa.large_binary(), False),
            ("meta", pa.large_binary()),
            ("batch", pa.large_string()),
            ("added", time, False),
            ("seen", time, False),
            ("source", pa.large_string()),
            ("row", pa.int64()),
            ("quoted", pa.bool_(), False),
        ]
    )


def _columns(rows: list[Portable]) -> dict[str, Any]:
    columns = dict(zip(Portable._fields, map(list, zip(*rows, strict=True)), strict=True))
    columns["quoted"] = [False] * len(rows)
    # Parquet's strings cannot hold a lone surrogate, which a file's name may have. JSON's can.
    for row, texts in enumerate(zip(*(columns[name] for name in _TEXT_COLUMNS), strict=True)):
        try:
            "".join(filter(None, texts)).encode()
        except UnicodeEncodeError:
            columns["quoted"][row] = True
            for name, text in zip(_TEXT_COLUMNS, texts, strict=True):
                columns[name][row] = None if text is None else json.dumps(text)
    return columns


@contextmanager
def _new_file(path: str) -> Iterator[BinaryIO]:
    file = Destination.of(path)
    if path.endswith("/") or not path or file.exists():
        raise SettingsError(f"{path!r} exists already or is a folder. Name a new file.")
    try:
        with file.whole(f".{uuid.uuid4().hex}.partial") as opened:
            yield opened
    except NearDupError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _opened(source: Source) -> Iterator[tuple[Any, Settings]]:
    """The Parquet file and its settings. What goes wrong in reading it is blamed on the file."""
    pa, parquet = _libraries()
    try:
        with open_source(source) as stored:
            file = parquet.ParquetFile(stored, page_checksum_verification=True, pre_buffer=False)
            if (text := (file.metadata.metadata or {}).get(_HEADER_KEY)) is None:
                raise InputError(
                    "this Parquet file holds no exported signatures; use `add` for documents"
                )
            header = json.loads(text)
            if header["format"] != _FORMAT:
                raise InputError(f"its format, {header['format']!r}, needs a newer neardup-db")
            if missing := set(_schema().names).difference(file.schema_arrow.names):
                raise InputError(f"it lacks the columns {', '.join(sorted(missing))}")
            yield file, Settings.from_header(header)
    except (InputError, SettingsError) as error:
        raise InputError(f"{source.label}: {error}") from error
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        cause = str(error).strip()
        raise InputError(f"{source.label} is damaged, or is not Parquet ({cause})") from error


def _batches(signer: Signer, source: Source) -> Iterator[Batch]:
    schema, done = _schema(), 0
    with _opened(source) as (file, _):
        for group in range(file.num_row_groups):
            about = file.metadata.row_group(group)
            size = max(1, 2 * _GROUP_BYTES * about.num_rows // max(about.total_byte_size, 1))
            for rows in file.iter_batches(min(size, 65536), [group], schema.names, False):
                try:
                    batch = _decode(signer, rows.select(schema.names).cast(schema))
                except InputError as error:
                    raise InputError(f"row {done + (error.position or 0) + 1}: {error}") from error
                yield batch
                done += len(batch)
        if done != file.metadata.num_rows:
            raise InputError(
                f"it is damaged: {done:,} of {file.metadata.num_rows:,} rows are there"
            )


def _decode(signer: Signer, rows: Any) -> Batch:
    columns = {name: rows[name] for name in rows.schema.names}
    for name in ("added", "seen"):
        times = columns[name] = rows[name].cast("int64")
        if times.to_numpy().min() < _TIMES.start or times.to_numpy().max() >= _TIMES.stop:
            raise ValueError("a time lies outside the years 1 to 9999")
    values = {name: column.to_pylist() for name, column in columns.items()}
    for row in compress(count(), values.pop("quoted")):
        for name in _TEXT_COLUMNS:
            values[name][row] = values[name][row] and json.loads(values[name][row])
    return from_portable(signer, list(zip(*values.values(), strict=True)))
