"""What a run of decontaminate reports."""

from dataclasses import dataclass
from pathlib import Path

from neardup_db.jobs.decontaminate.hits import ReferenceHits
from neardup_db.jobs.removals import Removals
from neardup_db.sources import Notice
from neardup_db.sources.notices import warning_sentences


@dataclass(frozen=True, slots=True)
class DecontaminationSummary(Removals):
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
    def warnings(self) -> list[str]:
        """Reasons to look at the result before using it."""
        found = self._doubts("the reference and its field")
        return [*found, *self.advice, *warning_sentences(self.notices)]
