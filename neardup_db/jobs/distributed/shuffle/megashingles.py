"""The 64-bit keys that a shuffle sends signatures by, one for each table."""

from dataclasses import astuple, replace

import numpy as np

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

    def __init__(self, settings: Settings, wide: bool) -> None:
        if wide and settings.layout.agree < 2:
            raise SettingsError(
                f"Wide keys join two supershingles or more, and {settings.layout} has agree=1. "
                "Give a layout with agree=2."
            )
        layout = _WideLayout(*astuple(settings.layout)) if wide else settings.layout
        super().__init__(replace(settings, layout=layout, containment=False))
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
