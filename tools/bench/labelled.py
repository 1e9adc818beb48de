"""Pair F1 on labelled duplicates: with the defaults, the preset "noisy", and after `tune`.

Each FILE is JSON Lines, which may be compressed, with `id`, `text` and `cluster`. Its groups are
split in two at random. `tune` sees one half, and real indexes are scored on the other.
"""

import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

from neardup_db import Index, tune
from neardup_db.sources import Reader, ReadOptions, Row, find_sources


def pair_f1(rows: list[Row], settings: dict[str, Any]) -> float:
    groups = {row.id: row.meta["cluster"] for row in rows}
    with tempfile.TemporaryDirectory() as folder, Index(Path(folder, "x"), **settings) as index:
        index.add_many((row.id, row.content) for row in rows)
        found = [groups[pair.a] == groups[pair.b] for pair in index.pairs()]
    duplicates = sum(size * (size - 1) // 2 for size in Counter(groups.values()).values())
    return 2 * sum(found) / (len(found) + duplicates)


def one_split(rows: list[Row], seed: int) -> tuple[float, ...]:
    groups = sorted({row.meta["cluster"] for row in rows})
    seen = set(random.Random(seed).sample(groups, len(groups) // 2))
    labels = {row.id: row.meta["cluster"] for row in rows if row.meta["cluster"] in seen}
    start = time.process_time()
    tuning = tune(((row.id, row.content) for row in rows), labels)
    seconds = time.process_time() - start
    unseen = [row for row in rows if row.id not in labels]
    scores = [pair_f1(unseen, each) for each in ({}, {"preset": "noisy"}, tuning.settings)]
    click.echo(f"  split {seed}: {scores[-1]:.3f} with {tuning.flags}", err=True)
    return *scores, tuning.f1, seconds


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--splits", default=5, show_default=True)
def main(files: tuple[Path, ...], splits: int) -> None:
    click.echo("| set | rows | defaults | noisy | tuned | as `tune` said | CPU s | worst split |")
    click.echo("|---|--:|--:|--:|--:|--:|--:|--:|")
    for file in files:
        rows = list(Reader(find_sources(file), ReadOptions(meta_fields=("cluster",))))
        columns = list(zip(*(one_split(rows, seed) for seed in range(splits)), strict=True))
        cells = " | ".join(
            f"{each:.3f}" for each in (*map(statistics.mean, columns), min(columns[2]))
        )
        click.echo(f"| {file.name.partition('.')[0]} | {len(rows):,} | {cells} |")


if __name__ == "__main__":
    main()
