"""A scope: the documents whose metadata has given values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neardup_db.arguments import Spelling
from neardup_db.arrays import Mask
from neardup_db.engine.format import row_codec as codec
from neardup_db.errors import InputError, SettingsError
from neardup_db.store.rows import Rows


@dataclass(frozen=True, slots=True)
class Where:
    """A test of documents' metadata: it is a dict, and has each of some fields with its value."""

    #: Each field with the values that it may have, encoded. Scopes with the same are equal.
    encoded: bytes
    _wanted: list[tuple[Any, list[Any]]] = field(compare=False)

    @classmethod
    def of(cls, given: Mapping[Any, Any] | None) -> Where | None:
        """None if every document is in scope."""
        if given is not None and not isinstance(given, Mapping):
            raise SettingsError(
                f"where must be a dict of metadata fields and their values, not {given!r:.80}."
            )
        if not given:
            return None
        wanted = [
            (name, value.meanings() if isinstance(value, Spelling) else [value])
            for name, value in given.items()
        ]
        try:
            # Values are compared as they would come back from the index: a tuple as a list.
            encoded = codec.encode_meta(dict(wanted))
        except InputError as error:
            raise SettingsError(f"where holds what no metadata can. {error}") from error
        return cls(encoded, list(codec.decode_meta(encoded).items()))

    def mask(self, documents: Rows) -> Mask:
        """Which of these documents are in scope."""
        metas = codec.split(documents)[1]
        accepted = {meta: self.accepts(meta) for meta in set(metas)}
        return np.fromiter(map(accepted.__getitem__, metas), bool, len(metas))

    def accepts(self, encoded_meta: bytes) -> bool:
        meta = codec.decode_meta(encoded_meta)
        return isinstance(meta, dict) and all(
            name in meta and any(_equal(meta[name], value) for value in values)
            for name, values in self._wanted
        )


def _equal(one: Any, other: Any) -> bool:
    """As in Python, but a boolean is no number."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
