"""Damages copies of an index at random, and sees what reads, `check` and repair make of each.

python -m tools.stress.corruption --trials 500
"""

import faulthandler
import json
import os
import random
import resource
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click

from neardup_db import CorruptionError, Document, FormatError, Index, NearDupError, check
from neardup_db.engine.upkeep.repair import LOST_IDS
from neardup_db.store.codec.pages_numpy import BRANCH, LEAF
from neardup_db.store.recovery.pages import PageFile
from tools.stress import workload

_DOCUMENTS = 600
_READS = ("same answers", "refused", "WRONG ANSWER", "untyped error")
_REPAIRS = ("not reported", "repaired in full", "repaired, losses stated", "beyond repair")
# Exit statuses from here on are outcomes, and lower ones are failures.
_FIRST_OUTCOME = 10


def build(path: Path) -> None:
    """An index with runs, a tail, copies, deletions, labels and many stale pages."""
    with workload.small_parts(), Index(path) as index:
        for start in range(0, _DOCUMENTS, 100):
            numbers = range(start, start + 100)
            index.add_many((Document(n, _text(n), {"n": n}) for n in numbers), f"batch {start}")
            index.delete_many(numbers[::9])
        for number in range(1, 9):
            index.add(number, _text(number), "changed")


def answers(path: Path) -> dict[str, Any]:
    """Each kind of read, from a handle of its own: one refusal must not hide a wrong answer."""
    reads: dict[str, Callable[[Index], Any]] = {
        "len": len,
        "ids": list,
        "batches": Index.batches,
        "pairs": lambda index: sorted((pair.a, pair.b) for pair in index.pairs()),
    }
    for start in range(0, _DOCUMENTS, 100):
        numbers = range(start, start + 100)
        reads[f"get {start}"] = partial(_documents, numbers)
        reads[f"query {start}"] = partial(Index.query_many, contents=list(map(_text, numbers)))
    found = {}
    for name, read in reads.items():
        try:
            with Index(path, readonly=True) as index:
                found[name] = read(index)
        except NearDupError:
            continue
    return found


def corrupt(path: Path, chance: random.Random) -> str:
    (data,) = path.glob("generation-*/data.mdb")
    content = bytearray(data.read_bytes())
    with PageFile(data) as file:
        size, pages = file.page_size, range(len(file))
        tree = [number for number in pages if file.kind(number)[0] in (BRANCH, LEAF)]
        meta = max(file.meta(slot, raw) for slot, raw in enumerate(file.raw_metas()))
        live = [meta.main.root, *(node.page for node in file.nodes(meta.main.root)[1])]
    kinds = {
        "bit anywhere": 5,
        "bit in a live tree page": 5,
        "bit in a meta page": 2,
        "zeroed page": 3,
        "zeroed or garbled sector": 2,
        "page copied over another": 1,
        "truncation": 1.5,
        "missing or garbled file": 0.5,
    }
    (kind,) = chance.choices(list(kinds), list(kinds.values()))
    page = size * chance.choice(chance.choice((pages, tree, live)))
    if kind == "missing or garbled file":
        victim = chance.choice((data, path / "CURRENT"))
        victim.unlink()
        if chance.random() < 0.5:
            victim.write_bytes(chance.randbytes(chance.choice((0, 40))))
        return kind
    if kind == "truncation":
        del content[chance.randrange(len(content)) :]
    elif kind == "zeroed page":
        content[page : page + size] = bytes(size)
    elif kind == "zeroed or garbled sector":
        start = page + chance.randrange(0, size, 512)
        content[start : start + 512] = chance.choice((bytes, chance.randbytes))(512)
    elif kind == "page copied over another":
        source = size * chance.choice(tree)
        content[page : page + size] = content[source : source + size]
    else:
        start, length = {
            "bit anywhere": (0, len(content)),
            "bit in a live tree page": (size * chance.choice(live), size),
            "bit in a meta page": (size * chance.randrange(2), 152),
        }[kind]
        places = [at for at in range(start, start + length, 8) if any(content[at : at + 8])]
        content[chance.choice(places) + chance.randrange(8)] ^= 1 << chance.randrange(8)
    data.write_bytes(content)
    return kind


def run(trials: int, seed: int, folder: Path | None = None) -> Counter[tuple[str, str, str]]:
    """How often each kind of damage gave each outcome of plain reads, and of check and repair."""
    totals = Counter[tuple[str, str, str]]()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        original, copy = Path(scratch, "original"), Path(scratch, "copy")
        build(original)
        truth = answers(original)
        for trial in range(trials):
            shutil.copytree(original, copy)
            kind = corrupt(copy, random.Random(f"{seed} {trial}"))
            status = workload.wait(workload.fork(partial(_read, copy, truth)))
            reads = _READS[status - _FIRST_OUTCOME] if status >= _FIRST_OUTCOME else "crash"
            status = workload.wait(workload.fork(partial(_check_and_repair, copy, truth)))
            repair = _REPAIRS[status - _FIRST_OUTCOME] if status >= _FIRST_OUTCOME else None
            if repair is None or (repair == "not reported" and reads != "same answers"):
                raise AssertionError(f"Trial {trial} ({kind}, {reads}): {repair or status}")
            totals[kind, reads, repair] += 1
            shutil.rmtree(copy)
    return totals


def _text(number: int) -> str:
    return workload.text(number % 500)


def _documents(numbers: range, index: Index) -> list[Any]:
    return [index.get(number) for number in numbers]


def _read(path: Path, truth: dict[str, Any]) -> int:
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    signal.alarm(60)
    try:
        found = answers(path)
    except Exception:
        return _FIRST_OUTCOME + _READS.index("untyped error")
    wrong = any(answer != truth[name] for name, answer in found.items())
    outcome = "WRONG ANSWER" if wrong else "same answers" if found == truth else "refused"
    return _FIRST_OUTCOME + _READS.index(outcome)


def _check_and_repair(path: Path, truth: dict[str, Any]) -> int:
    with patch("neardup_db.engine.upkeep.check.audit_in_child", workload.audit_here):
        try:
            report = check(path, repair=True)
        except (CorruptionError, FormatError):
            return _FIRST_OUTCOME + _REPAIRS.index("beyond repair")
    assert report.ok, report
    if not report.repaired:
        return _FIRST_OUTCOME + _REPAIRS.index("not reported")
    if not report.lost:
        assert answers(path) == truth, f"Something was lost in silence: {report}"
        return _FIRST_OUTCOME + _REPAIRS.index("repaired in full")
    with Index(path) as index:
        gone, back = set(truth["ids"]) - set(index), set(index) - set(truth["ids"])
    listed = [line for file in path.glob(f"*/{LOST_IDS}") for line in file.read_text().split()]
    unnamed, said = gone - set(map(json.loads, listed)), " ".join(report.lost)
    assert not back or "deleted" in said, report
    assert not unnamed or f"{len(unnamed):,} documents are lost" in said or "may be" in said, report
    return _FIRST_OUTCOME + _REPAIRS.index("repaired, losses stated")


@click.command(help=__doc__)
@click.option("--trials", default=500)
@click.option("--seed", default=0)
@click.option("--folder", type=Path, help="Where to put the indexes.")
def main(trials: int, seed: int, folder: Path | None) -> None:
    for (kind, reads, repair), number in sorted(run(trials, seed, folder).items()):
        print(f"{number:5} {kind:26} reads: {reads:14} check: {repair}")


if __name__ == "__main__":
    main()
