"""The rate of signing on one core, for each C kernel that this machine runs.

Each figure is the best of some interleaved runs, by CPU time, on a sample of the corpus.
"""

import json
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from neardup_db.arrays import Ragged
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.signing.kernel import available_kernels
from tools.bench.corpus import DEFAULT_FOLDER

EVERY = 40


class Case(NamedTuple):
    """Contents to sign, and how many millions of bytes or features they are."""

    contents: Sequence[Any] | Ragged
    millions: float
    settings: dict[str, Any]


def read_sample(path: Path, every: int) -> list[str]:
    with path.open("rb") as lines:
        return [json.loads(line)["text"] for line in islice(lines, 0, None, every)]


def cases_of(folder: Path) -> dict[str, Case]:
    def of_texts(texts: list[str], *, utf8: bool = False, **settings: Any) -> Case:
        encoded = Ragged.of([text.encode() for text in texts])
        return Case(encoded if utf8 else texts, len(encoded.data) / 1e6, settings)

    pages, cjk = read_sample(folder / "corpus.jsonl", EVERY), read_sample(folder / "cjk.jsonl", 2)
    paragraphs = [line for page in pages for line in page.split("\n") if 100 <= len(line) <= 1000]
    strings = [
        list({" ".join(words[at : at + 5]): 0 for at in range(len(words))})
        for words in map(str.split, pages[::4])
    ]
    random, millions = np.random.default_rng(0), sum(map(len, strings)) / 1e6
    integers = [random.integers(2**64, size=len(each), dtype=np.uint64) for each in strings]
    return {
        "pages, MB/s": of_texts(pages),
        "pages as UTF-8, MB/s": of_texts(pages, utf8=True),
        'pages, "precise", MB/s': of_texts(pages, preset="precise"),
        "pages by characters, MB/s": of_texts(pages[::4], unit="char"),
        "paragraphs, MB/s": of_texts(paragraphs),
        "Chinese and Japanese, MB/s": of_texts(cjk),
        "lists of strings, million features/s": Case(strings, millions, {"unit": "feature"}),
        "uint64 arrays, million features/s": Case(integers, millions, {"unit": "feature"}),
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--corpus", type=Path, default=DEFAULT_FOLDER)
@click.option("--repeats", type=click.IntRange(1), default=15)
def main(corpus: Path, repeats: int) -> None:
    kernels = [name for name in available_kernels() if name != "numpy"]
    click.echo(f"| input | {' | '.join(kernels)} |\n|---{'|--:' * len(kernels)}|")
    for name, case in cases_of(corpus).items():
        signers = [Signer(Settings.create(**case.settings), kernel) for kernel in kernels]
        seconds = np.empty((repeats, len(signers)))
        for repeat, at in np.ndindex(seconds.shape):
            start = time.thread_time()
            signers[at].sign(case.contents, workers=1)
            seconds[repeat, at] = time.thread_time() - start
        rates = (f"{rate:,.0f}" for rate in case.millions / seconds.min(axis=0))
        click.echo(f"| {name} | {' | '.join(rates)} |")


if __name__ == "__main__":
    main()
