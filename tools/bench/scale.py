"""Grow one index to many millions of generated documents, and measure it on the way. Linux only.

Results are saved after every step. The index is removed at the end, unless --keep is given.
"""

import json
import shutil
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import click

from tools.bench import generated
from tools.bench.corpus import DEFAULT_FOLDER
from tools.bench.measure import disk_bytes, run_watched
from tools.bench.report import OURS, Lines, Result, Table, Target
from tools.bench.scale_steps import (
    COLD_QUERIES,
    DOCUMENTS_PER_CALL,
    EARLY_COPY,
    WARM_QUERIES,
    Figures,
)

WHOLE_INDEX_STEPS = ("pairs", "clusters", "compact", "check")
BASELINE_SHARE = 50  # One million of fifty.
GROWN, COMPACTED = "as grown", "compacted"


@dataclass
class Growth:
    """The index under test, and all that has been measured of it so far."""

    path: Path
    documents: int = 0
    adds: list[Figures] = field(default_factory=list)
    queries: dict[str, Figures] = field(default_factory=dict)
    steps: dict[str, Figures] = field(default_factory=dict)

    def run(self, step: str, *numbers: int) -> Figures:
        run = run_watched(
            sys.executable, "-m", "tools.bench.scale_steps", step, self.path, *numbers
        )
        figures = {"seconds": run.seconds, "peak": run.peak_megabytes} | json.loads(run.output)
        click.echo(f"{step} {' '.join(f'{n:,}' for n in numbers)}: {figures}", err=True)
        return figures

    def grow_to(self, documents: int, tenth: int) -> None:
        figures = self.run("add", self.documents, documents)
        self.adds.append(figures | {"tenth": tenth, "added": documents - self.documents})
        self.documents = documents

    def measure_queries(self, state: str) -> None:
        self.queries[state] = self.run("query") | {"bytes": disk_bytes(self.path) / self.documents}

    def measure_cold_queries(self, state: str) -> None:
        self.queries[state]["cold"] = self.run("cold_query", self.documents)["cold"]

    def rates(self) -> list[float]:
        tenths = [[a for a in self.adds if a["tenth"] == tenth] for tenth in range(1, 11)]
        return [sum(a["added"] for a in t) / sum(a["seconds"] for a in t) for t in tenths if t]

    def result(self) -> Result:
        result = Result(raw=asdict(self))
        self._report_ingest(result)
        self._report_queries(result)
        self._report_steps(result)
        return result

    def _report_ingest(self, result: Result) -> None:
        rates = self.rates()
        rows = [[tenth, rate, rate / rates[0]] for tenth, rate in enumerate(rates, 1)]
        method = (
            f"{self.documents:,} texts of {generated.WORDS} random words with 10-byte ids, in "
            f"calls of {DOCUMENTS_PER_CALL:,}; making them is not timed. One in "
            f"{generated.PLANT_EVERY} is planted: it resembles a much earlier text at "
            f"{generated.PLANTED_SIMILARITY:.3f}."
        )
        result.tables.append(Table("Ingest", ["tenth", "documents/s", "÷ first"], rows, method))
        points = [(tenth * self.documents / len(rates) / 1e6, rate) for tenth, rate, _ in rows]
        result.plots.append(Lines("Ingest", "million documents", "documents/s", {OURS: points}))
        if len(rates) == 10:
            result.targets.append(Target("Last tenth ÷ first", rates[-1] / rates[0], "≥", 0.7))

    def _report_queries(self, result: Result) -> None:
        rows = []
        for state, late in self.queries.items():
            early = late["early"]
            for name, q in (("early copy", early), (state, late)):
                times = [q[key] * 1e6 if key in q else "" for key in ("first", "again", "cold")]
                rest = q["disk reads"], q["recall"], q.get("bytes", "")
                rows.append([name, q["documents"], q["runs"], *times, *rest])
            change = abs(late["recall"] - early["recall"])
            result.targets += [
                Target(f"Query, {state} ÷ early", late["first"] / early["first"], "≤", 3),
                Target(f"Change in planted recall, {state}", change, "≤", 0.01),
            ]
        columns = ["index", "documents", "runs", "first µs", "again µs", "cold µs"]
        columns += ["disk reads each", "recall", "bytes each"]
        method = (
            f"Medians of up to {WARM_QUERIES:,} planted texts in a new process, asked for the "
            "first time and again, in turns with an early copy of the index. Both files are first "
            f"loaded into the page cache. Cold: {COLD_QUERIES} queries, each after the index's "
            "files were dropped from it."
        )
        result.tables.append(Table("Queries and size", columns, rows, method))
        if late := self.queries.get(COMPACTED):
            result.targets.append(Target("Bytes per document", late["bytes"], "≤", 350))

    def _report_steps(self, result: Result) -> None:
        adding = {
            "seconds": sum(add["seconds"] for add in self.adds),
            "peak": max(add["peak"] for add in self.adds),
            "outcome": f"{self.documents:,} documents",
        }
        steps = {"add": adding} | self.steps
        rows = [[name, s["seconds"], s["peak"], s["outcome"]] for name, s in steps.items()]
        columns = ["step", "seconds", "peak private MB", "outcome"]
        method = "Anonymous memory of the process and its children; for add, the input included."
        result.tables.append(Table("Whole-index steps", columns, rows, method))
        result.targets += [Target(f"Private MB, {name}", mb, "<", 1000) for name, _, mb, _ in rows]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--documents", type=click.IntRange(10_000), default=50_000_000)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=DEFAULT_FOLDER / "results",
    help="For results and the index; allow 1 kB a document.",
)
@click.option("--skip", type=click.Choice(WHOLE_INDEX_STEPS), multiple=True, help="Omit a step.")
@click.option("--keep", is_flag=True, help="Leave the index on disk.")
def main(documents: int, out: Path, skip: tuple[str, ...], keep: bool) -> None:
    out.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix="scale-", dir=out))
    growth = Growth(scratch / "index")
    failed = []

    def save() -> None:
        growth.result().save(out, "scale", {"documents": documents})

    try:
        growth.grow_to(documents // BASELINE_SHARE, tenth=1)
        shutil.copytree(growth.path, scratch / EARLY_COPY)
        for tenth in range(1, 11):
            growth.grow_to(documents * tenth // 10, tenth)
            save()
        growth.measure_queries(GROWN)
        for step in WHOLE_INDEX_STEPS:
            save()
            if step in skip:
                continue
            try:
                growth.steps[step] = growth.run(step)
            except RuntimeError as error:  # The other steps can still use the index.
                click.echo(error, err=True)
                failed.append(step)
            if step == "compact" and step in growth.steps:
                growth.measure_queries(COMPACTED)
        save()
        growth.measure_cold_queries(next(reversed(growth.queries)))  # Last: it empties the cache.
        save()
    finally:
        if not keep:
            shutil.rmtree(scratch)
    click.echo(growth.result().markdown())
    if failed:
        raise click.ClickException(f"These steps failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
