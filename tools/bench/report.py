"""Results as Markdown, JSON and plots."""

import json
import operator
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

OURS = "neardup-db"
PEER_PACKAGES = ("gaoya", "pylance", "rensa", "FastSketchLSH", "datasketch")
RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, ">": operator.gt}
OUR_COLOUR, PEER_COLOUR = "#1f6fb2", "#a5adb5"

Cell = str | int | float


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    method: str = ""


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    relation: str
    bound: float

    def row(self) -> list[Cell]:
        met = RELATIONS[self.relation](self.measured, self.bound)
        goal = f"{self.relation} {self.bound:,g}"
        return [self.name, self.measured, goal, "met" if met else "MISSED"]


@dataclass(frozen=True)
class Bars:
    title: str
    unit: str
    values: dict[str, float]

    def draw(self, axes: Any) -> None:
        colours = [OUR_COLOUR if name.startswith(OURS) else PEER_COLOUR for name in self.values]
        bars = axes.barh(list(self.values), list(self.values.values()), color=colours)
        axes.bar_label(bars, [format_cell(value) for value in self.values.values()], padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set(title=self.title, xlabel=self.unit)


@dataclass(frozen=True)
class Lines:
    title: str
    x_label: str
    y_label: str
    points: dict[str, list[tuple[float, float]]]

    def draw(self, axes: Any) -> None:
        for name, points in self.points.items():
            axes.plot(*zip(*points, strict=True), marker=".", label=name)
        if len(self.points) > 1:
            axes.legend(frameon=False)
        axes.margins(y=0.3)
        axes.set(title=self.title, xlabel=self.x_label, ylabel=self.y_label, ylim=(0, None))


@dataclass
class Result:
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    plots: list[Bars | Lines] = field(default_factory=list)
    raw: dict[str, Any] = field(default_factory=dict)

    def markdown(self) -> str:
        tables = [*self.tables, targets_table(self.targets)] if self.targets else self.tables
        return "\n".join(map(markdown_table, tables))

    def save(self, folder: Path, name: str, options: dict[str, Any]) -> None:
        """Write NAME.json, NAME.md and, if there are plots, NAME.png."""
        record = {"machine": machine(), "options": options, **asdict(self)}
        (folder / f"{name}.json").write_text(json.dumps(record, default=str), encoding="utf-8")
        (folder / f"{name}.md").write_text(self.markdown(), encoding="utf-8")
        if self.plots:
            draw(self.plots, folder / f"{name}.png")


def format_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int) or abs(cell) >= 100:
        return f"{cell:,.0f}"
    return f"{cell:.4f}" if abs(cell) < 1 else f"{cell:#.3g}".rstrip(".")


def markdown_table(table: Table) -> str:
    rows = [table.columns, ["---"] * len(table.columns), *table.rows]
    body = "".join(f"| {' | '.join(map(format_cell, row))} |\n" for row in rows)
    return f"### {table.title}\n\n{body}" + (f"\n{table.method}\n" if table.method else "")


def targets_table(targets: Sequence[Target]) -> Table:
    return Table("Targets", ["figure", "measured", "target", "result"], [t.row() for t in targets])


def saved_targets(path: Path) -> list[Target]:
    return [Target(**target) for target in json.loads(path.read_text(encoding="utf-8"))["targets"]]


def draw(plots: Sequence[Bars | Lines], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(7.5, 2.3 * len(plots)), dpi=90, layout="constrained")
        for plot, axes in zip(plots, figure.subplots(len(plots), squeeze=False).flat, strict=True):
            plot.draw(axes)
        figure.savefig(path)


def machine() -> str:
    cpu_lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in cpu_lines if line.startswith("model name"))
    peers = ", ".join(f"{name} {metadata.version(name)}" for name in PEER_PACKAGES)
    return (
        f"{next(models, platform.machine())}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Python {platform.python_version()}; {peers}"
    )
