"""Turns Ctrl-C and SIGTERM into an exception in the main thread."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)


class Stopped(KeyboardInterrupt):
    """The exception for a signal that asks us to stop."""

    def __init__(self, number: int) -> None:
        self.number = number

    def end_process(self) -> None:
        """To die of the signal tells a calling script to stop too, and waits for no thread."""
        signal.signal(self.number, signal.SIG_DFL)
        signal.raise_signal(self.number)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    handled = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal handled
        handled = True
        # A second signal does not wait for the cleaning up.
        signal.signal(number, signal.SIG_DFL)
        raise Stopped(number)

    def handle(number: int, handler: Any) -> None:
        stack.callback(signal.signal, number, signal.signal(number, handler))

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            heeded = [number for number in _STOPS if signal.getsignal(number) is not signal.SIG_IGN]
            # Harmless by default, so a nudge that comes late does nothing.
            handle(signal.SIGURG, lambda number, frame: None)
            stack.enter_context(_nudging(lambda: handled))
            for number in heeded:
                handle(number, stop)
        yield


@contextmanager
def _nudging(is_handled: Callable[[], bool]) -> Iterator[None]:
    """After a signal, interrupt the main thread until it has run the handler.

    Python overlooks a signal that comes just before a blocking call, such as a read of an idle
    pipe, for as long as that call lasts.
    """
    reader, writer = os.pipe()
    main = threading.get_ident()

    def watch() -> None:
        while numbers := os.read(reader, 64):
            while any(number in numbers for number in _STOPS) and not is_handled():
                signal.pthread_kill(main, signal.SIGURG)
                time.sleep(0.02)
        os.close(reader)

    os.set_blocking(writer, False)
    before = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        try:
            threading.Thread(target=watch, daemon=True).start()
        except RuntimeError:
            signal.set_wakeup_fd(before)
            os.close(reader)
        yield
    finally:
        signal.set_wakeup_fd(before)
        os.close(writer)
