"""What a run of dedupe reports."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from neardup_db.jobs.dedupe.journal import Journal, Reason
from neardup_db.jobs.removals import Removals
from neardup_db.sources import Notice
from neardup_db.sources.notices import warning_sentences


@dataclass(frozen=True, slots=True)
class DedupeSummary(Removals):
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
    #: Paths, or URLs as text.
    outputs: tuple[Path | str, ...]
    #: Kept without being judged or stored, since they have fewer features than `min_features`.
    too_short: int = 0
    #: Kept, since they reached the threshold only as the luckiest of a crowd of similar rows.
    crowded: int = 0
    #: What was skipped and why, and warnings about single files.
    notices: tuple[Notice, ...] = ()
    #: Doubts about the sources or the field of `keep`, and settings that would suit them better.
    advice: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        journal: Journal,
        resumed: int,
        outputs: list[Path | str],
        notices: list[Notice],
        advice: list[str],
    ) -> DedupeSummary:
        progress = journal.progress
        return cls(
            kept=progress.kept,
            dropped=journal.count(Reason.DROPPED),
            rejected=journal.count(Reason.REJECTED),
            empty=progress.empty,
            reused_ids=progress.reused_ids,
            kept_before=progress.kept_before,
            resumed=resumed,
            skipped_files=max(sum(n.skipped for n in notices), journal.count(Reason.BINARY)),
            skipped_records=journal.skipped_records(),
            outputs=tuple(outputs),
            too_short=progress.too_short,
            crowded=max(progress.crowded, progress.crowded_elsewhere),
            notices=tuple(notices),
            advice=tuple(advice),
        )

    @property
    def warnings(self) -> list[str]:
        """Reasons to look at the result before using it."""
        found = self._doubts(
            "the text field and the threshold, and whether the index already held this data from "
            "another path or batch"
        )
        if self.reused_ids:
            found.append(
                f"{self.reused_ids:,} of the kept rows reuse the id of another text. The output "
                "has them unchanged, and the index has them as ID#reused-HASH. If the ids are not "
                "meant to be unique, name another --id-field, or give --row-ids."
            )
        return [*found, *self.advice, *warning_sentences(self.notices)]
