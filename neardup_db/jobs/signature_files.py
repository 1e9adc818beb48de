"""An index's documents as a Parquet file of signatures, and back. See docs/distributed.md."""

import json
import os
import shlex
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress, count, islice
from typing import Any, BinaryIO, TypeVar

from neardup_db.bulk import (
    Batch,
    Bulk,
    Families,
    Portable,
    PortableAlias,
    Preference,
    aliases_from_portable,
    aliases_to_portable,
    from_portable,
    to_portable,
)
from neardup_db.errors import InputError, NearDupError, SettingsError, StorageError
from neardup_db.extras import require
from neardup_db.index import Index
from neardup_db.jobs.destinations import Destination
from neardup_db.results import AddResult, Progress
from neardup_db.scopes import Closing
from neardup_db.settings import Settings, shown
from neardup_db.signing import Signer
from neardup_db.sources import Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.streams import open_source

# The second has the column of aliases, which a version that reads only the first would drop.
_PLAIN, _WITH_ALIASES = _FORMATS = (1, 2)
_HEADER_KEY = b"neardup-db"
_GROUP_BYTES = 16 << 20
_TEXT_COLUMNS = ("id", "batch", "source")
# The years 1 to 9999, in microseconds.
_TIMES = range(-62135596800 * 10**6, 253402300800 * 10**6)

Decoded = TypeVar("Decoded")


def export_signatures(index: Index, path: PathLike, *, progress: Progress | None = None) -> int:
    """Write all documents as of now, with their aliases, to a new file or URL, and count them."""
    bulk = Bulk(index)
    with Closing(bulk.dump_families) as dump:
        return _export(dump, bulk, os.fspath(path), progress)


def _export(
    dump: Iterator[tuple[Families, int, int]], bulk: Bulk, path: str, progress: Progress | None
) -> int:
    (pa, _), done = _libraries(), 0
    first = list(islice(dump, 1))
    format = _WITH_ALIASES if any(aliases for _, _, aliases in first) else _PLAIN
    schema = _schema(format)
    with (
        _new_file(path) as file,
        signature_writer(file, schema, bulk.signer.settings, format) as writer,
    ):
        held: list[Any] = []
        for families, total, _ in chain(first, dump):
            columns = _columns(Portable._fields, to_portable(bulk.signer, families.originals))
            if format == _WITH_ALIASES:
                columns["aliases"] = _alias_column(families)
            held.append(pa.record_batch(columns, schema=schema))
            done += len(families.originals)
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
    """Add the documents and aliases of exported files, by the rules of `Index.merge`.

    Every file's settings are checked first. If one is damaged, `committed` says how far it got.
    """
    bulk = Bulk(index)
    bulk.require_writable()
    sources, rows, with_aliases = find_sources(paths), 0, []
    for source in sources:
        with opened_signatures(source) as (file, settings, format):
            rows += file.metadata.num_rows
        if format == _WITH_ALIASES:
            with_aliases.append(source)
        if name := index.settings.difference(settings):
            raise SettingsError(
                f"{source.label} was exported with {name}={shown(getattr(settings, name))}, "
                f"and {index.path} has {shown(getattr(index.settings, name))}. Import it into an "
                f"index made by: neardup-db init INDEX --like {shlex.quote(source.label)}"
            )
    batches = _read(sources, _PLAIN, partial(_documents, bulk.signer))
    families = filter(None, _read(with_aliases, _WITH_ALIASES, partial(_families, bulk.signer)))
    return bulk.merge(batches, rows, prefer, progress, families if with_aliases else None)


def signature_settings(path: PathLike) -> dict[str, Any]:
    """The settings of an exported file: `Index(new, **signature_settings(path))` can import it."""
    with opened_signatures(find_sources(path)[0]) as (_, settings, _):
        return settings.keywords()


def signature_rows(signer: Signer, batch: Batch) -> Any:
    """An Arrow table of these documents, for `signature_writer`."""
    columns = _columns(Portable._fields, to_portable(signer, batch))
    return _libraries()[0].table(columns, schema=_schema(_PLAIN))


def signature_writer(file: BinaryIO, schema: Any, settings: Settings, format: int = _PLAIN) -> Any:
    """A Parquet writer for tables that have the columns of this format, and perhaps more."""
    header = json.dumps({"format": format, **settings.to_header()})
    options = {"compression": "zstd", "write_page_checksum": True}
    options |= {"use_dictionary": ["batch", "source"], "write_statistics": False}
    marked = schema.with_metadata({_HEADER_KEY: header})
    return _libraries()[1].ParquetWriter(file, marked, **options)


def read_signatures(
    source: Source, signer: Signer, groups: range, more: Sequence[Any] = ()
) -> Iterator[tuple[Batch, Any]]:
    """The documents in these row groups, each batch with its columns of the Arrow fields `more`."""
    plain = _schema(_PLAIN)

    def decode(rows: Any) -> tuple[Batch, Any]:
        return _documents(signer, rows.select(plain.names)), rows.drop_columns(plain.names)

    return _read_one(source, _libraries()[0].schema([*plain, *more]), decode, groups)


