"""Writing outputs on a cluster's workers."""

import gzip
import io
import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from neardup_db.jobs.dedupe.rewriting import Rewrite
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.distributed.cluster import Cluster, storage_errors, worker_folder
from neardup_db.jobs.distributed.reading import require_visible

_GROUP_BYTES = 8 << 20
_FILE_BYTES = 16 << 10
_VALUES_PER_LINE = 4096


def written_on(
    cluster: Cluster, rewrites: Iterable[Rewrite], work: Path, has_revisits: bool
) -> Iterator[bool]:
    """For each in turn, whether a file is left. Local outputs are drafted in the folder `work`."""

    def groups() -> Iterator[list[Rewrite]]:
        group, size = [], 0
        for each in rewrites:
            marks = None if each.marks is None else _Packed(each.marks)
            left_out = _Packed(each.left_out)
            group.append(
                replace(each, output=absolute(each.output), left_out=left_out, marks=marks)
            )
            size += (each.input.source.size or 0) + _FILE_BYTES
            # A revisit of a record that an earlier file lost goes too, so those files are in order.
            if size >= _GROUP_BYTES and not has_revisits:
                yield group
                group, size = [], 0
        yield group

    return chain.from_iterable(cluster.each(partial(write_all, work.absolute()), groups()))


def write_all(work: Path, rewrites: Iterable[Rewrite]) -> list[bool]:
    """On a worker. An output that is not local is drafted on the worker's own disk."""
    are_left, dropped_records = [], set[bytes]()
    with storage_errors():
        for each in rewrites:
            require_visible(each.input.source)
            above = work if each.output.local else worker_folder()
            with tempfile.TemporaryDirectory("", "draft-", above, True) as folder:
                are_left.append(each.write(Path(folder), dropped_records))
    return are_left


def absolute(place: Destination) -> Destination:
    """The same place for a worker that runs in another folder."""
    return Destination(place.local.absolute()) if place.local else place


class _Packed:
    """Many small values in a few bytes each, for the way to a worker."""

    def __init__(self, values: Iterable[Any]) -> None:
        rest = iter(values)
        lines = map(json.dumps, iter(lambda: list(islice(rest, _VALUES_PER_LINE)), []))
        self._data = b"".join(gzip.compress(f"{line}\n".encode(), 1) for line in lines)

    def __iter__(self) -> Iterator[Any]:
        with gzip.open(io.BytesIO(self._data)) as lines:
            yield from chain.from_iterable(map(json.loads, lines))
