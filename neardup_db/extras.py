"""Imports of optional packages."""

import importlib
from typing import Any

from neardup_db.errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({error}). "
            f'Install it with: pip install "neardup-db[{extra}]", '
            f'or in a clone: pip install ".[{extra}]"'
        ) from error
