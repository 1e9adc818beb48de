from neardup_db import Index
from tests.cli.commands import rows, run


def test_configure_says_what_changed_and_stats_shows_it(tmp_path):
    path = Index(tmp_path / "seen.ndb").path
    result = run("configure", path, "--threshold", "0.5", "--html-rules", "2")
    assert "is now 0.5, and was 0.8." in result.stderr
    assert "stays 2." in result.stderr
    assert "Warning: The layout of this index finds at most" in result.stderr
    assert rows("stats", path)[0]["settings"]["threshold"] == 0.5


def test_configure_needs_an_index_and_a_setting_that_can_change(tmp_path):
    path = Index(tmp_path / "seen.ndb").path
    assert "Give one or more" in run("configure", path, status=2).stderr
    assert "--width" in run("configure", path, "--width", "3", status=2).stderr
    assert "no index" in run("configure", tmp_path / "x", "--threshold", "0.9", status=1).stderr
