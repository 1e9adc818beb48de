import random
from pathlib import Path

from neardup_db import jaccard


def prepare():
    chance = random.Random(1)

    def variant(parent, rewritten):
        """The parent with its first bytes gone, and new ones at its end."""
        return parent[rewritten:] + chance.randbytes(rewritten)

    files = {name: chance.randbytes(20_000) for name in ("a1", "b1", "c1")}
    files["a2"] = variant(files["a1"], 4500)
    files["a3"] = variant(files["a2"], 4500)
    files["b2"], files["b3"] = variant(files["b1"], 2000), variant(files["b1"], 1000)
    assert jaccard(files["a1"], files["a3"], unit="byte", width=8) < 0.4
    Path("samples").mkdir()
    for name, data in files.items():
        Path("samples", f"{name}.bin").write_bytes(data)
    Path("unknown.bin").write_bytes(variant(files["b2"], 300))
    yield
