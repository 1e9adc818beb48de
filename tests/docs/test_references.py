"""Every link, anchor, source file and tool that the manual names exists."""

import re

import pytest

from tests.docs.runner import PAGES, ROOT, blocks_of

SOURCES = [path for top in ("neardup_db", "tests", "tools") for path in (ROOT / top).rglob("*")]
_FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]*))?\)")
_CODE = re.compile(r"`([^`\n]+)`")
# A source file, a folder with its closing slash, or anything in a folder of the project.
_PATH = re.compile(
    r"[\w/]+\.(?:py|pyi|c|h)|(?:[a-z][a-z_]*/)+|(?:neardup_db|tests|tools|docs|\.ci)/[\w./-]+"
)
_TOOL = re.compile(r"\btools(?:\.[a-z_]+)+")


def prose_of(page):
    return _FENCED.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for path, anchor in _LINK.findall(prose_of(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def is_source(name):
    """A path may leave out its leading folders."""
    ending = "/" + name.rstrip("/")
    return (ROOT / name).exists() or any(path.as_posix().endswith(ending) for path in SOURCES)


def is_tool(name):
    path = ROOT / name.replace(".", "/")
    return path.with_suffix(".py").exists() or (path / "__main__.py").exists()


def missing_from(page):
    links = [
        f"{target.name}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    own_files = {block.title for block in blocks_of(page)}
    words = {word for code in _CODE.findall(prose_of(page)) for word in code.split()} - own_files
    paths = [word for word in sorted(words) if _PATH.fullmatch(word) and not is_source(word)]
    tools = [name for name in _TOOL.findall(page.read_text("utf-8")) if not is_tool(name)]
    return links + paths + tools


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_what_a_page_names_exists(page):
    assert missing_from(page) == []


def test_every_page_is_linked_from_another():
    linked = {target for page in PAGES for target, _ in links_of(page) if target != page}
    assert set(PAGES) - linked <= {ROOT / "README.md"}


def test_each_kind_of_stale_reference_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[a](#a-title) [b](page.md#gone) [c](gone.md) [d](https://example.org)\n"
        "`index.py`, `store/index.py`, `engine/`, `gone/`, `python -m tools.gone`\n"
    )
    assert missing_from(page) == [
        "page.md#gone",
        "gone.md#",
        "gone/",
        "store/index.py",
        "tools.gone",
    ]
