"""What bulk calls are given, in pieces for the pipeline: a stream of items, a table or columns."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

from neardup_db import arrow
from neardup_db.arrow import Column, is_instance
from neardup_db.columns import Columns
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.write import copies, pipeline
from neardup_db.errors import InputError
from neardup_db.results import Document
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.signing.html.processes import Extractor

Pieces = Iterator[tuple[Any, bool]]


def signed_documents(
    given: Any, signer: Signer, label: str | None, workers: int | None, is_empty: Callable[[], bool]
) -> Generator[tuple[Batch, bool], None, None]:
    """Batches, each with whether more follow. Rows with no ids are numbered, if `is_empty`."""
    with Extractor(signer.settings, workers) as pages:
        sign = partial(Batch.sign, signer, label=label, workers=workers, prepare=pages.texts)
        yield from pipeline.signed_ahead(documents(given, signer.settings, is_empty), sign)


def documents(given: Any, settings: Settings, is_empty: Callable[[], bool]) -> Pieces:
    if type(given) in (tuple, list) and len(given) == 2 and all(map(_is_column, given)):
        ids, texts = map(arrow.column_of, given)
        if len(ids) != len(texts):
            raise InputError(f"There are {len(ids):,} ids, but {len(texts):,} documents.")
        return _pieces([(ids, texts)], settings)
    if is_instance(given, "pandas", "Series") and _is_column(given):
        return _pieces([(arrow.column_of(given.index), arrow.column_of(given))], settings)
    if _is_column(given) or _is_table(given):
        return _pieces(_ids_and_texts(given, is_empty), settings)
    return pipeline.cut(copies.of_documents(given), settings)


def signed_queries(given: Any, signer: Signer, workers: int | None) -> Iterator[Signatures]:
    """The signatures of a stream of contents, a column, or a table's `text`, a piece at a time."""

    def sign(piece: Any) -> Signatures:
        return signer.sign(
            pages.texts(piece.contents if type(piece) is Columns else piece), workers
        )

    if _is_table(given) or arrow.is_columnar(given):
        pieces = _pieces(((None, text) for _, text in _named(given)), signer.settings)
    else:
        pieces = pipeline.cut(copies.of_contents(given), signer.settings, lambda content: content)
    with Extractor(signer.settings, workers) as pages:
        yield from (signed for signed, _ in pipeline.signed_ahead(pieces, sign))


def _is_table(given: Any) -> bool:
    return (
        is_instance(given, "datasets", "Dataset")
        or is_instance(given, "pandas", "DataFrame")
        or (arrow.is_columnar(given) and arrow.is_table(given))
    )


def _is_column(given: Any) -> bool:
    if is_instance(given, "pandas", "Series") or is_instance(given, "polars", "Series"):
        # A series of whole documents is a stream like any other.
        first = next(iter(given), None)
        return not isinstance(first, Document | tuple) and not _is_listed_pair(first)
    return is_instance(given, "pandas", "Index") or (
        arrow.is_columnar(given) and not arrow.is_table(given)
    )


def _is_listed_pair(value: Any) -> bool:
    return type(value) is list and len(value) == 2


def _ids_and_texts(given: Any, is_empty: Callable[[], bool]) -> Iterator[tuple[Column, Column]]:
    for at, (ids, texts) in enumerate(_named(given)):
        if ids is None and not at and not is_empty():
            raise InputError(
                "These rows have no ids, and their numbers could replace stored documents. Pass "
                "a table with the columns id and text, or a pair of columns: (ids, texts)."
            )
        yield ids, texts


def _named(given: Any) -> Iterator[tuple[Column | None, Column]]:
    """The columns `id` and `text`, in stretches. Of two with other names, the first has the ids."""
    if not _is_table(given):
        yield None, arrow.column_of(given)
        return
    for names, column in _stretches(given):
        if "text" not in names and len(names) > 2:
            raise InputError(
                f"The table has no column 'text', but {', '.join(map(repr, names))}. "
                "Select two columns: the ids and the documents."
            )
        text = names.index("text") if "text" in names else len(names) - 1 - (names[-1] == "id")
        id = names.index("id") if "id" in names else 0 if len(names) == 2 and text else None
        yield None if id is None else arrow.column_of(column(id)), arrow.column_of(column(text))


def _stretches(table: Any) -> Iterator[tuple[list[Any], Callable[[int], Any]]]:
    """The names of a table's columns, and what gives each. A stream is never held whole."""
    pa = arrow.pyarrow()
    if is_instance(table, "pandas", "DataFrame"):
        yield list(table.columns), lambda at: table.iloc[:, at]
    elif is_instance(table, "datasets", "Dataset"):
        for rows in table.with_format("arrow").iter(pipeline.MAX_ITEMS):
            yield rows.column_names, rows.column
    else:
        reader = pa.RecordBatchReader.from_stream(table)
        while batches := _next_batches(reader):
            yield reader.schema.names, pa.Table.from_batches(batches).column


def _next_batches(reader: Iterable[Any]) -> list[Any]:
    batches, rows, size = [], 0, 0
    for batch in reader:
        batches.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= pipeline.MAX_ITEMS or size >= pipeline.MAX_SIZE:
            break
    return batches


def _pieces(stretches: Iterable[tuple[Column | None, Column]], settings: Settings) -> Pieces:
    done = 0
    for ids, texts in stretches:

        def read(rows: Any, texts: Column = texts) -> Any:
            return arrow.contents_of(arrow.take(texts, rows), settings.unit)

        for rows, part in arrow.in_pieces(len(texts), read, pipeline.piece_size(settings)):
            names = done + rows if ids is None else arrow.ids_of(arrow.take(ids, rows))
            yield Columns(names, part), True
        done += len(texts)
