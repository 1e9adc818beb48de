"""Time a Scrapy crawl of real pages on loopback, with and without the filter on their HTML.

    python -m tools.bench.crawl PAGES.jsonl.xz

The file has rows with the field `html`. Each page is served with links to the next ones, and the
spider yields it as an item and follows those links and no others. It finds them with Scrapy's
LinkExtractor, as a CrawlSpider does, or if `bare` with one XPath, the least that a spider can do.
Each crawl has a process and a new index, and is timed from its first request to its last commit.
"""

import asyncio
import json
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import click
import scrapy
from scrapy.crawler import CrawlerProcess
from scrapy.http import Response, TextResponse
from scrapy.linkextractors import LinkExtractor

from neardup_db.sources import Reader, ReadOptions, find_sources
from tools.stress.server import Server

_CONTEXT = multiprocessing.get_context("spawn")
_LINKS = 8
_COMMON = {
    "LOG_LEVEL": "ERROR",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
    # Real pages refresh to other sites.
    "METAREFRESH_ENABLED": False,
    "REDIRECT_ENABLED": False,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
}
_PIPELINE = {
    "ITEM_PIPELINES": {"neardup_db.integrations.scrapy.NearDupPipeline": 500},
    "NEARDUP_HTML": True,
}
FILTERS: dict[str, dict[str, Any]] = {
    "none": {},
    "pipeline": _PIPELINE,
    "middleware": {"SPIDER_MIDDLEWARES": {"neardup_db.integrations.scrapy.NearDupMiddleware": 550}},
    "remote": _PIPELINE,
    "no-workers": _PIPELINE | {"NEARDUP_WORKERS": 0},
}


def serve_pages(file: str, most: int | None, ready: Connection) -> None:
    pages = [row.content for row in Reader(find_sources(file), ReadOptions(text_fields=("html",)))]
    pages = pages[:: -(-len(pages) // (most or len(pages)))]

    def response(site: str, number: int, page: str) -> bytes:
        children = range(number * _LINKS + 1, min((number + 1) * _LINKS + 1, len(pages)))
        links = "".join(f'<a data-next href="{site}/next/{child}"></a>' for child in children)
        body = (links + page).encode(errors="replace")
        head = "HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: "
        return f"{head}{len(body)}\r\n\r\n".encode() + body

    responses: list[bytes] = []

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            while line := await reader.readline():
                await reader.readuntil(b"\r\n\r\n")
                writer.write(responses[int(line.split()[1].removeprefix(b"/next/"))])

    async def run() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        site = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        responses.extend(response(site, number, page) for number, page in enumerate(pages))
        ready.send((site, len(pages)))
        parent = multiprocessing.parent_process()
        assert parent
        await asyncio.to_thread(parent.join)

    asyncio.run(run())


class Pages(scrapy.Spider):
    name = "pages"
    allowed_domains = ("127.0.0.1",)
    site: str
    started: float

    async def start(self) -> AsyncIterator[scrapy.Request]:
        self._own = re.compile(rf"^{re.escape(self.site)}/next/\d+$")
        self._links = LinkExtractor(allow=self._own)
        self.started = time.perf_counter()
        yield scrapy.Request(f"{self.site}/next/0")

    def parse(self, response: Response) -> Iterator[Any]:
        yield {"url": response.url, "text": response.text}
        assert isinstance(response, TextResponse)
        if self.settings.getbool("BARE"):
            urls = response.xpath("//a[@data-next]/@href").getall()
        else:
            urls = [link.url for link in self._links.extract_links(response)]
        yield from map(scrapy.Request, filter(self._own.match, urls))


def crawl(site: str, settings: dict[str, Any], result: Connection) -> None:
    process = CrawlerProcess(_COMMON | settings)
    crawler = process.create_crawler(Pages)

    def closed(spider: Pages) -> None:
        assert crawler.stats
        stats = json.loads(json.dumps(crawler.stats.get_stats(), default=str))
        result.send((time.perf_counter() - spider.started, stats))

    crawler.signals.connect(closed, scrapy.signals.spider_closed)
    process.crawl(crawler, site=site)
    process.start()


def rate_of(name: str, site: str, pages: int, bare: bool) -> float:
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = Path(folder, "crawl.ndb")
        server = Server(path) if name == "remote" else None
        index = {"NEARDUP_URL": server.url} if server else {"NEARDUP_PATH": str(path)}
        process = _CONTEXT.Process(
            target=crawl, args=(site, FILTERS[name] | index | {"BARE": bare}, sender)
        )
        process.start()
        sender.close()
        try:
            seconds, stats = receiver.recv()
        finally:
            process.join()
            if server:
                server.close()
    statuses = ("new", "duplicate", "empty")
    judged = sum(n for key, n in stats.items() if "neardup/" in key and key.endswith(statuses))
    assert (stats["response_received_count"], judged) == (pages, pages * (name != "none")), stats
    return float(pages / seconds)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--filter", "chosen", type=click.Choice(list(FILTERS)[1:]), multiple=True)
@click.option("--repeats", default=3)
@click.option("--bare", is_flag=True, help="Use the least spider.")
@click.option("--pages", type=int, help="Use only so many pages, evenly spaced.")
def main(file: str, chosen: tuple[str, ...], repeats: int, bare: bool, pages: int | None) -> None:
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    _CONTEXT.Process(target=serve_pages, args=(file, pages, sender), daemon=True).start()
    sender.close()
    site, count = receiver.recv()
    rates: dict[str, list[float]] = {
        name: [] for name in (("none", *chosen) if chosen else FILTERS)
    }
    for _ in range(repeats):
        for name, found in rates.items():
            found.append(rate_of(name, site, count, bare))
            click.echo(f"{name}: {found[-1]:.0f} pages/s", err=True)
    click.echo(f"{count:,} pages; the median of {repeats} interleaved crawls")
    for name, found in rates.items():
        share = statistics.median(found) / statistics.median(rates["none"])
        each = ", ".join(f"{rate:.0f}" for rate in found)
        click.echo(f"{name:12}{statistics.median(found):6.0f} pages/s {share:5.0%}  ({each})")


if __name__ == "__main__":
    main()
