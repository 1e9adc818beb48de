"""The footer of a Parquet file, which lets a copy keep the types of its original.

pyarrow turns each Parquet type into an Arrow type and chooses anew when it writes, so that INT96
times overflow, and enums, decimals and old lists change. It is therefore shown a footer with only
physical types, and the footer that it writes is then given the original's schema. Both have the
same leaves at the same levels of nesting, so the pages fit either.
"""

import io
from typing import Any, BinaryIO, Self

from neardup_db.extras import require
from neardup_db.sources.model import DamageError

#: A Thrift struct: the wire type and value of each field, by its number in parquet.thrift.
Struct = dict[int, tuple[int, Any]]

_MAGIC = b"PAR1"
_STOP, _I32, _STRING, _STRUCT, _LIST = 0, 8, 11, 12, 15
_SCALARS = {2: "Bool", 3: "Byte", 4: "Double", 6: "I16", 8: "I32", 10: "I64", 11: "Binary"}
# The fields of FileMetaData, SchemaElement, RowGroup, ColumnChunk and ColumnMetaData.
_SCHEMA, _ROW_GROUPS, _KEY_VALUES, _COLUMN_ORDERS = 2, 4, 5, 7
_TYPE, _LENGTH, _NAME, _CHILDREN, _CONVERTED, _SCALE, _PRECISION, _LOGICAL = 1, 2, 4, 5, 6, 7, 8, 10
_COLUMNS, _CHUNK_DATA, _PATH, _CODEC, _SIZE, _STATISTICS = 1, 3, 3, 4, 6, 12
_CODECS = {0: "none", 1: "snappy", 2: "gzip", 4: "brotli", 5: "lz4", 6: "zstd", 7: "lz4"}
_INT96, _FIXED = 3, 7
# Types that sort otherwise than their physical type: unsigned integers, intervals, half floats
# and shapes; and decimals, if they are stored as bytes.
_CONVERTED_UNSORTED, _LOGICAL_UNSORTED, _DECIMAL = {11, 12, 13, 14, 21}, {15, 17, 18}, 5
_INTEGERS, _LOGICAL_INTEGER, _IS_SIGNED = {1, 2}, 10, 2


class Footer:
    """A FileMetaData struct."""

    def __init__(self, data: bytes) -> None:
        try:
            self._fields: Struct = _read(_protocol(_transport(data)), _STRUCT)
        except (EOFError, LookupError, ValueError, RecursionError) as error:
            raise DamageError(f"the Parquet footer cannot be read ({error!r})") from None

    @classmethod
    def of(cls, file: BinaryIO) -> Self:
        file.seek(-8, io.SEEK_END)
        size = int.from_bytes(file.read(4), "little")
        file.seek(-8 - size, io.SEEK_END)
        return cls(file.read(size))

    def tail(self) -> bytes:
        """The end of a file: the footer, its size and the magic bytes."""
        transport = _transport(None)
        _write(_protocol(transport), _STRUCT, self._fields)
        data = bytes(transport.getvalue())
        return data + len(data).to_bytes(4, "little") + _MAGIC

    @property
    def key_values(self) -> dict[bytes, bytes | None]:
        pairs = _items(self._fields, _KEY_VALUES)
        return {pair[1][1]: pair[2][1] if 2 in pair else None for pair in pairs}

    @key_values.setter
    def key_values(self, values: dict[bytes, bytes | None]) -> None:
        pairs = [
            {at: (_STRING, text) for at, text in enumerate(pair, 1) if text is not None}
            for pair in values.items()
        ]
        self._fields.pop(_KEY_VALUES, None)
        if pairs:
            self._fields[_KEY_VALUES] = (_LIST, (_STRUCT, pairs))

    @property
    def codec(self) -> str:
        """That of the largest column, as pyarrow names it."""
        groups = _items(self._fields, _ROW_GROUPS)[:1]
        chunks = [chunk[_CHUNK_DATA][1] for group in groups for chunk in _items(group, _COLUMNS)]
        largest: Struct = max(chunks, key=lambda about: about[_SIZE][1], default={})
        return _CODECS.get(largest.get(_CODEC, (0, 1))[1], "snappy")

    def physical(self) -> bytes:
        """This footer as a file of metadata, in which each leaf has only its physical type."""
        schema = [dict(each) for each in _items(self._fields, _SCHEMA)]
        for element in schema:
            if _is_leaf(element):
                for field in (_CONVERTED, _SCALE, _PRECISION, _LOGICAL):
                    element.pop(field, None)
                if element[_TYPE][1] == _INT96:
                    element[_TYPE], element[_LENGTH] = (_I32, _FIXED), (_I32, 12)
        original = self._fields
        self._fields = original | {_SCHEMA: (_LIST, (_STRUCT, schema))}
        try:
            self.key_values = {}
            self._describe_chunks()
            return _MAGIC + self.tail()
        except (LookupError, ValueError) as error:
            raise DamageError(f"the Parquet footer cannot be read ({error!r})") from None
        finally:
            self._fields = original

    def take_schema(self, original: Self, added: int) -> None:
        """Take the schema of `original`, and keep the last `added` columns after it."""
        own = _items(self._fields, _SCHEMA)
        root, *elements = _items(original._fields, _SCHEMA)
        root = root | {_CHILDREN: (_I32, root[_CHILDREN][1] + added)}
        self._fields[_SCHEMA] = (_LIST, (_STRUCT, [root, *elements, *own[len(own) - added :]]))
        self._describe_chunks()

    def _describe_chunks(self) -> None:
        """Each column chunk repeats the type and path of its leaf."""
        leaves = _leaves(_items(self._fields, _SCHEMA))
        for group in _items(self._fields, _ROW_GROUPS):
            for chunk, (path, leaf) in zip(_items(group, _COLUMNS), leaves, strict=True):
                about = chunk[_CHUNK_DATA][1]
                about[_TYPE], about[_PATH] = leaf[_TYPE], (_LIST, (_STRING, path))
                if not _sorts_as_stored(leaf):
                    about.pop(_STATISTICS, None)


