"""Side files: those that describe a dataset or a code project, and hold none of its rows."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import PurePosixPath

import xxhash

from neardup_db.errors import InputError, MissingExtraError
from neardup_db.sources.annotations import Annotations
from neardup_db.sources.formats.names import TABLES, extension_of, format_by_name
from neardup_db.sources.model import NoDocumentsError, ReadOptions, Reject, Row

_OF_DATASET = "a side file of a dataset"
_INFO = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_MARKER = re.compile(r"_SUCCESS|_common_metadata")
# These describe the bytes of the data files, or repeat their rows, so no copy of them is true.
_STALE = re.compile(
    r"(.*/)?(_metadata|_(started|committed)_\w+|cache-[0-9a-f]{16}\w*\.arrow|.*_\$folder\$"
    r"|(_delta_log|_spark_metadata|_temporary)/.*)"
)
_ABOUT_REPOSITORY = re.compile(
    r"(readme|licen[cs]e|citation|changelog|notice)(\.(md|txt|cff|bib))?"
)
_SHARD = re.compile(r"-\d{5}-of-\d{5}\b")
_CARD = re.compile(
    rb"(\xef\xbb\xbf)?---\r?\n((?!---).*\n)*?"
    rb"(license|configs|dataset_info|task_categories|size_categories|pretty_name|language):"
)
_MANIFESTS = {"package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml"}
_CODE = {
    *(".c", ".cc", ".cpp", ".cs", ".go", ".h", ".java", ".js", ".jsx", ".kt", ".php", ".py"),
    *(".rb", ".rs", ".scala", ".sh", ".swift", ".ts", ".tsx"),
}
_COUNTS = ("splits", "download_checksums", "download_size", "dataset_size", "size_in_bytes")
_CARD_INFO = re.compile(rb"^dataset_info:.*\n([ -].*\n)*", re.MULTILINE)
_CARD_COUNTS = re.compile(rb"^  (%s):.*\n(  [ -].*\n)*" % "|".join(_COUNTS).encode(), re.MULTILINE)
_CARD_FEATURES = re.compile(
    rb"^[ -] features:\s*\n(?P<indent> +)- .*\n((?P=indent)[ -].*\n)*", re.MULTILINE
)
_SETTINGS = re.compile(r"(package|composer|manifest|.*(config|lock|settings).*)\.json")
_OTHERS_PER_TABLE = 10
_BAD_ROWS_TRIED = 1000


class Listing:
    """What the names in a folder or an archive show it to be. `note` them all, and then ask."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._takes_all = options.content == "bytes" or options.format == "text"
        self._kinds: Counter[str] = Counter()
        #: The folders with data files below them, and those that are of each kind.
        self._with_data: set[PurePosixPath] = set()
        self._saved: set[PurePosixPath] = set()
        self._repositories: set[PurePosixPath] = set()
        self._projects: set[PurePosixPath] = set()

    def note(self, name: str, head: Callable[[], bytes]) -> None:
        """`head` gives the file's first bytes."""
        kind, base = format_by_name(name), name.rpartition("/")[2]
        if base in _INFO:
            self._saved.add(folder := PurePosixPath(name).parent)
            if base == "dataset_infos.json":
                self._repositories.add(folder)
        elif base in _MANIFESTS:
            self._projects.add(PurePosixPath(name).parent)
        elif base == "README.md":
            if _CARD.match(head()):
                self._repositories.add(PurePosixPath(name).parent)
        elif kind in TABLES or base.startswith("part-"):
            self._kinds["table"] += 1
            self._with_data.update(folders := PurePosixPath(name).parents)
            if _SHARD.search(base):
                self._repositories.update(list(folders)[:3])
        else:
            self._kinds["code" if extension_of(base) in _CODE else "other"] += 1

    def side_file(self, name: str) -> str | None:
        """Why the file holds no rows, if its name is enough to tell."""
        if self._takes_all or not self._with_data:
            return None
        path = PurePosixPath(name)
        if path.parent not in self._with_data and not _STALE.fullmatch(name):
            return None
        is_side_file = (
            path.name in _INFO
            or _MARKER.fullmatch(path.name)
            or _STALE.fullmatch(name)
            or (path.name == "state.json" and path.parent in self._saved)
            or (path.parent in self._repositories and self._is_about_repository(path))
        )
        return _OF_DATASET if is_side_file else None

    def may_lack_rows(self, name: str, *, by_chance: bool = False) -> bool:
        """Whether it is a table that is skipped, not refused, if it gives no row at all.

        Such are a project's settings. Unless fields were named, so are spreadsheets, JSON and CSV
        among other documents, and what lies in an archive that was met `by_chance`, in a folder.
        """
        if self._takes_all or (kind := format_by_name(name)) not in TABLES:
            return False
        path = PurePosixPath(name)
        in_project = self._in_project(path)
        if self._options.required_fields != ("text",):
            return in_project and bool(_SETTINGS.fullmatch(path.name))
        is_stray = in_project or self._kinds["other"] > _OTHERS_PER_TABLE * self._kinds["table"]
        return by_chance or kind == "xlsx" or (is_stray and kind in ("json", "csv", "tsv"))

    def _in_project(self, path: PurePosixPath) -> bool:
        is_mostly_code = self._kinds["code"] > self._kinds["table"]
        return is_mostly_code or not self._projects.isdisjoint(path.parents)

    def _is_about_repository(self, path: PurePosixPath) -> bool:
        is_script = path.suffix == ".py" and not self._in_project(path)
        return is_script or bool(_ABOUT_REPOSITORY.fullmatch(path.name.lower()))


