"""The tables of an index, and the columns of a document's row. See docs/format.md."""

from neardup_db.store.rows import Table

DOCUMENTS = Table(1, 9, has_payload=True)
SIGNATURES = Table(2, 2, has_payload=True)
FEATURES = Table(3, 2, has_payload=True)
SAMPLES = Table(4, 2, has_payload=True)
LIVE = Table(5, 2, has_payload=True)
LABELS = Table(6, 2, has_payload=True)
NOTES = Table(7, 2, has_payload=True)
JOURNAL = Table(8, 2, has_payload=False)

# Each run has a table of this shape; numbers are handed out from here, and never reused.
POSTINGS = Table(16, 2, has_payload=False)

# SHARES is how far back the document's signature is stored: 0, unless it is a copy.
# ID_SIZE is twice the id's length, plus one for an integer. The payload is the id, then the meta.
NUMBER, SHARES, ADDED, SEEN, BATCH, SOURCE, ROW, ID_SIZE, LENGTH = range(DOCUMENTS.width)


def postings_table(number: int) -> Table:
    return Table(number, POSTINGS.width, POSTINGS.has_payload)
