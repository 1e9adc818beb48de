"""zip and tar files as sequences of entries, through the standard library."""

import io
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, Literal, Self

from neardup_db.errors import LimitError, NearDupError
from neardup_db.sources.compression import compressing
from neardup_db.sources.model import DamageError, NoDocumentsError
from neardup_db.sources.streams import CHUNK, Stream, chunks_of, unpacked

MAX_GROWTH = 1000
FREE_BYTES = 256 << 20
_MAX_HEADER_BYTES = 4 * CHUNK
# GNU's long names and links, and the three kinds of pax header.
_EXTENDED_HEADERS = (b"L", b"K", b"x", b"g", b"X")


class BombError(DamageError, LimitError):
    """An archive has used up its budget."""


class Budget:
    """How many more bytes an archive may unpack to, with those of the archives inside it."""

    def __init__(self, stored: int) -> None:
        self.left = FREE_BYTES + MAX_GROWTH * stored

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise BombError(f"the archive unpacks to over {MAX_GROWTH:,} times its size")

    def metered(self, stream: Stream) -> Iterator[bytes]:
        for chunk in stream:
            self.spend(len(chunk))
            yield chunk


@dataclass(slots=True)
class Entry:
    """A member of an archive. Its `chunks` can be read once, before the next entry is taken."""

    name: str
    size: int
    kind: Literal["file", "folder", "link"]
    chunks: Callable[[], Iterator[bytes]]
    header: Any


#: Writes an entry with the content of a file, or as it is if that is None.
Put = Callable[[Entry, BinaryIO | None], None]


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except (NearDupError, MemoryError):
        raise
    # Besides their own errors, both modules let those of struct and of each codec through.
    except Exception as error:
        raise DamageError(f"the {kind} data cannot be read ({str(error) or 'truncated'})") from None


def _chunks(kind: str, open_member: Callable[[], Any]) -> Iterator[bytes]:
    with _reading(kind), open_member() as file:
        yield from iter(partial(file.read, CHUNK), b"")


def _open_in_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Any:
    try:
        return archive.open(info)
    except RuntimeError:
        raise NoDocumentsError("encrypted, or packed by a method that Python lacks") from None


class Zip:
    """A zip file."""

    extension = ".zip"
    compression = None

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def entries(self, reach: Callable[[int], object]) -> Iterator[Entry]:
        with _reading("zip"):
            archive = zipfile.ZipFile(self._file)
        for info in archive.infolist():
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            chunks = partial(_chunks, "zip", partial(_open_in_zip, archive, info))
            kind: Any = "folder" if info.filename.endswith("/") else "link" if is_link else "file"
            yield Entry(info.filename, info.file_size, kind, chunks, info)
            reach(info.header_offset + info.compress_size)

    @contextmanager
    def writer(self, out: BinaryIO) -> Iterator[Put]:
        def put(entry: Entry, content: BinaryIO | None) -> None:
            info = zipfile.ZipInfo(entry.name, entry.header.date_time)
            for name in ("compress_type", "comment", "create_system", "external_attr"):
                setattr(info, name, getattr(entry.header, name))
            info.file_size = _rewound(content)
            with archive.open(info, "w") as member:
                shutil.copyfileobj(content or io.BytesIO(), member, CHUNK)

        with zipfile.ZipFile(out, "w") as archive:
            yield put


class Tar:
    """A tar file, which may be compressed."""

    extension = ".tar"

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.compression = self._stream(lambda position: None)[1]

    def entries(self, reach: Callable[[int], object]) -> Iterator[Entry]:
        file: Any = _Forward(self._stream(reach)[0].file())
        with _reading("tar"):
            archive = tarfile.TarFile(fileobj=file, tarinfo=_CheckedHeader, ignore_zeros=True)
            end = -1
            while info := archive.next():
                # It would keep the header of every member.
                archive.members, end = [], archive.offset  # type: ignore[attr-defined]
                chunks = partial(_chunks, "tar", partial(archive.extractfile, info))
                kind: Any = "file" if info.isfile() else "folder" if info.isdir() else "link"
                yield Entry(info.name, info.size, kind, chunks, info)
            if archive.offset == end:
                raise EOFError

    @contextmanager
    def writer(self, out: BinaryIO) -> Iterator[Put]:
        def put(entry: Entry, content: BinaryIO | None) -> None:
            info = copy(entry.header)
            info.name, info.size = entry.name, _rewound(content)
            info.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            info.pax_headers = {
                key: value
                for key, value in info.pax_headers.items()
                if key not in ("size", "path") and not key.startswith("GNU.sparse")
            }
            archive.addfile(info, content)
            archive.members = []  # type: ignore[attr-defined]

        with compressing(out, self.compression) as file:
            archive = tarfile.open(fileobj=file, mode="w|")  # noqa: SIM115
            try:
                yield put
            finally:
                archive.close()

    def _stream(self, reach: Callable[[int], object]) -> tuple[Stream, str | None]:
        self._file.seek(0)
        return unpacked(Stream(chunks_of(self._file, reach)))


class _CheckedHeader(tarfile.TarInfo):
    """tarfile would take a damaged header for the end, or pass over it."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise DamageError(f"the tar data cannot be read ({error})") from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. Next it would load an extended header of any size."""
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= _MAX_HEADER_BYTES:
            raise DamageError(f"a tar header is larger than {_MAX_HEADER_BYTES >> 20} MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


class _Forward:
    """A stream that seeks by reading on."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position = file, 0

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        if position < self._position:
            raise DamageError("a tar header points backward")
        while self._position < position:
            if not self.read(min(position - self._position, CHUNK)):
                raise EOFError


def _rewound(content: BinaryIO | None) -> int:
    """Its size."""
    if content is None:
        return 0
    size = content.seek(0, io.SEEK_END)
    content.seek(0)
    return size