def if_any_is_sound(items: Iterator[Row | Reject]) -> Iterator[Row | Reject]:
    """`items`, once a row has turned up. Raises NoDocumentsError if there are only faults."""
    rejects: list[Reject] = []
    try:
        for item in items:
            if isinstance(item, Row) or len(rejects) == _BAD_ROWS_TRIED:
                return chain(rejects, [item], items)
            rejects.append(item)
    except NoDocumentsError:
        raise
    except (InputError, MissingExtraError) as error:
        raise NoDocumentsError(_without_place(error)) from None
    if rejects:
        raise NoDocumentsError(_without_place(rejects[0].cause))
    return iter(())


def _without_place(error: Exception) -> str:
    """One reason for all the files that lack a field, whichever others they have."""
    found = re.search(r"no field ('.*?')", str(error))
    return f"a side file with no field {found[1]}" if found else f"unreadable: {error}"


def is_copied(name: str, annotations: Annotations | None = None) -> bool:
    """Whether a side file belongs beside data from which rows were removed."""
    if annotations and PurePosixPath(name).name == "_common_metadata":
        return False
    return not _STALE.fullmatch(name) and format_by_name(name) != "xlsx"


def rewritten(name: str, data: bytes, annotations: Annotations | None) -> bytes:
    """A side file made true of the output, since `datasets` checks it as it loads.

    It loses its counts of rows and bytes, and its features gain the columns that were added.
    """
    base, added = PurePosixPath(name).name, annotations.types if annotations else {}
    if base == "README.md":
        return _CARD_INFO.sub(lambda info: _card_info(info[0], added), data, count=1)
    if base not in ("dataset_info.json", "dataset_infos.json", "state.json"):
        return data
    try:
        about = json.loads(data)
        for info in about.values() if base == "dataset_infos.json" else [about]:
            for key in _COUNTS if base != "state.json" else ():
                info.pop(key, None)
            for column, kind in added.items() if info.get("features") else ():
                info["features"][column] = {"dtype": kind, "_type": "Value"}
        if "_fingerprint" in about:
            # Results that were cached for the whole dataset must not be taken for this one's.
            about["_fingerprint"] = xxhash.xxh3_64_hexdigest(data + b"+" * len(added))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return data
    return data if about == json.loads(data) else json.dumps(about, indent=2).encode()


def _card_info(info: bytes, added: dict[str, str]) -> bytes:
    entry = "{0}- name: {1}\n{0}  dtype: {2}\n"

    def extended(features: re.Match[bytes]) -> bytes:
        indent = features["indent"].decode()
        return features[0] + "".join(entry.format(indent, *each) for each in added.items()).encode()

    return _CARD_FEATURES.sub(extended, _CARD_COUNTS.sub(b"", info))
