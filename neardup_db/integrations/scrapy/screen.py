"""What the pipeline and the middleware share: verdicts from the index, off the event loop."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

from neardup_db.errors import InputError, NearDupError
from neardup_db.gathering import Gatherer
from neardup_db.integrations.extraction import Extractors
from neardup_db.integrations.scrapy import options
from neardup_db.layout import whole_number
from neardup_db.results import Document, Id, Verdict
from neardup_db.signing import Content
from neardup_db.signing.html import Html
from neardup_db.sources import ReadOptions, fields
from neardup_db.system import cores

logger = logging.getLogger("neardup_db.integrations.scrapy")
Result = TypeVar("Result")

# One crawler's process cannot keep more of them busy.
_DEFAULT_WORKERS = 2
# Each commit takes the GIL from the crawl, so a busy crawl makes fewer and larger ones.
_SECONDS_BETWEEN_COMMITS = 0.05


@dataclass(frozen=True)
class _Job:
    document: Document
    where: dict[str, Any]
    #: The text of a page, if another process extracts it, and the version of the rules for that.
    text: Future[str | None] | None
    html_rules: int


class Screen:
    """Judges documents in their order of arrival. Those that wait together share a commit."""

    def __init__(self, crawler: Crawler, settings: BaseSettings) -> None:
        self._crawler, self._settings = crawler, settings
        self._where = settings.getdict("NEARDUP_WHERE")
        self._selectors = options.selectors(settings)
        self.scope_fields = options.names(settings, "NEARDUP_WHERE_FIELDS")
        self.meta_fields = options.names(settings, "NEARDUP_META_FIELDS")
        workers = min(cores(), _DEFAULT_WORKERS) if cores() > 1 else 0
        if settings["NEARDUP_WORKERS"] is not None:
            workers = whole_number("NEARDUP_WORKERS", settings.getint("NEARDUP_WORKERS"), 0, 256)
        self._extractors = Extractors(workers)
        # Not Scrapy's shared pool: items that wait for another writer would starve DNS look-ups.
        self._jobs = Gatherer(self._judge_all, _SECONDS_BETWEEN_COMMITS)

    def open(self) -> None:
        self._index = options.open_index(self._settings)
        self.index_settings = self._index.settings

    async def open_off_the_loop(self) -> None:
        await _finished(self._jobs.thread.submit(self.open))

    async def close(self) -> None:
        await _finished(self._jobs.thread.submit(self._close))
        self._jobs.thread.shutdown(wait=False)

    async def judge(self, id: Id, content: Content, item: Mapping[str, Any]) -> Verdict:
        """The metadata and the scope come from the fields of `item`."""
        wanted = ReadOptions(meta_fields=(*self.meta_fields, *self.scope_fields))
        meta = (fields.meta_of(item, wanted) or {}) | self._where
        for name in self.scope_fields:
            if name not in meta:
                raise fields.no_such_field(name, fields.field_names(item))
        where = {name: meta[name] for name in (*self._where, *self.scope_fields)}
        text, settings = None, self.index_settings
        if isinstance(content, Html):
            content = replace(content, **self._selectors)
            text = self._extractors.text_of(content, settings)
        job = _Job(Document(id, content, meta or None), where, text, settings.html_rules)
        return await _finished(self._jobs.submit(job))

    def count(self, what: str) -> None:
        if self._crawler.stats:
            self._crawler.stats.inc_value(f"neardup/{what}")

    def log(self, level: int, message: str, *values: object) -> None:
        logger.log(level, message, *values, extra={"spider": self._crawler.spider})

    def _close(self) -> None:
        self._extractors.close()
        # Scrapy also closes what failed to open.
        if hasattr(self, "_index"):
            self._index.close()

    def _judge_all(self, jobs: list[_Job]) -> list[Verdict | Exception]:
        self.index_settings = self._index.settings
        outcomes: list[Verdict | Exception] = []
        for _, alike in groupby(jobs, lambda job: repr(job.where)):
            run = list(alike)
            outcomes += self._judge_run(list(map(self._extracted, run)), run[0].where)
        return outcomes

    def _extracted(self, job: _Job) -> Document:
        text = None if job.text is None else job.text.result()
        if text is None or job.html_rules != self.index_settings.html_rules:
            return job.document
        return replace(job.document, content=text)

    def _judge_run(
        self, documents: list[Document], where: dict[str, Any]
    ) -> list[Verdict | Exception]:
        """A bad document fails alone. Any other error is that of all that were not yet judged."""
        outcomes: list[Verdict | Exception] = []
        label = self._settings["NEARDUP_BATCH"]
        while rest := documents[len(outcomes) :]:
            try:
                outcomes += self._index.add_many_if_new(rest, label, where=where or None)
            except NearDupError as error:
                outcomes += getattr(error, "verdicts", ())
                left = len(documents) - len(outcomes)
                outcomes += [error] * (min(left, 1) if isinstance(error, InputError) else left)
        return outcomes


def tag_of(status: str, verdict: Verdict | None = None) -> dict[str, Any]:
    match = verdict.match if verdict else None
    return {
        "status": status,
        "duplicate_of": match.id if match else None,
        "similarity": verdict.similarity if verdict else None,
    }


async def _finished(future: Future[Result]) -> Result:
    if is_asyncio_available():
        return await asyncio.wrap_future(future)
    from twisted.internet import reactor

    finished: Deferred[Future[Result]] = Deferred()
    future.add_done_callback(partial(reactor.callFromThread, finished.callback))
    await maybe_deferred_to_future(finished)
    return future.result()
