"""The workers of a cluster as the hands of a dedupe that has an index."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from neardup_db.jobs.dedupe.hands import Hands, Request
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.rewriting import Rewrite
from neardup_db.jobs.dedupe.stretches import Stretch
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.distributed.adding import signed_on
from neardup_db.jobs.distributed.cluster import Cluster, storage_errors
from neardup_db.jobs.distributed.dedupe.deciding import decide, past_of_index, with_verdicts
from neardup_db.jobs.distributed.dedupe.shelves import DedupeJob
from neardup_db.jobs.distributed.reading import PART_BYTES, first_rows, inputs_on
from neardup_db.jobs.distributed.shuffle import course
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.writing import written_on
from neardup_db.jobs.intake import Part
from neardup_db.scopes import Closing
from neardup_db.sources import ReadOptions, Source


class ClusterHands(Hands):
    """They reach the verdicts too, if they have a folder to share: `work`, or else `out`."""

    def __init__(self, cluster: Cluster, out: Destination | None, work: Destination | None) -> None:
        super().__init__()
        self._cluster, self._shared = cluster, work or out
        self._out = str(out and out.resolved())
        self.can_judge = self._shared is not None

    def inputs(self, sources: Sequence[Source], options: ReadOptions, work: Path) -> list[Input]:
        return inputs_on(self._cluster, sources)

    def stretches(self, request: Request) -> Generator[tuple[Stretch, bool], None, None]:
        progress, stored = request.progress, request.stored
        self.sample = first_rows(request.intake, request.signer, request.sources)
        name = course.work_name(
            self._out, progress.key, progress.began_with, request.intake.lenient
        )
        is_unread = progress.source < len(request.sources)
        if (
            self._shared
            and is_unread
            and progress.expected == (stored.state() if stored else [0, 0])
        ):
            yield from self._judged(request, Folder.of(str(self._shared)) / name)
            return
        if self._shared:
            with storage_errors():
                course.remove_work(name, [Folder.of(str(self._shared))])
        yield from super().stretches(request)

    def write(
        self,
        rewrites: Iterable[Rewrite],
        work: Path,
        reach: Callable[[int], Any],
        has_revisits: bool,
    ) -> Iterator[bool]:
        return written_on(self._cluster, rewrites, work, has_revisits)

    def _judged(self, request: Request, work: Folder) -> Iterator[tuple[Stretch, bool]]:
        limit, progress, stored = course.PARTITION_BYTES, request.progress, request.stored
        intake = replace(request.intake, workers=1, part_bytes=min(limit, PART_BYTES))
        settings = request.signer.settings.to_dict()
        job = DedupeJob(settings, False, intake, work, work, limit, request.rules, True)
        with storage_errors(), course.course_of(self._cluster, job, request.on_progress) as stages:
            with Closing(stored.dump_families) if stored else nullcontext(()) as dump:
                past = past_of_index(job, dump, progress.began_with[1])
                decided = decide(stages, request.sources, request.origins, past)
            progress.crowded_elsewhere = decided.crowded
            shelves = [shelf for shelf in decided.shelves if shelf.end > request.start]
            for done, shelf in enumerate(shelves, 1):
                stretch, _ = with_verdicts(job, shelf.number, shelf.number in decided.judged)
                yield stretch, done < len(shelves)
                request.on_progress("store", done, len(shelves))

    def _parts(
        self, request: Request, on_read: Callable[[int], object]
    ) -> Iterator[tuple[Part, bool]]:
        settings, sources = request.signer.settings, request.sources
        return signed_on(
            self._cluster,
            request.intake,
            settings,
            sources,
            on_read,
            request.origins,
            request.start,
        )
