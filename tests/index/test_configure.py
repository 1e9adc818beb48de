import json
import subprocess
import sys
import tarfile
import warnings

import msgpack
import pytest

import neardup_db
from neardup_db import Index, RecallWarning
from neardup_db.errors import ReadOnlyError, SettingsError
from tests.texts import edited, text
from tools.generate.fixtures import FIXTURES

CHANGES = {"threshold": 0.97, "html_rules": 1, "min_features": 7}
# What the first release takes under "settings". It refuses any other name.
RELEASED = {
    "threshold", "unit", "width", "weighted", "layout", "preset", "sketch_bins", "sketch_bits",
    "seed", "exact", "containment", "containment_modulus", "html", "supershingle_bits",
    "signature_version",
}  # fmt: skip


def configured(index):
    return {name: getattr(index.settings, name) for name in CHANGES}


def test_every_call_of_another_handle_follows(index):
    index.add_many([("a", text(1)), ("b", edited(text(1)))])
    near = edited(text(1), seed=5)
    calls = [
        lambda other: other.query(near),
        lambda other: other.query_many([near])[0],
        lambda other: other.neighbors("a"),
        lambda other: list(other.pairs()),
        lambda other: list(other.clusters()),
        lambda other: other.add_if_new("c", near).match,
    ]
    with Index(index.path) as other:
        for call in calls:
            index.configure(threshold=0.8)
            assert call(other)
            index.configure(threshold=0.99)
            assert not call(other)
        assert other.stats().settings.threshold == 0.99


def test_another_process_configures_an_open_index(index):
    assert index.add("a", "two words")
    code = f"import neardup_db; neardup_db.Index({str(index.path)!r}).configure(**{CHANGES})"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert index.add_if_new("b", "three more words").status == "too_short"
    assert configured(index) == CHANGES
    index.close()
    assert configured(index) == CHANGES


def test_upkeep_and_export_keep_what_was_configured(index, tmp_path):
    index.add("a", text(1))
    signature = index.sign(text(1))
    for name, value in CHANGES.items():
        index.configure(**{name: value})
    index.compact()
    index.backup(tmp_path / "backup")
    neardup_db.export_signatures(index, tmp_path / "all.parquet")
    exported = neardup_db.signature_settings(tmp_path / "all.parquet")
    for each in (index, Index(tmp_path / "backup", **CHANGES), Index(tmp_path / "new", **exported)):
        assert configured(each) == CHANGES
        assert each.sign(text(1)) == signature
    assert index.check().problems == ()


def test_repair_keeps_what_was_configured(index):
    from neardup_db.engine.upkeep.repair import rebuild

    index.add("a", text(1))
    index.configure(**CHANGES)
    assert rebuild(index._database.folder, lambda done: None) == []
    assert configured(Index(index.path)) == CHANGES


def test_a_change_during_a_compaction_is_kept(index):
    index.add("a", text(1))
    index.compact(progress=lambda done: index.configure(**CHANGES))
    assert configured(Index(index.path)) == CHANGES


def test_a_failed_transaction_undoes_it(index):
    def fail():
        with index.transaction():
            index.configure(min_features=50)
            assert not index.add("a", text(1, 20))
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert index.add("a", text(1, 20))


def test_what_cannot_change_is_refused_and_nothing_else_changes(index):
    for bad, reason in [
        ({"width": 3}, "fixed at creation"),
        ({"ignore": ["x" * 5000]}, r"1 text of 5,000 characters"),
        ({"treshold": 0.9}, "Did you mean"),
        ({"html_rules": 3}, "html_rules"),
    ]:
        with pytest.raises(SettingsError, match=reason):
            index.configure(min_features=9, **bad)
    assert index.settings.min_features == 1
    with pytest.raises(ReadOnlyError):
        Index(index.path, readonly=True).configure(threshold=0.9)
    index.configure(threshold=0.9)
    with pytest.raises(SettingsError, match=r"threshold=0\.9, not 0\.8.*configure"):
        Index(index.path, threshold=0.8)


def test_only_a_threshold_that_the_layout_serves_badly_gets_a_warning(index):
    with warnings.catch_warnings(action="error"):
        index.configure(threshold=0.78)
        index.configure(threshold=0.95)
        index.query(text(1), threshold=0.85)
    with pytest.warns(RecallWarning, match=r"at most 8\.\d% of the pairs at 0\.5"):
        index.configure(threshold=0.5)
    assert index.settings.threshold == 0.5


def test_whatever_signs_alike_is_merged_and_imported(index, tmp_path):
    other = Index(tmp_path / "other", containment_modulus=9)
    other.configure(**CHANGES)
    other.add("a", text(1))
    neardup_db.export_signatures(other, tmp_path / "all.parquet")
    assert index.merge(other).added == index.delete("a") == 1
    assert neardup_db.import_signatures(index, tmp_path / "all.parquet").added == 1
    assert configured(index) == {"threshold": 0.8, "html_rules": 2, "min_features": 1}
    with pytest.raises(SettingsError, match="symbols=False"):
        index.merge(Index(tmp_path / "code", symbols=True))


def test_a_released_index_keeps_its_html_rules_and_merges_both_ways(index, tmp_path):
    with tarfile.open(FIXTURES / "v1" / "word.tar.xz") as packed:
        for entry in packed:
            (tmp_path / "old" / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "old" / entry.name).write_bytes(packed.extractfile(entry).read())
    old = Index(tmp_path / "old" / "index")
    index.add("new", text(1))
    assert old.merge(index).added == 1
    assert index.merge(old).added == len(old) - 1
    old.compact()
    assert (old.settings.html_rules, index.settings.html_rules) == (1, 2)
    old.configure(html_rules=2)
    assert Index(old.path).settings == index.settings


def test_the_first_release_finds_no_setting_that_it_would_refuse(index, tmp_path):
    from pyarrow import parquet

    index.configure(min_features=7)
    neardup_db.export_signatures(index, tmp_path / "all.parquet")
    exported = parquet.read_metadata(tmp_path / "all.parquet").metadata[b"neardup-db"]
    for header in (msgpack.unpackb(index._database.header), json.loads(exported)):
        assert header["settings"].keys() == RELEASED
