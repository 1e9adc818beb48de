"""URLs, through fsspec: their file systems, their bytes, and their failures as our errors."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

from neardup_db.errors import InputError, NearDupError
from neardup_db.extras import require

WEB = ("http://", "https://")
_SILENT_SECONDS = 300


class _FetchError(NearDupError):
    """A read failed. It is no InputError, so that no format takes it for damage to set aside."""


def filesystem_of(url: str) -> tuple[Any, str]:
    """The fsspec file system of `url`, and the path in it."""
    fsspec = require("fsspec", "remote", "A URL")
    with remote_errors(url):
        files, path = fsspec.url_to_fs(url)
    if url.startswith(("ftp://", "sftp://", "ssh://")) and "::" not in url:
        # fsspec cuts these paths at "?" and "#", as if a query or a fragment followed.
        path = "/" + url.partition("://")[2].partition("/")[2].rstrip("/")
    return files, path


@contextmanager
def remote_errors(
    url: str, verb: str = "read", kind: type[NearDupError] = InputError
) -> Iterator[None]:
    """Each protocol's library has exceptions of its own, with no common base."""
    try:
        yield
    except (NearDupError, MemoryError):
        raise
    except Exception as error:
        raise kind(f"cannot {verb} {url}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    # fsspec calls every failure of an HTTP request "not found".
    if isinstance(error, FileNotFoundError):
        if "aiohttp" not in type(error.__cause__).__module__:
            return "No such file or directory"
        error = error.__cause__ or error
    if status := getattr(error, "status", None):
        return f"the server answered {status} {getattr(error, 'message', '')}".strip()
    return str(error) or type(error).__name__


@contextmanager
def open_url(url: str, size: int | None, *, compressed: bool) -> Iterator[BinaryIO]:
    """The bytes of `url`. If its name says `compressed`, a Content-Encoding is not undone."""
    files, path = filesystem_of(url)
    with remote_errors(url):
        if url.startswith(WEB):
            file, seekable = _open_on_web(files, path, size, compressed)
        else:
            file, seekable = files.open(path, "rb"), True
    try:
        with closing(file):
            yield io.BufferedReader(_RemoteFile(url, file, seekable))
    except _FetchError as error:
        raise InputError(str(error)) from error.__cause__


def _open_on_web(files: Any, url: str, size: int | None, compressed: bool) -> tuple[Any, bool]:
    """By ranges where the server gives them, and else as one response."""
    aiohttp = require("aiohttp", "remote", "An HTTP URL")
    headers = {**files.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
    # By default a response must end within five minutes, however large it is.
    timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=_SILENT_SECONDS)
    request = {"headers": headers, "auto_decompress": not compressed, "timeout": timeout}
    first = {"headers": headers | {"Range": "bytes=0-"}} if size else {}
    # Given no size, fsspec would ask the server for it again.
    whole = files.open(url, "rb", block_size=0, size=size or 1, **request | first)
    if whole.r.status != 206 or whole.r.headers.get("Content-Encoding"):
        return whole, False
    whole.close()
    return files.open(url, "rb", size=size, **request), True


class _RemoteFile(io.RawIOBase):
    """A file of fsspec that fails only with _FetchError."""

    def __init__(self, url: str, file: Any, seekable: bool) -> None:
        self._url, self._file, self._seekable = url, file, seekable

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return int(self._file.tell())

    def readinto(self, buffer: Any) -> int:
        with remote_errors(self._url, kind=_FetchError):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
