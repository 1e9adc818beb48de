import csv
import io
import json
import math
import unicodedata
from datetime import UTC, datetime

import pytest

from neardup_db import Index
from neardup_db.cli.output.table import Table
from tests.cli.commands import rows, run
from tests.texts import text

AWKWARD = ["\x1b[2Jwiped", "a\u202egpj.exe", "\x9b1m\x7f", "lone \ud800", "two\nlines\r", "\0%s"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1"]
PLAIN = ['a,"b"', "x;=1", "日本語", "-12", "می\u200cخواهم"]


def index_of(tmp_path, ids, meta=None):
    with Index(tmp_path / "seen.ndb") as index, index.transaction():
        for id in ids:
            index.add(id, text(1), meta)
    return index.path


@pytest.mark.parametrize("format", ["table", "jsonl", "csv", "tsv"])
@pytest.mark.parametrize("verb", [["pairs"], ["clusters"], ["query", "--text", text(1)]])
def test_no_format_can_steer_a_terminal(tmp_path, verb, format):
    path = index_of(tmp_path, AWKWARD, dict.fromkeys(AWKWARD, AWKWARD))
    output = run(verb[0], path, *verb[1:], "--format", format).stdout_bytes.decode()
    assert "wiped" in output
    controls = {c for c in output if unicodedata.category(c) in ("Cc", "Cf")}
    assert controls == ({"\n", "\t"} if format == "tsv" else {"\n"})


def test_messages_cannot_steer_a_terminal(tmp_path):
    for arguments, status in (([tmp_path / AWKWARD[0]], 1), (["a", "\x1b]0;title\a"], 2)):
        assert "\\x1b" in run("stats", *arguments, status=status).stderr


def test_json_keeps_every_id(tmp_path):
    ids = [*AWKWARD, *FORMULAS, *PLAIN, 2**70, -1]
    assert [row["id"] for row in rows("query", index_of(tmp_path, ids), "--text", text(1))] == ids


def test_metadata_that_json_lacks(tmp_path):
    meta = {b"raw": b"caf\xe9", 1: [math.nan, datetime(2026, 3, 1, tzinfo=UTC)]}
    output = run("query", index_of(tmp_path, ["a"], meta), "--text", text(1)).stdout
    assert json.loads(output)["meta"] == {
        "raw": "caf\udce9",
        "1": [None, "2026-03-01T00:00:00+00:00"],
    }


@pytest.mark.parametrize(("format", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_formulas_are_defused_and_other_text_is_kept(tmp_path, format, delimiter):
    path = index_of(tmp_path, [*PLAIN, -3, *FORMULAS], {"n": 1})
    output = run("query", path, "--text", text(1), "--format", format).stdout
    found = list(csv.DictReader(io.StringIO(output), delimiter=delimiter))
    defused = ["'" + formula.replace("\t", "\\t") for formula in FORMULAS]
    assert [row["id"] for row in found] == [*PLAIN, "-3", *defused]
    assert {(row["similarity"], row["meta"]) for row in found} == {("1.0", '{"n": 1}')}


@pytest.mark.parametrize(("format", "heading"), [("jsonl", 0), ("csv", 1), ("table", 2)])
def test_long_output_has_one_heading_and_every_row(tmp_path, format, heading):
    lines = run("pairs", index_of(tmp_path, range(150)), "--format", format).stdout.splitlines()
    assert len(lines) == len(set(lines)) == heading + math.comb(150, 2)


def test_no_results_still_make_a_csv_header(tmp_path):
    assert run("pairs", index_of(tmp_path, []), "--format=csv").stdout == "a,b,similarity\n"


def test_a_table_aligns_wide_characters_and_names_a_shared_folder_once(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    found = [("/home/ann/notes/日本.txt", 0.5), ("/home/ann/notes/old/b.txt", 1.0)]
    assert Table(("id", "similarity"), optional=False, fit=True).lines(found).splitlines() == [
        "... stands for /home/ann/notes",
        "",
        "id             similarity",
        "-------------  ----------",
        ".../日本.txt        0.500",
        ".../old/b.txt       1.000",
    ]
