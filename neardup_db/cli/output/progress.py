"""Progress bars, which show only on a terminal and for long work, and leave no trace."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import click

from neardup_db.cli.output.text import size_text
from neardup_db.results import OnProgress

QUIET = "neardup_db.quiet"

_DELAY = 0.4
_REDRAW = 0.1
_STEPS = 10_000
# Clears the line, and shows the cursor that click hid.
_ERASE = "\r\033[K\033[?25h"

_drawn = False


def is_quiet() -> bool:
    ctx = click.get_current_context(silent=True)
    return bool(ctx and ctx.meta.get(QUIET))


def erase_bar() -> None:
    """Make room for a line of text. The bar comes back when it next moves."""
    global _drawn
    if _drawn:
        _drawn = False
        click.echo(_ERASE, err=True, nl=False)


@contextmanager
def share_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a `progress` function for the library, which takes the share done."""
    with _bar(label, _STEPS, None) as move_to:
        yield lambda share: move_to(int(share * _STEPS))


@contextmanager
def stage_bars(labels: Mapping[str, str]) -> Iterator[OnProgress]:
    """Gives a job's `on_progress`, which takes a stage, and how much of what total is done."""
    bars: dict[str, Callable[[float], None]] = {}

    def on_progress(stage: str, done: int, total: int | None) -> None:
        if stage not in bars:
            stack.close()
            bars[stage] = stack.enter_context(share_bar(labels[stage]))
        bars[stage](min(done / total, 1) if total else 0)

    with ExitStack() as stack:
        yield on_progress


def bytes_bar(label: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    """Gives a Reader's `on_progress`, which takes the bytes read so far."""
    return _bar(label, total, lambda done: size_text(done or 0))


@contextmanager
def _bar(
    label: str, total: int | None, describe: Callable[[Any], str] | None
) -> Iterator[Callable[[int], None]]:
    if is_quiet() or not (sys.stderr and sys.stderr.isatty()):
        yield lambda position: None
        return
    bar = click.progressbar(
        itertools.count(), total or None, label, item_show_func=describe, file=sys.stderr, width=24
    )
    due, shown = time.monotonic() + _DELAY, 0

    def move_to(position: int) -> None:
        global _drawn
        nonlocal due, shown
        if position > shown and (now := time.monotonic()) >= due:
            _drawn = True
            bar.update(position - shown, position)
            due, shown = now + _REDRAW, position

    try:
        yield move_to
    finally:
        erase_bar()
