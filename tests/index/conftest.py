import pytest

from neardup_db import Index


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as opened:
        yield opened
