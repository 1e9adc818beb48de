"""The verb's output, in each machine format, works as --ignore."""

import pytest

from tests.cli.commands import jsonl, rows, run
from tests.texts import text

PROMPT = '=Be "kind",\x1b[0m and;\nso\u202aon\t' + "\n".join(text(n, 4) for n in range(100, 200))


@pytest.fixture
def chats(tmp_path):
    return jsonl(tmp_path / "chats.jsonl", [(n, f"{PROMPT}\n{text(n, 12)}") for n in range(6)])


def test_rows_of_text_and_documents(chats):
    assert rows("boilerplate", chats) == [{"text": PROMPT, "documents": 6}]
    assert "1 passage in the first 4 " in run("boilerplate", chats, "--sample-size", 4).stderr


@pytest.mark.parametrize("format", ["jsonl", "csv", "tsv"])
def test_the_output_keeps_distinct_chats_apart(tmp_path, chats, format):
    saved = tmp_path / "ignore.txt"
    saved.write_text(run("boilerplate", chats, "--format", format).stdout, "utf-8")
    run("add", tmp_path / "plain.ndb", chats)
    assert len(rows("pairs", tmp_path / "plain.ndb")) == 15
    run("add", tmp_path / "seen.ndb", chats, "--ignore", saved, "--exact", "--threshold", 0.2)
    assert rows("pairs", tmp_path / "seen.ndb") == []
