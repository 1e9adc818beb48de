import json
import sys
from pathlib import Path

import pytest

from tests.cli import commands
from tests.texts import edited, text


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, **options):
    return commands.run("plan", *line.split(), **options)


def test_the_curve_of_a_layout():
    result = json.loads(
        run("--layout 14,6,2 --threshold 0.95 --documents 1000 --plot p.png").stdout
    )
    curve = {point["similarity"]: point for point in result["curve"]}
    assert curve[0.9]["candidate"] == pytest.approx(0.4151, abs=1e-4)
    assert curve[0.95]["reported"] == pytest.approx(0.8786 / 2, abs=1e-4)
    assert result["bytes"] == round(1000 * result["bytes_per_document"])
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_a_sample_from_standard_input():
    lines = "\n".join([text(1), edited(text(1)), text(2), text(3), text(3)])
    result = json.loads(run("- --input-format lines --try 0.7 --sample-size 4", input=lines).stdout)
    assert (result["sampled"], result["features"]) == (4, 116)
    assert result["trials"] == [
        {"threshold": 0.7, "pairs": 1, "recall": 1, "precision": 1, "removed": 0.25}
    ]


def test_mistakes(monkeypatch):
    assert "needs a SOURCE" in run("--try 0.5", status=2).stderr
    assert ".png" in run("--plot curve.txt", status=2).stderr
    assert "missing/p.svg" in run("--plot missing/p.svg", status=1).stderr
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "neardup-db[plot]" in run("--plot p.png", status=1).stderr
