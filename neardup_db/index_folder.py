"""How to tell an index from any other folder, without opening it."""

import re
from contextlib import suppress
from pathlib import Path

POINTER = "CURRENT"
POINTER_START = b"neardup-db format "
GENERATION = re.compile(r"generation-\d+")


def is_index(folder: Path) -> bool:
    """True also for a damaged index, if it has its pointer. Other programs use that name too."""
    if not (folder / POINTER).is_file():
        return False
    with suppress(OSError), (folder / POINTER).open("rb") as pointer:
        if pointer.read(len(POINTER_START)) == POINTER_START:
            return True
    return any(GENERATION.fullmatch(entry.name) for entry in folder.iterdir())
