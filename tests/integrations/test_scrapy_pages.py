"""The middleware, unusual items, scopes and a remote index, in one process of real crawls."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from neardup_db import Html, Index
from neardup_db.integrations import extraction
from neardup_db.settings import Settings
from tests.integrations.site import article, serving
from tests.service import support
from tests.texts import text

MIDDLEWARE = {"SPIDER_MIDDLEWARES": {"neardup_db.integrations.scrapy.NearDupMiddleware": 550}}
NO_PIPELINE = {"ITEM_PIPELINES": {}}
TRAP, MANY = 201, 24


@pytest.fixture(scope="module")
def crawls(tmp_path_factory):
    """For each spider by name: its stats, its items and its index."""
    folder = tmp_path_factory.mktemp("crawls")
    with serving() as site, support.serving(folder / "remote", "secret") as url:
        for n in range(TRAP):
            site.pages[f"/trap/{n}"] = f'<p>{text("trap")}</p><a href="/trap/{n + 1}"></a>'
        for n in range(MANY):
            page = f"<p>{text(n % 20)}</p><p class=ad>{text(-n)}</p>"
            site.pages[f"/many/{n}"] = page + f'<a href="/many/{n + 1}"></a>' * (n + 1 < MANY)
        site.pages["/news/5"] = article("news", 5, text(0, 300))
        remote = {"NEARDUP_PATH": None, "NEARDUP_URL": url, "NEARDUP_TOKEN": "secret"}
        scoped = {"NEARDUP_WHERE": {"crawl": 1}, "NEARDUP_WHERE_FIELDS": ["parity"]}
        spiders = {
            "trap": ("trap", MIDDLEWARE | NO_PIPELINE | {"NEARDUP_FOLLOW_DUPLICATES": False}),
            "both": ("news", MIDDLEWARE | {"NEARDUP_DROP_UNCHANGED": True, "CALLBACK": "async"}),
            "own ids": ("news", MIDDLEWARE | {"NEARDUP_ID_FIELD": "number"}),
            "frozen": ("news", {"NEARDUP_ACTION": "tag", "ITEMS": "frozen"}),
            "scoped": ("news", scoped | {"NEARDUP_META_FIELDS": ["place.row"]}),
            "remote": ("news", remote | {"ITEMS": "one bad"}),
            "short": ("news", {"NEARDUP_SETTINGS": {"min_features": 1000}}),
            "many": ("many", {"NEARDUP_HTML_DROP": ".ad", "NEARDUP_SETTINGS": {"aliases": True}}),
        }
        given = [
            (f"{site.url}/{section}/0", {"NEARDUP_PATH": str(folder / name), "ITEMS": "rich"} | own)
            for name, (section, own) in spiders.items()
        ]
        arguments = json.dumps([given, {"NEARDUP_HTML": True}])
        command = [sys.executable, "-m", "tests.integrations.crawl", arguments]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=120)
    return {
        name: ({k[8:]: n for k, n in stats.items() if k[:8] == "neardup/"}, items, folder / name)
        for name, (stats, items) in zip(spiders, json.loads(output), strict=True)
    }


def test_a_trap_ends_at_its_first_duplicate(crawls):
    stats, (first, second), _ = crawls["trap"]
    assert stats == {"pages/new": 1, "pages/duplicate": 1, "links_not_followed": 1}
    assert first["page"] == {"status": "new", "duplicate_of": None, "similarity": None}
    assert second["page"] == {"status": "duplicate", "duplicate_of": first["url"], "similarity": 1}


@pytest.mark.parametrize("name", ["both", "own ids"])
def test_the_pipeline_drops_no_item_for_its_own_page(crawls, name):
    stats, items, path = crawls[name]
    assert stats == {"pages/new": 5, "pages/duplicate": 1, "new": 5, "duplicate": 1, "dropped": 1}
    assert [(item["number"], item["page"]["status"]) for item in items] == [
        (n, "new") for n in range(5)
    ]
    with Index(path) as index:
        assert list(index) == [item["url"] for item in items]


def test_a_frozen_item_is_passed_on(crawls):
    stats, items, _ = crawls["frozen"]
    assert (stats, len(items)) == ({"new": 5, "duplicate": 1, "untagged": 6}, 6)


def test_a_scope_and_a_namedtuple(crawls):
    stats, items, path = crawls["scoped"]
    assert stats == {"new": 6}
    with Index(path) as index:
        assert index.get(items[5]["url"]).meta == {"place.row": 5, "parity": 1, "crawl": 1}


def test_a_remote_index_where_a_bad_item_fails_alone(crawls):
    stats, items, path = crawls["remote"]
    assert stats == {"new": 4, "error": 1, "duplicate": 1, "dropped": 1}
    with Index(path) as index:
        assert (len(items), len(index)) == (5, 4)


def test_settings_of_the_index_and_selectors(crawls):
    assert crawls["short"][0] == {"too_short": 6}
    stats, items, path = crawls["many"]
    assert stats == {"new": 20, "duplicate": 4, "dropped": 4}
    with Index(path) as index:
        assert index.get(items[19]["url"]).signature == index.sign(text(19))
        assert index.aliases(items[1]["url"]) == [items[1]["url"].removesuffix("1") + "21"]


def test_a_child_gives_the_text_and_its_death_leaves_that_to_the_caller(monkeypatch):
    monkeypatch.setattr(extraction, "PAGES_BEFORE_STARTING", 0)
    extractors, settings = extraction.Extractors(1), Settings.create()
    page = Html(b"<p>caf\xe9</p><i>no</i>", "latin1", drop="i")
    assert extractors.text_of(page, settings).result() == "café"
    assert extractors.text_of(Html("<div>" * 100_000), settings).result() is None
    (child,) = extractors._children.values()
    child.process.kill()
    assert extractors.text_of(page, settings).result() is None
    assert extractors.text_of(page, settings) is None
    extractors.close()
