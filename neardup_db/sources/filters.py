"""Which files of a folder, a glob or an archive pass `include` and `exclude`."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from neardup_db.sources.formats.names import ARCHIVES, format_by_name
from neardup_db.sources.model import ReadOptions, Source


def is_wanted(source: Source, options: ReadOptions) -> bool:
    """An archive needs no match in `include`, since its members may have one."""
    if matches(source, options.exclude):
        return False
    is_archive = format_by_name(source.name) in ARCHIVES and options.content != "bytes"
    return not options.include or is_archive or matches(source, options.include)


def matches(source: Source, globs: Sequence[str]) -> bool:
    """Whether a glob matches the end of the file's path, or that of a folder in its `name`."""
    if not globs:
        return False
    parts = _parts(source.label.partition("::")[0] if source.is_url else source.label)
    ends = range(max(len(parts) - source.name.count("/"), 0), len(parts) + 1)
    return any(_ends_with(parts[:end], _parts(glob)) for glob in globs if glob for end in ends)


def _parts(path: str) -> list[str]:
    return [part for part in path.replace(os.sep, "/").split("/") if part not in ("", ".")]


def _ends_with(parts: list[str], glob: list[str]) -> bool:
    if not glob or not parts:
        return set(glob) <= {"**"}
    if glob[-1] == "**":
        return _ends_with(parts, glob[:-1]) or _ends_with(parts[:-1], glob)
    matched = parts[-1] == glob[-1] or fnmatchcase(parts[-1], glob[-1])
    return matched and _ends_with(parts[:-1], glob[:-1])
