"""The rate of `decontaminate` beside that of `add`, on the corpus, from process start to exit.

The reference is made of passages of the corpus. Most have their words shuffled, so that they look
like its text but hit next to nothing. The rest are leaks.
"""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from tools.bench.corpus import DEFAULT_FOLDER
from tools.bench.measure import NEARDUP_DB, Run, interleave, run_watched

LEAKS = 200
SHORTEST, LONGEST = 6, 100


def write_reference(corpus: Path, path: Path, items: int) -> int:
    """Gives the number of words."""
    chance, total = random.Random(0), 0
    with corpus.open("rb") as lines:
        sample = [json.loads(line)["text"].split() for line in lines if chance.random() < 0.05]
    sample = [words for words in sample if len(words) > LONGEST]
    with path.open("w") as out:
        for number in range(items):
            words, length = chance.choice(sample), chance.randint(SHORTEST, LONGEST)
            start = chance.randrange(len(words) - length)
            passage = words[start : start + length]
            if number >= LEAKS:
                chance.shuffle(passage)
            total += length
            out.write(json.dumps({"id": number, "text": " ".join(passage)}) + "\n")
    return total


def in_scratch(parent: Path, arguments: Callable[[str], list[object]]) -> Run:
    with TemporaryDirectory(dir=parent) as folder:
        return run_watched(*NEARDUP_DB, *arguments(f"{folder}/new"))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--corpus", type=Path, default=DEFAULT_FOLDER / "corpus.jsonl")
@click.option("--items", type=click.IntRange(1), multiple=True, default=[20_000, 200_000])
@click.option("--repeats", type=click.IntRange(1), default=3, help="Interleaved runs.")
def main(corpus: Path, items: tuple[int, ...], repeats: int) -> None:
    def decontaminate(reference: Path, more: list[str], out: str) -> list[object]:
        written = [] if more == ["count"] else ["--out", out, *more]
        return ["decontaminate", corpus, "--against", reference, *written]

    with TemporaryDirectory(dir=corpus.parent) as name:
        folder = Path(name)
        jobs: dict[str, Callable[[str], list[object]]] = {"`add`": lambda new: ["add", new, corpus]}
        for count in items:
            words = write_reference(corpus, reference := folder / f"{count}.jsonl", count)
            jobs[f"{count:,} items of {words:,} words"] = partial(decontaminate, reference, [])
            if count == items[0]:
                jobs["the same, with no `--out`"] = partial(decontaminate, reference, ["count"])
                whole = partial(decontaminate, reference, ["--threshold", "0.8"])
                jobs["the same, with `--threshold 0.8`"] = whole
        runs = interleave({k: partial(in_scratch, folder, job) for k, job in jobs.items()}, repeats)
    megabytes = corpus.stat().st_size / 1e6
    rates = {job: megabytes / median(run.seconds for run in own) for job, own in runs.items()}
    click.echo("| job | MB/s | of `add`'s | peak private MB |\n|---|---|---|---|")
    for job, rate in rates.items():
        peak = max(run.peak_megabytes for run in runs[job])
        click.echo(f"| {job} | {rate:.0f} | {rate / rates['`add`']:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
