from neardup_db import Index
from tests.texts import text


def prepare():
    with Index("seen.ndb") as index:
        index.add_many((n, text(n)) for n in range(100))
    yield
    with Index("backups/monday.ndb", readonly=True) as backup:
        assert list(backup) == list(range(100))
