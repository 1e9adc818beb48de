"""Lets a forked child open a file that it has inherited open, and must not close.

py-lmdb has no public way to allow that, so this uses a private one. pyproject.toml pins the
versions that have it, and any other fails here, at import, rather than in some later child.
"""

import os
import sys
from pathlib import Path
from typing import Any

import lmdb

from neardup_db.system import identity_of

try:
    import lmdb._envid

    _registry: Any = sys.modules["lmdb._envid"]
    _is_known = _registry.env_keys(os.devnull, False) == (("ino", *identity_of(os.devnull)),)
except (ImportError, AttributeError, TypeError):
    _is_known = False
if not _is_known:
    raise ImportError(
        f"neardup-db does not work with lmdb {lmdb.__version__}. Run: pip install 'lmdb==3.0.*'"
    )


def allow(identities: list[tuple[int, int]], keep: object) -> None:
    """Have py-lmdb overlook that these files are open, and never free `keep`, even at exit."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(keep))
    keys_of, pid = _registry.env_keys, os.getpid()

    def keys(path: Path, subdir: bool) -> tuple[Any, ...]:
        found = keys_of(path, subdir)
        return tuple((pid, *key) if key[-2:] in identities else key for key in found)

    _registry.env_keys = keys
