"""Measure how often generated pairs become candidates, beside `Layout.probability`.

python -m tools.bench.candidate_curves --plot docs/images/candidate-curves.png
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from neardup_db.layout import Layout
from neardup_db.settings import PRESETS, Settings
from neardup_db.signing import Signatures, Signer

SCHEMES = {
    "default": Settings.create(unit="feature"),
    **{name: Settings.create(unit="feature", preset=name) for name in PRESETS},
    "banding 20 x 5": Settings.create(unit="feature", layout=Layout(5, 20, 1)),
}
SIZES = (5, 20, 100, 1_000, 10_000, 100_000)
SIMILARITIES = (0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
PAIRS_AT_ONCE = 1000


def generate_pairs(union: int, shared: int, count: int, start: int) -> Iterator[NDArray[np.int64]]:
    """Both sides of each pair in turn. Consecutive integers are the least random of inputs."""
    only_left = (union - shared) // 2
    for first in range(start, start + count * union, union):
        numbers = np.arange(first, first + union)
        yield numbers[: only_left + shared]
        yield numbers[only_left:]


def are_candidates(signer: Signer, signed: Signatures) -> NDArray[np.bool_]:
    """Whether rows 2k and 2k + 1 share a megashingle."""
    supershingles = signed.records.view(signer.record.dtype)[:, 0]["supershingles"]
    equal = supershingles[::2] == supershingles[1::2]
    return equal[:, signer.settings.layout.combinations].all(axis=2).any(axis=1)


def candidate_rate(settings: Settings, union: int, shared: int, pairs: int) -> float:
    signer, found = Signer(settings), 0
    step = max(1, min(PAIRS_AT_ONCE, 2_000_000 // union))
    for done in range(0, pairs, step):
        start = (shared << 40) + done * union
        signed = signer.sign(list(generate_pairs(union, shared, min(step, pairs - done), start)))
        found += int(are_candidates(signer, signed).sum())
    return found / pairs


def measure(settings: Settings, union: int, pairs: int) -> dict[float, float]:
    """The candidate rate at each similarity that a union of this size can have."""
    counts = sorted({round(similarity * union) for similarity in SIMILARITIES} - {union})
    return {shared / union: candidate_rate(settings, union, shared, pairs) for shared in counts}


def draw(rates: dict[str, dict[int, dict[float, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.6), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True).flatten()
    grid = np.linspace(0.35, 1, 200)
    for panel, (name, by_size) in zip(panels, rates.items(), strict=True):
        curve = [SCHEMES[name].layout.probability(similarity) for similarity in grid]
        panel.plot(grid, curve, color="0.4", linewidth=1, label="Layout.probability")
        for marker, (union, points) in zip("os^Dx+", by_size.items(), strict=True):
            label = f"{union:,} features"
            panel.plot(points.keys(), points.values(), marker, fillstyle="none", label=label)
        panel.set_title(name)
        panel.grid(alpha=0.25)
    figure.supxlabel("Similarity")
    figure.supylabel("Share of pairs that become candidates")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--pairs", default=10_000, help="Pairs at each point.")
@click.option("--features", default=2 * 10**8, help="Fewer pairs where they would have more.")
@click.option("--plot", type=click.Path(path_type=Path), help="Write a picture here.")
def main(pairs: int, features: int, plot: Path | None) -> None:
    counts = {union: max(1, min(pairs, features // union)) for union in SIZES}
    click.echo("The largest gap between the measured rate and the curve:\n")
    click.echo("| Features | " + " | ".join(f"{union:,}" for union in SIZES) + " |")
    click.echo("|---" * (len(SIZES) + 1) + "|")
    click.echo("| pairs at each point | " + " | ".join(f"{n:,}" for n in counts.values()) + " |")
    rates = {}
    for name, settings in SCHEMES.items():
        rates[name] = {union: measure(settings, union, count) for union, count in counts.items()}
        gaps = (
            max(abs(rate - settings.layout.probability(at)) for at, rate in points.items())
            for points in rates[name].values()
        )
        click.echo(f"| {name} | " + " | ".join(f"{gap:.3f}" for gap in gaps) + " |")
    if plot:
        draw(rates, plot)


if __name__ == "__main__":
    main()
