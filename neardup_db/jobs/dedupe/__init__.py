"""Incremental removal of near-duplicates from files.

Rows are judged first and written after (see `Run`). Judging is idempotent (see `Judge`), so the
index alone decides what a rerun writes. The journal only saves a resumed run from doing its work
again. The index holds just the rows that outputs have: see `Recognition` and `Revision`.
"""

from neardup_db.jobs.dedupe.job import dedupe
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.dedupe.undoing import Rerun, UndoSummary, undo_batches

__all__ = ["DedupeSummary", "Rerun", "UndoSummary", "dedupe", "undo_batches"]
