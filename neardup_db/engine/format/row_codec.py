"""Users' ids, metadata, times and labels, to and from the bytes and integers of a row."""

import numbers
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import msgpack
from xxhash import xxh3_64_intdigest

from neardup_db.engine.format.tables import ID_SIZE, LENGTH
from neardup_db.errors import InputError, LimitError
from neardup_db.results import Id
from neardup_db.store.rows import Rows

MAX_ID_BYTES = 1 << 16
MAX_META_BYTES = 1 << 24
MAX_META_DEPTH = 100

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_TEXT = "surrogatepass"
# How msgpack starts the only kind of timestamp that can lie outside the years 1 to 9999.
_WIDE_TIMESTAMP = b"\xc7\x0c\xff"
_FARTHEST_ZONE = timedelta(days=1) - _MICROSECOND


class EncodedMeta(bytes):
    """Metadata that has been through `encode_meta`."""


def encode_id(id: Id) -> bytes:
    """The bytes that name a document: the same for 7 and "7"."""
    if isinstance(id, str):
        encoded = id[: MAX_ID_BYTES + 1].encode("utf-8", _TEXT)
    elif isinstance(id, numbers.Integral) and not isinstance(id, bool):
        if int(id).bit_length() > 1024:
            raise LimitError("An integer id may have at most 1,024 bits.")
        encoded = b"%d" % id
    else:
        raise InputError(f"An id must be a str or an int, not {type(id).__name__}.")
    if len(encoded) > MAX_ID_BYTES:
        raise LimitError(f"An id may have at most {MAX_ID_BYTES:,} bytes: {encoded[:40]!r}...")
    return encoded


def encode_meta(meta: Any) -> bytes:
    if meta is None:
        return b""
    if type(meta) is EncodedMeta:
        return meta
    _check_shape(meta)
    try:
        encoded: bytes = msgpack.packb(meta, unicode_errors=_TEXT, datetime=True)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The metadata cannot be stored ({error}). Use None, booleans, 64-bit integers, "
            "floats, strings, bytes, datetimes with a time zone, and lists and dicts of these."
        ) from error
    if len(encoded) > MAX_META_BYTES:
        raise LimitError(f"Metadata may have at most {MAX_META_BYTES:,} bytes.")
    if _WIDE_TIMESTAMP in encoded:
        try:
            _unpack(encoded)
        except OverflowError:
            raise InputError(
                "The metadata cannot be stored: in UTC, a time is outside the years 1 to 9999."
            ) from None
    return encoded


def decode_meta(encoded: bytes | bytearray) -> Any:
    if not encoded:
        return None
    try:
        return _unpack(encoded)
    except OverflowError:
        # Version 1.0 stored times that do not fit a datetime in UTC.
        return _with_zoned_times(_unpack(encoded, timestamp=0))


def _unpack(encoded: bytes | bytearray, timestamp: int = 3) -> Any:
    return msgpack.unpackb(encoded, strict_map_key=False, unicode_errors=_TEXT, timestamp=timestamp)


def _with_zoned_times(value: Any) -> Any:
    """Each timestamp as a datetime, in UTC or else in a zone where it fits."""
    if isinstance(value, dict):
        return {_with_zoned_times(key): _with_zoned_times(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_zoned_times, value))
    if isinstance(value, msgpack.Timestamp):
        for offset in (timedelta(0), -_FARTHEST_ZONE, _FARTHEST_ZONE):
            with suppress(OverflowError):
                since = value.to_unix_nano() // 1000 * _MICROSECOND + offset
                return (_EPOCH + since).replace(tzinfo=timezone(offset))
    return value


def encode_time(moment: datetime | float) -> int:
    """Microseconds since 1970. A datetime with no zone is in local time, as in Python."""
    try:
        if not isinstance(moment, datetime):
            moment = _EPOCH + timedelta(seconds=float(moment + 0))
        return (moment.astimezone(UTC) - _EPOCH) // _MICROSECOND
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{moment!r} is not a datetime or a Unix time in seconds.") from error


def decode_time(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def encode_label(label: str) -> bytes:
    if not isinstance(label, str):
        raise InputError(f"A batch or source label must be a str, not {type(label).__name__}.")
    encoded = label.encode("utf-8", _TEXT)
    if len(encoded) > MAX_ID_BYTES:
        raise LimitError(f"A batch or source label may have at most {MAX_ID_BYTES:,} bytes.")
    return encoded


def decode_label(encoded: bytes) -> str:
    return encoded.decode("utf-8", _TEXT)


def label_key(encoded: bytes) -> int:
    """Never 0, which stands for no label."""
    return xxh3_64_intdigest(encoded) >> 8 or 1


def split(documents: Rows) -> tuple[list[bytes], list[bytes]]:
    """The encoded ids and the encoded metadata of these rows."""
    assert documents.data is not None
    data, lengths = documents.data.tobytes(), documents.cells[:, LENGTH]
    ends, sizes = lengths.cumsum(), documents.cells[:, ID_SIZE] >> 1
    starts = ends - lengths
    middles = (starts + sizes).tolist()
    ids = [data[start:middle] for start, middle in zip(starts.tolist(), middles, strict=True)]
    if sizes.sum() == len(data):
        return ids, [b""] * len(ids)
    return ids, [data[middle:end] for middle, end in zip(middles, ends.tolist(), strict=True)]


def decode(documents: Rows) -> tuple[list[Id], list[bytes]]:
    """The ids of these rows, and their metadata still encoded."""
    ids, metas = split(documents)
    sizes = documents.cells[:, ID_SIZE].tolist()
    pairs = zip(ids, sizes, strict=True)
    return [int(id) if size & 1 else id.decode("utf-8", _TEXT) for id, size in pairs], metas


def decode_one(payload: bytes | bytearray, id_size: int) -> tuple[Id, Any]:
    id, meta = payload[: id_size >> 1], decode_meta(payload[id_size >> 1 :])
    return int(id) if id_size & 1 else id.decode("utf-8", _TEXT), meta


def _check_shape(meta: Any) -> None:
    level, items = [meta], 0
    for _ in range(MAX_META_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                # msgpack would write such a key, and then fail to read it.
                if any(isinstance(key, tuple) for key in value):
                    raise InputError("The metadata cannot be stored: a dict key is a tuple.")
                below += value.values()
            elif isinstance(value, list | tuple):
                below += value
            if items + len(below) > MAX_META_BYTES:
                raise LimitError(f"Metadata may have at most {MAX_META_BYTES:,} bytes.")
        if not below:
            return
        level, items = below, items + len(below)
    raise LimitError(f"Metadata may be nested at most {MAX_META_DEPTH} deep.")
