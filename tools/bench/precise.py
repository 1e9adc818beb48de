"""The preset "precise" beside the defaults, in real indexes: error, F1 and bytes on disk.

Each FILE is JSON Lines with a `text` field, plain or gzipped. Figures are means over hash seeds,
against exact Jaccard, without exact repeats, and with the layout's misses counted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from neardup_db import Index
from neardup_db.signing import Signer
from tools.bench import oracle
from tools.bench.measure import disk_bytes
from tools.bench.oracle import Pair
from tools.bench.workbench import generated_documents, read_texts, sample

SKETCHES: dict[str, dict[str, Any]] = {
    "defaults": {},
    '`"precise"`': {"preset": "precise"},
    '`"precise"`, `sketch_bins=512`': {"preset": "precise", "sketch_bins": 512},
}
THRESHOLD, HIGHEST = 0.8, 0.95


@contextmanager
def scratch_index(**settings: Any) -> Iterator[Index]:
    with TemporaryDirectory() as folder, Index(Path(folder, "index"), **settings) as index:
        yield index


def accuracy(texts: list[str], truth: dict[Pair, float], **settings: Any) -> tuple[float, float]:
    """The F1 of the reported pairs, and the mean squared error of all from 0.8 to 0.95."""
    with scratch_index(**settings) as index:
        index.add_many(enumerate(texts))
        reported, signer = {(pair.a, pair.b) for pair in index.pairs()}, Signer(index.settings)
    near = {pair: similarity for pair, similarity in truth.items() if similarity <= HIGHEST}
    signed, (i, j) = signer.sign(texts), np.array(list(near)).T
    errors = signer.score(signed, i, signed, j) - np.array(list(near.values()))
    return 2 * len(reported & truth.keys()) / (len(reported) + len(truth)), np.mean(errors**2)


def bytes_per_document(count: int, **settings: Any) -> float:
    with scratch_index(**settings) as index:
        index.add_many(generated_documents(0, count))
        index.compact()
        return disk_bytes(index.path) / len(index)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", type=click.IntRange(1), default=20)
@click.option("--most", type=click.IntRange(2), default=5000, help="Texts to sample from a file.")
@click.option("--documents", type=click.IntRange(1), default=200_000, help="For the size.")
def main(files: tuple[Path, ...], seeds: int, most: int, documents: int) -> None:
    click.echo(
        "| texts | pairs | sketch | F1 | RMS error | of the default's |\n" + "|---" * 6 + "|"
    )
    for path in files:
        texts = read_texts(path)
        distinct = {
            frozenset(oracle.shingle_counts(t)): t for t in sample(texts, min(most, len(texts)))
        }
        distinct.pop(frozenset(), None)
        texts, pairs = list(distinct.values()), oracle.similar_pairs(distinct, THRESHOLD)
        errors = []
        for name, settings in SKETCHES.items():
            runs = [accuracy(texts, pairs, seed=seed + 1, **settings) for seed in range(seeds)]
            f1, squared = np.mean(runs, axis=0)
            errors.append(squared**0.5)
            figures = f"{f1:.3f} | {errors[-1]:.4f} | {errors[-1] / errors[0]:.2f}"
            click.echo(f"| {path.name} | {len(pairs):,} | {name} | {figures} |")
    click.echo("\n| sketch | bytes a document, compacted |\n|---|---|")
    for name, settings in SKETCHES.items():
        click.echo(f"| {name} | {bytes_per_document(documents, **settings):.0f} |")


if __name__ == "__main__":
    main()
