"""What `report` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Report:
    """The totals on the page. `duplicates` counts the members of clusters beside representatives.

    If not `complete`, there were too many `pairs` to count. Of the `examples` around the
    threshold, `compared` were found among the documents and are shown side by side.
    """

    documents: int
    pairs: int
    clusters: int
    duplicates: int
    complete: bool
    examples: int
    compared: int
