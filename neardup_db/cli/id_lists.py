"""Files of ids: one on each line, or a field of a table."""

from collections.abc import Callable, Iterator

from neardup_db.results import Id
from neardup_db.sources import Reader, ReadOptions, Source


def read_ids(
    sources: list[Source],
    field: str | None,
    encoding: str | None,
    on_progress: Callable[[int], None],
) -> Iterator[Id]:
    options = ReadOptions(encoding=encoding, format="lines")
    for row in Reader(sources, options, on_progress=on_progress):
        yield row.content.strip()
