"""The work of a run that others can do for it: hashing, signing and writing files."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neardup_db.bulk import Bulk
from neardup_db.jobs.advice import Sample
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import Checkpoint
from neardup_db.jobs.dedupe.rewriting import Rewrite
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.stretches import Stretch
from neardup_db.jobs.intake import Intake, Part, Position
from neardup_db.results import OnProgress
from neardup_db.signing import Signer
from neardup_db.sources import ReadOptions, Source


@dataclass(frozen=True)
class Request:
    """Which rows a run still needs, and how they are to be signed and judged."""

    sources: Sequence[Source]
    #: What is stored in place of the sources' names.
    origins: Sequence[str]
    intake: Intake
    signer: Signer
    rules: Rules
    stored: Bulk | None
    progress: Checkpoint
    on_progress: OnProgress

    @property
    def start(self) -> Position:
        return Position(self.progress.source, self.progress.row)


class Hands:
    """Those of this process. `ClusterHands` gives the same results from a cluster's workers."""

    #: Whether its stretches can come with their verdicts.
    can_judge = False

    def __init__(self) -> None:
        self.sample = Sample()

    def inputs(self, sources: Sequence[Source], options: ReadOptions, work: Path) -> list[Input]:
        return [Input.of(each, options, work / f"pipe-{at}") for at, each in enumerate(sources)]

    def stretches(self, request: Request) -> Generator[tuple[Stretch, bool], None, None]:
        """The signed rows in order, each stretch with whether more follow."""
        places = {source.path: at for at, source in enumerate(request.sources)}
        size = sum(source.size or 0 for source in request.sources)
        for part, more in self._parts(request, lambda n: request.on_progress("read", n, size)):
            yield Stretch.of(part, places, request.rules.keep), more

    def write(
        self,
        rewrites: Iterable[Rewrite],
        work: Path,
        reach: Callable[[int], Any],
        has_revisits: bool,
    ) -> Iterator[bool]:
        """For each in turn, whether a file is left. `reach` is told how far its input is read."""
        dropped_records: set[bytes] = set()
        return (each.write(work, dropped_records, reach) for each in rewrites)

    def _parts(
        self, request: Request, on_read: Callable[[int], object]
    ) -> Iterator[tuple[Part, bool]]:
        intake, sources = request.intake, request.sources
        items = self.sample.watch(intake.read(sources, request.start, on_read, blocks=True))
        return intake.sign(request.signer, sources, items, request.origins)
