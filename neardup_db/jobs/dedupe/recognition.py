"""Which dump each input is, and under which name it is written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

from neardup_db.errors import InputError
from neardup_db.jobs.dedupe.history import Dump, History
from neardup_db.jobs.dedupe.inputs import Input, rows_of
from neardup_db.jobs.dedupe.outputs import choose_names
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.intake import HAS_ID, Intake

_ROWS_TO_TRACE = 64


@dataclass
class Entry:
    """An input of a run, with its dump as the index last knew it, and its output."""

    input: Input
    dump: Dump
    #: Whether the index may hold documents of this dump.
    is_known: bool = False
    #: The dump that was in this file before, under another batch label.
    predecessor: Dump | None = None
    #: It is known only by the rows of its output, so it may be another file of the same name.
    is_guessed: bool = False
    name: str = ""
    output: Destination | None = None
    output_places: tuple[str, ...] = ()

    def wrote_output(self, dump: Dump) -> bool:
        """Whether this run would replace the last output of `dump`."""
        same_place = not set(self.output_places).isdisjoint(dump.output)
        return same_place and self.output is not None and self.output.is_file()


@dataclass
class Recognition:
    """What finds the dump of each input. No two inputs get the same.

    1. A file with the bytes that it had at this place is the same dump, under any label.
    2. So is one with the bytes of a dump from elsewhere, unless it is a second copy.
    3. Other bytes at a known place are that dump mended, or with a new label a new dump.
    4. The first release's notes, and else the rows of an existing output, tell of the rest.
    """

    history: History
    out: Destination | None
    intake: Intake

    def entries(self, inputs: list[Input]) -> list[Entry]:
        self._taken: set[tuple[str, str | None]] = set()
        self._out = self.out and self.out.resolved()
        self._start = self.history.index.next_number() if self.history.index else 0
        found: dict[int, Entry] = {}
        for step in (self._unchanged, self._moved, self._changed, self._new):
            for at, each in enumerate(inputs):
                if at not in found and (entry := step(each)):
                    self._taken.add(entry.dump.key)
                    found[at] = entry
        entries = [found[at] for at in range(len(inputs))]
        names = choose_names(inputs, [entry.dump.origin for entry in entries], self._owner)
        for entry, name in zip(entries, names, strict=True):
            entry.name, entry.output = name, self.out and self.out / name
            entry.output_places = tuple(self._output_places(name))
            if not entry.is_known and not entry.predecessor:
                self._recall(entry)
        return entries

    def _unchanged(self, each: Input) -> Entry | None:
        dump = self.history.dump_by("input", *self.history.places(each.place))
        return Entry(each, dump, True) if dump and self._fits(dump, each) else None

    def _moved(self, each: Input) -> Entry | None:
        history, places = self.history, self._output_places(each.name)
        for dump in history.dump_by("output", *places), history.dump_by("content", each.content):
            if dump and self._fits(dump, each) and not self._is_second_copy(each, dump, places):
                return Entry(each, dump, True)
        return None

    def _is_second_copy(self, each: Input, dump: Dump, places: list[str]) -> bool:
        """Its rows stand in an output, and it joins that folder or comes in a new batch."""
        if not set(places).isdisjoint(dump.output):
            return False
        written = next(self.history.files_at(dump.output), None)
        if written is None or self._is_new_label(dump):
            return written is not None
        same_folder = self._out is not None and str(written).startswith(f"{self._out}/")
        return same_folder and bool(self._other_files(each, dump))

    def _changed(self, each: Input) -> Entry | None:
        places = self.history.places(each.place)
        dump = self.history.dump_by("input", *places)
        if dump is None or all(set(places).isdisjoint(file) for file in dump.files):
            return None
        if not self._is_new_label(dump):
            return None if dump.key in self._taken else Entry(each, dump, True)
        older = self.history.dump(dump.origin, self.intake.label)
        new = older or Dump(dump.origin, [self.intake.label], self._start)
        return None if new.key in self._taken else Entry(each, new, bool(older), dump)

    def _new(self, each: Input) -> Entry:
        """Its path is its origin, unless a file that moved away took that along."""
        label, origin, numbers = self.intake.label, each.origin, count(2)
        while (origin, label) in self._taken or self.history.dump(origin, label):
            origin = f"{each.origin}#{next(numbers)}"
        return Entry(each, Dump(origin, [label], self._start))

    def _recall(self, entry: Entry) -> None:
        """Find a dump of which there is no record, by its output."""
        each, note = entry.input, self.history.get("output", *entry.output_places)
        if note and note[0] == each.origin and not self.history.dump(note[0], note[2]):
            dump = Dump(note[0], [note[2]], output=list(entry.output_places))
        elif not note and (traced := self._trace(entry)):
            dump, entry.is_guessed = traced, True
            dump.output = list(entry.output_places)
        else:
            return
        if dump.key == entry.dump.key or dump.key not in self._taken:
            self._taken.add(dump.key)
            entry.dump, entry.is_known = dump, True

    def _trace(self, entry: Entry) -> Dump | None:
        """The dump whose documents the first rows of an existing output are."""
        index, output = self.history.index, entry.output
        if index is None or output is None or not output.is_file():
            return None
        source, intake = output.as_source(), replace(self.intake, lenient=True)
        rows = islice(rows_of(source, intake.options), _ROWS_TO_TRACE)
        for part, _ in intake.sign(index.signer, [source], rows):
            for origin, label in index.labels_of_own(part.batch, part.rows[:, HAS_ID]):
                # `add` stores the path as it was given.
                if origin and origin.startswith("file://"):
                    dump = self.history.dump(origin, label)
                    if dump or Path(origin).name == Path(entry.input.origin).name:
                        return dump or Dump(origin, [label])
        return None

    def updated(self, entry: Entry) -> Dump:
        """The dump as this run leaves it."""
        each, dump = entry.input, entry.dump
        files = [self.history.places(each.place), *self._other_files(each, dump)]
        return replace(dump, content=each.content, files=files, output=list(entry.output_places))

    def _other_files(self, each: Input, dump: Dump) -> list[list[str]]:
        """The places of the dump's other files, which still hold what this one does."""

        def is_copy(file: Destination) -> bool:
            try:
                return Input.hash_of(file.as_source()) == each.content
            except InputError:
                return False

        here = set(self.history.places(each.place))
        elsewhere = (places for places in dump.files if here.isdisjoint(places))
        return [at for at in elsewhere if any(map(is_copy, self.history.files_at(at)))]

    def _fits(self, dump: Dump, each: Input) -> bool:
        return dump.content == each.content and dump.key not in self._taken

    def _is_new_label(self, dump: Dump) -> bool:
        return self.intake.label is not None and self.intake.label not in dump.labels

    def _output_places(self, name: str) -> list[str]:
        return self.history.places((self._out / name).where) if self._out else []

    def _owner(self, name: str) -> tuple[str | None, bool]:
        note = self.history.get("output", *self._output_places(name))
        return (note[0], (self.out / name).exists()) if note and self.out else (None, False)
