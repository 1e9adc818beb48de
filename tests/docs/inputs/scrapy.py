import json
import os
from pathlib import Path
from unittest import mock

from tests.integrations.site import ARTICLES, serving


def prepare():
    Path("offline.py").write_text(
        "TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = HTTPPROXY_ENABLED = False\n"
    )
    with serving() as site:
        site.pages["/"] = '<a href="/news/0"></a><a href="/mirror/0"></a>'
        for day in range(201):
            site.pages[f"/calendar/{day}"] = f'<p>No events.</p><a href="{day + 1}"></a>'
        with mock.patch.dict(os.environ, SITE=site.url, SCRAPY_SETTINGS_MODULE="offline"):
            yield
    urls = [json.loads(line)["url"] for line in Path("pages.jsonl").read_text().splitlines()]
    assert sorted(url[-1] for url in urls if url[-1].isdigit()) == list(map(str, range(ARTICLES)))
