"""Working arrays that may be larger than memory."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from neardup_db.store import faults

_LARGEST_IN_MEMORY = 32 << 20


def scratch(length: int, dtype: DTypeLike, near: Path) -> NDArray[Any]:
    """Zeros. A large array lives in a nameless file, so that the system can page it out."""
    if length * np.dtype(dtype).itemsize <= _LARGEST_IN_MEMORY:
        return np.zeros(length, dtype)
    import tempfile

    folder = near if os.access(near, os.W_OK) else None
    with faults.explained(near), tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=length))
