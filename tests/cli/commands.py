"""Running the command, in this process or in its own, and files to run it on."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from neardup_db.cli import main

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "neardup_db"]


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(*arguments, **options):
    return [json.loads(line) for line in run(*arguments, **options).stdout.splitlines()]


def start(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=ROOT, **options)


def jsonl(path, documents):
    """Write rows, given whole or as (id, text)."""
    whole = (d if isinstance(d, dict) else {"id": d[0], "text": d[1]} for d in documents)
    path.write_text("".join(json.dumps(document) + "\n" for document in whole))
    return path
