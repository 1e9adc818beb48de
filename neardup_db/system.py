"""All that differs between operating systems: syncs, locks, limits and forks."""

import errno
import mmap
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from xxhash import xxh3_64_hexdigest

from neardup_db.errors import NearDupError
from neardup_db.scopes import scoped


class UnsupportedSystemError(NearDupError, ImportError):
    """This operating system lacks the locks that an index needs."""


try:
    import fcntl
    import resource
except ImportError:
    raise UnsupportedSystemError(
        "neardup-db runs on Linux and macOS, not on Windows. Use WSL or a Linux container."
    ) from None

# Whether two file names that differ only in case usually name one file.
IGNORES_CASE: bool = sys.platform == "darwin"

on_fork = os.register_at_fork


def cores() -> int:
    """How many processors this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_size() -> int:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def has_address_space(size: int) -> bool:
    try:
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0).close()
    except (OSError, OverflowError):
        return False
    return True


def room_to_map(size: int, wanted: int) -> int:
    """How much to map beyond a file, so as to leave twice that for the rest of the program."""
    while wanted > 1 << 20 and not has_address_space(size + 3 * wanted):
        wanted //= 2
    return wanted


def identity_of(file: Path | str | int) -> tuple[int, int]:
    """What tells a file from all others under any name, for as long as it exists or is open."""
    status = os.stat(file)  # noqa: PTH116
    return status.st_dev, status.st_ino


def free_space(folder: Path) -> int:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize


def is_at_size_limit(file: Path) -> bool:
    """Whether a file is as large as `ulimit -f` lets it be."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return limit != resource.RLIM_INFINITY and file.stat().st_size >= limit


def lock(descriptor: int, *, wait: bool) -> bool:
    """Lock a file against its other descriptors, until `unlock`, its close or a kill."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def reset_semaphore(name: bytes, if_taken: Callable[[], object]) -> None:
    """Make a named semaphore free. If it was taken, `if_taken` is called first."""
    import ctypes

    libc = _libc()
    semaphore = ctypes.c_void_p(libc.sem_open(name, 0))
    if semaphore.value in (None, ctypes.c_void_p(-1).value):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fsdecode(name))
    try:
        if libc.sem_trywait(semaphore):
            if_taken()
        while not libc.sem_trywait(semaphore):
            pass
        libc.sem_post(semaphore)
    finally:
        libc.sem_close(semaphore)


@cache
def _libc() -> Any:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    libc.sem_open.restype = ctypes.c_void_p
    return libc


def sync_file(descriptor: int) -> None:
    """On macOS, `fsync` stops at the drive's cache, so this goes further, as LMDB does."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            # Some file systems have no such call.
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """Make a file's content durable, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


sync_folder = sync_path


def remove_tree(name: str | Path, within: int | None = None) -> None:
    """`shutil.rmtree`, which an interrupt can make close a descriptor twice."""
    for _, folders, files, descriptor in os.fwalk(name, topdown=False, dir_fd=within):
        for file in files:
            os.unlink(file, dir_fd=descriptor)
        for folder in folders:
            os.rmdir(folder, dir_fd=descriptor)
    os.rmdir(name, dir_fd=within)


def make_folders(path: Path) -> None:
    """Make a folder and its parents, so that they outlast a power cut."""
    missing = [folder for folder in path.parents if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in (path, *missing):
        # A folder that may be entered but not listed cannot be synced.
        with suppress(PermissionError):
            sync_path(folder.parent)


@scoped
def atomic_write(
    path: Path, draft: Path | None = None, *, sync_parent: bool = True
) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and synced, and never before.

    The draft's name follows from `path`, so that a retry replaces what a killed writer left.
    """
    draft = draft or path.with_name(f".neardup-db-{xxh3_64_hexdigest(os.fsencode(path.name))}")
    try:
        with draft.open("wb", buffering=1 << 20) as file:
            yield file
            file.flush()
            sync_file(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if sync_parent:
        sync_folder(path.parent)


def widen_pipe(descriptor: int) -> None:
    """Let more wait in a pipe than the usual 64 KiB, if the system allows it."""
    if (set_size := getattr(fcntl, "F_SETPIPE_SZ", None)) is not None:
        with suppress(OSError):
            fcntl.fcntl(descriptor, set_size, 1 << 20)


def settle(descriptor: int) -> None:
    """Make output safe: sync a file, or wait until a pipe's reader has taken everything."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        sync_file(descriptor)
    elif stat.S_ISFIFO(mode):
        import select
        import termios

        # With no event asked for, poll still reports a pipe that has lost its reader.
        watch = select.poll()
        watch.register(descriptor, 0)
        closed = False
        while any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))):
            if closed:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
            closed = bool(watch.poll(5))
