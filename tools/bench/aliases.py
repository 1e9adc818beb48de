"""The bytes and the time that aliases take: of many pages, and all of one."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from neardup_db import Signature
from tools.bench import generated
from tools.bench.measure import disk_bytes, seconds
from tools.bench.report import Cell, Result, Table
from tools.bench.workbench import Workbench, generated_documents

ALIASES = 1_000_000
PAGES = 20_000


def aliases(bench: Workbench) -> Result:
    count, pages = bench.scaled(ALIASES), bench.scaled(PAGES)
    cases = [(count // 10, pages), (count // 10, 1), (count, 1)]
    columns = ["aliases", "pages", "bytes each, with the id", "µs to turn one away"]
    columns += ["ms for aliases(page)", "ms to move them"]
    method = (
        f"Copies with ids of {generated.ID_BYTES} bytes, through add_many_if_new. Bytes are the "
        "growth of the compacted file. A page's aliases move when it is updated."
    )
    return Result([Table("Aliases", columns, [_row(bench, *case) for case in cases], method)])


def _row(bench: Workbench, count: int, pages: int) -> list[Cell]:
    def copies() -> Iterator[tuple[str, Signature]]:
        chosen = np.random.default_rng(0).integers(pages, size=count).tolist()
        ids = generated.ids(pages + np.arange(count))
        return zip(ids, map(signatures.__getitem__, chosen), strict=True)

    with bench.new_index(aliases=True) as (index, path):
        documents = generated_documents(0, pages)
        signatures = [index.sign(text) for _, text in documents]
        index.add_many(documents)
        index.compact()
        before = disk_bytes(path)
        adding = seconds(partial(index.add_many_if_new, copies()))
        index.compact()
        size, (page, text) = disk_bytes(path) - before, documents[0]
        listing = seconds(partial(index.aliases, page))
        moving = seconds(partial(index.add, page, f"{text} more"))
        if index.stats().aliases != count or not index.aliases(page):
            raise RuntimeError("Some aliases were not remembered")
    return [count, pages, size / count, adding / count * 1e6, listing * 1e3, moving * 1e3]
