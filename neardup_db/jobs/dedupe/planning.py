"""Which files a run reads and writes, and that none of them is both."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from neardup_db import system
from neardup_db.errors import InputError, SettingsError
from neardup_db.jobs.dedupe.history import History
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.jobs.destinations import Destination
from neardup_db.sources import ReadOptions, Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.rejects import refuse_overwrite


@dataclass(frozen=True)
class Targets:
    """What a run writes to."""

    index: Path | None
    out: Destination | None
    dropped: Destination | None
    rejects: Destination | None

    @classmethod
    def of(cls, index: Path | None, *paths: PathLike | None) -> Targets:
        if any(path is not None and os.fspath(path) in ("", "-") for path in paths):
            raise SettingsError("An output needs a path. For standard output, use /dev/stdout.")
        given = [None if path is None else Destination.of(path) for path in paths]
        for path in filter(None, (index, *_local(given))):
            _refuse_loop(path)
        targets = cls(index and index.resolve(), *given)
        if (out := targets.out) and out.exists() and not out.is_folder():
            raise SettingsError(f"The output {out} is a file, and must be a folder.")
        if index and out and out.local and out.local.resolve().is_relative_to(index.resolve()):
            raise SettingsError(f"The output {out} cannot be inside the index.")
        for report in targets.reports:
            if report.is_folder() or report.resolved() == (out and out.resolved()):
                raise SettingsError(f"{report} is a folder, and must be a file.")
        return targets

    @property
    def reports(self) -> list[Destination]:
        return [path for path in (self.dropped, self.rejects) if path]

    def find(
        self, patterns: PathLike | Iterable[PathLike], options: ReadOptions
    ) -> tuple[list[Source], list[Source]]:
        """The sources, and the files that are not sources only because they are outputs."""
        patterns = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
        if not patterns:
            raise InputError("Give at least one source.")
        ours = [*filter(None, [self.index]), *_local(self.reports)]
        listed = find_sources(patterns, options, exclude=[*ours, *_local([self.out])])
        sources = self._without_remote_outputs(listed)
        _refuse_overwrite(self.reports, sources)
        if self.out and self.out.local and self.out.exists():
            local = [pattern for pattern in patterns if "://" not in os.fspath(pattern)]
            listed = find_sources(local, options, exclude=ours)
        read = {source.path for source in sources}
        return sources, [source for source in listed if source.path not in read]

    def check(self, entries: list[Entry], passed_over: list[Source], history: History) -> None:
        """As `check_outputs`. Of the files `passed_over`, only earlier outputs may be replaced."""
        if passed_over:
            foreign = (e for e in entries if not history.get("output", *e.output_places))
            _refuse_overwrite([entry.output for entry in foreign if entry.output], passed_over)
        self.check_outputs([e.name for e in entries], [e.input.source for e in entries])

    def check_outputs(self, names: list[str], inputs: list[Source]) -> None:
        """Refuse outputs that are inputs or each other, and make the folders of the reports."""
        _refuse_overwrite([self.out / name for name in names] if self.out else [], inputs)
        out = self.out and self.out.resolved()
        self._refuse_clashes([out / name for name in names] if out else [])
        for path in _local(self.reports):
            if not path.exists():
                system.make_folders(path.parent)

    def _without_remote_outputs(self, sources: list[Source]) -> list[Source]:
        """As in a local folder, what an earlier run wrote below a listed one is no source."""
        ours = [f"{at.resolved()}/" for at in (self.out, *self.reports) if at and not at.local]

        def is_ours(source: Source) -> bool:
            if not (ours and source.listed and source.is_url):
                return False
            url = str(Destination(source.path).resolved())
            listed = url.removesuffix(source.name)
            return any(f"{url}/".startswith(at) and not listed.startswith(at) for at in ours)

        if not (rest := [source for source in sources if not is_ours(source)]):
            raise SettingsError(f"An output would overwrite the input {sources[0].label}.")
        return rest

    def _refuse_clashes(self, outputs: list[Destination]) -> None:
        reports = [path.resolved() for path in self.reports if path.is_file() or not path.exists()]
        files: set[PurePosixPath] = set()
        for each in (*outputs, *reports):
            if (path := PurePosixPath(str(each))) in files:
                raise SettingsError(f"Two of the outputs would be written to {each}.")
            files.add(path)
        parents = {path.parent for path in files}
        folders = {above for folder in parents for above in (folder, *folder.parents)}
        if self.index and PurePosixPath(self.index) in folders | files:
            raise SettingsError(f"An output would be written into the index {self.index}.")
        if both := files & folders:
            raise SettingsError(f"{min(both)} would be both an output and a folder of outputs.")


def _local(destinations: Iterable[Destination | None]) -> list[Path]:
    return [each.local for each in destinations if each and each.local]


def _refuse_overwrite(outputs: list[Destination], sources: list[Source]) -> None:
    refuse_overwrite(_local(outputs), sources)
    remote = {each.resolved() for each in outputs if not each.local}
    for source in sources if remote else ():
        if source.is_url and Destination(source.path).resolved() in remote:
            raise SettingsError(f"An output would overwrite the input {source.label}.")


def _refuse_loop(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise SettingsError(f"{path} is a link that leads back to itself.") from None
