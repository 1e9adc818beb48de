"""What a run has to say about its files: which were skipped and why, and warnings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from neardup_db.errors import InputError
from neardup_db.sources.model import BINARY, Notice, Source

_NAMES_SHOWN = 5


def skip_sentences(notices: Iterable[Notice]) -> list[str]:
    return [f"Skipped {files}." for files in _skipped(notices)]


def warning_sentences(notices: Iterable[Notice]) -> list[str]:
    groups = _by_message(notice for notice in notices if not notice.skipped)
    return [f"{_first_few(names)}: {message}." for message, names in groups.items()]


def refuse_all_skipped(sources: Sequence[Source], notices: Sequence[Notice]) -> None:
    """Raise InputError if there were files, and each of them was skipped."""
    skipped = {notice.source for notice in notices if notice.skipped}
    if sources and all(source.label in skipped for source in sources):
        message = f"Found no documents, only {'; '.join(_skipped(notices))}."
        if any(notice.message == BINARY for notice in notices):
            message += " An index made with --unit byte takes any file."
        raise InputError(message)


def _skipped(notices: Iterable[Notice]) -> list[str]:
    phrases = []
    for reason, names in _by_message(notice for notice in notices if notice.skipped).items():
        files = "files" if len(names) > 1 else "file"
        kind = f"binary {files}" if reason == BINARY else f"{files} ({reason})"
        phrases.append(f"{len(names):,} {kind}: {_first_few(names)}")
    return phrases


def _by_message(notices: Iterable[Notice]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for notice in notices:
        names[notice.message].append(notice.source)
    return names


def _first_few(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
