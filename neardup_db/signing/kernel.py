"""The kernel, which signs and scores in C or numpy: what it takes, and which one is used."""

from __future__ import annotations

import importlib
import os
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Ragged, Scores
from neardup_db.errors import SettingsError
from neardup_db.settings import UNITS, Settings
from neardup_db.signing.hashing import derive_keys
from neardup_db.signing.unicode import table_bytes

WORD, CHAR, BYTE, FEATURE = range(4)
MAX_LENGTH = 2**30
"""The most characters, bytes or features in one document."""
ALL_IGNORED = 1
"""The digest in the otherwise empty record of a document that `ignore` left with nothing."""
# What follows a word and an item in the text of runs.py, and the BREAKs that it starts with.
GAP, BREAK, TEXT_MARGIN = b"\0", b"\1", 8
PASSAGE = np.dtype([("start", "u4"), ("end", "u4"), ("words", "u4"), ("words_in_text", "u4")])
"""Where in that text a passage is, how long, and the length of the text that shares it."""


class Hashed(NamedTuple):
    """Features as 64-bit hashes, with their positive weights (empty for all 1)."""

    hashes: bytes = b""
    weights: bytes = b""


Item: TypeAlias = str | bytes | Hashed
"""What a kernel signs. The C kernel also takes the usual containers of features, or declines."""
Rows: TypeAlias = tuple[bytes, bytes] | None
"""The data and offsets of a `Ragged`."""
Bytes: TypeAlias = NDArray[np.uint8]
Side: TypeAlias = tuple[Ints, Bytes, Bytes, Ints]
"""One side of the pairs to score: its rows, the records, and the features' data and offsets."""


class Spec(NamedTuple):
    """Settings in the form that a kernel takes. native/module.c reads them by position."""

    unit: int
    width: int
    weighted: bool
    exact: bool
    modulus: int  # 0 without containment
    samples: int  # in one supershingle
    supershingles: int  # in all groups
    supershingle_bytes: int
    bins: int
    bits: int
    slots: int
    keys: bytes
    unicode: bytes
    kernel: str
    symbols: bool
    accents: bool  # The C has no need of it: `unicode` holds the difference.
    ignored: bytes = b""  # the hashes that do not count, in order
    ignored_buckets: bytes = b""  # see ignoring.py

    @classmethod
    def of(cls, settings: Settings, kernel: str) -> Spec:
        layout, unit = settings.layout, UNITS.index(settings.unit)
        supershingles = layout.supershingles * layout.groups
        minimum_bins = settings.sketch_bins if settings.sketch_bits > 1 else 0
        return cls(
            unit=unit,
            width=settings.width,
            weighted=settings.weighted,
            exact=settings.exact,
            modulus=settings.containment_modulus if settings.containment else 0,
            samples=layout.samples,
            supershingles=supershingles,
            supershingle_bytes=layout.supershingle_bits // 8,
            bins=settings.sketch_bins,
            bits=settings.sketch_bits,
            slots=max(512, minimum_bins, layout.samples * supershingles),
            keys=derive_keys(settings.seed, layout.samples * supershingles).astype("<u8").tobytes(),
            unicode=table_bytes(settings.symbols, settings.accents)
            if unit in (WORD, CHAR)
            else b"",
            kernel=kernel,
            symbols=settings.symbols,
            accents=settings.accents,
        )

    @property
    def record(self) -> np.dtype[np.void]:
        return np.dtype(
            [
                ("digest", "<u8"),
                ("size", "<f4"),
                ("supershingles", f"<u{self.supershingle_bytes}", (self.supershingles,)),
                ("sketch", "u1", (self.bins * self.bits // 8,)),
            ]
        )


class Kernel(Protocol):
    """What the C module and its numpy twin both provide."""

    def sign(
        self, spec: Spec, items: tuple[Item, ...] | Ragged, records: Bytes, workers: int, /
    ) -> tuple[Rows, Rows] | int:
        """Fill `records`, and give the features and samples; or the place of a declined item."""

    def hash_features(self, spec: Spec, features: list[object], /) -> bytes:
        """One hash for each feature. A TypeError means that one does not suit the unit."""

    def hash_text(self, spec: Spec, text: str, /) -> bytes:
        """One hash for each word or character shingle, in order, whether ignored or not."""

    def score(self, spec: Spec, left: Side, right: Side, out: Scores, /) -> None:
        """Fill `out` with the similarity of each left row and right row."""

    def scorer(self, spec: Spec, /) -> object | None:
        """The capsule of native/scorer.h, if there is C and records are enough to score."""

    def cut_words(
        self, spec: Spec, texts: tuple[str, ...] | Ragged, records: Bytes, workers: int, /
    ) -> tuple[bytes, bytes] | int:
        """Count each text's words in `records`, and give the words; or a declined text's place."""

    def index_runs(
        self, spec: Spec, text: bytes, lengths: Ints, first_counted: int, /
    ) -> tuple[Any, bytes, bytes]:
        """A table of the runs, their places, and pairs of a run and an item that repeats it."""

    def find_runs(
        self,
        spec: Spec,
        texts: tuple[str, ...] | Ragged,
        records: Bytes,
        workers: int,
        table: Any,
        /,
    ) -> tuple[bytes, bytes] | int:
        """Put a `PASSAGE` in `records` for each text, and give its runs, as `cut_words` does."""


@cache
def available_kernels() -> tuple[str, ...]:
    """The kernels that run on this machine, fastest first."""
    try:
        native = importlib.import_module("neardup_db.signing._kernel")
    except ImportError:
        return ("numpy",)
    return (*native.kernels(), "numpy")


def kernel_name() -> str:
    """The kernel in use: "avx512", "avx2", "neon", "portable" or "numpy".

    It is the fastest that runs here, unless NEARDUP_DB_KERNEL names another.
    """
    available = available_kernels()
    name = os.environ.get("NEARDUP_DB_KERNEL") or available[0]
    if name not in available:
        raise SettingsError(
            f"NEARDUP_DB_KERNEL is {name!r}, but this installation has only {', '.join(available)}"
        )
    return name


def load_kernel(name: str) -> Kernel:
    module = "twin" if name == "numpy" else "_kernel"
    return cast(Kernel, importlib.import_module(f"neardup_db.signing.{module}"))
