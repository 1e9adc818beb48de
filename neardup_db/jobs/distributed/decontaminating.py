"""A run of decontaminate whose sources are judged and written by a cluster's workers."""

import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from neardup_db.index import Index
from neardup_db.jobs.decontaminate.hits import Matcher
from neardup_db.jobs.decontaminate.judging import Counts, Verdicts, judge_source
from neardup_db.jobs.decontaminate.resemblance import Resemblance
from neardup_db.jobs.decontaminate.run import Run
from neardup_db.jobs.dedupe.rewriting import Rewrite
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.distributed.cluster import Cluster, worker_folder
from neardup_db.jobs.distributed.reading import Share, require_visible, shares_of
from neardup_db.jobs.distributed.writing import written_on
from neardup_db.jobs.intake import Intake

_SHARE_BYTES = 64 << 20


class _Judged(NamedTuple):
    """A source, or a span of one, with its lines of the dropped and rejects files."""

    source: int
    verdicts: Verdicts
    counts: Counts
    lines: tuple[bytes, bytes]


@dataclass(frozen=True)
class ClusterRun(Run):
    """Each worker gets the reference once. One that is an index comes as a copy of its own."""

    cluster: Cluster

    def judged(
        self, dropped: BinaryIO | None, rejects: BinaryIO | None
    ) -> Iterator[tuple[Verdicts, Counts]]:
        sources, done = [each.source for each in self.inputs], 0
        shares = shares_of(self.cluster, sources, self.reading.options, _SHARE_BYTES)
        named = ((s, self.names[s.start.source : s.start.source + len(s.sources)]) for s in shares)
        reference = self.cluster.submit(copy, _packed(self.matcher))
        task = partial(_judge, replace(self.reading, workers=1), dropped is not None)

        def spans() -> Iterator[_Judged]:
            nonlocal done
            for share, judged in zip(
                shares, self.cluster.each(task, named, shared=reference), strict=True
            ):
                yield from judged
                done += share.size
                self.on_progress("read", done, total)

        total = sum(share.size for share in shares)
        for _, parts in groupby(spans(), lambda each: each.source):
            bits, counts = np.empty(0, np.uint8), Counts()
            for part in parts:
                own = np.frombuffer(zlib.decompress(part.verdicts.left_out), np.uint8)
                bits = np.pad(bits, (0, max(len(own) - len(bits), 0)))
                bits[: len(own)] |= own
                counts.add(part.counts)
                for file, lines in zip((dropped, rejects), part.lines, strict=True):
                    if file:
                        file.write(lines)
                # Reading ends at damage, so later spans do not count.
                if part.verdicts.damaged:
                    break
            yield Verdicts(zlib.compress(bits.tobytes(), 1), part.verdicts.damaged), counts

    def written(self, out: Destination, verdicts: list[Verdicts], counts: Counts) -> Iterator[bool]:
        options = self.reading.options
        rewrites = (
            Rewrite(each, options, out / name, _rows_of(own), own.damaged, None, False)
            for each, name, own in zip(self.inputs, self.names, verdicts, strict=True)
        )
        are_left = written_on(self.cluster, rewrites, self.work, counts.revisits > 0)
        for done, is_left in enumerate(are_left, 1):
            self.on_progress("write", done, len(verdicts))
            yield is_left


def _rows_of(verdicts: Verdicts) -> Iterator[int]:
    bits = np.frombuffer(zlib.decompress(verdicts.left_out), np.uint8)
    return map(int, np.unpackbits(bits, bitorder="little").nonzero()[0])


def _packed(matcher: Matcher) -> "_Reference":
    if not isinstance(matcher, Resemblance):
        return _Reference(matcher, None)
    with tempfile.TemporaryDirectory(prefix="neardup-db-") as folder:
        matcher.index.backup(backup := Path(folder, "index"))
        archive = Path(shutil.make_archive(str(backup), "tar", backup)).read_bytes()
    return _Reference(
        partial(Resemblance, threshold=matcher.threshold, items=matcher.items), archive
    )


@dataclass(frozen=True)
class _Reference:
    """A matcher; or an archive of an index, and what makes a matcher of that."""

    matcher: Any
    archive: bytes | None

    def opened(self, stack: ExitStack) -> Matcher:
        if self.archive is None:
            return cast(Matcher, self.matcher)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=worker_folder())))
        (folder / "index.tar").write_bytes(self.archive)
        shutil.unpack_archive(folder / "index.tar", folder / "index")
        return cast(
            Matcher, self.matcher(stack.enter_context(Index(folder / "index", readonly=True)))
        )


def _judge(
    reading: Intake, lists_dropped: bool, task: tuple[Share, list[str]], reference: _Reference
) -> list[_Judged]:
    (share, names), found = task, []
    with ExitStack() as stack:
        matcher = reference.opened(stack)
        for at, (source, name) in enumerate(zip(share.sources, names, strict=True)):
            require_visible(source)
            dropped, rejects = io.BytesIO(), io.BytesIO()
            verdicts, counts = judge_source(
                matcher, reading, source, name, dropped if lists_dropped else None, rejects
            )
            lines = dropped.getvalue(), rejects.getvalue()
            found.append(_Judged(share.start.source + at, verdicts, counts, lines))
    return found
