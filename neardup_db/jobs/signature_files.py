"""An index's documents as a Parquet file of signatures, and back. See docs/distributed.md."""

from __future__ import annotations

import json
import os
import shlex
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch, intern_label
from neardup_db.engine.format.tables import ADDED, BATCH, ID_SIZE, ROW, SEEN, SOURCE
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import ingest
from neardup_db.engine.write.merge_index import Preference, without_losers
from neardup_db.errors import InputError, NearDupError, SettingsError, StorageError
from neardup_db.extras import require
from neardup_db.index import Index
from neardup_db.results import AddResult, Document, Progress
from neardup_db.settings import Settings
from neardup_db.signing import Signature, Signer
from neardup_db.sources import Source, find_sources
from neardup_db.sources.streams import open_source

PathLike = str | os.PathLike[str]

_FORMAT = 1
_HEADER_KEY = b"neardup-db"
_GROUP_BYTES = 16 << 20
_TEXT_COLUMNS = ("id", "batch", "source")
# The years 1 to 9999, in microseconds.
_TIMES = range(-62135596800 * 10**6, 253402300800 * 10**6)


def export_signatures(index: Index, path: PathLike, *, progress: Progress | None = None) -> int:
    """Write all documents as of now, oldest first, to a new file or URL. Gives their number."""
    pa, parquet = _libraries()
    header = json.dumps({"format": _FORMAT, "settings": index.settings.to_dict()})
    schema = _schema().with_metadata({_HEADER_KEY: header})
    options = {"compression": "zstd", "write_page_checksum": True}
    options |= {"use_dictionary": ["batch", "source"], "write_statistics": False}
    done = 0
    with (
        index._database.snapshot() as snapshot,
        _new_file(os.fspath(path)) as file,
        parquet.ParquetWriter(file, schema, **options) as writer,
    ):
        held: list[Any] = []
        for batch in snapshot.batches():
            held.append(pa.record_batch(_columns(snapshot.signer, batch), schema=schema))
            done += len(batch)
            if done == snapshot.manifest.documents or sum(b.nbytes for b in held) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held.clear()
            if progress is not None:
                progress(done / snapshot.manifest.documents)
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
    database = index._database
    database.require_writable()
    if prefer not in ("newer", "ours", "theirs"):
        raise SettingsError(f"prefer must be 'newer', 'ours' or 'theirs', not {prefer!r}.")
    sources, rows = find_sources(paths), 0
    for source in sources:
        with _opened(source) as (file, settings):
            rows += file.metadata.num_rows
        _require_same(index, source, settings)

    def store(batch: Batch, writer: Writer) -> AddResult:
        writer.in_bulk = done + len(batch) < rows
        wanted = without_losers(writer, batch, prefer)
        return ingest.store(writer, wanted) + AddResult(skipped=len(batch) - len(wanted))

    total, done = AddResult(), 0
    try:
        for source in sources:
            for batch in _batches(database.signer, source):
                total += database.write(partial(store, batch))
                done += len(batch)
                if progress is not None:
                    progress(done / rows)
    except NearDupError as error:
        error.committed = done
        error.add_note(f"The first {done:,} rows were dealt with; the rest were not.")
        raise
    return total


def signature_settings(path: PathLike) -> dict[str, Any]:
    """The settings of an exported file: `Index(new, **signature_settings(path))` can import it."""
    with _opened(find_sources(path)[0]) as (_, settings):
        return {name: getattr(settings, name) for name in Settings.__slots__}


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


