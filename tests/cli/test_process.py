"""What only a real process shows: signals, pipes, terminals and imports."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from neardup_db import Index
from tests.cli.commands import ROOT, start
from tests.texts import text


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("cli") / "copies.ndb") as index:
        index.add_many((f"copy-{n}", text(1)) for n in range(400))
    return index.path


def python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], cwd=ROOT, **options)


def test_a_closed_pipe_is_quiet(copies):
    process = start("pairs", copies)
    assert json.loads(process.stdout.readline())["similarity"] == 1
    process.stdout.close()
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full.")
def test_a_full_disk_for_the_output_is_one_line(copies, tmp_path):
    with Path("/dev/full").open("wb") as full:
        process = start("pairs", copies, "--cursor-file", tmp_path / "cursor", stdout=full)
        errors = process.communicate(timeout=60)[1]
    assert errors == b"Error: Cannot write the results: No space left on device\n"
    assert (process.returncode, list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_an_endless_add_and_keeps_a_prefix(tmp_path, number):
    def heed_signal():
        signal.signal(number, signal.SIG_DFL)

    path, content = tmp_path / "seen.ndb", text(1, 5000)
    process = start("add", path, "-", stdin=subprocess.PIPE, preexec_fn=heed_signal)
    # The command reads at most two batches ahead of its commits.
    for id in range(1000):
        process.stdin.write(json.dumps({"id": id, "text": content}).encode() + b"\n")
    process.send_signal(number)
    assert process.wait(timeout=60) == -number
    assert process.stderr.read().startswith(b"Stopped.\nWhat was added so far stays.")
    for stream in (process.stdin, process.stdout, process.stderr):
        with suppress(BrokenPipeError):
            stream.close()
    with Index(path, create=False) as index:
        assert 0 < len(index) <= 1000
        assert list(index) == list(range(len(index)))


def test_a_terminal_gets_a_bar_and_a_table(copies, tmp_path):
    (source := tmp_path / "draft.txt").write_text(text(1))
    ours, theirs = pty.openpty()
    code = "from neardup_db.cli import main, output; import neardup_db.cli.output.progress; "
    code += "output.progress._DELAY = 0; main()"
    process = python(code, "query", copies, source, "--limit=1", stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    os.close(ours)
    assert process.wait(timeout=60) == 0
    bar, table = screen.decode().split("\r\033[K\033[?25h")
    assert "Searching  [####" in bar
    assert ["query", "id", "similarity"] in map(str.split, table.splitlines())
    assert table.split()[-8:-3] == ["copy-0", "1.000", "Found", "1", "match"]


def test_a_query_loads_no_other_verb_and_no_optional_package(copies):
    code = (
        "import sys; from neardup_db.cli import main; main(standalone_mode=False); "
        "print(*sys.modules)"
    )
    process = python(code, "query", copies, "--text=a", "-q", stdout=subprocess.PIPE, text=True)
    loaded = set(process.communicate(timeout=60)[0].split())
    assert "neardup_db.cli.verbs.query" in loaded
    assert not loaded & {
        "neardup_db.cli.verbs.add",
        "neardup_db.jobs",
        "pyarrow",
        "selectolax",
        "fsspec",
    }
