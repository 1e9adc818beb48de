"""What `report` returns."""

from dataclasses import dataclass, field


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
    #: The index looks filled by `dedupe` or `add_if_new`, whose duplicates it does not hold.
    deduplicated: bool = field(default=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class SourceRate:
    """What one source lost. `rows` is None if the source was not given."""

    name: str
    dropped: int
    rows: int | None

    @property
    def rate(self) -> float | None:
        return self.dropped / self.rows if self.rows else None


@dataclass(frozen=True, slots=True)
class DroppedReport:
    """The totals of a dropped file: its rows, and the survivors or reference items that they match.

    `rows` is the number in all `sources`, or None unless every one that lost rows was given. Of the
    doubtful `examples`, `compared` are shown with both texts.
    """

    dropped: int
    rows: int | None
    groups: int
    examples: int
    compared: int
    sources: tuple[SourceRate, ...] = field(repr=False)
