"""Shows from a system-call trace that nothing is published or acknowledged before it is synced.

    python -m tools.stress.trace_syncs

A kill leaves the page cache intact, so this is the evidence for what a power cut would leave.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import click

from neardup_db import Index, check
from tools.stress import workload

_CALLS = (
    "?open,openat,write,writev,pwrite64,pwritev,fsync,fdatasync,"
    "?rename,?renameat,renameat2,?mkdir,mkdirat,?link,linkat"
)
# Locks are made afresh when missing; a discarded generation and a nameless file hold nothing.
_NEEDS_NO_SYNC = re.compile(r"/lock\.\w+$|\.(lock|queue)$|/discarded-|/#\d+$")
_RETURNED = "returned: "


class Disk:
    """Which contents, and which names in folders, a power cut could still take away."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.contents: set[Path] = set()
        self.names: set[Path] = set()
        self.events = Counter[str]()
        self.faults: list[str] = []
        self._synchronous: set[str] = set()
        self._existing: set[str] = set()

    def replay(self, trace: Iterable[str]) -> None:
        for line in trace:
            if match := re.match(r"(\w+)\((.*)\) += (\d+(?:<.*>)?)", line):
                self._apply(*match.groups())

    def _apply(self, call: str, arguments: str, result: str) -> None:
        texts = re.findall(r'"([^"]*)"', arguments)
        descriptor = re.match(r"\d+<([^>]*)>", arguments)
        if "open" in call:
            note = self._synchronous.add if "SYNC" in arguments else self._synchronous.discard
            note(result)
            if "O_CREAT" in arguments and texts[0] not in self._existing:
                self._existing.add(texts[0])
                self._dirty(self.names, texts[0])
        elif "write" in call and texts and texts[0].startswith(_RETURNED):
            self._require_synced(self.root, texts[0].removesuffix("\\n"))
        elif "write" in call and descriptor and descriptor[0] not in self._synchronous:
            self._dirty(self.contents, descriptor[1])
        elif "sync" in call and descriptor:
            self.contents.discard(Path(descriptor[1]))
            self.names = {name for name in self.names if name.parent != Path(descriptor[1])}
        elif "mkdir" in call or "link" in call:
            self._dirty(self.names, texts[-1])
        elif "rename" in call and "/discarded-" in texts[1]:
            self._require_synced(Path(texts[0]).with_name("CURRENT"), "discarded: a generation")
        elif "rename" in call and Path(texts[1]).is_relative_to(self.root):
            source, target = map(Path, texts)
            self.names.discard(source)
            self._existing.discard(texts[0])
            if target.name == "CURRENT":
                self._require_synced(target.parent, "published: a generation")
            else:
                self._require_synced(source, "published: a backup")
            self.names.add(target)

    def _dirty(self, unsynced: set[Path], name: str) -> None:
        if Path(name).is_relative_to(self.root) and not _NEEDS_NO_SYNC.search(name):
            unsynced.add(Path(name))

    def _require_synced(self, place: Path, event: str) -> None:
        self.events[event] += 1
        for what, unsynced in (("content", self.contents), ("name", self.names)):
            late = sorted(path for path in unsynced if path.is_relative_to(place))
            self.faults += [f"{event}, before the {what} of {path} was synced" for path in late]


def exercise(root: Path) -> None:
    def returned(call: str) -> None:
        os.write(1, f"{_RETURNED}{call}\n".encode())

    path = root / "new" / "folders" / "index"
    with workload.small_parts(), Index(path) as index:
        returned("creation")
        for operation in islice(workload.operations("", 0), 60):
            operation.perform(index)
            returned(operation.kind)
        index.backup(root / "backups" / "first")
        returned("backup")
        index.compact()
        returned("compact")
    (data,) = path.glob("*/data.mdb")
    os.truncate(data, data.stat().st_size - 8192)
    with patch("neardup_db.engine.upkeep.check.audit_in_child", workload.audit_here):
        assert check(path, repair=True).repaired
    returned("repair")


def trace(root: Path) -> list[str]:
    log = root / "trace"
    strace = ["strace", "-qq", "-y", "-s", "40", "-o", str(log), "-e", f"trace={_CALLS}"]
    command = [sys.executable, "-m", "tools.stress.trace_syncs", "--exercise", str(root)]
    project = Path(__file__).parents[2]
    subprocess.run([*strace, *command], check=True, stdout=subprocess.DEVNULL, cwd=project)
    return log.read_text().splitlines()


@click.command(help=__doc__)
@click.option("--exercise", "root", type=Path, hidden=True)
def main(root: Path | None) -> None:
    if root is not None:
        return exercise(root)
    with tempfile.TemporaryDirectory() as scratch:
        disk = Disk(Path(scratch).resolve())
        disk.replay(trace(disk.root))
    for event, number in sorted(disk.events.items()):
        print(f"{number:4} {event}")
    print("\n".join(disk.faults) or "Each came after every sync that it needs.")
    sys.exit(bool(disk.faults))


if __name__ == "__main__":
    main()
