"""Removal of the rows that overlap a reference set, such as a benchmark's questions.

The reference is read into a `Matcher`. Every source is judged by it, and only then are the sources
written. Both steps take one source at a time, and keep nothing of it but a bit for each row.
"""

from neardup_db.jobs.decontaminate.hits import ReferenceHits
from neardup_db.jobs.decontaminate.job import decontaminate
from neardup_db.jobs.decontaminate.summary import DecontaminationSummary

__all__ = ["DecontaminationSummary", "ReferenceHits", "decontaminate"]