def _items(struct: Struct, field: int) -> list[Any]:
    return list(struct[field][1][1]) if field in struct else []


def _is_leaf(element: Struct) -> bool:
    return _TYPE in element and not element.get(_CHILDREN, (0, 0))[1]


def _leaves(schema: list[Struct]) -> list[tuple[list[bytes], Struct]]:
    """The schema is a tree, listed depth first."""
    elements, leaves = iter(schema[1:]), []

    def walk(parent: Struct, above: list[bytes]) -> None:
        for _ in range(parent.get(_CHILDREN, (0, 0))[1]):
            path = [*above, (element := next(elements))[_NAME][1]]
            if _is_leaf(element):
                leaves.append((path, element))
            walk(element, path)

    walk(schema[0], [])
    return leaves


def _sorts_as_stored(leaf: Struct) -> bool:
    physical, converted = leaf[_TYPE][1], leaf.get(_CONVERTED, (0, None))[1]
    logical = leaf.get(_LOGICAL, (0, {}))[1]
    if converted == _DECIMAL or _DECIMAL in logical:
        return physical in _INTEGERS
    if _LOGICAL_INTEGER in logical:
        return bool(logical[_LOGICAL_INTEGER][1][_IS_SIGNED][1])
    is_unsorted = converted in _CONVERTED_UNSORTED or _LOGICAL_UNSORTED.intersection(logical)
    return physical != _INT96 and not is_unsorted


def _transport(data: bytes | None) -> Any:
    return require("thrift.transport.TTransport", "parquet", "Writing Parquet").TMemoryBuffer(data)


def _protocol(transport: Any) -> Any:
    module = require("thrift.protocol.TCompactProtocol", "parquet", "Writing Parquet")
    return module.TCompactProtocol(transport)


def _read(protocol: Any, kind: int) -> Any:
    if kind == _STRUCT:
        fields = {}
        protocol.readStructBegin()
        while (field := protocol.readFieldBegin())[1] != _STOP:
            fields[field[2]] = (field[1], _read(protocol, field[1]))
            protocol.readFieldEnd()
        protocol.readStructEnd()
        return fields
    if kind == _LIST:
        inner, count = protocol.readListBegin()
        items = [_read(protocol, inner) for _ in range(count)]
        protocol.readListEnd()
        return inner, items
    return getattr(protocol, f"read{_SCALARS[kind]}")()


def _write(protocol: Any, kind: int, value: Any) -> None:
    if kind == _STRUCT:
        protocol.writeStructBegin(None)
        for number, (inner, item) in sorted(value.items()):
            protocol.writeFieldBegin(None, inner, number)
            _write(protocol, inner, item)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
    elif kind == _LIST:
        protocol.writeListBegin(value[0], len(value[1]))
        for item in value[1]:
            _write(protocol, value[0], item)
        protocol.writeListEnd()
    else:
        getattr(protocol, f"write{_SCALARS[kind]}")(value)
