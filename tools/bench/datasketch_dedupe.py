"""The `dedupe` job written with datasketch: python -m tools.bench.datasketch_dedupe IN OUT."""

import json
import sys
import zlib
from pathlib import Path

from datasketch import MinHash, MinHashLSH

from tools.bench.shingling import word_shingles

THRESHOLD = 0.8


def dedupe(source: Path, out: Path) -> None:
    index = MinHashLSH(num_perm=128, params=(16, 8))
    blank = MinHash(num_perm=128, hashfunc=zlib.crc32)
    kept: list[MinHash] = []
    with source.open("rb") as lines, out.open("wb") as survivors:
        for line in lines:
            if shingles := word_shingles(json.loads(line)["text"]):
                sketch = blank.copy()
                sketch.update_batch(shingles)
                if any(sketch.jaccard(kept[n]) >= THRESHOLD for n in index.query(sketch)):
                    continue
                index.insert(len(kept), sketch, check_duplication=False)
                kept.append(sketch)
            survivors.write(line)


if __name__ == "__main__":
    dedupe(Path(sys.argv[1]), Path(sys.argv[2]))