def _columns(signer: Signer, batch: Batch) -> dict[str, Any]:
    cells = batch.documents.cells
    labels = {key: codec.decode_label(label) for key, label in batch.labels.items()}
    columns: dict[str, Any] = {
        "id": list(map(codec.decode_label, batch.ids)),
        "id_is_int": cells[:, ID_SIZE] % 2 == 1,
        "signature": [
            signer.signature(batch.signatures, row).to_bytes() for row in range(len(batch))
        ],
        "meta": [meta or None for meta in codec.split(batch.documents)[1]],
        "batch": list(map(labels.get, cells[:, BATCH].tolist())),
        "added": cells[:, ADDED],
        "seen": cells[:, SEEN],
        "source": list(map(labels.get, cells[:, SOURCE].tolist())),
        "row": [row - 1 if row else None for row in cells[:, ROW].tolist()],
        "quoted": [False] * len(batch),
    }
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
    """The file appears whole or not at all."""
    folder, slash, name = path.rpartition("/")
    draft = f"{folder}{slash}.{uuid.uuid4().hex}.partial"
    files = None
    try:
        if "://" in path:
            try:
                files, _ = require("fsspec", "remote", "Writing to a URL").url_to_fs(path)
            except ValueError as error:
                raise SettingsError(f"Cannot write {path}: {error}") from error
        if not name or (files.exists(path) if files else os.path.lexists(path)):
            raise SettingsError(f"{path!r} exists already or is a folder. Name a new file.")
        try:
            with files.open(draft, "wb") if files else Path(draft).open("xb") as file:
                yield file
                if files is None:
                    file.flush()
                    os.fsync(file.fileno())
            (files.mv if files else os.rename)(draft, path)
        except BaseException:
            with suppress(OSError):
                (files.rm_file if files else os.unlink)(draft)
            raise
    except NearDupError:
        raise
    except (OSError, ImportError) as error:
        cause = getattr(error, "strerror", None) or error
        raise StorageError(f"Cannot write {path}: {cause}") from error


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
            yield file, Settings.from_dict(header["settings"])
    except (InputError, SettingsError) as error:
        raise InputError(f"{source.label}: {error}") from error
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        cause = str(error).strip()
        raise InputError(f"{source.label} is damaged, or is not Parquet ({cause})") from error


def _require_same(index: Index, source: Source, settings: Settings) -> None:
    ours, theirs = index.settings.to_dict(), settings.to_dict()
    for name in ours:
        if name != "preset" and ours[name] != theirs[name]:
            raise SettingsError(
                f"{source.label} was exported with {name}={theirs[name]!r}, and {index.path} has "
                f"{ours[name]!r}. Import it into an index made by: "
                f"neardup-db init INDEX --like {shlex.quote(source.label)}"
            )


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
                yield from _without_repeats(batch)
                done += len(batch)
        if done != file.metadata.num_rows:
            raise InputError(
                f"it is damaged: {done:,} of {file.metadata.num_rows:,} rows are there"
            )


def _decode(signer: Signer, rows: Any) -> Batch:
    names = ("id", "id_is_int", "signature", "meta", "batch", "source", "row", "quoted")
    times = np.column_stack([rows[name].cast("int64").to_numpy() for name in ("added", "seen")])
    if times.min() < _TIMES.start or times.max() >= _TIMES.stop:
        raise ValueError("a time lies outside the years 1 to 9999")
    documents, labels = [], []
    for values in zip(*(rows[name].to_pylist() for name in names), strict=True):
        id, is_int, signature, meta, label, source, row, quoted = values
        try:
            if quoted:
                id, label, source = (text and json.loads(text) for text in (id, label, source))
            id, meta = int(id) if is_int else id, codec.decode_meta(meta)
            documents.append(Document(id, Signature.from_bytes(signature), meta, None, source, row))
        except (ValueError, TypeError, OverflowError) as cause:
            error = cause if isinstance(cause, InputError) else InputError(f"damaged ({cause!r})")
            error.position = len(documents)
            raise error from None
        labels.append(label)
    batch = Batch.sign(signer, documents, workers=1)
    keys = {label: intern_label(label, batch.labels) for label in set(labels) - {None}}
    batch.documents.cells[:, BATCH] = [keys.get(label, 0) for label in labels]
    batch.documents.cells[:, ADDED : SEEN + 1] = times
    return batch


def _without_repeats(batch: Batch) -> Iterator[Batch]:
    """Files that were joined may have an id twice, and `prefer` must decide between those too."""
    start = 0
    seen: set[bytes] = set()
    for row, id in enumerate(batch.ids):
        if id in seen:
            yield batch.take(np.arange(start, row))
            start, seen = row, set()
        seen.add(id)
    yield batch.take(np.arange(start, len(batch))) if start else batch
