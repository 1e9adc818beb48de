"""The manual's examples give the results that it shows.

A page's input files, if it has any, come from `prepare()` in inputs/ under the page's name: a
generator that makes them in the working directory, yields, and may then check what the page left.
"""

import contextlib
import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.runner import PAGES, ROOT, blocks_of, has_examples, run_page


def inputs_of(page):
    name = page.stem.replace("-", "_")
    if not (Path(__file__).parent / "inputs" / f"{name}.py").exists():
        return contextlib.nullcontext()
    return contextlib.contextmanager(importlib.import_module(f"tests.docs.inputs.{name}").prepare)()


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.stem)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with inputs_of(page):
        assert run_page(page, tmp_path) > 0


def test_the_first_command_of_the_readme_finds_pairs(tmp_path):
    """This environment stands in for the one that the command would install."""
    command = blocks_of(ROOT / "README.md")[0].code
    _, use = command.split("pip install -q . && ")
    use = use.replace(".venv/bin/neardup-db", '"$0" -m neardup_db').replace("python3", '"$0"')
    output = subprocess.check_output(["bash", "-c", use, sys.executable], cwd=tmp_path, text=True)
    pairs = [json.loads(line) for line in output.splitlines()]
    assert pairs
    assert all(Path(pair["a"]).parent.name == "encodings" for pair in pairs)
