"""The block codec in use: the C one, or else its twin."""

import os
from collections.abc import Callable

try:
    if os.environ.get("NEARDUP_DB_KERNEL") == "numpy":
        raise ImportError
    from neardup_db.store.codec import _blocks as codec
except ImportError:
    from neardup_db.store.codec import blocks_numpy as codec  # type: ignore[no-redef]

pack, unpack = codec.pack, codec.unpack
map_file, find, find_record = codec.map_file, codec.find, codec.find_record
read_page, vet_way = codec.read_page, codec.vet_way
merge, find_pairs = codec.merge, codec.find_pairs
distinct_numbers, unions = codec.distinct_numbers, codec.unions

# The passes of a single query have no twins: without them, callers use arrays.
score_buckets: Callable[..., bytearray] | None = getattr(codec, "score_buckets", None)
score_all: Callable[..., bytearray] | None = getattr(codec, "score_all", None)
read_holders: Callable[..., list[tuple[float, bytes, int]] | None] | None = getattr(
    codec, "read_holders", None
)
