"""The options, inputs and ready-built indexes that the sections share."""

import gc
import json
import random
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from gzip import open as open_gzip
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from neardup_db import Index
from tools.bench import generated, peers

T = TypeVar("T")

MIN_CHARACTERS = 200


def read_texts(path: Path) -> list[str]:
    opener = open_gzip if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def sample(items: Sequence[T], count: int) -> list[T]:
    """The same random choice in every run, in the items' own order."""
    chosen = random.Random(0).sample(range(len(items)), min(count, len(items)))
    return [items[position] for position in sorted(chosen)]


def megabytes(texts: Sequence[str]) -> float:
    return sum(len(text.encode()) for text in texts) / 1e6


def with_ids(texts: Sequence[T]) -> list[tuple[str, T]]:
    return list(zip(generated.ids(np.arange(len(texts))), texts, strict=True))


def generated_documents(start: int, stop: int) -> list[tuple[str, str]]:
    numbers = np.arange(start, stop)
    return list(zip(generated.ids(numbers), generated.distinct_texts(numbers), strict=True))


@dataclass
class Workbench:
    corpus: Path
    scratch: Path
    size: float
    repeats: int
    slow_share: float
    seeds: int
    accuracy_files: Sequence[Path]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.size))

    def slow_part(self, items: Sequence[T]) -> list[T]:
        """The share of an input that the slowest peers get."""
        return sample(items, max(1, round(len(items) * self.slow_share)))

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)

    @contextmanager
    def new_index(self, **settings: Any) -> Iterator[tuple[Index, Path]]:
        with self.folder() as folder, Index(folder / "index", **settings) as index:
            yield index, folder / "index"

    @cached_property
    def whole_corpus(self) -> list[str]:
        texts = read_texts(self.corpus / "corpus.jsonl")
        gc.freeze()  # Nobody's timing should include collector passes over the imports.
        return texts

    @cached_property
    def all_texts(self) -> list[str]:
        return sample(self.whole_corpus, self.scaled(len(self.whole_corpus)))

    @cached_property
    def texts(self) -> list[str]:
        return [text for text in self.all_texts if len(text) > MIN_CHARACTERS]

    @cached_property
    def paragraphs(self) -> list[str]:
        """The whole corpus's distinct paragraphs of 100 to 1,000 characters."""
        lines = (line for text in self.whole_corpus for line in text.split("\n"))
        return list(dict.fromkeys(line for line in lines if 100 <= len(line) <= 1000))

    @cached_property
    def compacted_path(self) -> Path:
        path = self.scratch / "compacted"
        shutil.rmtree(path, ignore_errors=True)
        with Index(path) as index:
            index.add_many(with_ids(self.texts))
            index.compact()
        return path

    @cached_property
    def gaoya_index(self) -> Any:
        return peers.gaoya_index(self.texts)
