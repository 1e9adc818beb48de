"""`dedupe_table`: a table in memory, without its near-duplicates."""

from neardup_db.jobs.table.job import dedupe_table

__all__ = ["dedupe_table"]
