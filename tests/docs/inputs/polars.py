from datetime import date

import polars as pl

from tests.texts import text


def prepare():
    def story(site, number, day, ending=""):
        about = {"url": f"{site}/{number}", "site": site, "published": date(2026, 3, day)}
        return about | {"title": f"Story {number}", "body": f"{text(number, 150)}. {ending}"}

    rows = [story("digest", n, 3) for n in range(12)] + [story("wire", n, 1) for n in range(40)]
    rows.append(story("herald", 3, 2, "Reprinted with permission."))
    pl.DataFrame(rows).write_parquet("news.parquet")
    yield
