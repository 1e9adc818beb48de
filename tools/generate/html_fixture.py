"""Write the HTML pages, with their signatures, that pin a version of the rules for HTML.

    python -m tools.generate.html_fixture ARCHIVE

Run it once for each new version of the rules. A released fixture is never written again. The
indexes in it have the newest rules.
"""

import json
import random
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from neardup_db import Html, Index

# Byte shingles pin every space and line break of the text, and word shingles what users get.
INDEXES: dict[str, dict[str, Any]] = {
    f"{mode}-{unit}": {"html": mode, "unit": unit, "sketch_bins": 64, "threshold": 0.95}
    for mode in ("main", "visible", "links")
    for unit in ("word", "byte")
}
_TAGS = (
    "a article aside b button center dialog div div div dl footer form h1 h2 header iframe li "
    "main menu nav noscript ol option p p pre script section select span style svg table td "
    "template textarea ul"
)
_NAMES = (
    "ad ads author banner body bottom breadcrumbs comments consent content cookie entry footer has "
    "header left main menu nav newsletter page post related right share sidebar site story "
    "ticker top"
)
_ROLES = "banner complementary contentinfo dialog main menu navigation search"
_SAMPLES = {
    "utf-8": "Grüße aus Köln, привет, 你好",
    "windows-1252": "Un café très animé, déjà payé 5 €",
    "iso-8859-1": "Señor, ¿dónde está la estación?",
    "iso-8859-2": "Zażółć gęślą jaźń",
    "iso-8859-9": "Işığı söndürüp dışarı çıktı",
    "windows-1251": "Смотритель записал каждое судно",
    "koi8-r": "Маяк стоит на скале",
    "shift_jis": "灯台守は船を記録した",
    "euc-jp": "夜の海を船が通る",
    "gb2312": "灯塔看守记录了每一艘船",
    "big5": "燈塔看守記錄了每一艘船",
    "euc-kr": "등대지기는 배를 기록했다",
    "tis-620": "ประภาคารริมทะเล",
    "utf-16": "Sixteen bits, and a naïve mark",
    "utf-16-le": "Sixteen bits, and no mark: naïve",
    "utf-32": "Thirty-two bits, naïve",
    "utf-8-sig": "A mark, then a naïve page",
}


def _words(chance: random.Random, most: int) -> str:
    return " ".join(f"w{chance.randrange(5000)}" for _ in range(chance.randint(1, most)))


def _element(chance: random.Random, depth: int) -> str:
    if not depth or chance.random() < 0.25:
        links = (f'<a href="/To/{n}">{_words(chance, 3)}</a> ' for n in range(chance.randint(2, 6)))
        return chance.choice(
            [_words(chance, 60), f"<p>{_words(chance, 40)}", "".join(links), "<br><img src=a.png>"]
        )
    tag = chance.choice(_TAGS.split())
    name = chance.choice("-_ ").join(chance.sample(_NAMES.split(), chance.randint(1, 2)))
    marks = ["", "", f' class="{name}"', f' class="{name}"', f' id="{name}"', " hidden"]
    mark = chance.choice([*marks, f" role={chance.choice(_ROLES.split())}"])
    inner = "".join(_element(chance, depth - 1) for _ in range(chance.randint(1, 3)))
    return f"<{tag}{mark}>{inner}" + (f"</{tag}>" if chance.random() < 0.95 else "")


def pages() -> Iterator[tuple[bytes, str | None]]:
    """Random nests of all that the rules look at, broken markup, and ways to name a charset."""
    chance = random.Random(1)
    for _ in range(200):
        body = "".join(_element(chance, 3) for _ in range(chance.randint(2, 5)))
        yield f"<!doctype html><title>{_words(chance, 5)} &amp; co</title>{body}".encode(), None
    for broken in ('<script src="a"/>', "<title/>", "<a href=a>", "<table>x<b><td>", "<div>" * 600):
        yield f"{broken}<p>{_words(chance, 200)}<footer>© {_words(chance, 30)}".encode(), None
    for charset, sample in _SAMPLES.items():
        for head in (
            "",
            f'<meta charset="{charset}">',
            f'<meta http-equiv="Content-Type" content="text/html; charset={charset}">',
            f'<?xml version="1.0" encoding="{charset}"?>',
            '<!-- <meta charset="koi8-r"> --><meta charset="utf-8">',
        ):
            markup = f"{head}<html><body><p>{sample}</p></body></html>".encode(charset)
            yield from ((markup, header) for header in (None, charset, "iso-8859-1"))


@click.command(help=__doc__)
@click.argument("archive", type=click.Path(path_type=Path))
def main(archive: Path) -> None:
    if archive.exists():
        raise click.ClickException(f"{archive} exists, and fixtures are never overwritten")
    made = list(pages())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        listing = [[markup.decode("latin-1"), charset] for markup, charset in made]
        (scratch / "pages.json").write_text(json.dumps(listing), "utf-8")
        for folder, settings in INDEXES.items():
            with Index(scratch / folder, **settings) as index:
                index.add_many((number, Html(*page)) for number, page in enumerate(made))
                index.compact()
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(scratch.rglob("*")):
                if path.is_file() and path.name != "lock.mdb":
                    entry = tarfile.TarInfo(path.relative_to(scratch).as_posix())
                    entry.size = path.stat().st_size
                    with path.open("rb") as file:
                        packed.addfile(entry, file)


if __name__ == "__main__":
    main()
