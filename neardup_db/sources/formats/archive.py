"""An archive as one source: the rows of its members, numbered straight through."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import islice
from typing import BinaryIO

from neardup_db.errors import InputError, MissingExtraError
from neardup_db.sources.filters import is_wanted, matches
from neardup_db.sources.formats.base import Format, Keep
from neardup_db.sources.formats.containers import BombError, Budget, Entry, Put, Tar, Zip
from neardup_db.sources.formats.names import ARCHIVES
from neardup_db.sources.formats.text import OneDocument
from neardup_db.sources.formats.warc import HasCaptures
from neardup_db.sources.model import (
    DamageError,
    NoDocumentsError,
    Notice,
    ReadOptions,
    Reject,
    Row,
    Source,
)
from neardup_db.sources.side_files import Listing, if_any_is_sound, is_copied, rewritten
from neardup_db.sources.streams import Stream, chunks_of, file_of, spooled

MAX_DEPTH = 3
_HEADER_BYTES = 512


@dataclass(frozen=True, slots=True)
class Nesting:
    """How many archives a file lies in, and the budget that they share."""

    depth: int
    budget: Budget


OpenMember = Callable[[Source, ReadOptions, BinaryIO, Nesting], AbstractContextManager[Format]]


@dataclass(slots=True)
class _Outcome:
    """What reading a member came to."""

    rows: int = 0
    skipped: bool = False
    damaged: bool = False


class Archive(HasCaptures):
    """A zip or tar file, which is read as a folder is. `open_member` detects a member's format."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        container: Zip | Tar,
        reach: Callable[[int], None],
        nesting: Nesting,
        open_member: OpenMember,
    ) -> None:
        if matches(source, options.include):
            options = replace(options, include=())
        if options.format in ARCHIVES:
            options = replace(options, format=None)
        super().__init__(source, options, container.compression)
        if nesting.depth >= MAX_DEPTH:
            raise NoDocumentsError(f"archives are nested more than {MAX_DEPTH} deep")
        self.extension = container.extension
        self._container, self._reach, self._open_member = container, reach, open_member
        self._inside = Nesting(nesting.depth + 1, nesting.budget)
        self._listing = self._list()

    def read(self, after: int) -> Iterator[Row | Reject]:
        return islice(self._items(), after, None)

    def write(self, keep: Keep, out: BinaryIO) -> None:
        before = 0
        with self._container.writer(out) as put:
            for entry, member in self._members():
                if entry.kind == "folder":
                    put(entry, None)
                elif entry.kind == "file":
                    before += self._write_member(entry, member, before, keep, put)

    def check_annotatable(self) -> None:
        for entry, member in self._members():
            if entry.kind == "file" and not member.side_file:
                file = file_of(entry.chunks())
                with (
                    suppress(InputError, MissingExtraError),
                    self._open_member(member, self.options, file, self._inside) as opened,
                ):
                    opened.check_annotatable()

    def _list(self) -> Listing:
        """A first pass, for the names, and to refuse a bomb before anything is unpacked."""
        listing, any_entry = Listing(self.options), False
        try:
            for entry in self._container.entries(lambda position: None):
                self._inside.budget.spend(entry.size + _HEADER_BYTES)
                any_entry = True
                if entry.kind == "file" and (name := _visible_name(entry)):
                    with suppress(DamageError):
                        listing.note(name, lambda: Stream(entry.chunks()).head)  # noqa: B023
        except BombError as error:
            raise NoDocumentsError(str(error)) from None
        except DamageError as error:
            # Later damage is met again, after the rows that lie before it.
            if not any_entry:
                raise NoDocumentsError(str(error)) from None
        return listing

    def _members(self) -> Iterator[tuple[Entry, Source]]:
        source = self.source
        for entry in self._container.entries(self._reach):
            if name := _visible_name(entry):
                member = Source(source.path, name, entry.size, True, shown=f"{source.label}/{name}")
                if is_wanted(member, self.options):
                    is_file = entry.kind == "file"
                    reason = self._listing.side_file(name) if is_file else "a link or a device"
                    yield entry, replace(member, side_file=reason)

    def _items(self) -> Iterator[Row | Reject]:
        number = files = skipped = 0
        for entry, member in self._members():
            if entry.kind != "folder":
                outcome = _Outcome()
                for item in self._read_member(member, file_of(entry.chunks()), outcome):
                    number += 1
                    yield replace(item, number=number)
                files, skipped = files + 1, skipped + outcome.skipped
        if skipped and skipped == files:
            reasons = "; ".join(list(dict.fromkeys(each.message for each in self.notices))[:3])
            raise NoDocumentsError(f"every member was skipped: {reasons}")
        if not files and (self.options.include or self.options.exclude):
            raise NoDocumentsError("no member is left by --include and --exclude")

    def _read_member(
        self, member: Source, file: BinaryIO, outcome: _Outcome
    ) -> Iterator[Row | Reject]:
        """Damage to a member is one bad row, so that it spoils no other member."""

        def items() -> Iterator[Row | Reject]:
            if member.side_file:
                raise NoDocumentsError(member.side_file)
            with self._open_member(member, self.options, file, self._inside) as opened:
                try:
                    yield from opened.read(0)
                finally:
                    self.notices += opened.notices
                    self.skipped += opened.skipped
                    self.revisits += opened.revisits if isinstance(opened, HasCaptures) else ()

        may_lack_rows = self._listing.may_lack_rows(member.name, by_chance=self.source.listed)
        try:
            for item in if_any_is_sound(items()) if may_lack_rows else items():
                outcome.rows += 1
                yield item
        except (NoDocumentsError, MissingExtraError) as reason:
            if isinstance(reason, MissingExtraError) and (outcome.rows or not self.source.listed):
                raise
            outcome.skipped = True
            self.notices.append(Notice(member.label, str(reason), skipped=True))
        except DamageError as damage:
            outcome.rows, outcome.damaged = outcome.rows + 1, True
            yield Reject(member, None, None, damage)

    def _write_member(self, entry: Entry, member: Source, before: int, keep: Keep, put: Put) -> int:
        """Returns how many rows it has."""
        outcome = _Outcome()
        with spooled(()) as file, spooled(()) as filtered:
            fault = None
            try:
                file.writelines(entry.chunks())
            except DamageError as damage:
                fault = damage
            budget, unspent = self._inside.budget, self._inside.budget.left
            for _ in self._read_member(member, _replayed(file, fault), outcome):
                pass
            if outcome.skipped:
                file.seek(0)
                if member.side_file and is_copied(member.name, self.annotations):
                    put(entry, BytesIO(rewritten(member.name, file.read(), self.annotations)))
                elif not member.side_file and not fault:
                    put(entry, file)
                return 0
            # The second pass must meet the limit where the first did.
            budget.left, left, written = unspent, budget.left, None
            try:
                again = _replayed(file, fault)
                with self._open_member(member, self.options, again, self._inside) as opened:
                    if isinstance(opened, OneDocument):
                        written = file if keep(before + 1) else None
                    else:
                        written = filtered
                        if isinstance(opened, HasCaptures):
                            opened.dropped_records = self.dropped_records
                        if (added := self.annotations) is not None:
                            opened.annotations = replace(added, of=lambda at: added.of(before + at))
                        opened.write(lambda number: keep(before + number), filtered)
            except DamageError:
                if not outcome.damaged:
                    raise
            budget.left = left
            if written is not None:
                put(entry, written)
        return outcome.rows


def _visible_name(entry: Entry) -> str | None:
    """Its path below the archive, unless it is hidden, as it would be in a folder."""
    parts = [part for part in entry.name.replace("\\", "/").split("/") if part not in ("", ".")]
    is_hidden = any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in parts)
    return None if is_hidden else "/".join(parts)


def _replayed(file: BinaryIO, fault: DamageError | None) -> BinaryIO:
    """The member as it was first read, in the same chunks and with the same damage."""

    def chunks() -> Iterator[bytes]:
        file.seek(0)
        yield from chunks_of(file, lambda position: None)
        if fault:
            raise fault

    return file_of(chunks())
