import os
from pathlib import Path
from unittest import mock

from neardup_db import Index
from tests.docs.inputs.rows import write_rows
from tests.texts import text
from tools.local_cluster import LocalCluster

SIDES = "north", "south"


def prepare():
    north, south = ({f"{side}-{n}": text(f"{side}{n}") for n in range(50)} for side in SIDES)
    south["south-3"] = north["north-7"]
    for side, rows in zip(SIDES, (north, south), strict=True):
        write_rows(f"dump/{side}.jsonl", rows)
        with Index(f"{side}.ndb") as index:
            index.add_many(rows.items())
    with (
        LocalCluster(Path.cwd(), workers=1) as cluster,
        mock.patch.dict(os.environ, SCHEDULER=cluster.address),
    ):
        yield
    for folder in ("clean", "cleaned/south"):
        assert '"south-3"' not in Path(folder, "south.jsonl").read_text()
    for name in ("all", "copy", "dump", "march"):
        with Index(f"{name}.ndb", readonly=True) as index:
            assert list(index) == [*north, *south]
