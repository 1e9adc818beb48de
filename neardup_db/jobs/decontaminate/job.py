"""The `decontaminate` call: it reads the reference, judges every source, and writes them."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from neardup_db import arguments, system
from neardup_db.errors import InputError, SettingsError
from neardup_db.index import Index
from neardup_db.index_folder import is_index
from neardup_db.jobs.decontaminate.guards import refuse_foreign, without_reference
from neardup_db.jobs.decontaminate.hits import Matcher
from neardup_db.jobs.decontaminate.overlap import Overlap
from neardup_db.jobs.decontaminate.reference import ReferenceFiles
from neardup_db.jobs.decontaminate.resemblance import Resemblance, exact_settings
from neardup_db.jobs.decontaminate.run import Run
from neardup_db.jobs.decontaminate.summary import DecontaminationSummary
from neardup_db.jobs.dedupe.hands import Hands
from neardup_db.jobs.dedupe.outputs import choose_names
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.intake import Intake
from neardup_db.jobs.opening import explained
from neardup_db.layout import whole_number
from neardup_db.results import OnProgress
from neardup_db.settings import Settings
from neardup_db.sources import Notice, ReadOptions
from neardup_db.sources.finding import PathLike

NGRAM = 13
#: The settings that say what a text's words are, and so bear on runs of them.
WORD_SETTINGS = ("symbols", "accents", "ignore", "html", "html_rules")
#: Those that say what else is compared when whole rows are.
ROW_SETTINGS = ("unit", "width", "weighted", "preset", "layout")


def decontaminate(
    sources: PathLike | Iterable[PathLike],
    out: PathLike | None,
    against: Index | PathLike | Iterable[PathLike],
    *,
    ngram: int = NGRAM,
    threshold: float | None = None,
    dropped: PathLike | None = None,
    rejects: PathLike | None = None,
    against_field: str | Sequence[str] | None = None,
    against_format: str | None = None,
    scheduler: Any = None,
    options: ReadOptions | None = None,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> DecontaminationSummary:
    """Write each source to the folder `out` without the rows that overlap the reference, `against`.

    A row goes if it shares `ngram` words in a row with an item of the reference, or holds the whole
    of a shorter item. With `threshold` it goes if, as a whole, it is that similar to an item, and
    the reference may be an index. The file `dropped` names the item for each row. Bad rows go to
    the file `rejects`, or else raise InputError, as any in the reference does. With `out=None`,
    only those two files are written.

    The reference's text is in `against_field`, or else where `options` has the sources'. With
    `scheduler`, a Dask address or Client, its workers judge and write the sources.
    `on_progress` is given a stage ("read" or "write"), how much of it is done, and its total.
    """
    ngram = whole_number("ngram", ngram, 1, 256)
    workers = system.cores() if workers is None else whole_number("workers", workers, 1, 2**16)
    if threshold is not None:
        threshold = arguments.threshold(threshold)
        if ngram != NGRAM:
            raise SettingsError("Give ngram or threshold, not both. A shingle's size is width.")
    settings = {name: value for name, value in settings.items() if value is not None}
    options, patterns = options or ReadOptions(), _patterns(against)
    index = _index_among(against, patterns, threshold)
    targets = Targets.of(index, out, dropped, rejects)
    folder = targets.out.local if targets.out else None
    with explained(folder), ExitStack() as stack:
        notices: list[Notice] = []
        if index is not None and threshold is not None:
            if against_field or against_format:
                raise SettingsError("An index has no fields and no format to choose.")
            if not isinstance(against, Index):
                against = stack.enter_context(Index(index, readonly=True, create=False))
            against.settings.require(**settings)
            chosen, files = against.settings, None
        else:
            chosen = _settings(ngram, threshold, settings)
            wanted = reference_options(options, against_field, against_format)
            files = ReferenceFiles.find(patterns, wanted.for_unit(chosen.unit), targets)
        options = options.for_unit(chosen.unit)
        found, reference = targets.find(sources, options)[0], files.sources if files else []
        if files and files.options.text_fields == options.text_fields:
            found, notices = without_reference(found, reference)
        matcher: Matcher
        if files is None:
            assert isinstance(against, Index) and threshold is not None
            matcher = Resemblance.of_index(against, patterns[0], threshold)
        elif threshold is None:
            matcher = Overlap(files, chosen, workers)
        else:
            scratch = Index(_temporary(stack, None) / "index", **chosen.keywords())
            matcher = Resemblance.of_files(files, stack.enter_context(scratch), workers)
        work = _temporary(stack, folder)
        run: Callable[..., Run] = Run
        if scheduler is None:
            inputs = Hands().inputs(found, options, work)
        else:
            from neardup_db.jobs.distributed.cluster import connect
            from neardup_db.jobs.distributed.decontaminating import ClusterRun
            from neardup_db.jobs.distributed.reading import inputs_on

            cluster = stack.enter_context(connect(scheduler))
            inputs, run = inputs_on(cluster, found), partial(ClusterRun, cluster=cluster)
        names = choose_names(inputs, [each.origin for each in inputs], lambda name: (None, False))
        targets.check_outputs(names, [*(each.source for each in inputs), *reference])
        for each, name in zip(inputs, names, strict=True):
            if targets.out:
                refuse_foreign(targets.out / name, each.source, options)
        reading = Intake(options, rejects is not None, workers=workers)
        report = on_progress or (lambda stage, done, total: None)
        return run(matcher, reading, targets, inputs, names, work, report).finish(notices)


def _patterns(against: Index | PathLike | Iterable[PathLike]) -> list[str]:
    if isinstance(against, Index):
        return [str(against.path)]
    given = [against] if isinstance(against, str | os.PathLike) else against
    if not (patterns := [os.fspath(each) for each in given]) or "" in patterns:
        raise InputError("decontaminate needs a reference to check the rows against.")
    return patterns


def _index_among(against: object, patterns: list[str], threshold: float | None) -> Path | None:
    indexes = [each for each in patterns if isinstance(against, Index) or is_index(Path(each))]
    if not indexes:
        return None
    if threshold is None:
        raise SettingsError(
            f"{indexes[0]} is an index, which keeps no words. Give a threshold to compare whole "
            "rows with it, or give the files that it was made from."
        )
    if len(patterns) > 1:
        raise SettingsError(f"The index {indexes[0]} must be the only reference.")
    return Path(indexes[0])


def _settings(ngram: int, threshold: float | None, given: dict[str, Any]) -> Settings:
    for name in given:
        if name not in (*WORD_SETTINGS, *ROW_SETTINGS):
            known = ", ".join((*WORD_SETTINGS, *ROW_SETTINGS))
            raise SettingsError(f"decontaminate has no setting {name!r}. It has {known}.")
        if threshold is None and name in ROW_SETTINGS:
            raise SettingsError(f"{name} applies only with a threshold. Runs are of ngram words.")
    if threshold is None:
        return Settings.create(**given, width=ngram)
    return exact_settings(threshold, given)


def reference_options(
    options: ReadOptions, field: str | Sequence[str] | None, format: str | None
) -> ReadOptions:
    """Format and encoding are detected afresh: the sources' could garble the items unseen."""
    if field:
        return ReadOptions(
            text_fields=(field,) if isinstance(field, str) else tuple(field), format=format
        )
    return ReadOptions(
        id_field=options.id_field,
        text_fields=options.text_fields,
        content=options.content,
        records=options.records,
        format=format,
    )


def _temporary(stack: ExitStack, parent: Path | None) -> Path:
    """A folder for the length of the run. In `parent`, files can be moved from it into place."""
    if parent:
        system.make_folders(parent)
    return Path(stack.enter_context(tempfile.TemporaryDirectory("", ".neardup-db-", parent)))
