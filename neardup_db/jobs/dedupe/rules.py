"""What the caller asks of a run's verdicts, and the checks of that against its sources."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from neardup_db.errors import InputError
from neardup_db.jobs.dedupe.splits import split_warning
from neardup_db.jobs.keeping import Keep, Kind
from neardup_db.sources import Reader, ReadOptions, Row, Source, check_annotatable


@dataclass(frozen=True, slots=True)
class Rules:
    """Which row survives, whether the others stay as marked rows, and any stricter threshold."""

    keep: Keep
    annotate: bool = False
    threshold: float | None = None

    def check(self, sources: Sequence[Source], options: ReadOptions) -> None:
        """Refuse, before any work, sources that these rules cannot be applied to."""
        for source in sources if self.annotate else ():
            check_annotatable(source, options)
        if self.keep.field:
            _require_field(sources, options, self.keep.field)

    def doubts(self, sources: Sequence[Source], kinds: Iterable[int]) -> list[str]:
        """Warnings about the sources, whose rows were ranked by values of these kinds."""
        by_field = self.keep.doubt(list(map(Kind, kinds))) if self.keep.field else None
        return list(filter(None, (split_warning(sources), by_field)))


def _require_field(sources: Sequence[Source], options: ReadOptions, field: str) -> None:
    """A row or a file may lack it, but if all do, it is misspelt."""
    strict, errors = replace(options, meta_fields=(field,)), []
    for source in sources:
        try:
            items = Reader([source], strict).items()
            if any(isinstance(item, Row) for item in items):
                return
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
