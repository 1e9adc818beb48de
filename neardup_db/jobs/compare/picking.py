"""Picking the documents to compare out of sources, whose fields need not be the same."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from neardup_db.errors import InputError
from neardup_db.signing import Content
from neardup_db.sources import Reader, ReadOptions, Row, Source
from neardup_db.sources.notices import refuse_all_skipped

_DEFAULTS = ReadOptions()


def only_document(sources: list[Source], options: ReadOptions, name: str) -> Content:
    rows = list(islice(_rows(sources, options), 2))
    if len(rows) > 1:
        raise InputError(f"{name} holds several documents. Give two ids, and --source {name}.")
    if not rows:
        raise InputError(f"{name} holds no document.")
    content: Content = rows[0].content
    return content


def by_id(sources: list[Source], options: ReadOptions, *ids: str) -> list[Content]:
    """As in an index, the last row with an id counts. One id twice gives its first row too."""
    first: dict[str, Content] = {}
    last: dict[str, Content] = {}
    for row in _rows(sources, options):
        if (id := str(row.id)) in ids:
            first.setdefault(id, row.content)
            last[id] = row.content
    for id in ids:
        if id not in last:
            raise InputError(f"The sources have no document with the id {id!r}.")
    return [first[id] if id in ids[at + 1 :] else last[id] for at, id in enumerate(ids)]


def require_fields(sources: list[Source], options: ReadOptions) -> None:
    """Refuse a named field that none of the sources has, as it is likely misspelt."""
    if any(source.size is None for source in sources):
        return
    named = [replace(options, text_fields=(name,), id_field="id") for name in options.text_fields]
    for alone in named:
        errors = (_refusal(source, alone) for source in sources)
        if (error := next(errors, None)) and all(errors):
            raise error


def _rows(sources: list[Source], options: ReadOptions) -> Iterator[Row]:
    notices = []
    for source in sources:
        reader = Reader([source], _fitted(source, options))
        try:
            yield from reader
        except InputError:
            if not reader.skipped_files:
                raise
        notices += reader.notices
    refuse_all_skipped(sources, notices)


def _fitted(source: Source, options: ReadOptions) -> ReadOptions:
    """The options with those of the named fields that the source has, or else the defaults."""
    if source.size is None or not _refusal(source, options):
        return options
    plain = replace(options, id_field=_DEFAULTS.id_field)
    for names in options.text_fields, _DEFAULTS.text_fields:
        found = [
            each for each in names if not _refusal(source, replace(plain, text_fields=(each,)))
        ]
        if found:
            with_id = replace(options, text_fields=tuple(found))
            return (
                replace(with_id, id_field=plain.id_field) if _refusal(source, with_id) else with_id
            )
    return options


def _refusal(source: Source, options: ReadOptions) -> InputError | None:
    """The error that the source gives at once, as it does for a field that it lacks."""
    try:
        next(Reader([source], options).items())
    except InputError as error:
        return error
    return None
