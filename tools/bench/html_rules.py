"""Score both versions of the HTML rules beside trafilatura, on real pages with known content.

    python -m tools.bench.html_rules FOLDER [--part tuning] [--no-peer]

FOLDER holds `typed.jsonl.xz`, rows of `id, type, html, main`, and `marked.tar.xz`, pages whose
`labels.json` lists passages that are content (`with`) and that are not (`without`). A third of
each, chosen by a hash of the id, was held out while rules 2 were written. Rates are in CPU time.
"""

import hashlib
import json
import lzma
import random
import re
import tarfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import turbohtml

from neardup_db import Html
from neardup_db.extras import require

Method = Callable[[str | bytes], str]
THRESHOLD = 0.8
PARTS = ("tuning", "held out")


def part_of(id: str) -> str:
    return PARTS[hashlib.sha256(id.encode()).digest()[0] % 3 == 0]


def shingles(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[at : at + 5]) for at in range(max(len(words) - 4, 1))} - {()}


def matches(a: str, b: str) -> bool:
    one, other = shingles(a), shingles(b)
    return bool(one) and len(one & other) >= THRESHOLD * len(one | other)


def is_lost(text: str, main: str) -> bool:
    """Whether under a tenth of the true text is left."""
    true = shingles(main)
    return 10 * len(true & shingles(text)) < len(true)


def template_of(markup: str, main: str) -> str | None:
    """The page without its main text, and with STORY where the longest piece of that stood."""
    tree = turbohtml.parse(markup)
    true = " ".join(re.findall(r"\w+", main.lower()))
    pieces = []
    for element in tree.select("body, body :not(script, style, template)"):
        for node in element:
            if isinstance(node, turbohtml.Text):
                words = re.findall(r"\w+", node.data.lower())
                if len(words) >= 3 and " ".join(words) in true:
                    pieces.append(node)
    longest = max(pieces, key=lambda node: len(node.data), default=None)
    if longest is None:
        return None
    for node in pieces:
        node.data = "\ue000STORY" if node is longest else ""
    return tree.html


def stories_in(method: Method, template: str, id: str) -> list[str]:
    """The texts of the template with each of two unrelated stories."""
    chance = random.Random(id)
    stories = (" ".join(f"w{chance.randrange(9999)}" for _ in range(200)) for _ in range(2))
    return [method(template.replace("\ue000STORY", story)) for story in stories]


def typed_outcomes(
    row: dict[str, str], template: str | None, text: str, method: Method | None
) -> Iterator[tuple[str, bool]]:
    yield f"{row['type']} pages that match their text", matches(text, row["main"])
    yield "main text lost", is_lost(text, row["main"])
    if not is_lost(row["visible"], row["main"]):
        yield "main text lost, of pages that show it", is_lost(text, row["main"])
    if template and method:
        one, other = stories_in(method, template, row["id"])
        yield "templates in which unrelated stories match", matches(one, other)
        yield "templates that lose the story", one == other != ""


def marked_outcomes(labels: dict[str, list[str]], text: str) -> Iterator[tuple[str, bool]]:
    text = " ".join(text.split())
    found = {side: [" ".join(it.split()) in text for it in labels[side]] for side in labels}
    yield from (("marked content kept", kept) for kept in found["with"])
    yield from (("marked clutter kept", kept) for kept in found["without"])
    if found["with"]:
        yield "marked pages with no content kept", not any(found["with"])


def marked_pages(archive: Path) -> Iterator[tuple[str, bytes, Any]]:
    with tarfile.open(archive) as packed:
        files = {it.name: file.read() for it in packed if (file := packed.extractfile(it))}
    for name, labels in json.loads(files["labels.json"]).items():
        yield name, files[name], labels


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--peer/--no-peer", default=True, help="Run trafilatura, which takes longest.")
def main(folder: Path, parts: tuple[str, ...], peer: bool) -> None:
    ours: dict[str, Method] = {
        "rules 1": lambda markup: Html(markup).text(html_rules=1),
        "rules 2": lambda markup: Html(markup).text(html_rules=2),
    }
    methods = dict(ours)
    if peer:
        extract = require("trafilatura", "bench", "This benchmark").extract
        methods["trafilatura"] = lambda markup: extract(markup, include_comments=False) or ""
    results: defaultdict[tuple[str, str, str], list[bool]] = defaultdict(list)
    seconds: defaultdict[str, float] = defaultdict(float)
    sizes: Counter[str] = Counter()
    with lzma.open(folder / "typed.jsonl.xz") as lines:
        for row in map(json.loads, lines):
            if (part := part_of(row["id"])) not in parts:
                continue
            template = template_of(row["html"], row["main"])
            row["visible"] = Html(row["html"]).text("visible")
            for name, method in methods.items():
                start = time.process_time()
                text = method(row["html"])
                seconds[name] += time.process_time() - start
                sizes[name] += len(row["html"].encode(errors="replace"))
                for label, outcome in typed_outcomes(row, template, text, ours.get(name)):
                    results[part, label, name].append(outcome)
    for id, data, labels in marked_pages(folder / "marked.tar.xz"):
        if (part := part_of(id)) in parts:
            for name, method in methods.items():
                for label, outcome in marked_outcomes(labels, method(data)):
                    results[part, label, name].append(outcome)
    for part in parts:
        click.echo(f"| {part} | of | {' | '.join(methods)} |\n|{'---|' * (len(methods) + 2)}")
        for label in sorted({label for at, label, _ in results if at == part}):
            columns = [results[part, label, name] for name in methods]
            cells = (f"{sum(it)} ({sum(it) / len(it):.1%})" if it else "" for it in columns)
            click.echo(f"| {label} | {len(columns[0])} | {' | '.join(cells)} |")
        click.echo()
    for name in methods:
        click.echo(f"{name}: {sizes[name] / seconds[name] / 1e6:.0f} MB/s")


if __name__ == "__main__":
    main()
