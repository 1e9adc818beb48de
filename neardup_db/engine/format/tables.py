"""The tables of an index, and the columns of a document's row. See docs/format.md."""

from neardup_db.settings import Settings
from neardup_db.store.rows import RowTable

DOCUMENTS = RowTable(1, 9, has_payload=True)
SIGNATURES = RowTable(2, 2, has_payload=True)
FEATURES = RowTable(3, 2, has_payload=True)
SAMPLES = RowTable(4, 2, has_payload=True)
LIVE = RowTable(5, 2, has_payload=True)
LABELS = RowTable(6, 2, has_payload=True)
NOTES = RowTable(7, 2, has_payload=True)
# During a compaction: each commit, with the numbers of the older documents that it changed.
CHANGE_LOG = RowTable(8, 2, has_payload=False)
ALIASES = RowTable(9, 9, has_payload=True)

# Each run has a table of this shape; numbers are handed out from here, and never reused.
POSTINGS = RowTable(16, 2, has_payload=False)

# SHARES is how far back the document's signature is stored: 0, unless it is a copy.
# ID_SIZE is twice the id's length, plus one for an integer. The payload is the id, then the meta.
NUMBER, SHARES, ADDED, SEEN, BATCH, SOURCE, ROW, ID_SIZE, LENGTH = range(DOCUMENTS.width)
# An alias is numbered with the documents, and has their columns but for these. MOVED is how far its
# number is past its first: it gets a new one whenever its family goes to another ORIGINAL.
ORIGINAL, MOVED, DIGEST = SHARES, ADDED, ROW


def postings_table(number: int) -> RowTable:
    return RowTable(number, POSTINGS.width, POSTINGS.has_payload)


def signature_tables(settings: Settings) -> list[RowTable]:
    """The tables that have a row for each stored signature."""
    return [SIGNATURES, *[FEATURES] * settings.exact, *[SAMPLES] * settings.containment]