def _libraries() -> tuple[Any, Any]:
    purpose = "A file of signatures"
    return require("pyarrow", "parquet", purpose), require("pyarrow.parquet", "parquet", purpose)


def _schema(format: int) -> Any:
    pa, _ = _libraries()
    time = pa.timestamp("us", "UTC")
    schema = pa.schema(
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
    if format == _PLAIN:
        return schema
    fields = {each.name: each for each in schema} | {"digest": ("digest", pa.int64(), False)}
    alias = pa.struct([fields[name] for name in (*PortableAlias._fields, "quoted")])
    return schema.append(pa.field("aliases", pa.large_list(alias), False))


def _alias_column(families: Families) -> Any:
    pa, _ = _libraries()
    bounds, aliases = aliases_to_portable(families)
    fields = list(_schema(_WITH_ALIASES).field("aliases").type.value_type)
    columns = _columns(PortableAlias._fields, aliases)
    arrays = [pa.array(columns[each.name], each.type) for each in fields]
    return pa.LargeListArray.from_arrays(bounds, pa.StructArray.from_arrays(arrays, fields=fields))


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    columns: dict[str, Any] = {name: [row[at] for row in rows] for at, name in enumerate(names)}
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
def opened_signatures(source: Source) -> Iterator[tuple[Any, Settings, int]]:
    """The Parquet file, its settings and its format. A failure to read it is blamed on it."""
    pa, parquet = _libraries()
    try:
        with open_source(source) as stored:
            file = parquet.ParquetFile(stored, page_checksum_verification=True, pre_buffer=False)
            if (text := (file.metadata.metadata or {}).get(_HEADER_KEY)) is None:
                raise InputError(
                    "this Parquet file holds no exported signatures; use `add` for documents"
                )
            header = json.loads(text)
            if (format := header["format"]) not in _FORMATS:
                raise InputError(f"its format, {format!r}, needs a newer neardup-db")
            if missing := set(_schema(format).names).difference(file.schema_arrow.names):
                raise InputError(f"it lacks the columns {', '.join(sorted(missing))}")
            yield file, Settings.from_header(header), format
    except (InputError, SettingsError) as error:
        raise InputError(f"{source.label}: {error}") from error
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        cause = str(error).strip()
        raise InputError(f"{source.label} is damaged, or is not Parquet ({cause})") from error


def _read(
    sources: list[Source], format: int, decode: Callable[[Any], Decoded]
) -> Iterator[Decoded]:
    """The columns of this format in all the files, decoded a batch of rows at a time."""
    for source in sources:
        yield from _read_one(source, _schema(format), decode)


def _read_one(
    source: Source, schema: Any, decode: Callable[[Any], Decoded], groups: range | None = None
) -> Iterator[Decoded]:
    with opened_signatures(source) as (file, _, _):
        groups = range(file.num_row_groups) if groups is None else groups
        counts = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
        done = sum(counts[: groups.start])
        for group in groups:
            about = file.metadata.row_group(group)
            size = max(1, 2 * _GROUP_BYTES * about.num_rows // max(about.total_byte_size, 1))
            for rows in file.iter_batches(min(size, 65536), [group], schema.names, False):
                try:
                    decoded = decode(rows.select(schema.names).cast(schema))
                except InputError as error:
                    raise InputError(f"row {done + (error.position or 0) + 1}: {error}") from error
                yield decoded
                done += len(rows)
        if done + sum(counts[groups.stop :]) != file.metadata.num_rows:
            raise InputError(
                f"it is damaged: {done:,} of {file.metadata.num_rows:,} rows are there"
            )


def _documents(signer: Signer, rows: Any) -> Batch:
    return from_portable(signer, _values(rows))


def _families(signer: Signer, rows: Any) -> Families | None:
    pa, _ = _libraries()
    counts = rows["aliases"].value_lengths().to_numpy()
    if not counts.any():
        return None
    originals = _documents(signer, rows.select(_schema(_PLAIN).names).filter(counts > 0))
    aliases = _values(pa.RecordBatch.from_struct_array(rows["aliases"].flatten()))
    return aliases_from_portable(originals, counts[counts > 0].tolist(), aliases)


def _values(rows: Any) -> list[tuple[Any, ...]]:
    """The inverse of `_columns`."""
    columns = {name: rows[name] for name in rows.schema.names}
    for name in columns.keys() & {"added", "seen"}:
        times = columns[name] = rows[name].cast("int64")
        if times.to_numpy().min() < _TIMES.start or times.to_numpy().max() >= _TIMES.stop:
            raise ValueError("a time lies outside the years 1 to 9999")
    values = {name: column.to_pylist() for name, column in columns.items()}
    for row in compress(count(), values.pop("quoted")):
        for name in _TEXT_COLUMNS:
            values[name][row] = values[name][row] and json.loads(values[name][row])
    return list(zip(*values.values(), strict=True))
