"""Which files a run reads and writes, and that none of them is both."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neardup_db.bulk import Bulk
from neardup_db.errors import InputError, SettingsError
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.outputs import choose_names
from neardup_db.sources import Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.rejects import refuse_overwrite

_NOTES_PER_COMMIT = 2000


@dataclass(frozen=True)
class Targets:
    """The paths that a run writes to."""

    index: Path
    out: Path | None
    dropped: Path | None
    rejects: Path | None

    @classmethod
    def of(cls, index: Path, *paths: PathLike | None) -> Targets:
        if any(path is not None and os.fspath(path) in ("", "-") for path in paths):
            raise SettingsError("An output needs a path. For standard output, use /dev/stdout.")
        targets = cls(index.resolve(), *(None if path is None else Path(path) for path in paths))
        if targets.out and targets.out.exists() and not targets.out.is_dir():
            raise SettingsError(f"The output {targets.out} is a file, and must be a folder.")
        if targets.out and targets.out.resolve().is_relative_to(targets.index):
            raise SettingsError(f"The output {targets.out} cannot be inside the index.")
        for path in targets.reports:
            if path.is_dir() or path.resolve() == (targets.out and targets.out.resolve()):
                raise SettingsError(f"{path} is a folder, and must be a file.")
        return targets

    @property
    def reports(self) -> list[Path]:
        return [path for path in (self.dropped, self.rejects) if path]

    def find(self, patterns: PathLike | Iterable[PathLike]) -> tuple[list[Source], list[Source]]:
        """The sources, and the files that are not sources only because they lie in `out`."""
        patterns = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
        if not patterns:
            raise InputError("dedupe needs at least one source.")
        ours = [self.index, *self.reports]
        sources = find_sources(patterns, exclude=[*ours, self.out] if self.out else ours)
        refuse_overwrite(self.reports, sources)
        if not (self.out and self.out.exists()):
            return sources, []
        read = {source.path for source in sources}
        local = [pattern for pattern in patterns if "://" not in os.fspath(pattern)]
        return sources, [s for s in find_sources(local, exclude=ours) if s.path not in read]


@dataclass
class Outputs:
    """The output of each input. The index notes its source's origin and stamp, and the batch."""

    inputs: list[Input]
    names: list[str]
    out: Path
    earlier_labels: dict[int, str | None]

    @classmethod
    def make(
        cls,
        inputs: list[Input],
        passed_over: list[Source],
        targets: Targets,
        index: Bulk | None,
    ) -> Outputs:
        out = (targets.out or Path()).resolve()
        notes: dict[str, Any] = {}

        def owner_of(name: str) -> str | None:
            if name not in notes and index and targets.out:
                notes[name] = index.note(_note_name(out, name))
            return notes[name][0] if notes.get(name) else None

        names = choose_names(inputs, out, owner_of)
        outputs = [targets.out / name for name in names] if targets.out else []
        refuse_overwrite(outputs, (each.source for each in inputs))
        refuse_overwrite((out / name for name in names if not owner_of(name)), passed_over)
        _refuse_clashes([out / name for name in names] if targets.out else [], targets)
        for path in targets.reports:
            path.parent.mkdir(parents=True, exist_ok=True)
        earlier_labels = {
            at: note[2]
            for at, (each, name) in enumerate(zip(inputs, names, strict=True))
            if (note := notes.get(name)) and note[:2] == [each.origin, each.stamp]
        }
        return cls(inputs, names, out, earlier_labels)

    def record(self, index: Bulk, label: str | None) -> None:
        notes = [
            (_note_name(self.out, self.names[at]), [each.origin, each.stamp, label])
            for at, each in enumerate(self.inputs)
            if at not in self.earlier_labels
        ]
        for start in range(0, len(notes), _NOTES_PER_COMMIT):
            index.set_notes(notes[start : start + _NOTES_PER_COMMIT])


def _note_name(out: Path, name: str) -> str:
    return f"dedupe output {out / name}"


def _refuse_clashes(outputs: list[Path], targets: Targets) -> None:
    reports = [path.resolve() for path in targets.reports if path.is_file() or not path.exists()]
    files: set[Path] = set()
    for path in (*outputs, *reports):
        if path in files:
            raise SettingsError(f"Two of the outputs would be written to {path}.")
        files.add(path)
    folders = {
        above for folder in {path.parent for path in files} for above in (folder, *folder.parents)
    }
    if targets.index in folders | files:
        raise SettingsError(f"An output would be written into the index {targets.index}.")
    if both := files & folders:
        raise SettingsError(f"{min(both)} would be both an output and a folder of outputs.")
