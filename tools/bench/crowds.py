"""How many rows `dedupe` drops wrongly, in families of template pages and in real texts.

python -m tools.bench.crowds families
python -m tools.bench.crowds agreement .corpus/corpus.jsonl
python -m tools.bench.crowds growth
"""

import json
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click

import neardup_db
from neardup_db import Index
from neardup_db.results import Id

WIDTH = 5
COPY_SIMILARITY = 0.9
# The pages of each family, and the similarity of every pair of them.
FAMILIES = ((5000, 0.767), (20_000, 0.736), (5000, 0.85))


class Family(NamedTuple):
    """Pages that are one template and then words of their own."""

    template: str
    pages: list[str]
    similarity: float


def words(chance: random.Random, count: int) -> str:
    return " ".join(f"w{chance.getrandbits(40):x}" for _ in range(count))


def family(pages: int, similarity: float, shingles: int, seed: int) -> Family:
    """Each page has so many shingles. The similarity is the nearest that whole words allow."""
    chance, own = random.Random(seed), round(shingles * (1 - similarity) / (1 + similarity))
    template = words(chance, shingles - own + WIDTH - 1)
    texts = [f"{template} {words(chance, own)}" for _ in range(pages)]
    return Family(template, texts, (shingles - own) / (shingles + own))


def near_copy(page: str, chance: random.Random) -> str:
    """The page with another start or end, at a similarity of 0.9 or just above."""
    tokens = page.split()
    changed = int((len(tokens) - WIDTH + 1) * (1 - COPY_SIMILARITY) / (1 + COPY_SIMILARITY))
    start = chance.choice((0, len(tokens) - changed))
    tokens[start : start + changed] = words(chance, changed).split()
    return " ".join(tokens)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def written(path: Path, texts: list[str], first_id: int = 0) -> Path:
    with path.open("w") as file:
        rows = enumerate(texts, first_id)
        file.writelines(json.dumps({"id": id, "text": text}) + "\n" for id, text in rows)
    return path


def dropped_by_dedupe(folder: Path, source: Path, **settings: Any) -> set[Id]:
    """The ids that `dedupe` drops from this file, with the index in `folder`."""
    with scratch() as out:
        listing = out / "dropped.jsonl"
        neardup_db.dedupe(folder / "index", source, out / "kept", dropped=listing, **settings)
        return {json.loads(line)["id"] for line in listing.read_text().splitlines()}


def dropped_by_any_estimate(source: Path, seed: int) -> set[Id]:
    """The ids that would be dropped with no guard: for any estimate at the threshold."""
    with scratch() as folder, Index(folder / "index", seed=seed) as index:
        neardup_db.add_files(index, source)
        older: defaultdict[Id, list[Id]] = defaultdict(list)
        for pair in index.pairs():
            older[pair.b].append(pair.a)
        dropped: set[Id] = set()
        for id in index:
            if not dropped.issuperset(older.get(id, ())):
                dropped.add(id)
        return dropped


def show(*cells: object) -> None:
    click.echo("| " + " | ".join(map(str, cells)) + " |")


def head(*names: str) -> None:
    show(*names)
    show(*["---"] * len(names))


@click.group(help=__doc__)
def main() -> None: ...


@main.command()
@click.option("--seeds", default=3, help="How many families of each kind, each with its own seed.")
@click.option("--shingles", multiple=True, default=(100, 500, 2000), help="The length of a page.")
@click.option("--copies", default=1000, help="Near copies of kept pages, in a second run.")
@click.option("--scale", default=1.0, help="Multiply the number of pages by this.")
def families(seeds: int, shingles: tuple[int, ...], copies: int, scale: float) -> None:
    """Dedupe families at 0.8, and then near copies of their survivors."""
    head("pages", "shingles", "alike", "dropped, by seed", "copies dropped, by seed")
    for pages, similarity in FAMILIES:
        for length in shingles:
            count, shares, caught = round(pages * scale), [], []
            for seed in range(seeds):
                made, chance = family(count, similarity, length, seed), random.Random(-1 - seed)
                with scratch() as folder:
                    source = written(folder / "pages.jsonl", made.pages)
                    gone = dropped_by_dedupe(folder, source, seed=seed)
                    kept = [page for id, page in enumerate(made.pages) if id not in gone]
                    planted = [near_copy(page, chance) for page in chance.choices(kept, k=copies)]
                    source = written(folder / "copies.jsonl", planted, count)
                    caught.append(f"{len(dropped_by_dedupe(folder, source)) / copies:.1%}")
                shares.append(f"{len(gone) / count:.2%}")
            show(f"{count:,}", length, f"{made.similarity:.3f}", *map(", ".join, (shares, caught)))


@main.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=3, help="How many hash seeds to try.")
def agreement(source: Path, seeds: int) -> None:
    """Compare the drops from a file of `id` and `text` with those of `exact=True`."""
    with scratch() as folder:
        truth = dropped_by_dedupe(folder, source, exact=True)
    click.echo(f"exact=True drops {len(truth):,}.\n")
    head("seed", "rule", "dropped wrongly", "kept wrongly")
    for seed in range(seeds):
        with scratch() as folder:
            guarded = dropped_by_dedupe(folder, source, seed=seed)
        for rule, gone in ("dedupe", guarded), ("no guard", dropped_by_any_estimate(source, seed)):
            show(seed, rule, len(gone - truth), len(truth - gone))


@main.command()
@click.option("--pages", default=20_000, help="The size of the larger run.")
def growth(pages: int) -> None:
    """CPU time at two sizes. Linear work takes 4 times as long at the larger, quadratic 16."""
    made = family(pages, 0.736, 300, 0)
    # Enough pages for a crowd, and then one near miss, over and over.
    flood = [*made.pages[:100], *[near_copy(made.pages[0], random.Random(0))] * (pages - 100)]
    head("rows", f"CPU seconds for {pages // 4:,}", f"for {pages:,}", "dropped")
    cases: list[tuple[str, list[str], dict[str, Any]]] = [
        ("a family", made.pages, {}),
        ("the family, with `ignore`", made.pages, {"ignore": [made.template]}),
        ("copies of one of its pages", flood, {}),
    ]
    for name, texts, settings in cases:
        seconds = []
        for count in (pages // 4, pages):
            with scratch() as folder:
                source, start = written(folder / "pages.jsonl", texts[:count]), time.process_time()
                gone = dropped_by_dedupe(folder, source, **settings)
                seconds.append(f"{time.process_time() - start:.2f}")
        show(name, *seconds, f"{len(gone):,}")


if __name__ == "__main__":
    main()
