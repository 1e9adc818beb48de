"""The kernel, which signs and scores in C or numpy: what it takes, and which one is used."""

from __future__ import annotations

import importlib
import os
from functools import cache
from typing import NamedTuple, Protocol, TypeAlias, cast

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
    avx2: bool
    symbols: bool
    accents: bool  # The C has no need of it: `unicode` holds the difference.
    ignored: bytes = b""  # the hashes that do not count, in order
    ignored_buckets: bytes = b""  # see ignoring.py

    @classmethod
    def of(cls, settings: Settings, avx2: bool) -> Spec:
        layout, unit = settings.layout, UNITS.index(settings.unit)
        supershingles = layout.supershingles * layout.groups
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
            slots=max(512, settings.sketch_bins, layout.samples * supershingles),
            keys=derive_keys(settings.seed, layout.samples * supershingles).astype("<u8").tobytes(),
            unicode=table_bytes(settings.symbols, settings.accents)
            if unit in (WORD, CHAR)
            else b"",
            avx2=avx2,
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


@cache
def available_kernels() -> tuple[str, ...]:
    """The kernels that run on this machine, fastest first."""
    try:
        native = importlib.import_module("neardup_db.signing._kernel")
    except ImportError:
        return ("numpy",)
    return ("avx2", "portable", "numpy") if native.supports_avx2() else ("portable", "numpy")


def kernel_name() -> str:
    """The kernel in use: "avx2", "portable" or "numpy". NEARDUP_DB_KERNEL chooses another."""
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
