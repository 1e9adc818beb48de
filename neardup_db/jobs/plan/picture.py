"""A plan's curves as a picture."""

import os
from collections.abc import Callable
from pathlib import Path

from neardup_db.errors import SettingsError, StorageError
from neardup_db.extras import require

Curve = Callable[[float], float]

FORMATS = (".png", ".svg", ".pdf")


def check_picture(path: str | os.PathLike[str]) -> None:
    """Raise now what `draw` would, before any time goes into a plan."""
    if Path(path).suffix.lower() not in FORMATS:
        raise SettingsError(f"The name of a picture ends in {', '.join(FORMATS)}; not so {path}.")
    require("matplotlib", "plot", "Drawing a plan")


def draw(
    path: str | os.PathLike[str], title: str, threshold: float, candidate: Curve, reported: Curve
) -> None:
    check_picture(path)
    # A bare Figure needs no display, and leaves pyplot's state to the caller.
    figure = require("matplotlib.figure", "plot", "Drawing a plan").Figure(
        figsize=(8, 4.5), dpi=120, layout="constrained"
    )
    axes = figure.subplots()
    similarities = [step / 1000 for step in range(1001)]
    for chance, color, label in (
        (candidate, "#9aa4af", "becomes a candidate"),
        (reported, "#1f6feb", "is reported"),
    ):
        percents = [100 * chance(similarity) for similarity in similarities]
        axes.plot(similarities, percents, color=color, linewidth=2, label=label, clip_on=False)
    axes.axvline(
        threshold, color="black", linewidth=1, linestyle=":", label=f"threshold {threshold:g}"
    )
    axes.set(xlim=(0, 1), ylim=(0, 100), xlabel="Exact similarity of a pair", ylabel="Chance (%)")
    axes.set_xticks([step / 10 for step in range(11)])
    axes.set_title(title, fontsize=10, pad=12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    axes.legend(frameon=False, loc="upper left" if threshold > 0.5 else "lower right")
    try:
        figure.savefig(path)
    except OSError as error:
        raise StorageError(f"Cannot write the picture to {path}: {error.strerror}.") from error
