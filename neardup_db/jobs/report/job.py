"""The `report` call: it checks the arguments, picks the kind of review, and writes the page."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import overload

from neardup_db import arguments
from neardup_db.errors import InputError, SettingsError, StorageError
from neardup_db.index import Index
from neardup_db.jobs.decontaminate.job import reference_options
from neardup_db.jobs.decontaminate.reference import ReferenceFiles
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.documents import Documents
from neardup_db.jobs.report.dropped.review import review_dropped
from neardup_db.jobs.report.dropped.texts import Files
from neardup_db.jobs.report.markup import is_report
from neardup_db.jobs.report.stored import review_stored
from neardup_db.jobs.report.totals import DroppedReport, Report
from neardup_db.layout import whole_number
from neardup_db.results import Progress
from neardup_db.sources import ReadOptions, Source, find_sources
from neardup_db.sources.finding import PathLike

Patterns = PathLike | Iterable[PathLike]


@overload
def report(
    index: Index,
    path: PathLike,
    documents: Documents | None = None,
    *,
    threshold: float | None = None,
    examples: int = 10,
    progress: Progress | None = None,
) -> Report: ...
@overload
def report(
    index: Index | None,
    path: PathLike,
    documents: Documents | None = None,
    *,
    dropped: PathLike,
    sources: Patterns = (),
    against: Patterns = (),
    options: ReadOptions | None = None,
    against_field: str | Sequence[str] | None = None,
    against_format: str | None = None,
    examples: int = 10,
    progress: Progress | None = None,
) -> DroppedReport: ...
def report(
    index: Index | None,
    path: PathLike,
    documents: Documents | None = None,
    *,
    threshold: float | None = None,
    dropped: PathLike | None = None,
    sources: Patterns = (),
    against: Patterns = (),
    options: ReadOptions | None = None,
    against_field: str | Sequence[str] | None = None,
    against_format: str | None = None,
    examples: int = 10,
    progress: Progress | None = None,
) -> Report | DroppedReport:
    """Write a self-contained page to `path`: totals, scores, clusters, and pairs to judge.

    It shows up to `examples` pairs on each side of the threshold. The index holds no text: to see
    their differences, pass the `documents` as for `add_many`. They are streamed.

    With `dropped`, the file that `dedupe` or `decontaminate` wrote, the page shows what that run
    removed, and `index` may be None. Rates and texts come from the run's `sources`, read with
    `options`. `against` holds the reference items, or the survivors of earlier runs. It is read
    as `decontaminate` reads it.
    """
    threshold = None if threshold is None else arguments.threshold(threshold)
    examples = whole_number("examples", examples, 0, 1000)
    path, advance = Path(path), progress or (lambda share: None)
    if path.is_dir() or not path.parent.is_dir():
        raise StorageError(f"Cannot write the report to {path}: name a file in an existing folder.")
    if index is not None and path.resolve().is_relative_to(index.path):
        raise StorageError(f"Cannot write the report to {path}, which is inside the index.")

    totals: Report | DroppedReport
    if dropped is None:
        if index is None or sources or against:
            raise SettingsError("Without a dropped file, report takes an index and documents.")
        totals, page = review_stored(index, documents, threshold, examples, advance)
    else:
        if threshold is not None:
            raise SettingsError("A dropped file has its run's threshold, and takes no other.")
        unit, options = "word" if index is None else index.settings.unit, options or ReadOptions()
        listing = _one_file(dropped, path)
        ours = options.for_unit(unit)
        found = without_page(find_sources(sources, ours, exclude=[dropped]), path)
        theirs = reference_options(options, against_field, against_format).for_unit(unit)
        given = Files(found, ours), _reference_files(against, theirs, path)
        totals, page = review_dropped(index, listing, *given, documents, examples, advance)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write the report to {path}: {error.strerror}.") from error
    return totals


def without_page(sources: list[Source], page: Path) -> list[Source]:
    """An earlier report in a source folder may be replaced; no other source may."""
    if not page.exists():
        return sources
    others = [s for s in sources if not (Path(s.path).exists() and page.samefile(s.path))]
    if len(others) < len(sources) and not is_report(page):
        raise InputError(f"The report would overwrite the source {page}. Choose another --out.")
    return others


def _reference_files(against: Patterns, options: ReadOptions, page: Path) -> Files:
    patterns = [against] if isinstance(against, str | os.PathLike) else against
    nothing_written = Targets(None, None, None, None)
    files = ReferenceFiles.find([os.fspath(each) for each in patterns], options, nothing_written)
    return Files(without_page(files.sources, page), options, files.options_for)


def _one_file(dropped: PathLike, page: Path) -> Source:
    found = without_page(find_sources(dropped), page)
    if len(found) != 1 or found[0].listed:
        raise InputError(f"{os.fspath(dropped)} is not one file of dropped rows.")
    return found[0]
