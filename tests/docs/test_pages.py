"""The manual's examples give the results that it shows.

A page's input files, if it has any, come from `prepare()` in inputs/ under the page's name: a
generator that makes them in the working directory, yields, and may then check what the page left.
"""

import contextlib
import importlib
from pathlib import Path

import pytest

from tests.docs.runner import run_page

DOCS = Path(__file__).parents[2] / "docs"
PATTERNS = ("guide.md", "api.md", "review.md", "crawlers.md", "recipes/*.md")
PAGES = sorted(page for pattern in PATTERNS for page in DOCS.glob(pattern))


def inputs_of(page):
    name = page.stem.replace("-", "_")
    if not (Path(__file__).parent / "inputs" / f"{name}.py").exists():
        return contextlib.nullcontext()
    return contextlib.contextmanager(importlib.import_module(f"tests.docs.inputs.{name}").prepare)()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with inputs_of(page):
        assert run_page(page, tmp_path) > 0
