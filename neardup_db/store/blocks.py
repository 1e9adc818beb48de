"""The block codec in use: the C one, or else its twin."""

import os

try:
    if os.environ.get("NEARDUP_DB_KERNEL") == "numpy":
        raise ImportError
    from neardup_db.store._blocks import find, find_pairs, map_file, merge, pack, unpack
except ImportError:
    from neardup_db.store.blocks_numpy import find, find_pairs, map_file, merge, pack, unpack

__all__ = ["find", "find_pairs", "map_file", "merge", "pack", "unpack"]
