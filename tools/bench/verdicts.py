"""Durable verdicts a second on real pages: from one thread, from many, and in batches.

python -m tools.bench.verdicts --release PYTHON

PYTHON is an interpreter that has another version installed. It runs this file too, so only public
names are used. The two take turns at each case, on a new index each time.
"""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import neardup_db
from neardup_db import Html, Index

CRAWLERS = 64
ONE_THREAD = "add_if_new, one thread"

Pages = list[tuple[str, Any]]
# A case gets ready, and gives the work that is timed.
Case = Callable[[Index, Pages, ExitStack], Callable[[], object]]


def singly(call: str, *, stored: bool = False, suffix: str = "") -> Case:
    def case(index: Index, pages: Pages, stack: ExitStack) -> Callable[[], object]:
        if stored:
            index.add_many(pages)
        if call == "query":
            return lambda: [index.query(page) for _, page in pages]
        return lambda: [getattr(index, call)(id + suffix, page) for id, page in pages]

    return case


def on_threads(index: Index, pages: Pages, stack: ExitStack) -> Callable[[], object]:
    def crawl(first: int) -> object:
        return [index.add_if_new(*page) for page in pages[first::CRAWLERS]]

    pool = stack.enter_context(ThreadPoolExecutor(CRAWLERS))
    # The threads are started before the clock.
    list(pool.map(threading.Barrier(CRAWLERS).wait, [None] * CRAWLERS))
    return lambda: list(pool.map(crawl, range(CRAWLERS)))


def on_tasks(index: Index, pages: Pages, stack: ExitStack) -> Callable[[], object]:
    async def crawl(first: int) -> object:
        return [await shared.add_if_new(*page) for page in pages[first::CRAWLERS]]

    async def crawl_all() -> None:
        async with shared:
            await asyncio.gather(*map(crawl, range(CRAWLERS)))

    shared = neardup_db.AsyncIndex(index.path)
    return lambda: asyncio.run(crawl_all())


def through_pipe(*, waits: bool) -> Case:
    def case(index: Index, pages: Pages, stack: ExitStack) -> Callable[[], object]:
        is_html = isinstance(pages[0][1], Html)
        rows = ({"id": id, "text": page.markup if is_html else page} for id, page in pages)
        lines = [json.dumps(row).encode() + b"\n" for row in rows]
        command = ["-m", "neardup_db", "screen", str(index.path), "-q", *["--markup"] * is_html]
        child = stack.enter_context(
            subprocess.Popen(
                [sys.executable, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        requests, answers = child.stdin, child.stdout
        assert requests is not None and answers is not None

        def send(data: bytes) -> None:
            requests.write(data)
            requests.flush()

        def ask(line: bytes) -> bytes:
            send(line)
            return answers.readline()

        def ask_all() -> object:
            stack.enter_context(ThreadPoolExecutor(1)).submit(send, b"".join(lines))
            return [answers.readline() for _ in lines]

        ask(b'{"id": "start", "text": ""}\n')
        return (lambda: list(map(ask, lines))) if waits else ask_all

    return case


IN_EVERY_VERSION: dict[str, Case] = {
    ONE_THREAD: singly("add_if_new"),
    f"add_if_new, {CRAWLERS} threads": on_threads,
    "add_if_new of unchanged pages": singly("add_if_new", stored=True),
    "add_if_new of duplicates": singly("add_if_new", stored=True, suffix="?copy"),
    "add": singly("add"),
    "query": singly("query", stored=True),
}
CASES: dict[str, Case] = IN_EVERY_VERSION | {
    f"AsyncIndex, {CRAWLERS} tasks": on_tasks,
    "add_many_if_new": lambda index, pages, stack: lambda: index.add_many_if_new(pages),
    "screen, waiting for each answer": through_pipe(waits=True),
    "screen, sending ahead": through_pipe(waits=False),
}


def sample(corpus: Path, count: int, html: bool) -> Pages:
    chance = random.Random(0)
    if html:
        files = chance.sample(sorted((corpus / "html").rglob("*.html")), count)
        return [(str(file), Html(file.read_text("utf-8", "replace"))) for file in files]
    with (corpus / "corpus.jsonl").open("rb") as lines:
        rows = [json.loads(line) for line in lines if chance.random() < count / 50_000]
    rows = chance.sample([row for row in rows if len(row["text"]) > 200], count)
    return [(row["id"], row["text"]) for row in rows]


def answer_requests(pages: Pages, folder: Path) -> None:
    for name in sys.stdin:
        with ExitStack() as stack:
            index = stack.enter_context(
                Index(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            )
            work = CASES[name.strip()](index, pages, stack)
            start, cpu = time.perf_counter(), time.process_time()
            work()
            print(time.perf_counter() - start, time.process_time() - cpu, flush=True)


@click.command(help=__doc__)
@click.option("--release", metavar="PYTHON", help="Compare with the version that this has.")
@click.option("--corpus", type=Path, default=".corpus", help="From tools.bench.corpus.")
@click.option("--pages", "count", default=1280)
@click.option("--html", is_flag=True, help="Give the pages as markup, not as their text.")
@click.option("--rounds", default=5)
@click.option("--case", "names", multiple=True, type=click.Choice(list(CASES)), help="Only this.")
@click.option("--folder", type=Path, default=".", help="Where to put the indexes: on a real disk.")
@click.option("--serve", is_flag=True, hidden=True)
def main(
    release: str | None,
    corpus: Path,
    count: int,
    html: bool,
    rounds: int,
    names: tuple[str, ...],
    folder: Path,
    serve: bool,
) -> None:
    if serve:
        answer_requests(sample(corpus, count, html), folder)
        return
    commands = {"this": [sys.executable, "-m", "tools.bench.verdicts"]}
    commands |= {"release": [release, "-I", __file__]} if release else {}
    times: defaultdict[tuple[str, str], list[list[float]]] = defaultdict(list)
    with ExitStack() as stack:
        workers = {
            version: stack.enter_context(
                subprocess.Popen(
                    [*command, *sys.argv[1:], "--serve"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for version, command in commands.items()
        }
        for name in [*dict.fromkeys((ONE_THREAD, *(names or CASES)))] * rounds:
            for version, worker in workers.items():
                if version == "this" or name in IN_EVERY_VERSION:
                    assert worker.stdout is not None
                    print(name, file=worker.stdin, flush=True)
                    times[name, version].append([*map(float, worker.stdout.readline().split())])
    medians = {
        key: [*map(statistics.median, zip(*each, strict=True))] for key, each in times.items()
    }
    print(f"{'':42}{'a second':>10}{'× one':>8}{'µs':>8}{'CPU µs':>8}")
    for (name, version), (wall, cpu) in medians.items():
        gain, each = medians[ONE_THREAD, "this"][0] / wall, 1e6 / count
        rates = f"{count / wall:10,.0f}{gain:8.1f}{wall * each:8.0f}{cpu * each:8.0f}"
        print(f"{name:34}{version:8}{rates}")


if __name__ == "__main__":
    main()
