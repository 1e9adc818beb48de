"""Kill a running `neardup-db dedupe` at random moments, and check that it resumes.

    python -m tools.stress.kill_dedupe [--kills 200]

Each trial starts from an index that holds an earlier month, is killed once or twice with SIGKILL,
and is then run to its end. Its files and its index must equal those of one clean run. After each
kill, every output that exists must be whole and its rows must be in the index. Batches are made
small, so that many kills land between commits.
"""

from __future__ import annotations

import csv
import gzip
import io
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from neardup_db import Index

# Says when the imports are over, since a kill before that would prove nothing.
_RUNNER = """
import neardup_db.cli.verbs.dedupe
from neardup_db.cli import main
from neardup_db.engine.write import pipeline
pipeline.MAX_ITEMS = 400
print(flush=True)
main()
"""
_PROJECT = Path(__file__).resolve().parents[2]


def write_sources(folder: Path, count: int, chance: random.Random) -> None:
    """Chains of edits, repeated rows, reused and missing ids, empty texts and a malformed row."""
    rows: list[dict[str, str]] = []
    for number in range(count):
        words = [f"w{chance.randrange(10**6)}" for _ in range(chance.randrange(40, 90))]
        if rows and chance.random() < 0.4:
            words = chance.choice(rows)["text"].split() + words[: chance.randrange(10)]
        id = chance.choice([f"r{number}"] * 18 + [f"r{number // 2}", ""])
        rows.append({"id": id, "text": " ".join(words) if number % 101 else ""})
    parts = [rows[start : start + count // 4] for start in range(0, count, count // 4)]
    earlier, plain, packed = ("".join(f"{json.dumps(row)}\n" for row in p) for p in parts[:3])
    table = io.StringIO()
    csv.writer(table).writerows([("id", "text"), *(row.values() for row in parts[3])])
    (folder / "in/more").mkdir(parents=True)
    (folder / "earlier.jsonl").write_text(earlier)
    (folder / "in/a.jsonl").write_text(plain + "{oops\n" + plain[: plain.index("\n") + 1])
    (folder / "in/b.jsonl.gz").write_bytes(gzip.compress(packed.encode()))
    (folder / "in/more/c.csv").write_text(table.getvalue())


def run(folder: Path, arguments: list[str], kill_after: float | None = None) -> float | None:
    """The seconds that the command took after its imports, or None if it was killed."""
    with subprocess.Popen(
        [sys.executable, "-c", _RUNNER, "dedupe", "index", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(_PROJECT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stdout is not None
        process.stdout.readline()
        start = time.monotonic()
        if kill_after is not None:
            time.sleep(kill_after)
            process.kill()
        errors = process.communicate()[1]
    if process.returncode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"dedupe failed: {errors.decode()}")
    return None if process.returncode else time.monotonic() - start


def state(folder: Path) -> tuple[dict[str, bytes], list[str | int]]:
    out = folder / "out"
    paths = [path for path in out.rglob("*") if path.is_file()]
    with Index(folder / "index", readonly=True) as index:
        return {str(path.relative_to(out)): path.read_bytes() for path in paths}, list(index)


def kill_and_resume(folder: Path, kills: int, rows: int, seed: int) -> Counter[str]:
    chance, report = random.Random(seed), Counter(kills=0, differences=0)
    write_sources(folder, rows, chance)
    run(folder, ["earlier.jsonl", "--out", "earlier"])
    shutil.copytree(folder / "index", folder / "start")

    def reset() -> None:
        shutil.rmtree(folder / "out", ignore_errors=True)
        shutil.rmtree(folder / "index")
        shutil.copytree(folder / "start", folder / "index")

    def command(keep: str) -> list[str]:
        reports = ["--dropped", "out/dropped.jsonl", "--rejects", "out/rejects.jsonl"]
        return ["in", "--out", "out", *reports, "--keep", keep, f"--workers={chance.randint(1, 3)}"]

    clean = {}
    for keep in ("first", "longest"):
        reset()
        clean[keep] = run(folder, command(keep)) or 0, state(folder)
    while report["kills"] < kills:
        keep = chance.choice(list(clean))
        seconds, (files, ids) = clean[keep]
        reset()
        for _ in range(min(chance.randint(1, 2), kills - report["kills"])):
            if run(folder, command(keep), chance.uniform(0, seconds)) is None:
                found, stored = state(folder)
                visible = {name: data for name, data in found.items() if name[0] != "."}
                whole = visible.items() <= files.items() and (not visible or stored == ids)
                report["differences"] += not whole or stored != ids[: len(stored)]
                report["kills"] += 1
                report["kills before every survivor was stored"] += len(stored) < len(ids)
                report["kills with some outputs written"] += 0 < len(visible) < len(files)
        run(folder, command(keep))
        report["differences"] += state(folder) != (files, ids)
        report["trials"] += 1
    return report


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True)
@click.option("--rows", default=6000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(kills: int, rows: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = kill_and_resume(Path(folder), kills, rows, seed)
    for name, count in report.items():
        click.echo(f"{name}: {count}")
    sys.exit(1 if report["differences"] else 0)


if __name__ == "__main__":
    main()
