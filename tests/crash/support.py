"""Child processes, and what a machine may lack."""

import functools
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from neardup_db import Index
from tests import texts
from tools.stress.workload import fork, wait

PROJECT = Path(__file__).parents[2]

forks = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@functools.cache
def works(*command):
    found = shutil.which(command[0])
    return bool(found) and subprocess.run(command, capture_output=True).returncode == 0


def require_strace():
    if not works("strace", "-o", os.devnull, "true"):
        pytest.skip("strace is missing, or may not trace here")


def in_child(work):
    """Run `work` in a forked child, whose assertions count."""
    assert wait(fork(work)) == 0


def run_script(script, *arguments, prefix=()):
    prelude = "import os, sys, pytest\nfrom neardup_db import *\nfrom tests import texts\n"
    command = [*prefix, sys.executable, "-c", prelude + textwrap.dedent(script), *arguments]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def run_with_own_mounts(script, folder):
    if not works("unshare", "-rm", "mount", "-t", "tmpfs", "none", str(PROJECT / "tests")):
        pytest.skip("unshare is missing, or may not make mounts here")
    run_script(script, folder, prefix=("unshare", "-rm"))


def filled(path, count=50, **settings):
    index = Index(path, **settings)
    index.add_many((number, texts.text(number, 30)) for number in range(count))
    return index


def data_file(path):
    (found,) = Path(path).glob("generation-*/data.mdb")
    return found


def names_in(folder):
    return sorted(entry.name for entry in Path(folder).iterdir())
