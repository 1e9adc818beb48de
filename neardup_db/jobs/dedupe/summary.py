"""What a run of dedupe reports."""

from dataclasses import dataclass
from pathlib import Path

_SUSPICIOUS_SHARE = 0.5
_FEWEST_ROWS = 5


@dataclass(frozen=True, slots=True)
class DedupeSummary:
    """The counts of a run: each row is `kept`, `dropped` or `rejected`. The next are of `kept`."""

    kept: int
    dropped: int
    #: Rows set aside, and files whose rest could not be read.
    rejected: int
    #: Written, but not stored, since they have no features.
    empty: int
    #: Stored under a suffixed id, since another text has theirs.
    reused_ids: int
    #: Stored by an earlier run over the same file.
    kept_before: int
    #: How many rows an interrupted run had judged already.
    resumed: int
    skipped_files: int
    skipped_records: int
    outputs: tuple[Path, ...]

    @property
    def rows(self) -> int:
        return self.kept + self.dropped + self.rejected

    @property
    def removal_rate(self) -> float:
        return self.dropped / max(self.kept + self.dropped, 1)

    @property
    def warnings(self) -> list[str]:
        """Reasons to look at the result before using it."""
        found = []
        if self.dropped >= _FEWEST_ROWS and self.removal_rate > _SUSPICIOUS_SHARE:
            found.append(
                f"{self.removal_rate:.0%} of the rows were dropped, which is unusually many. Check "
                "the text field and the threshold, and whether the index already held this data "
                "from another path or batch."
            )
        if self.empty > _SUSPICIOUS_SHARE * self.rows:
            found.append(f"{self.empty:,} of {self.rows:,} rows are empty. Check the text field.")
        if self.reused_ids:
            found.append(
                f"{self.reused_ids:,} of the kept rows reuse the id of another text. The output "
                "has them unchanged, and the index has them as ID#reused-HASH."
            )
        return found
