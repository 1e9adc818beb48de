"""Make the fixture of dedupe's first journals and notes. Run it with release 210d94c installed.

    python tools/generate/dedupe_fixture.py tests/jobs/dedupe/released.tar.xz

Each folder in it is a project with `in.jsonl`, `index` and `out`: one finished run, and one that
was interrupted for each `keep`. Paths and times are pinned, so that a test can give them again.
"""

import json
import os
import random
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from neardup_db import dedupe


def make(name: str) -> None:
    chance = random.Random(0)
    texts = [" ".join(f"w{chance.randrange(999)}" for _ in range(20 + n)) for n in range(12)]
    rows = ({"id": n, "text": texts[n * 2 // 3]} for n in range(18))
    Path("in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    journal = sys.modules["neardup_db.jobs.dedupe.journal"].Journal
    commit, left = journal.commit, iter(range(99 if name == "finished" else 2))

    def interrupted(self: object) -> None:
        if next(left, None) is None:
            raise KeyboardInterrupt
        commit(self)

    (pipeline,) = (m for n, m in sys.modules.items() if n.endswith("pipeline") and "neardup" in n)
    with (
        patch.object(journal, "commit", interrupted),
        patch.object(pipeline, "MAX_ITEMS", 5),
        patch("neardup_db.jobs.dedupe.inputs._stamp", lambda source: "stamp"),
        suppress(KeyboardInterrupt),
    ):
        keep = "longest" if name == "longest" else "first"
        dedupe("index", "in.jsonl", "out", batch="march", keep=keep)  # type: ignore[arg-type]


def main(target: Path) -> None:
    with tempfile.TemporaryDirectory() as top, tarfile.open(target, "w:xz") as archive:
        for name in ("finished", "first", "longest"):
            Path(top, name).mkdir()
            os.chdir(Path(top, name))
            with patch("os.path.realpath", pinned):
                make(name)
            archive.add(Path(top, name), name)


def pinned(path: str, *, strict: bool = False) -> str:
    """Sources and outputs seem to lie in /project."""
    name = Path(path).name
    return (
        f"/project/{name}" if name in ("in.jsonl", "out") else os.path.normpath(Path.cwd() / path)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
