"""The files of signatures that a dedupe with no index takes for its past."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any, NamedTuple

from neardup_db.errors import SettingsError
from neardup_db.jobs.distributed.cluster import Cluster
from neardup_db.jobs.distributed.dedupe.deciding import Past
from neardup_db.jobs.distributed.dedupe.shelves import RANK, WIDE, recall
from neardup_db.jobs.distributed.reading import require_visible
from neardup_db.jobs.distributed.shuffle.course import Arguments
from neardup_db.jobs.opening import stricter_threshold
from neardup_db.jobs.signature_files import opened_signatures
from neardup_db.settings import Settings, shown
from neardup_db.sources import Source

_GROUPS_PER_TASK = 8


class _File(NamedTuple):
    source: Source
    groups: int
    columns: list[str]


@dataclass(frozen=True)
class Against:
    """Those files, oldest first."""

    files: list[_File]
    #: The job's settings, which are the files' if there are any, and its stricter threshold.
    settings: Settings
    threshold: float | None

    @classmethod
    def of(
        cls, cluster: Cluster, files: list[Source], given: dict[str, Any], wide: bool
    ) -> "Against":
        if not files:
            return cls([], Settings.create(**given), None)
        found = cluster.run(_about, files)
        settings = found[0][1]
        try:
            settings.require(**given | {"threshold": None})
            threshold = stricter_threshold(settings, given)
        except SettingsError as error:
            raise SettingsError(f"{files[0].label} stands for an index here. {error}") from None
        for (file, _, columns), own in found:
            if name := settings.difference(own):
                raise SettingsError(
                    f"{file.label} has {name}={shown(getattr(own, name))}, and {files[0].label} "
                    f"has {shown(getattr(settings, name))}, so they cannot be used together."
                )
            if wide and WIDE not in columns:
                raise SettingsError(f"{file.label} was not saved with wide keys. Leave those out.")
        return cls([file for file, _ in found], settings, threshold)

    @property
    def past(self) -> Past:
        def tasks() -> Iterator[Arguments]:
            numbers = count()
            # The files of one job differ only in their last number.
            jobs = groupby(
                self.files,
                lambda f: f.source.path.rpartition("-")[0] if RANK in f.columns else f.source.path,
            )
            for era, (_, files) in enumerate(jobs):
                for file in files:
                    for start in range(0, file.groups, _GROUPS_PER_TASK):
                        groups = range(file.groups)[start : start + _GROUPS_PER_TASK]
                        yield next(numbers), file.source, groups, era, RANK in file.columns

        return recall, tasks, sum(file.groups for file in self.files)


def _about(source: Source) -> tuple[_File, Settings]:
    require_visible(source)
    with opened_signatures(source) as (parquet, settings, _):
        return _File(source, parquet.num_row_groups, parquet.schema_arrow.names), settings
