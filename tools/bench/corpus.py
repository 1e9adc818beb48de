"""Build the benchmark corpus from the HTML pages of six Debian documentation packages.

Needs `apt-get` with Debian 12's package lists, `dpkg-deb` and the `bench` extra.
It installs nothing.
"""

import json
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
from selectolax.lexbor import LexborHTMLParser

DEFAULT_FOLDER = Path(".corpus")
PACKAGES = (
    "linux-doc-6.1",
    "linux-doc-6.12",
    "rust-doc",
    "rust-web-doc",
    "openjdk-17-doc",
    "cppreference-doc-en-html",
)
CJK_LETTER = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
MIN_CJK_LETTERS = 100
MIN_CJK_SHARE = 0.3


def unpack(package: str, folder: Path) -> Path:
    """Download and unpack one package, unless an earlier run did."""
    unpacked = folder / "html" / package
    if unpacked.exists():
        return unpacked
    downloads = folder / "debs"
    downloads.mkdir(parents=True, exist_ok=True)
    unpacked.parent.mkdir(exist_ok=True)
    if not any(downloads.glob(f"{package}_*.deb")):
        subprocess.run(["apt-get", "download", package], cwd=downloads, check=True)
    partial = unpacked.with_name(f"{package}.partial")
    subprocess.run(["dpkg-deb", "-x", max(downloads.glob(f"{package}_*.deb")), partial], check=True)
    return partial.rename(unpacked)


def pages(unpacked: Path) -> Iterator[Path]:
    return (path for path in sorted(unpacked.rglob("*.html")) if not path.is_symlink())


def visible_text(page: Path) -> str:
    """The body's text, with one line for each paragraph-like element."""
    tree = LexborHTMLParser(page.read_text(encoding="utf-8", errors="replace"))
    tree.strip_tags(["script", "style", "noscript", "template"])
    if tree.body is None:
        return ""
    for block in tree.css("p, li, pre, div, tr, dd, dt, h1, h2, h3, h4"):
        block.insert_after("\ue000")
    lines = (" ".join(line.split()) for line in tree.body.text(separator=" ").split("\ue000"))
    return "\n".join(filter(None, lines))


def cjk_part(text: str) -> str:
    """The lines that are largely Chinese or Japanese; navigation and code fall away."""
    if text.isascii():
        return ""
    return "\n".join(
        line
        for line in text.split("\n")
        if not line.isascii() and len(CJK_LETTER.findall(line)) >= MIN_CJK_SHARE * len(line)
    )


def json_line(page_id: str, text: str) -> str:
    return json.dumps({"id": page_id, "text": text}, ensure_ascii=False) + "\n"


@click.command(help=__doc__)
@click.option("--out", type=click.Path(path_type=Path), default=DEFAULT_FOLDER, show_default=True)
def main(out: Path) -> None:
    paths = [page for package in PACKAGES for page in pages(unpack(package, out))]
    size = 0
    with (
        ProcessPoolExecutor() as pool,
        (out / "corpus.partial").open("w", encoding="utf-8") as corpus,
        (out / "cjk.jsonl").open("w", encoding="utf-8") as cjk,
    ):
        for path, text in zip(paths, pool.map(visible_text, paths, chunksize=200), strict=True):
            page_id = path.relative_to(out / "html").as_posix()
            corpus.write(json_line(page_id, text))
            size += len(text.encode())
            if len(translated := cjk_part(text)) >= MIN_CJK_LETTERS:
                cjk.write(json_line(page_id, translated))
    (out / "corpus.partial").replace(out / "corpus.jsonl")
    click.echo(f"{len(paths):,} documents, {size / 1e6:.0f} MB of text in {out / 'corpus.jsonl'}")


if __name__ == "__main__":
    main()
