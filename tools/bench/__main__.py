"""Run the benchmarks: all of them, or the SECTIONS named. Linux only.

Needs the `bench` extra and the corpus from `python -m tools.bench.corpus`. Each section saves its
own Markdown, JSON and plot, so one can be run again alone; all.md joins the latest of each.
"""

import time
import traceback
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from tools.bench import build, commands, report, search, size
from tools.bench.accuracy import accuracy
from tools.bench.aliases import aliases
from tools.bench.containment import containment
from tools.bench.corpus import DEFAULT_FOLDER
from tools.bench.durable import durable
from tools.bench.families import families
from tools.bench.hard_cases import hard_cases
from tools.bench.tables import tables
from tools.bench.weighted import weighted
from tools.bench.workbench import Workbench

Section = Callable[[Workbench], report.Result]

TIMED: dict[str, Section] = {
    "build": build.corpus,
    "paragraphs": build.paragraphs,
    "cjk": build.cjk,
    "features": build.features,
    "query": search.single,
    "cold": search.cold,
    "bulk": search.bulk,
    "families": families,
    "aliases": aliases,
    "durable": durable,
    "startup": commands.startup,
    "dedupe": commands.dedupe,
    "tables": tables,
    "weighted": weighted,
    "hard-cases": hard_cases,
}
UNTIMED: dict[str, Section] = {
    "size": size.compacted,
    "churn": size.churn,
    "accuracy": accuracy,
    "containment": containment,
}
SECTIONS = TIMED | UNTIMED
GROUPS = {"timed": list(TIMED), "untimed": list(UNTIMED)}
POSITIVE = click.FloatRange(0, min_open=True)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("sections", nargs=-1, type=click.Choice([*SECTIONS, *GROUPS]))
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), default=DEFAULT_FOLDER)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=DEFAULT_FOLDER / "results",
    help="For results and scratch indexes; on a real disk, since syncs are timed.",
)
@click.option("--size", type=POSITIVE, default=1.0, help="Share of each input to use.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Interleaved runs.")
@click.option(
    "--slow-share",
    type=POSITIVE,
    default=0.05,
    help="Share of a build's input for the peers that need shingles made in Python.",
)
@click.option("--seeds", type=click.IntRange(1), default=8, help="Hash seeds for accuracy.")
@click.option(
    "--accuracy-file",
    "accuracy_files",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="JSON Lines with a `text` field, plain or gzipped, to measure accuracy on as well.",
)
def main(sections: tuple[str, ...], out: Path, **options: Any) -> None:
    names = [name for chosen in sections or SECTIONS for name in GROUPS.get(chosen, [chosen])]
    out.mkdir(parents=True, exist_ok=True)
    click.echo(report.machine() + "\n")
    failed = []
    with TemporaryDirectory(dir=out) as scratch:
        bench = Workbench(scratch=Path(scratch), **options)
        for name in names:
            start = time.perf_counter()
            for stale in out.glob(f"{name}.*"):
                stale.unlink()
            try:
                result = SECTIONS[name](bench)
            except Exception:  # One fault should not cost the rest of a long run.
                traceback.print_exc()
                failed.append(name)
                continue
            result.save(out, name, options)
            click.echo(result.markdown())
            click.echo(f"[{name}: {time.perf_counter() - start:.0f} s]\n", err=True)
    _join_saved(out)
    if failed:
        raise click.ClickException(f"These sections failed: {', '.join(failed)}")


def _join_saved(out: Path) -> None:
    saved = [name for name in SECTIONS if (out / f"{name}.json").exists()]
    targets = [target for name in saved for target in report.saved_targets(out / f"{name}.json")]
    parts = [report.machine() + "\n", report.markdown_table(report.targets_table(targets))]
    parts += [(out / f"{name}.md").read_text(encoding="utf-8") for name in saved]
    (out / "all.md").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
