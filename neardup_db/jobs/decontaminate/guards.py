"""What a run refuses, so that it neither empties its own reference nor replaces other data."""

import os
from dataclasses import replace
from itertools import islice

from neardup_db.errors import InputError, SettingsError
from neardup_db.jobs.dedupe.guard import text_hashes
from neardup_db.jobs.destinations import Destination
from neardup_db.sources import Notice, Reader, ReadOptions, Row, Source

_ROWS_SAMPLED = 1000


def without_reference(
    sources: list[Source], reference: list[Source]
) -> tuple[list[Source], list[Notice]]:
    """A dataset's folder often holds its test split. Every row of that would hit itself."""
    places = {_place(each) for each in reference if not each.side_file}
    both = [each for each in sources if _place(each) in places]
    for each in both:
        if not each.listed or len(both) == len(sources):
            raise SettingsError(f"{each.label} is both a source and a part of the reference.")
    left_out = set(both)
    notices = [Notice(each.label, "part of the reference", True) for each in both]
    return [each for each in sources if each not in left_out], notices


def refuse_foreign(output: Destination, source: Source, options: ReadOptions) -> None:
    """An existing output may be replaced only if most of its first rows are the source's."""
    if source.side_file or not output.is_file():
        return
    existing = replace(output.as_source(), listed=source.listed)
    rows = (item for item in Reader([existing], options).items() if type(item) is Row)
    try:
        if next(rows, None) is None:
            return
    except InputError:
        raise _refusal(output, source) from None
    missing = {text for _, text in islice(text_hashes(existing, options), _ROWS_SAMPLED)}
    allowed = len(missing) // 2
    for _, text in text_hashes(source, options):
        missing.discard(text)
        if len(missing) <= allowed:
            return
    raise _refusal(output, source)


def _refusal(output: Destination, source: Source) -> SettingsError:
    return SettingsError(
        f"Writing {output} would lose rows: it holds other data than {source.label}. "
        "No output was changed. Give another --out, or move that file away."
    )


def _place(source: Source) -> str:
    path = source.path.removeprefix("file://")
    return path if "://" in path or source.size is None else os.path.realpath(path)
