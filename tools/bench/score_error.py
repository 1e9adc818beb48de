"""Measure the bias and RMS error of scores on generated pairs of known similarity.

python -m tools.bench.score_error
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from neardup_db.settings import Settings
from neardup_db.signing import Signer

CASES: dict[str, dict[str, Any]] = {
    **{f"threshold {t}": {"threshold": t} for t in (0.2, 0.5, 0.7, 0.8, 0.9)},
    "compact": {"preset": "compact"},
    "threshold 0.8, 8 bits": {"sketch_bits": 8},
}
SIZES = (20, 200, 3000)


def generate_pairs(
    random: np.random.Generator, size: int, similarity: float, nested: bool, weighted: bool
) -> Iterator[tuple[Any, Any, float]]:
    """Pairs with their exact similarity. In a nested pair one side lies within the other."""
    while True:
        features = random.integers(2**62) + np.arange(size)
        if weighted:
            # Heavy-tailed weights at any scale, each lowered on one side by about the similarity.
            high = random.lognormal(0, 1.5, size) * 10 ** random.uniform(-6, 6)
            spread = min(similarity, 1 - similarity)
            low = high * (similarity + random.uniform(-spread, spread, size))
            swap = random.random(size) < (0 if nested else 0.5)
            sides = np.where(swap, low, high), np.where(swap, high, low)
            left, right = (dict(zip(features.tolist(), s.tolist(), strict=True)) for s in sides)
            yield left, right, low.sum() / high.sum()
        else:
            shared = min(round(similarity * size), size - 1)
            only_left = 0 if nested else (size - shared) // 2
            yield features[: only_left + shared], features[only_left:], shared / size


def score_errors(
    settings: Settings, size: int, similarity: float, nested: bool, count: int
) -> NDArray[np.float64]:
    random = np.random.default_rng([size, round(similarity * 1000), nested])
    pairs = generate_pairs(random, size, similarity, nested, settings.weighted)
    lefts, rights, exact = zip(*(next(pairs) for _ in range(count)), strict=True)
    signer, rows = Signer(settings), np.arange(count)
    return signer.score(signer.sign(lefts), rows, signer.sign(rights), rows) - np.array(exact)


def worst(settings: Settings, nested: bool, count: int) -> str:
    """The largest bias and RMS error over all sizes, from the threshold up."""
    similarities = np.linspace(settings.threshold, 1, 4, endpoint=False)
    errors = [score_errors(settings, n, s, nested, count) for n, s in product(SIZES, similarities)]
    bias = max((each.mean() for each in errors), key=abs)
    return f"{bias:+.4f} | {max(np.sqrt(np.mean(each**2)) for each in errors):.4f}"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pairs", default=1000, help="Pairs for each size and similarity.")
def main(pairs: int) -> None:
    click.echo("| Settings | Bins | Weighted | Bias | RMS | Bias, nested | RMS, nested |")
    click.echo("|---" * 7 + "|")
    for weighted, (name, given) in product((False, True), CASES.items()):
        settings = Settings.create(unit="feature", weighted=weighted, **given)
        figures = " | ".join(worst(settings, nested, pairs) for nested in (False, True))
        click.echo(
            f"| {name} | {settings.sketch_bins} | {'yes' if weighted else 'no'} | {figures} |"
        )


if __name__ == "__main__":
    main()
