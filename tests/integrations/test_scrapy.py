"""Real crawls, each in a process of its own, of a site on loopback."""

import contextlib
import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from scrapy import Spider
from scrapy.crawler import Crawler

from neardup_db import Index, SettingsError
from neardup_db.integrations.scrapy import NearDupPipeline
from tests.integrations.site import ARTICLES, article, serving
from tests.texts import text

ROOT = Path(__file__).parents[2]


@pytest.fixture
def site():
    with serving() as site:
        yield site


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "crawl.ndb")


class Crawl(contextlib.AbstractContextManager):
    def __init__(self, path, *spiders, **settings):
        settings = {"NEARDUP_PATH": path, "NEARDUP_HTML": True} | settings
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tests.integrations.crawl", json.dumps([spiders, settings])],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def finish(self):
        """For each spider, the pipeline's stats and the items that came through."""
        with self:
            output, self.log = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, self.log
        return [
            ({k.removeprefix("neardup/"): n for k, n in stats.items() if "neardup/" in k}, items)
            for stats, items in json.loads(output)
        ]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_two_spiders_keep_one_of_each_article_and_a_recrawl_finds_the_changes(site, path):
    spiders = [(f"{site.url}/{section}/0", {}) for section in ("news", "mirror")]
    crawl = Crawl(path, *spiders)
    results = crawl.finish()
    kept = sorted((item["url"] for _, items in results for item in items), key=lambda url: url[-1])
    assert [int(url[-1]) for url in kept] == list(range(ARTICLES))
    for name in ("new", "duplicate", "dropped"):
        assert sum(stats.get(name, 0) for stats, _ in results) == ARTICLES
    assert crawl.log == ""

    with Index(path) as index:
        assert set(index) == set(kept)
        seen = index.get(kept[0]).seen
        site.pages[kept[2].removeprefix(site.url)] = article("news", 2, text("rewritten"))
        site.pages[("/mirror/2" if "news" in kept[2] else "/news/2")] = article(
            "news", 2, text("rewritten")
        )
        results = Crawl(path, *spiders, NEARDUP_DROP_UNCHANGED=True).finish()
        # The rewritten article comes through once, from whichever spider reached it first.
        (changed,) = [item["url"] for _, items in results for item in items]
        assert changed.endswith("/2")
        assert sum(stats.get("unchanged", 0) for stats, _ in results) == ARTICLES - 1
        assert [match.id for match in index.query(text("rewritten"))] == [changed]
        assert index.query(text(2, 300)) == []
        assert index.get(kept[0]).seen > seen


@pytest.mark.parametrize(
    "reactor",
    [
        "twisted.internet.asyncioreactor.AsyncioSelectorReactor",
        "twisted.internet.selectreactor.SelectReactor",
    ],
    ids=["asyncio", "twisted"],
)
def test_the_crawl_goes_on_while_another_writer_holds_the_index(site, path, reactor):
    with Index(path) as index, contextlib.ExitStack() as stack:
        with index.transaction():
            index.add("held", text(3, 300))
            spider = (f"{site.url}/mirror/0", {"NEARDUP_ACTION": "tag"})
            crawl = stack.enter_context(Crawl(path, spider, TWISTED_REACTOR=reactor))
            wait_until(lambda: len(site.requested) == ARTICLES)
        ((stats, items),) = crawl.finish()
    assert stats == {"new": ARTICLES - 1, "duplicate": 1}
    assert items[0]["neardup"] == {"status": "new", "duplicate_of": None, "similarity": None}
    assert items[3]["neardup"] == {
        "status": "duplicate",
        "duplicate_of": "held",
        "similarity": pytest.approx(0.97, abs=0.03),
    }


def test_the_command_line_answers_during_a_crawl(site, path):
    def ask(number):
        command = [sys.executable, "-m", "neardup_db", "query", path, "--text", text(number, 300)]
        output = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
        return [json.loads(line)["id"] for line in output.splitlines()]

    site.gates["/news/3"] = threading.Event()
    with Index(path) as index, Crawl(path, (f"{site.url}/news/0", {})) as crawl:
        wait_until(lambda: len(index) == 3)
        assert (ask(1), ask(4)) == ([f"{site.url}/news/1"], [])
        site.gates["/news/3"].set()
        assert crawl.finish()[0][0] == {"new": ARTICLES}


def test_loaded_items_items_that_cannot_be_checked_and_a_conflicting_setting(site, path):
    loaded = {
        "LOADED_ITEMS": True,
        "NEARDUP_HTML": False,
        "NEARDUP_ID_FIELD": "link",
        "NEARDUP_TEXT_FIELDS": "title, body, sumary",
        "NEARDUP_META_FIELDS": ["title"],
        "NEARDUP_BATCH": "march",
        "NEARDUP_SETTINGS": '{"threshold": 0.9}',
        "NEARDUP_ACTION": "tag",
    }
    wrong_field = {"NEARDUP_TEXT_FIELDS": ["content"], "NEARDUP_PATH": path + "2"}
    held = {"NEARDUP_TIMEOUT": "0.01", "NEARDUP_PATH": path + "3", "NEARDUP_ACTION": "tag"}
    conflicting = {"NEARDUP_PATH": path + "3", "NEARDUP_SETTINGS": {"width": 3}}
    spiders = [(f"{site.url}/news/0", own) for own in (loaded, wrong_field, held)]
    with Index(path + "3") as index, index.transaction():
        crawl = Crawl(path, *spiders, (f"{site.url}/mirror/0", conflicting))
        *results, stopped = crawl.finish()
    assert stopped == ({}, []) and "/mirror/0" not in site.requested
    assert "created with width=5" in crawl.log
    assert [len(items) for _, items in results] == [ARTICLES] * 3
    assert [stats for stats, _ in results] == [
        {"new": ARTICLES, "untagged": ARTICLES},
        {"error": ARTICLES},
        {"error": ARTICLES},
    ]
    assert results[2][1][0]["neardup"]["status"] == "error"
    for message in ("are: 'url', 'text'", "Another writer", "Loaded needs a writable field"):
        assert message in crawl.log
    assert sorted(re.findall("No item had the field '(.*)'", crawl.log)) == ["content", "sumary"]
    with Index(path) as index:
        stored = index.get(f"{site.url}/news/1")
        assert (stored.meta, stored.batch) == ({"title": ["Story 1"]}, "march")
        assert stored.signature == index.sign(f"Story 1 {text(1, 300)}")
        assert index.settings.threshold == 0.9


@pytest.mark.parametrize(
    "settings, message",
    [
        ({}, "needs NEARDUP_PATH"),
        ({"NEARDUP_PATH": "x", "NEARDUP_ACTION": "skip"}, "'drop' or 'tag'"),
        ({"NEARDUP_PATH": "x", "NEARDUP_TEXT_FIELD": "body"}, "Unknown setting NEARDUP_TEXT_FIELD"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        NearDupPipeline.from_crawler(Crawler(Spider, settings))
