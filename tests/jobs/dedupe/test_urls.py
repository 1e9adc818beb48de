"""Sources and outputs behind URLs."""

import json
from pathlib import Path

import pytest

from neardup_db import Index, InputError, SettingsError, dedupe, export_signatures
from tests.jobs.dedupe.test_dedupe import dump, files, ids
from tests.remote import ftp, s3, web  # noqa: F401
from tests.texts import text

ROWS = [(n, text(n % 2)) for n in range(3)]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dump(Path("in/sub/a.jsonl"), *ROWS)


def run(index, out):
    return dedupe(index, "in", out, dropped=f"{out}/dropped", rejects=f"{out}/rejects")


def test_outputs_on_s3_are_those_of_a_local_run(s3):  # noqa: F811
    run("local", "here/run[1]")
    for _ in range(2):
        assert run("index", f"{s3.url}/run[1]").outputs == (f"{s3.url}/run[1]/sub/a.jsonl",)
        assert s3.contents() == files(Path("here"))
    assert {path.name for path in Path().iterdir()} == {"in", "local", "here", "index"}
    dump(Path("in/sub/a.jsonl"), text(5))
    with pytest.raises(SettingsError, match="would lose rows"):
        run("index", f"{s3.url}/run[1]")
    with Index("index") as index:
        export_signatures(index, f"{s3.url}/run[1]/signatures")
    assert s3.contents().keys() - files(Path("here")).keys() == {"run[1]/signatures"}


def test_outputs_over_ftp(ftp):  # noqa: F811
    run("local", "here/run[1]")
    run("index", f"{ftp}/run[1]")
    assert files(Path("ftp")) == files(Path("here"))


def test_remote_outputs_are_no_sources_and_replace_none(s3):  # noqa: F811
    s3.put("data/a.jsonl", Path("in/sub/a.jsonl").read_bytes())
    for _ in range(2):
        assert dedupe("index", f"{s3.url}/data", f"{s3.url}/data/clean").kept == 2
    with pytest.raises(SettingsError, match="overwrite the input"):
        dedupe("other", f"{s3.url}/data/a.jsonl", f"{s3.url}/data/")
    assert set(s3.contents()) == {"data/a.jsonl", "data/clean/a.jsonl"}


def test_a_file_over_http_that_changes_at_the_same_size(web):  # noqa: F811
    def serve(*texts):
        rows = (json.dumps({"id": n, "text": each}) for n, each in enumerate(texts))
        web.files["/a.jsonl"] = "\n".join(rows).encode()

    def change(stage, done, total):
        if stage == "write":
            serve("one", "two", "six")

    serve("one", "two", "two")
    with pytest.raises(InputError, match="changed during the run"):
        dedupe("index", f"{web.url}/a.jsonl", "out", on_progress=change)
    dedupe("index", f"{web.url}/a.jsonl", "out")
    assert ids(Path("out/a.jsonl")) == [0, 1, 2]
    with pytest.raises(SettingsError, match="can only be read"):
        dedupe("index", "in", web.url)
