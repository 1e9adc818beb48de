"""The three columns that `dedupe --annotate` adds to each row."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from neardup_db.errors import SettingsError

COLUMNS = ("duplicate_of", "similarity", "cluster_size")
#: The start of a text that a spreadsheet would run, unless an apostrophe is put before it.
FORMULA = re.compile(r"(?!-[\d.]+\Z)(?:[\t\r]|\s*[=+\-@＝＋－＠])")

Annotation = tuple[str | int | None, float | None, int | None]


@dataclass(frozen=True, slots=True)
class Annotations:
    """The values of the added columns. `of` takes a row's number, and is asked in rising order."""

    of: Callable[[int], Annotation]
    #: Every `duplicate_of` of the run is an int64. Otherwise a typed column holds them as text.
    integer_ids: bool = False

    @property
    def types(self) -> dict[str, str]:
        """The type of each column, as Arrow and `datasets` name it."""
        types = ("int64" if self.integer_ids else "string", "float64", "int64")
        return dict(zip(COLUMNS, types, strict=True))


def refuse_clash(label: str, names: Iterable[str]) -> None:
    """Case is ignored, as it is by spreadsheets and SQL."""
    for name in names:
        if name.casefold() in COLUMNS:
            raise SettingsError(
                f"{label} already has a field {name!r}, which annotating would add. "
                "Rename it, or use --dropped to list the duplicates in a file of their own."
            )


def no_columns(label: str) -> SettingsError:
    return SettingsError(
        f"{label} has no columns, so it cannot be annotated. JSON, CSV, Parquet, Arrow and xlsx "
        "can be. Use --dropped to list the duplicates in a file of their own."
    )
