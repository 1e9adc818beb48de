"""The same command gives the same files: repeated, interrupted, or after the index has moved on."""

import shutil

import pytest

from neardup_db import Index, InputError, SettingsError, UsageError, dedupe
from neardup_db.arrays import Ragged
from neardup_db.engine.write import pipeline
from neardup_db.jobs.advice import Sample
from neardup_db.jobs.dedupe.journal import Journal
from neardup_db.signing import Signer
from tests.jobs.dedupe.test_dedupe import dump, families, files, ids, stored
from tests.sources.support import pairs
from tests.texts import edited, text
from tools.stress.kill_dedupe import kill_and_resume

ROWS = families(3, 160)


class Stop(BaseException):
    pass


@pytest.fixture(autouse=True)
def _small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 50)
    # Some rows have no id, some share one, and one is malformed.
    dump(tmp_path / "in/a.jsonl", *((n % 70, row[1]) for n, row in enumerate(ROWS[:100])))
    with dump(tmp_path / "in/b.jsonl", *(row[1] for row in ROWS[100:])).open("a") as file:
        file.write("{oops\n")


def run(name="x", **options):
    out = f"{name}-out"
    return dedupe(name, "in", out, dropped=f"{out}/dropped", rejects=f"{out}/rejects", **options)


def result(tmp_path, name="x"):
    return files(tmp_path / f"{name}-out"), stored(name)


def interrupted(monkeypatch, commits, **options):
    """Stop a run where the index is ahead of the journal. False if it ended before that."""
    commit, left = Journal.commit, iter(range(commits))

    def failing(journal):
        if next(left, None) is None:
            raise Stop
        commit(journal)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "commit", failing)
        try:
            run(**options)
        except Stop:
            return True
    return False


@pytest.mark.parametrize("keep", ["first", "longest"])
def test_a_rerun_after_more_data_and_a_compaction(tmp_path, keep):
    run(keep=keep, workers=1)
    first = files(tmp_path / "x-out")
    with Index("x") as index:
        # These are better matches for the dropped rows than any kept row is.
        index.add_many((f"later {id}", content) for id, content in ROWS)
        index.compact()
    before = stored("x")
    shutil.rmtree("x-out")
    run(keep=keep, workers=3)
    assert result(tmp_path) == (first, before)


@pytest.mark.parametrize(
    "rules", [{}, {"keep": "longest"}, {"keep": "max:id", "annotate": True, "threshold": 0.9}]
)
def test_a_stop_before_any_commit_of_the_journal(tmp_path, monkeypatch, rules):
    run("clean", **rules)
    commits = 0
    while interrupted(monkeypatch, commits, **rules):
        run(**rules)
        assert result(tmp_path) == result(tmp_path, "clean")
        shutil.rmtree("x")
        shutil.rmtree("x-out")
        commits += 1
    assert commits >= 4


def test_a_resumed_run_starts_inside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 20)
    assert interrupted(monkeypatch, 3)
    signed, sign = [], Signer.sign

    def counting(signer, contents, workers):
        texts = map(bytes.decode, contents.tolist()) if isinstance(contents, Ragged) else contents
        signed.extend(content for content in texts if isinstance(content, str))
        return sign(signer, contents, workers)

    monkeypatch.setattr(Signer, "sign", counting)
    monkeypatch.setattr(Sample, "advice", lambda sample, settings: [])
    assert run().resumed == 60
    assert signed == [content for _, content in ROWS[60:]]


def undo_batch():
    with Index("x") as index:
        assert index.delete_batch("march")


def change_source():
    with open("in/a.jsonl", "a") as file:  # noqa: PTH123
        file.write("\n")


def spoil_journal():
    with open("x-out/.neardup-db-unfinished/journal.sqlite", "w") as file:  # noqa: PTH123
        file.write("spoilt" * 1000)


@pytest.mark.parametrize(
    "event", [undo_batch, lambda: shutil.rmtree("x"), change_source, spoil_journal]
)
def test_a_journal_that_no_longer_holds_is_not_resumed(tmp_path, monkeypatch, event):
    assert interrupted(monkeypatch, 2, batch="march")
    event()
    assert run(batch="march").resumed == 0
    run("clean")
    assert result(tmp_path) == result(tmp_path, "clean")


def test_a_rerun_after_its_batch_was_deleted_or_under_another_label(tmp_path):
    run(batch="march")
    first = result(tmp_path)
    run()
    assert result(tmp_path) == first
    undo_batch()
    assert stored("x") == []
    assert run(batch="march again").kept_before == 0
    assert result(tmp_path) == first


def test_a_mended_file_keeps_its_earlier_survivors(tmp_path):
    path = dump(tmp_path / "a.jsonl", text(0), text(1), ("b", text(2)), ("c", text(3)))
    dedupe("index", path, "out")
    rows = [text(1), ("copy", text(2)), ("b", text(2)), ("c", edited(text(3))), ("d", text(4))]
    dedupe("index", dump(path, *rows), "out")
    assert [content for _, content in pairs("out")] == [text(1), text(2), rows[3][1], text(4)]
    assert pairs("out")[1][0] == "b"


def test_a_new_dump_under_the_old_name_and_a_copy_under_a_new_one(tmp_path):
    path = dump(tmp_path / "dump.jsonl", (1, text(1)), (2, text(2)))
    dedupe("index", path, "out", batch="march")
    march = files(tmp_path / "out")
    dump(path, (1, text(1)), (2, text(3)), (3, text(4)))
    with pytest.raises(SettingsError, match=r"would lose rows.*another --out.*--batch march"):
        dedupe("index", path, "out", batch="april")
    assert (files(tmp_path / "out"), stored()) == (march, [1, 2])
    dedupe("index", path, "april", batch="april")
    assert ids(tmp_path / "april/dump.jsonl") == [2, 3]
    dedupe("index", shutil.copy(path, "copy.jsonl"), "april", batch="april")
    assert ids(tmp_path / "april/copy.jsonl") == []
    dedupe("index", shutil.copy(path, "may.jsonl"), "may", batch="may")
    assert ids(tmp_path / "may/may.jsonl") == []


def test_a_source_that_changes_during_the_run_is_not_written(tmp_path):
    with pytest.raises(InputError, match=r"a\.jsonl changed during the run"):
        run(
            on_progress=lambda stage, done, total: (
                stage == "read" and done == total and change_source()
            )
        )
    assert not (tmp_path / "x-out/a.jsonl").exists()


def test_two_runs_cannot_share_an_output_folder(tmp_path):
    def meanwhile(stage, done, total):
        with pytest.raises(UsageError, match="Another dedupe"):
            run()

    run(on_progress=meanwhile)
    run("clean")
    assert result(tmp_path) == result(tmp_path, "clean")


def test_real_kills(tmp_path):
    report = kill_and_resume(tmp_path / "kills", kills=4, rows=1500, seed=0)
    assert report["kills"] == 4 and report["differences"] == 0
