"""Boilerplate: finding the passages that many documents share, and reading a file of them."""

from neardup_db.jobs.boilerplate.files import read_passages
from neardup_db.jobs.boilerplate.job import Passage, boilerplate

__all__ = ["Passage", "boilerplate", "read_passages"]
