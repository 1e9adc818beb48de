"""Files of ids: one on each line, or a field of a table."""

import re
from collections.abc import Callable, Iterator

from neardup_db.errors import InputError
from neardup_db.results import Id
from neardup_db.sources import Reader, ReadOptions, Row, Source
from neardup_db.sources.fields import MISSING, field_names, id_of, look_up, no_such_field
from neardup_db.sources.formats.json import parse_json

_TABLE_NAME = re.compile(r"\.(json|csv|tsv|tab|parquet|parq|pq)(\.(gz|zstd?|bz2|xz))?\Z", re.I)
_JSON_LINE = re.compile(r'\{\s*"|".*"\Z')


def read_ids(
    sources: list[Source],
    field: str | None,
    encoding: str | None,
    on_progress: Callable[[int], None],
) -> Iterator[Id]:
    """A file is a table if its name says so or `field` is given. Blank ids are passed over."""

    name, before = field or "id", 0
    lines = ReadOptions(format="lines", encoding=encoding)
    table = ReadOptions(id_field=name, text_fields=(name,), encoding=encoding)
    for source in sources:
        is_table = field is not None or _TABLE_NAME.search(source.name)
        options, id_of = (table, _id_in_table) if is_table else (lines, _id_on_line)
        rows = Reader([source], options, on_progress=lambda done: on_progress(before + done))  # noqa: B023
        yield from (id for id in map(id_of, rows) if id is not None)
        before += source.size or 0


def _id_on_line(row: Row) -> Id | None:
    """The line itself, unless it is JSON, as our own results and those of `jq` are."""
    line: str = row.content.removeprefix("\ufeff").strip()
    if not _JSON_LINE.match(line):
        return line or None
    try:
        value = parse_json(line)
        if isinstance(value, str):
            return value
        if (found := look_up(value, "id")) is MISSING:
            raise no_such_field("id", field_names(value))
        return id_of(found)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _id_in_table(row: Row) -> Id | None:
    if row.has_id:
        return row.id
    if row.content and str(row.content).strip():
        raise InputError(f"{row.source.label} has no fields; for a plain list leave --id-field out")
    return None
