"""Writing one source again without some rows, in whichever process is given it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neardup_db import system
from neardup_db.errors import SettingsError
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.marks import Mark, annotating, keeping
from neardup_db.jobs.destinations import Destination
from neardup_db.sources import ReadOptions, write_source


@dataclass(frozen=True, slots=True)
class Rewrite:
    """An output to be written. Rows come by rising numbers, and `marks` only with `annotate`."""

    input: Input
    options: ReadOptions
    output: Destination
    left_out: Iterable[int]
    damaged: bool
    marks: Iterable[Mark] | None
    integer_ids: bool
    may_replace: bool = True

    def write(
        self,
        work: Path,
        dropped_records: set[bytes],
        reach: Callable[[int], Any] = lambda position: None,
    ) -> bool:
        return write_output(
            self.input,
            self.options,
            keeping(self.left_out),
            self.output,
            work,
            self.may_replace,
            damaged=self.damaged,
            reach=reach,
            dropped_records=dropped_records,
            annotations=None if self.marks is None else annotating(self.marks, self.integer_ids),
        )


def write_output(
    each: Input,
    options: ReadOptions,
    keep: Callable[[int], bool],
    output: Destination,
    work: Path,
    may_replace: bool = True,
    /,
    **how: Any,
) -> bool:
    """Finish an output in the local folder `work`, and put it in place. See `write_source`."""
    with system.atomic_write(whole := work / "whole", sync_parent=False) as file:
        left = write_source(each.source, options, keep, file, **how)
        each.require_unchanged()
    if left and not may_replace and output.exists():
        if Input.hash_of(output.as_source()) != Input.hash_of(Destination(whole).as_source()):
            raise SettingsError(
                f"{output} exists already, and differs from what this job would write. Move it "
                "away and run the same command, which resumes here."
            )
    elif left:
        output.take(whole)
    # A plain copy of a file that is now left out must not stay in the output.
    elif output.is_file() and Input.hash_of(output.as_source()) == each.content:
        output.remove()
    return left


def sync_outputs(written: list[Path | str], out: Destination) -> None:
    if top := out.local:
        folders = {Path(path).parent for path in written}
        above = {parent for folder in folders for parent in folder.parents if top in parent.parents}
        for folder in {top, *folders, *above}:
            system.sync_folder(folder)
