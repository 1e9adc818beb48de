"""How a verb ends: errors and warnings as plain lines, signals, and closed pipes."""

import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import click

from neardup_db.cli.output.messages import tell, warn
from neardup_db.cli.signals import Stopped, stopping_on_signals
from neardup_db.errors import NearDupError, RecallWarning, SettingsError

FAILED = 1
WRONG_USAGE = 2
MATCHED = 3
# What a shell reports for any other tool whose reader has gone.
CLOSED_PIPE = 141


@contextmanager
def plain_exits(ctx: click.Context) -> Iterator[None]:
    try:
        # On Windows, this is where the command says that it cannot run.
        import_module("neardup_db.system")
        with stopping_on_signals(), _plain_warnings(), _plain_log():
            yield
    except KeyboardInterrupt as stop:
        _explain("Stopped.", stop)
        if isinstance(stop, Stopped):
            stop.end_process()
        ctx.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        _abandon_output()
        ctx.exit(CLOSED_PIPE)
    except click.ClickException as error:
        # Click repeats what was typed, which may be any file's name.
        error.show(usage := io.StringIO())
        for line in usage.getvalue().splitlines():
            tell(line)
        ctx.exit(error.exit_code)
    except NearDupError as error:
        _explain(f"Error: {error}", error)
        ctx.exit(WRONG_USAGE if isinstance(error, SettingsError) else FAILED)
    except OSError as error:
        about = f"{error.filename}: " if error.filename else ""
        _explain(f"Error: {about}{error.strerror or error}", error)
        _abandon_output()
        ctx.exit(FAILED)
    except MemoryError as error:
        _explain("Error: There is not enough memory.", error)
        ctx.exit(FAILED)


def set_note(error: BaseException, note: str | None) -> None:
    """Say how far the verb got, below the error and in place of what the library said."""
    error.__notes__ = [note] if note else []


def _explain(message: str, error: BaseException) -> None:
    with suppress(OSError):
        for line in (message, *getattr(error, "__notes__", ())):
            tell(line)


def _abandon_output() -> None:
    """Python would try the unwritten output again as it exits, and complain."""
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream is not None:
                stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Teller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            tell(record.getMessage())


@contextmanager
def _plain_log() -> Iterator[None]:
    """Show what the library logs, such as a long wait for a lock."""
    log, handler = logging.getLogger("neardup_db"), _Teller(logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    shown: set[str] = set()

    def show(message: Warning | str, *where: object, **more: object) -> None:
        if (text := " ".join(str(message).split())) not in shown:
            shown.add(text)
            warn(text)

    with warnings.catch_warnings():
        warnings.simplefilter("always", RecallWarning)
        warnings.showwarning = show
        yield
