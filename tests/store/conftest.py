import pytest

from neardup_db.store.environment import Environment
from neardup_db.store.transaction import Transaction


@pytest.fixture
def environment(tmp_path):
    opened = Environment.share(tmp_path, create=True)
    # As in every index, a record comes before the first block. Searches rely on that.
    transaction = Transaction(opened, write=True)
    transaction.set_record(b"first", b"")
    transaction.commit()
    yield opened
    opened.release()
