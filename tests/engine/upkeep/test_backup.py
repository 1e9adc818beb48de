import os
import signal

import pytest

from neardup_db import Document, Index, UsageError
from tests import texts
from tests.crash.support import filled, forks, in_child, names_in
from tools.stress.workload import fork, require_sound, wait

pytestmark = forks


@pytest.mark.parametrize("settings", [{}, {"exact": True, "containment": True}])
def test_a_backup_holds_all_of_one_moment_while_others_write(tmp_path, settings):
    def meanwhile(done):
        assert not copy.exists()
        in_child(lambda: not (index.delete(next(iter(index))), index.compact()))

    copy = tmp_path / "backups" / "first"
    with Index(tmp_path / "index", **settings) as index:
        documents = (Document(n, texts.text(n % 400), {"n": n}, source="a") for n in range(500))
        index.add_many(documents, "march")
        index.delete_many(range(0, 500, 7))
        index._database.write(lambda writer: writer.set_note("job", 3))
        before, pairs = [index.get(id) for id in index], index.pairs()
        with Index(index.path, readonly=True) as reader:
            reader.backup(copy, progress=meanwhile)
        assert len(index) < len(before)
    with Index(copy) as restored:
        assert [restored.get(id) for id in restored] == before
        assert set(restored.pairs()) == set(pairs)
        assert restored._database.read(lambda snapshot: snapshot.note("job")) == 3
        restored.add("new", texts.text(300))
        assert [(pair.a, pair.b) for pair in restored.pairs(since=pairs.cursor)] == [(300, "new")]
    assert names_in(copy.parent) == ["first"]
    require_sound(copy)


def test_a_backup_never_overwrites(tmp_path):
    (tmp_path / "file").write_text("precious")
    with filled(tmp_path / "index") as index:
        index.backup(tmp_path / "copy")
        index.delete(0)
        for name in ("file", "copy", ".", "index", "index/inside"):
            with pytest.raises(UsageError):
                index.backup(tmp_path / name)
        late = tmp_path / "late"
        with pytest.raises(UsageError, match="exists"):
            index.backup(late, progress=lambda done: late.write_text("precious"))
    assert names_in(tmp_path) == ["copy", "file", "index", "late"]
    assert len(Index(tmp_path / "copy")) == 50
    assert (tmp_path / "file").read_text() == late.read_text() == "precious"


def test_an_empty_index_goes_into_an_empty_folder(tmp_path):
    (tmp_path / "copy").mkdir()
    Index(tmp_path / "index", threshold=0.6).backup(tmp_path / "copy")
    assert Index(tmp_path / "copy", create=False).settings.threshold == 0.6


def test_a_killed_backup_does_not_appear_and_the_next_one_clears_it_away(tmp_path):
    def die(done):
        os.kill(os.getpid(), signal.SIGKILL)

    def compete(done):
        with pytest.raises(UsageError, match="under way"):
            index.backup(copy)

    copy = tmp_path / "copy"
    with filled(tmp_path / "index") as index:
        assert wait(fork(lambda: index.backup(copy, progress=die))) == -signal.SIGKILL
        assert not copy.exists()
        index.backup(copy, progress=compete)
    assert names_in(tmp_path) == ["copy", "index"] and len(Index(copy)) == 50
