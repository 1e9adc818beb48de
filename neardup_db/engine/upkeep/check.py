"""`check`: an audit, and a repair if asked. A child audits, so damage cannot crash the caller."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neardup_db import arguments, errors
from neardup_db.engine.upkeep.audit import audit
from neardup_db.results import Progress
from neardup_db.store import faults
from neardup_db.store.folder import Folder

MAX_PROBLEMS = 100

_CRASHES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGFPE}
_CHILD = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from neardup_db.engine.upkeep.check import serve; serve(sys.argv[1])"
)


@dataclass(frozen=True, slots=True)
class CheckReport:
    """The result of `check`. `ok` and `documents` describe the index after any repair.

    `problems` is what was found, and `lost` all that a repair could not save.
    """

    ok: bool
    documents: int
    problems: tuple[str, ...] = ()
    repaired: bool = False
    lost: tuple[str, ...] = ()


def check(
    path: str | os.PathLike[str],
    *,
    repair: bool = False,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> CheckReport:
    """Audit every page, checksum and cross-reference of an index, even one that will not open.

    Others can go on writing meanwhile. With `repair`, a damaged index is rebuilt from what can
    be read of it; writers wait for that, and `timeout` bounds the wait for them.
    """
    timeout = None if timeout is None else arguments.seconds("timeout", timeout)
    place, done = Path(path), 0.0

    def stage(share: float) -> Progress:
        start = done

        def advance(part: float) -> None:
            nonlocal done
            done = max(done, start + (1 - start) * share * part)
            if progress is not None:
                progress(min(done, 1.0))

        return advance

    report = audit_in_child(place, stage(0.3 if repair else 1))
    if repair and not report.ok:
        from neardup_db.engine.upkeep.repair import rebuild, restore_pointer

        folder = Folder(place.resolve())
        with (
            faults.explained(place),
            folder.compact_lock.acquire(timeout),
            folder.write_lock.acquire(timeout),
        ):
            lost = restore_pointer(folder)
            if lost is None or not audit_in_child(place, stage(0.2)).ok:
                lost = (lost or []) + rebuild(folder, stage(0.7))
        after = audit_in_child(place, stage(1))
        problems = report.problems + after.problems
        report = CheckReport(after.ok, after.documents, problems, True, tuple(lost))
    if progress is not None:
        progress(1.0)
    return report


def audit_in_child(path: Path, progress: Progress) -> CheckReport:
    command = [sys.executable, "-c", _CHILD, str(path), *map(str, sys.path)]
    found: dict[str, list[Any]] = {"problem": [], "documents": [], "error": []}
    with (
        faults.explained(path),
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as child,
    ):
        assert child.stdout is not None
        chatter = b""
        try:
            for line in child.stdout:
                if not line.startswith(b'["'):
                    chatter = line
                    continue
                kind, value = json.loads(line)
                if kind == "progress":
                    progress(value)
                else:
                    found[kind].append(value)
        except BaseException:
            child.kill()
            raise
    for name, message in found["error"]:
        raise getattr(errors, name)(message)
    problems = found["problem"]
    if child.returncode in _CRASHES:
        problems.append(f"reading it crashes LMDB ({signal.Signals(-child.returncode).name})")
    elif not found["documents"]:
        raise errors.StorageError(
            f"The check of {path} was cut short, with status {child.returncode}. "
            + chatter.decode(errors="replace").strip()
        )
    return CheckReport(not problems, sum(found["documents"]), tuple(problems))


def serve(path: str) -> None:
    """The child's side: a line of JSON for each finding. It ends if its parent does."""
    problems, next_report = 0, 0.0

    def send(kind: str, value: Any) -> None:
        print(json.dumps([kind, value]), flush=True)

    def report(problem: str) -> None:
        nonlocal problems
        problems += 1
        if problems <= MAX_PROBLEMS:
            send("problem", problem)

    def progress(done: float) -> None:
        nonlocal next_report
        if time.monotonic() > next_report:
            next_report = time.monotonic() + 0.1
            send("progress", done)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        send("documents", audit(Path(path), report, progress))
    except errors.NearDupError as error:
        send("error", [type(error).__name__, str(error)])
    if problems > MAX_PROBLEMS:
        send("problem", f"and {problems - MAX_PROBLEMS:,} more")
