"""The text of a crawl's pages, each taken in a child process as soon as it arrives."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from neardup_db.settings import Settings
from neardup_db.signing.html import Html
from neardup_db.signing.html.processes import Child, can_start_children

# A short crawl is over before a process would have started.
PAGES_BEFORE_STARTING = 16
# The crawler is what sets the pace, so it comes first.
_NICENESS = 5


class Extractors:
    """Up to `workers` children, each fed by a thread."""

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(max(workers, 1), thread_name_prefix="neardup-db-html")
        self._is_usable = workers > 0 and can_start_children()
        self._children: dict[int, Child] = {}
        self._pages = 0

    def text_of(self, page: Html, settings: Settings) -> Future[str | None] | None:
        """With None, now or later, the caller extracts the page itself, and so meets any error."""
        self._pages += 1
        if not self._is_usable or self._pages <= PAGES_BEFORE_STARTING:
            return None
        return self._threads.submit(self._ask, page, (settings.html, settings.html_rules))

    def close(self) -> None:
        self._threads.shutdown()
        for child in self._children.values():
            child.close()

    def _ask(self, page: Html, rules: tuple[str, int]) -> str | None:
        if self._is_usable:
            try:
                return self._own_child().texts([page], rules)[0]
            except Exception:
                self._is_usable = False
        return None

    def _own_child(self) -> Child:
        if (thread := threading.get_ident()) not in self._children:
            child = self._children[thread] = Child()
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, child.process.pid, os.nice(0) + _NICENESS)
        return self._children[thread]
