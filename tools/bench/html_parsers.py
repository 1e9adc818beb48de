"""Compare our HTML rules with Resiliparse's, on a folder of real pages.

    python -m tools.bench.html_parsers FOLDER [--pages 2000]

Each sampled page is set beside the next page of its folder. They share a template and little
else, so the lower their similarity, the more of the template was dropped.
"""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import click
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree
from selectolax.lexbor import LexborHTMLParser

from neardup_db.signing.html import Html
from tools.bench.html_rules import shingles

METHODS: dict[str, Callable[[str], object]] = {
    "selectolax, parse only": LexborHTMLParser,
    "Resiliparse, parse only": HTMLTree.parse,
    "ours, visible": lambda page: Html(page).text("visible"),
    "Resiliparse, visible": lambda page: extract_plain_text(page, alt_texts=False),
    "ours, main, rules 1": lambda page: Html(page).text(html_rules=1),
    "ours, main, rules 2": lambda page: Html(page).text(),
    "Resiliparse, main": lambda page: extract_plain_text(page, main_content=True, alt_texts=False),
}


def sample_pages(folder: Path, count: int) -> list[str]:
    """Pages 0 and 1 are neighbors in a folder, as are 2 and 3, and so on."""
    paths = sorted(path for path in folder.rglob("*.html") if path.is_file())
    pairs = [(a, b) for a, b in pairwise(paths) if a.parent == b.parent]
    chosen = random.Random(0).sample(pairs, min(count // 2, len(pairs)))
    return [path.read_text("utf-8", "replace") for pair in chosen for path in pair]


def describe(texts: list[str]) -> str:
    sets = [shingles(text) for text in texts]
    pairs = zip(sets[::2], sets[1::2], strict=True)
    similarity = statistics.mean(len(a & b) / max(len(a | b), 1) for a, b in pairs)
    return f"{sets.count(set()) / len(sets):.1%} | {similarity:.3f}"


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--pages", default=2000, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(folder: Path, pages: int, runs: int) -> None:
    sample = sample_pages(folder, pages)
    if not sample:
        raise click.UsageError(f"{folder} holds no two HTML pages side by side")
    megabytes = sum(len(page.encode()) for page in sample) / 1e6
    seconds: dict[str, list[float]] = {name: [] for name in METHODS}
    quality = dict.fromkeys(METHODS, " | ")
    for _ in range(runs):
        for name, method in METHODS.items():
            start = time.perf_counter()
            texts = [text for text in map(method, sample) if isinstance(text, str)]
            seconds[name].append(time.perf_counter() - start)
            if texts:
                quality[name] = describe(texts)
    click.echo(f"{len(sample):,} pages, {megabytes:.0f} MB, one core, median of {runs} runs\n")
    click.echo("| method | MB/s | pages left empty | similarity of neighbors |\n|---|---|---|---|")
    for name, times in seconds.items():
        click.echo(f"| {name} | {megabytes / statistics.median(times):.0f} | {quality[name]} |")


if __name__ == "__main__":
    main()
