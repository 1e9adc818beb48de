"""The 64-bit keys that a shuffle sends signatures by, one for each table."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neardup_db.errors import SettingsError
from neardup_db.jobs.distributed.shuffle.tables import Keys
from neardup_db.layout import Layout
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.signing.hashing import mix


class _WideLayout(Layout):
    @property
    def supershingle_bits(self) -> int:
        return 32


class KeySigner(Signer):
    """A signer whose keys collide just when an index's do; or if `wide`, never by chance."""

    def __init__(self, settings: Settings, wide: bool, *, samples: bool = False) -> None:
        if wide and settings.layout.agree < 2:
            raise SettingsError(
                f"Wide keys join two supershingles or more, and {settings.layout} has agree=1. "
                "Give a layout with agree=2."
            )
        layout = _WideLayout(*astuple(settings.layout)) if wide else settings.layout
        super().__init__(
            replace(settings, layout=layout, containment=settings.containment and samples)
        )
        self._wide = wide

    def keys(self, signatures: Signatures) -> Keys:
        """A row for each signature. `mix` spreads the bits, and keeps distinct keys distinct."""
        if not self._wide:
            return mix(self.record.keys(signatures).view(np.uint64))
        supershingles = self.record.field(signatures, "supershingles")
        keys = mix(np.arange(1, self.record.tables + 1, dtype=np.uint64))
        for members in np.array(self.settings.layout.combinations).T:
            keys = mix(keys ^ supershingles[:, members])
        return keys

    def recast(
        self, other: Signer, signatures: Signatures, supershingles: NDArray[Any]
    ) -> Signatures:
        """Signatures of a signer with keys of the other width, as ours with these supershingles."""
        records = np.zeros(len(signatures), self.record.dtype)
        for name in ("digest", "size", "sketch"):
            records[name] = other.record.field(signatures, name)
        # A narrow supershingle is the low half of a wide one.
        records["supershingles"] = supershingles
        return replace(signatures, records=records.view(np.uint8).reshape(-1, self.record.size))
