"""Write the small indexes, with their answers, that every later version must open.

    python -m tools.generate.fixtures

Run it for each new format or kind of index. It writes only the fixtures that are missing, each in
the folder of its format: one that exists is never written again.
"""

import json
import random
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click

from neardup_db import Document, Index
from neardup_db.engine.lsm import merge_policy, scan, tail

FIXTURES = Path(__file__).parents[2] / "tests" / "format"
KINDS: dict[str, dict[str, Any]] = {
    "word": {},
    "char": {"unit": "char", "width": 4, "threshold": 0.7, "sketch_bins": 256},
    "byte": {"unit": "byte", "width": 8, "sketch_bins": 64, "sketch_bits": 8, "seed": 7},
    "feature": {"unit": "feature", "sketch_bins": 128, "sketch_bits": 4},
    "weighted": {"unit": "feature", "weighted": True},
    "exact": {"exact": True},
    "containment": {"containment": True},
    "altavista": {"preset": "altavista"},
    "bing": {"preset": "bing"},
    "fineweb": {"preset": "fineweb"},
    "compact": {"preset": "compact"},
    "parity": {"sketch_bits": 1, "sketch_bins": 128, "threshold": 0.95},
    "precise": {"preset": "precise"},
    "aliases": {"aliases": True},
}
FAMILIES = 8


def content(settings: dict[str, Any], number: int) -> Any:
    """Each family has three texts, which differ in their last word and so come as copies too."""
    chance = random.Random(number % FAMILIES)
    words = [f"é{chance.randrange(10**6)}" for _ in range(120)] + [f"end{number % 3}"]
    if settings.get("weighted"):
        return {word: 1 + place / 8 for place, word in enumerate(words)}
    return words if settings.get("unit") == "feature" else " ".join(words)


def document(settings: dict[str, Any], number: int) -> Document:
    id = number if number % 2 else f"https://example.org/ü/{number}"
    meta = {"n": number, "tags": ["ü", 1.5, None]} if number % 3 else None
    source = ("dump.jsonl", number) if number % 4 else (None, None)
    return Document(id, content(settings, number), meta, 1_700_000_000 + number, *source)


def has_every_state(index: Index) -> bool:
    """Whether there are several runs, a half-done merge, deletes inside a run, and a tail."""
    manifest = index._database.read(lambda snapshot: snapshot.manifest)
    return (
        len(manifest.runs) > 1
        and any(run.inputs and run.postings for run in manifest.runs)
        and any(run.stale for run in manifest.runs)
        and manifest.flushed < manifest.next_number
    )


def fill(index: Index, settings: dict[str, Any]) -> str:
    """Write until the index has every state, and give a cursor from part of the way."""
    index.add_many((document(settings, number) for number in range(12)), "first")
    cursor = index.pairs().cursor
    for number in range(12, 300):
        index.add_many([document(settings, number)], "second" if number % 5 else None)
        if number % 6 == 0:
            index.delete(document(settings, number - 9).id)
        if settings.get("aliases"):
            mirror = number + 1000 if number % 2 else f"https://mirror.example/ü/{number % 40}"
            index.add_if_new(mirror, content(settings, number), batch="mirrors", seen=number)
        if number > 30 and has_every_state(index):
            return cursor
    raise click.ClickException(f"No merge was left half done with {settings}")


def answers(index: Index, queries: list[Any], cursor: str) -> dict[str, Any]:
    """All that the index says, as JSON values."""
    searches = ["query", *["containing", "contained_in"] * index.settings.containment]
    found: dict[str, Any] = {
        name: [[[m.id, m.similarity] for m in getattr(index, name)(query)] for query in queries]
        for name in searches
    }
    for name, since in (("pairs", None), ("new pairs", cursor)):
        found[name] = sorted(([p.a, p.b, p.similarity] for p in index.pairs(since=since)), key=repr)
    found["documents"] = [
        [d.id, d.meta, d.batch, d.added.isoformat(), d.seen.isoformat(), d.source, d.row]
        for d in map(index.get, index)
        if d is not None
    ]
    found["clusters"] = [cluster.members for cluster in index.clusters()]
    found["batches"] = index.batches()
    if index.settings.aliases:
        found["aliases"] = [[id, index.aliases(id)] for id in index]
        found["turned away"] = [
            [a.id, a.duplicate_of, a.batch, a.seen.isoformat()]
            for a in index.turned_away(batch="mirrors")
        ]
    return found


def write_fixture(archive: Path, settings: dict[str, Any], scratch: Path) -> None:
    queries = [content(settings, number) for number in range(FAMILIES)]
    # With parts this small, a few dozen documents pass through every state of a large index.
    with (
        patch.object(tail, "MAX_POSTINGS", 100),
        patch.object(scan, "_BYTES_PER_POSTING", 0.05),
        patch.multiple(merge_policy, SMALLEST_STEP=60, CREDIT_PER_POSTING=1, _CREDIT_PER_COMMIT=5),
        Index(scratch / "index", **settings) as index,
    ):
        cursor = fill(index, settings)
        expected = {"settings": settings, "queries": queries, "cursor": cursor}
        expected["answers"] = answers(index, queries, cursor)
    (scratch / "expected.json").write_text(json.dumps(expected), "utf-8")
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(scratch.rglob("*")):
            if path.is_file() and path.name != "lock.mdb":
                entry = tarfile.TarInfo(path.relative_to(scratch).as_posix())
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    packed.addfile(entry, file)


@click.command(help=__doc__)
@click.option("--into", type=click.Path(path_type=Path), default=FIXTURES, help="Another folder.")
def main(into: Path) -> None:
    missing = [kind for kind in KINDS if not any(into.glob(f"v*/{kind}.tar.xz"))]
    if not missing:
        raise click.ClickException(f"{into} has every fixture, and they are never overwritten")
    with tempfile.TemporaryDirectory() as name:
        for kind in missing:
            scratch, archive = Path(name, kind), Path(name, f"{kind}.tar.xz")
            write_fixture(archive, KINDS[kind], scratch)
            with Index(scratch / "index", readonly=True) as index:
                folder = into / f"v{index.stats().format}"
            folder.mkdir(parents=True, exist_ok=True)
            click.echo(f"Wrote {shutil.copy(archive, folder)}")


if __name__ == "__main__":
    main()
