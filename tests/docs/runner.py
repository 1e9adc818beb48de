"""Runs the code blocks of a Markdown page, in order, and checks the results that the page shows.

    ```pycon                 a doctest
    ```python                is executed, in the page's one namespace
    ```console               each `$ command` runs in bash; its output and errors follow it
    ```text title="a.txt"    in any language, is saved under that name and not run

`...` in a result stands for anything. A comment on the line above a block changes its treatment:
`<!-- not run -->` skips it, and `<!-- exit 3 -->` gives the status of its last command.
"""

import contextlib
import doctest
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import neardup_db

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
_BLOCK = re.compile(
    r"^(?:<!-- (?P<note>[^\n]*) -->\n)?"
    r"```(?P<language>\w*)(?: title=\"(?P<title>[^\"]+)\")?\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str
    title: str | None
    note: str | None


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    found = list(_BLOCK.finditer(text))
    assert 2 * len(found) == len(re.findall("^ *```", text, re.MULTILINE)), f"{page}: odd fence"
    return [
        Block(
            page,
            text.count("\n", 0, block.start("code")),
            *block.group("language", "code", "title", "note"),
        )
        for block in found
    ]


def has_examples(page):
    return any(block.language in _RUNNERS and block.note != "not run" for block in blocks_of(page))


def run_page(page, folder, namespace=None):
    """Run `page` with `folder` as the working directory, and give the number of blocks run."""
    namespace = {"__name__": "page"} if namespace is None else namespace
    count = 0
    with contextlib.chdir(folder):
        for block in blocks_of(page):
            if block.note == "not run":
                continue
            if block.title:
                Path(block.title).parent.mkdir(parents=True, exist_ok=True)
                Path(block.title).write_text(block.code, encoding="utf-8")
            elif block.language in _RUNNERS:
                _RUNNERS[block.language](block, namespace)
                count += 1
    return count


def _run_python(block, namespace):
    exec(compile("\n" * block.line + block.code, str(block.page), "exec"), namespace)


def _run_doctest(block, namespace):
    name, failures = str(block.page), []
    test = doctest.DocTestParser().get_doctest(block.code, {}, name, name, block.line)
    assert test.examples, f"{name}:{block.line}: no `>>>` in the block"
    test.globs = namespace
    runner = doctest.DocTestRunner(verbose=False, optionflags=FLAGS)
    runner.run(test, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)


def _run_console(block, namespace):
    python = shlex.quote(sys.executable)
    prelude = f'python() {{ {python} "$@"; }}; neardup-db() {{ python -m neardup_db "$@"; }}; '
    prelude += 'scrapy() { python -m scrapy "$@"; }; set -o pipefail\n'
    package_root = Path(neardup_db.__file__).parent.parent
    environment = os.environ | {"PYTHONPATH": str(package_root), "COLUMNS": "100"}
    commands = _COMMAND.findall(block.code)
    assert commands, f"{block.page}:{block.line}: no `$` in the block"
    statuses = [0] * len(commands)
    if block.note and block.note.startswith("exit "):
        statuses[-1] = int(block.note.removeprefix("exit "))
    for (command, shown), status in zip(commands, statuses, strict=True):
        done = subprocess.run(
            ["bash", "-c", prelude + command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=environment,
            timeout=120,
        )
        account = (
            f"{block.page}:{block.line}\n$ {command}\n"
            f"--- the page shows\n{shown}--- it gave, with status {done.returncode}\n{done.stdout}"
        )
        assert done.returncode == status, account
        assert doctest.OutputChecker().check_output(shown, done.stdout, FLAGS), account


_RUNNERS = {"python": _run_python, "pycon": _run_doctest, "console": _run_console}
