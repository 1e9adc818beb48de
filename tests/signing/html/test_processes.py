"""Pages whose text is taken in other processes give what they give here."""

import psutil
import pytest

from neardup_db import Html, Index, LimitError
from neardup_db.settings import Settings
from neardup_db.signing.html import processes
from tests.texts import text

PAGES = [
    Html(f"<nav>menu</nav><p>{text(0)} \ud800</p>"),
    Html(f"<p>привет {text(1)}</p>".encode("koi8-r"), "koi8-r"),
    Html(f"<p>{text(2)}</p><p id=a>{text(3)}<i>no</i></p>", select="#a", drop="i"),
]
TOO_DEEP = Html("<div>" * 20_000)


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(processes, "_BYTES_PER_PROCESS", 1)
    monkeypatch.setattr(processes, "_BYTES_PER_TASK", 1)
    monkeypatch.setattr(processes, "cores", lambda: 2)


def test_texts_are_the_same_and_what_fails_is_left_to_the_caller():
    before = set(psutil.Process().children())
    with processes.Extractor(Settings.create(html="links"), None) as pages:
        found = pages.texts([*PAGES, "<p>plain</p>", TOO_DEEP])
        assert found == [*(page.text("links") for page in PAGES), "<p>plain</p>", TOO_DEEP]
        ours = set(psutil.Process().children()) - before
        assert len(ours) == 2
        for process in ours:
            process.kill()
        assert pages.texts(PAGES) == PAGES
    assert set(psutil.Process().children()) <= before


def test_add_many_stores_the_pages_before_a_bad_one(tmp_path):
    index, before = Index(tmp_path / "index"), set(psutil.Process().children())
    with pytest.raises(LimitError) as raised:
        index.add_many(enumerate([*PAGES, TOO_DEEP, PAGES[0]]))
    assert raised.value.committed == len(PAGES)
    assert [index.get(id).signature for id in index] == list(map(index.sign, PAGES))
    assert set(psutil.Process().children()) <= before
