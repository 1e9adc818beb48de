"""What a run of decontaminate reports."""

from dataclasses import dataclass
from pathlib import Path

from neardup_db.jobs.decontaminate.hits import ReferenceHits
from neardup_db.sources import Notice
from neardup_db.sources.notices import warning_sentences

_SUSPICIOUS_SHARE = 0.5
_FEWEST_ROWS = 5


@dataclass(frozen=True, slots=True)
class DecontaminationSummary:
    """The counts of a run: each row is `kept`, `dropped` or `rejected`."""

    kept: int
    dropped: int
    #: Rows set aside, and files whose rest could not be read.
    rejected: int
    #: Kept, since they have nothing to compare.
    empty: int
    #: Kept, since they reached the threshold only with the luckiest of a crowd of an index's items.
    crowded: int
    #: The hits of each reference file. A row counts for every file that it hits.
    references: tuple[ReferenceHits, ...]
    #: Paths, or URLs as text.
    outputs: tuple[Path | str, ...]
    skipped_files: int
    skipped_records: int
    #: What was skipped and why, and warnings about single files, the reference's too.
    notices: tuple[Notice, ...]
    #: Warnings about items of the reference, by name.
    advice: tuple[str, ...]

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
                f"{self.removal_rate:.0%} of the rows were dropped, which is unusually many. "
                "Check the reference and its field."
            )
        if self.empty > _SUSPICIOUS_SHARE * self.rows:
            found.append(f"{self.empty:,} of {self.rows:,} rows are empty. Check the text field.")
        return [*found, *self.advice, *warning_sentences(self.notices)]
