"""An index's folder: its generations, and the pointer to the current one.

A generation is a whole copy of the index, in one LMDB file. Compaction and repair make new ones.
"""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from itertools import count
from pathlib import Path

from xxhash import xxh3_64_digest

from neardup_db.errors import DiskFullError, FormatError, NearDupError
from neardup_db.index_folder import GENERATION, POINTER, POINTER_START, is_index
from neardup_db.store import faults
from neardup_db.store.environment import DATA_FILE, Environment
from neardup_db.store.generation import Generation
from neardup_db.store.locks import FileLock
from neardup_db.system import free_space, make_folders, remove_tree, sync_path

# The formats that this version opens.
FORMATS = range(1, 3)
SPARE_FILE = "settings.spare"

_POINTER = re.compile(POINTER_START + rb"(\d{1,9})\r?\n(?:(generation-\d{1,18})\r?\n\Z)?")
_OURS = re.compile(r"CREATING|(write|compact)\.(lock|queue)|(generation|discarded)-\d+")
_HARMLESS = {"lost+found", ".DS_Store"}
_SPACE_TO_CREATE = 1 << 18


class Folder:
    """The folder of an index, with its locks. The pointer only ever names a finished generation."""

    def __init__(self, path: Path, format: int = FORMATS[0]) -> None:
        # The format is the pointer's, once that is read, and new generations keep it.
        self.path, self.format = path, format
        self.write_lock = FileLock(path, "write")
        # Held by whoever builds or removes a generation.
        self.compact_lock = FileLock(path, "compact")
        self._pointer = path / POINTER

    def has_index(self) -> bool:
        """False if an index could be made here; an error if something else is in the way."""
        with faults.explained(self.path):
            if not self.path.exists():
                return False
            if not self.path.is_dir():
                raise FormatError(f"{self.path} is a file. A neardup-db index is a folder.")
            names = {entry.name for entry in self.path.iterdir()} - _HARMLESS
            if is_index(self.path):
                return True
        if "CREATING" not in names and self.generations():
            # Looked at again, since another process may have been creating it all the while.
            if (self.path / "CREATING").exists() or self._pointer.exists():
                return self._pointer.exists()
            raise faults.damage(self.path, "its CURRENT file is missing")
        if foreign := sorted(name for name in names if not _OURS.fullmatch(name)):
            raise FormatError(f"{self.path} is not a neardup-db index: it holds {foreign[0]!r}.")
        return False

    def create(self, fill: Callable[[Environment], None], timeout: float | None) -> bool:
        """Make the first generation, unless another process does so first."""
        with faults.explained(self.path):
            make_folders(self.path)
            with self.write_lock.acquire(timeout):
                if self.has_index():
                    return False
                self.require_space(_SPACE_TO_CREATE, "create an index")
                # Generations beside this marker are unfinished, not an index without its pointer.
                marker, first = self.path / "CREATING", self.path / "generation-1"
                self._write_pointer(marker, first)
                sync_path(self.path)
                self._discard(lambda: [first] if first.exists() else [], self.write_lock)
                first.mkdir()
                environment = Environment.share(first, create=True)
                try:
                    fill(environment)
                finally:
                    environment.release()
                self._publish(marker, first)
                return True

    def open_current(self) -> Generation:
        while True:
            with faults.explained(self.path), self._open_pointer() as pointer:
                read = os.fstat(pointer.fileno())
                try:
                    generation = Generation(self._named_by(pointer), pointer, read)
                except NearDupError:
                    # A compaction may have removed the generation after we read its name.
                    if self._pointer.exists() and os.path.samestat(read, self._pointer.stat()):
                        raise
                else:
                    # Or the name may have led into a folder that has just replaced this one.
                    if generation.is_current():
                        return generation

    def current(self) -> Path:
        with faults.explained(self.path), self._open_pointer() as pointer:
            return self._named_by(pointer)

    def start_generation(self) -> Environment:
        """An empty generation after the current one. The caller holds `compact_lock`."""
        with faults.explained(self.path):
            if not (self.current() / DATA_FILE).is_file():
                raise faults.damage(self.path, "its CURRENT file names no data")
            self.remove_leftovers()
            folder = self.path / f"generation-{_number(self.current()) + 1}"
            folder.mkdir()
            return Environment.share(folder, create=True)

    def switch_to(self, generation: Path) -> None:
        """Make a finished generation current. The caller holds both locks."""
        with faults.explained(self.path):
            self.compact_lock.require_in_place()
            draft = self.path / "CURRENT.new"
            self._write_pointer(draft, generation)
            self._publish(draft, generation)

    def generations(self) -> list[Path]:
        """Those that have a data file, oldest first."""
        found = (file.parent for file in self.path.glob(f"generation-*/{DATA_FILE}"))
        return sorted((path for path in found if GENERATION.fullmatch(path.name)), key=_number)

    def set_aside(self, generation: Path) -> Path:
        """Keep a generation's data, for good, in a folder that nothing here removes."""
        with faults.explained(self.path):
            names = (self.path / f"damaged-{number}" for number in count(1))
            kept = next(name for name in names if not name.exists())
            kept.mkdir()
            try:
                os.link(generation / DATA_FILE, kept / DATA_FILE)
            except OSError:
                shutil.copyfile(generation / DATA_FILE, kept / DATA_FILE)
            for path in (kept / DATA_FILE, kept, self.path):
                sync_path(path)
        return kept

    def leftovers(self) -> list[Path]:
        current = self.current()
        if not (current / DATA_FILE).is_file():
            # The pointer may be what is damaged, and a "leftover" the index itself.
            return []
        patterns = ("discarded-*", "generation-*", "CURRENT.new")
        found = (path for each in patterns for path in self.path.glob(each) if path != current)
        # A user's "generation-1.bak" is not ours to remove.
        return [path for path in found if path.name == "CURRENT.new" or _OURS.fullmatch(path.name)]

    def remove_leftovers(self) -> None:
        """Remove all but the current generation. The caller holds `compact_lock`."""
        with faults.explained(self.path):
            self._discard(self.leftovers, self.compact_lock)

    def require_space(self, needed: int, purpose: str) -> None:
        with faults.explained(self.path):
            free = free_space(self.path)
        if free < needed:
            raise DiskFullError(
                f"The disk of {self.path} is too full to {purpose}: "
                f"that needs {needed:,} bytes, and {free:,} are free."
            )

    def _open_pointer(self) -> FileIO:
        try:
            return FileIO(str(self._pointer))
        except (FileNotFoundError, NotADirectoryError):
            if not self.generations():
                raise faults.gone(self.path) from None
            raise faults.damage(self.path, "its CURRENT file is missing") from None

    def _named_by(self, pointer: FileIO) -> Path:
        match = _POINTER.match(pointer.read(256))
        # There never was a format 0, so that is damage.
        if match and (format := int(match[1])):
            if format not in FORMATS:
                raise _unreadable_format(self.path, format)
            if match[2]:
                self.format = format
                return self.path / match[2].decode()
        if any(self.path.glob("generation-*")):
            raise faults.damage(self.path, "its CURRENT file is unreadable")
        raise FormatError(f"{self.path} is not a neardup-db index.")

    def _write_pointer(self, path: Path, generation: Path) -> None:
        path.write_bytes(POINTER_START + f"{self.format}\n{generation.name}\n".encode())
        sync_path(path)

    def _publish(self, draft: Path, generation: Path) -> None:
        for path in (generation / DATA_FILE, generation, self.path):
            sync_path(path)
        self.write_lock.require_in_place()
        self.compact_lock.require_in_place()
        draft.replace(self._pointer)
        sync_path(self.path)

    def _discard(self, choose: Callable[[], list[Path]], lock: FileLock) -> None:
        """Remove what is chosen from the folder that is locked, whatever then takes its name."""
        folder = os.open(self.path, os.O_RDONLY)
        try:
            chosen = {path: path.is_dir() for path in choose()}
            lock.require_in_place()
            if chosen:
                # The pointer must be durable before what it used to name is gone.
                sync_path(self.path)
            for path, is_folder in chosen.items():
                if is_folder:
                    # Renamed first: LMDB would put new files into a half-removed folder.
                    name = f"discarded-{_number(path)}"
                    os.rename(path.name, name, src_dir_fd=folder, dst_dir_fd=folder)
                    remove_tree(name, folder)
                else:
                    os.unlink(path.name, dir_fd=folder)
        finally:
            os.close(folder)


def write_spare(generation: Path, settings: bytes) -> None:
    """A second copy of the one record without which repair can make nothing of the rest."""
    with faults.explained(generation.parent):
        (generation / SPARE_FILE).write_bytes(xxh3_64_digest(settings) + settings)
        sync_path(generation / SPARE_FILE)


def read_spare(generation: Path) -> bytes | None:
    with suppress(OSError):
        content = (generation / SPARE_FILE).read_bytes()
        if xxh3_64_digest(content[8:]) == content[:8]:
            return content[8:]
    return None


def _unreadable_format(index: Path, format: int) -> FormatError:
    known = f"formats {FORMATS[0]} to {FORMATS[-1]}" if FORMATS[1:] else f"format {FORMATS[0]}"
    age, advice = ("newer", "Upgrade") if format > FORMATS[-1] else ("older", "Use an earlier")
    return FormatError(
        f"{index} has format {format}, which is {age} than this neardup-db reads ({known}). "
        f"{advice} neardup-db."
    )


def _number(generation: Path) -> int:
    return int(generation.name.partition("-")[2])
