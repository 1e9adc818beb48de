"""The files of a reference set: finding them, reading their items, and naming those."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from neardup_db.arrays import Ints, Mask
from neardup_db.bulk import pipeline
from neardup_db.errors import InputError
from neardup_db.jobs.decontaminate.hits import ReferenceHits, Tally
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.results import Id
from neardup_db.settings import Settings
from neardup_db.signing.html import Html, extract
from neardup_db.sources import Notice, Reader, ReadOptions, Reject, Row, Source
from neardup_db.sources.model import FileEnd

Made = TypeVar("Made")
_NAMES_SHOWN = 5
# An item that this many rows hit is common, if they are this share of all, or in any case so many.
_FEWEST_ROWS, _COMMON_SHARE, _MANY_ROWS = 5, 0.01, 1000


@dataclass(frozen=True)
class ReferenceFiles:
    """The files that each of the given patterns names, and how their items are read."""

    groups: dict[str, list[Source]]
    options: ReadOptions

    @classmethod
    def find(
        cls, patterns: Sequence[str], options: ReadOptions, targets: Targets
    ) -> ReferenceFiles:
        # Side files are told by having none of the fields, so one of several must be enough.
        choices = [replace(options, id_field="id", text_fields=(f,)) for f in options.text_fields]
        groups: dict[str, list[Source]] = {}
        for pattern in patterns:
            try:
                listings = [targets.find(pattern, each)[0] for each in choices]
            except InputError as error:
                raise InputError(f"The reference cannot be read: {error}") from None
            views = zip(*listings, strict=True)
            groups[pattern] = [min(each, key=lambda view: bool(view.side_file)) for each in views]
        return cls(groups, options)

    @property
    def sources(self) -> list[Source]:
        """Each file once, though two patterns name it."""
        return list({each.path: each for group in self.groups.values() for each in group}.values())

    def options_for(self, source: Source) -> ReadOptions:
        """Benchmarks name their fields differently, so a file need have only some of them."""
        options, fields = self.options, self.options.text_fields
        if source.side_file or (source.size is None and not source.is_url):
            return options
        plain = replace(options, id_field="id")
        if len(fields) > 1:
            present = [f for f in fields if _is_readable(source, replace(plain, text_fields=(f,)))]
            plain = replace(plain, text_fields=tuple(present) or fields)
        named = replace(plain, id_field=options.id_field)
        return named if named != plain and _is_readable(source, named) else plain


def _is_readable(source: Source, options: ReadOptions) -> bool:
    """Whether the file has these fields. A bad row is for the real reading to report."""
    try:
        next(Reader([source], options).items(), None)
    except InputError:
        return False
    return True


@dataclass
class Items:
    """The ids and places of the items that can be hit, numbered in the order of reading."""

    ids: list[Id] = field(default_factory=list)
    rows: array[int] = field(default_factory=lambda: array("q"))
    #: The files that have items, and the number of the first item of each.
    files: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    #: How many items had nothing to compare, and the names of the first few.
    empty: int = 0
    empty_names: list[str] = field(default_factory=list)

    def read(
        self,
        files: ReferenceFiles,
        settings: Settings,
        prepare: Callable[[list[Any]], tuple[Made, Mask]],
    ) -> Iterator[Made]:
        """What `prepare` makes of each stretch of contents. It also says which can be hit.

        Any bad row is an error, and so is a pattern with no item: either would hide a leak.
        """
        unused = set(files.options.text_fields)
        for source in files.sources:
            options, start = files.options_for(source), len(self.ids)
            rows = self._rows(source, options, settings)
            for piece, _ in pipeline.cut(rows, settings, lambda row: row.content):
                try:
                    made, usable = prepare([row.content for row in piece])
                except InputError as error:
                    raise _unreadable(piece[error.position or 0], error) from None
                self._note(piece, usable)
                yield made
            if len(self.ids) > start:
                self.files.append(source.label)
                self.starts.append(start)
                unused -= set(options.text_fields)
            elif not self.notices or self.notices[-1].source != source.label:
                self.notices.append(Notice(source.label, "this reference file has no item"))
        self._require_items(files)
        if unused:
            raise InputError(f"No file of the reference has the field {min(unused)!r}.")

    def place(self, item: int) -> tuple[Id, str, int]:
        return self.ids[item], self.files[bisect_right(self.starts, item) - 1], self.rows[item]

    def name(self, item: int) -> str:
        return _name(*self.place(item)[:2])

    def files_of(self, items: Ints) -> Ints:
        return np.searchsorted(self.starts, items, "right") - 1

    def hits(self, found: Ints, tally: Tally) -> list[ReferenceHits]:
        """Those of each file, given the items that were found, in order."""
        bounds = [*self.starts, len(self.ids)]
        parts = np.split(found, found.searchsorted(bounds[1:-1]))
        return [
            ReferenceHits(
                name, stop - start, tally.rows_by_file[at], tuple(self.ids[i] for i in parts[at])
            )
            for at, (name, (start, stop)) in enumerate(
                zip(self.files, pairwise(bounds), strict=True)
            )
        ]

    @property
    def warnings(self) -> list[str]:
        if not self.empty:
            return []
        names = first_few(self.empty_names, self.empty)
        return [f"These reference items have nothing to compare, so no row can hit them: {names}."]

    def _rows(self, source: Source, options: ReadOptions, settings: Settings) -> Iterator[Row]:
        try:
            for item in Reader([source], options).items():
                if isinstance(item, FileEnd):
                    self.notices += map(_about_reference, item.notices)
                    if item.damage:
                        raise item.damage.error()
                elif isinstance(item, Reject):
                    raise item.error()
                else:
                    if isinstance(item.content, Html):
                        item.content = _text_of(item, settings)
                    yield item
        except InputError as error:
            hint = ". Name its field with --against-field" * ("there is no field" in str(error))
            raise type(error)(f"The reference cannot be read: {error}{hint}") from None

    def _note(self, rows: list[Row], usable: Mask) -> None:
        for row, is_usable in zip(rows, usable.tolist(), strict=True):
            if is_usable:
                self.ids.append(row.id)
                self.rows.append(row.number)
                continue
            self.empty += 1
            if self.empty <= _NAMES_SHOWN:
                self.empty_names.append(_name(row.id, row.source.label))

    def _require_items(self, files: ReferenceFiles) -> None:
        useful = set(self.files)
        for pattern, sources in files.groups.items():
            labels = {source.label for source in sources}
            if useful.isdisjoint(labels):
                said = (each for each in self.notices if each.source in labels)
                why = next((f" ({each.source}: {each.message})" for each in said), "")
                raise InputError(
                    f"The reference {pattern} has no item with anything to compare, so every row "
                    f"would pass for clean{why * sources[0].listed}. Check it, and --against-field."
                )


def are_common(counts: Ints, rows: int) -> Mask:
    """Which of these numbers of hits are too many, among so many rows, for a leak."""
    return counts >= min(max(_FEWEST_ROWS, _COMMON_SHARE * rows), _MANY_ROWS)


def first_few(names: Sequence[str], total: int) -> str:
    names = names[:_NAMES_SHOWN]
    return "; ".join(names) + (f"; and {total - len(names):,} more" if total > len(names) else "")


def most_hit(counts: Ints, describe: Callable[[int], str]) -> str:
    """The few with the greatest counts, described by their places."""
    order = np.argsort(-counts, kind="stable")[:_NAMES_SHOWN].tolist()
    names = [f"{describe(at)} in {counts[at]:,} row{'s' * int(counts[at] != 1)}" for at in order]
    return first_few(names, len(counts))


def _name(id: Id, file: str) -> str:
    return str(id) if str(id).startswith(file) else f"{id} of {file}"


def _about_reference(notice: Notice) -> Notice:
    """Skipping a file of the reference may hide a leak, so it is a warning too."""
    message = notice.message.replace("--input-format", "--against-format")
    return Notice(
        notice.source, f"not used as a reference: {message}" if notice.skipped else message
    )


def _text_of(row: Row, settings: Settings) -> str:
    try:
        return extract(row.content, settings)
    except InputError as error:
        raise Reject(row.source, row.number, row.line, error).error() from None


def _unreadable(row: Row, error: InputError) -> InputError:
    return type(error)(f"The reference cannot be read: {row.place}: {error}")
