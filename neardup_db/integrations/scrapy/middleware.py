"""The spider middleware, which judges each page before its callback sees it."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy.utils.httpobj import urlparse_cached

from neardup_db.errors import NearDupError
from neardup_db.integrations.scrapy import options
from neardup_db.integrations.scrapy.pages import pages_of
from neardup_db.integrations.scrapy.screen import Screen, tag_of
from neardup_db.signing.html import Html


class NearDupMiddleware:
    """A spider middleware that puts the verdict on a page in `response.meta`, by its URL."""

    def __init__(self, crawler: Crawler) -> None:
        settings = options.settings_of(crawler, "NearDupMiddleware")
        self._crawler, self._key = crawler, settings["NEARDUP_TAG_FIELD"]
        self._follows_duplicates = settings.getbool("NEARDUP_FOLLOW_DUPLICATES")
        self._screen, self._pages = Screen(crawler, settings), pages_of(crawler)
        self._pages.is_in_use = True
        # Not on a signal, whose errors Scrapy only logs: a wrong setting must stop the crawl.
        self._screen.open()
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_spider_input(self, response: Response) -> None:
        """Scrapy does not let this wait, so the waiting is put before the callback."""
        request, spider = response.request, self._crawler.spider
        assert request and spider
        response.meta[self._key] = tag_of("skipped")
        is_page = isinstance(response, HtmlResponse) and response.status == 200
        if not is_page or request.method != "GET" or response.meta.get("neardup_skip"):
            return
        callback = request.callback

        async def judge_first(response: Response, /, **arguments: Any) -> Any:
            request.callback = callback
            response.meta[self._key] = await self._judge(response)
            output = (callback or spider._parse)(response, **arguments)
            return await output if inspect.iscoroutine(output) else output

        request.callback = judge_first

    def process_spider_output(self, response: Response, result: Iterable[Any]) -> Iterator[Any]:
        return (each for each in result if self._passes(response, each))

    async def process_spider_output_async(
        self, response: Response, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        async for each in result:
            if self._passes(response, each):
                yield each

    async def _judge(self, response: Response) -> dict[str, Any]:
        known = {"url": response.url, "host": urlparse_cached(response).hostname} | response.meta
        try:
            verdict = await self._screen.judge(response.url, Html(response.text), known)
        except NearDupError as error:
            self._screen.log(logging.ERROR, "%s was passed on unchecked: %s", response.url, error)
            self._screen.count("pages/error")
            return tag_of("error")
        self._screen.count(f"pages/{verdict.status}")
        self._pages.note(response.url, verdict)
        return tag_of(verdict.status, verdict)

    def _passes(self, response: Response, output: Any) -> bool:
        if self._follows_duplicates or not isinstance(output, Request):
            return True
        is_retry = output.url == response.url
        if is_retry or response.meta.get(self._key, {}).get("status") != "duplicate":
            return True
        self._screen.count("links_not_followed")
        return False

    async def _close(self) -> None:
        await self._screen.close()
