"""Runs spiders at once in one process: JSON of [(url, settings)] in, their stats and items out."""

import json
import sys
from collections import namedtuple

import pydantic
import scrapy
from itemadapter import ItemAdapter
from scrapy.crawler import CrawlerProcess

SETTINGS = {
    "ITEM_PIPELINES": {"neardup_db.integrations.scrapy.NearDupPipeline": 500},
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
    "LOG_LEVEL": "WARNING",
}


class Loaded(scrapy.Item):
    link, title, body = scrapy.Field(), scrapy.Field(), scrapy.Field()


class Frozen(pydantic.BaseModel, frozen=True):
    url: str
    text: str
    neardup: dict | None = None


Place = namedtuple("Place", "section row")


class Pages(scrapy.Spider):
    """Fetches one page after another, so that a blocked event loop would end the requests."""

    name = "pages"

    def parse(self, response):
        section, _, number = response.url.rpartition("/")
        if response.css(f'a[href$="/{int(number) + 1}"]'):
            callback = self.parse_later if self.settings["CALLBACK"] == "async" else self.parse_all
            yield scrapy.Request(f"{section}/{int(number) + 1}", callback)
        if self.settings.getbool("LOADED_ITEMS"):
            title, body = (response.css(f"{tag}::text").getall() for tag in ("title", "p"))
            yield Loaded(link=[response.url], title=title, body=body)
        elif (kind := self.settings["ITEMS"]) == "frozen":
            yield Frozen(url=response.url, text=response.text)
        elif kind:
            id = "x" * 70_000 if (kind, number) == ("one bad", "2") else response.url
            facts = {"number": int(number), "parity": int(number) % 2}
            facts |= {"place": Place(section, int(number)), "page": response.meta.get("neardup")}
            yield {"url": id, "text": response.text, **facts}
        else:
            yield {"url": response.url, "text": response.text}

    def parse_all(self, response):
        return list(self.parse(response))

    async def parse_later(self, response):
        return self.parse_all(response)


def main(spiders, settings):
    process, results = CrawlerProcess(SETTINGS | settings), []
    for url, own in spiders:
        crawler = process.create_crawler(type("Spider", (Pages,), {"custom_settings": own}))
        results.append((crawler, items := []))
        crawler.signals.connect(
            lambda item, items=items: items.append(dict(ItemAdapter(item))),
            scrapy.signals.item_scraped,
            weak=False,
        )
        process.crawl(crawler, start_urls=[url])
    process.start()
    print(json.dumps([(c.stats.get_stats(), items) for c, items in results], default=str))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
