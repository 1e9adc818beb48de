"""Version 1 of the rules that pick the text of an HTML page.

The rules decide signatures, so they are frozen: a change needs a new `RULES_VERSION`.
"""

import re
from functools import lru_cache
from itertools import groupby
from typing import Any

import xxhash

from neardup_db.extras import require
from neardup_db.signing.html.limits import apart, check_for_lexbor, check_options

RULES_VERSION = 1


def text_of(markup: str, mode: str) -> str:
    """The text of a page, with a line for each block."""
    lexbor = require("selectolax.lexbor", "html", "Reading HTML")
    check_for_lexbor(markup)
    # A break before each block tag keeps words apart, at a fraction of the cost of a tree walk.
    data = _BLOCK_TAG.sub(b"\n<", markup.encode(errors="replace"))
    # The parser's events take quadratic time in a list of options, and fill only this element.
    options = lexbor.LexborDocumentOptions.WO_EVENTS
    if b"<selectedcontent" in data.lower():
        check_options(markup)
        options = 0
    page = lexbor.LexborHTMLParser(data, options=options)
    _remove(page.css(_UNSEEN))
    if mode == "links":
        _spell_out_urls(page)
    text = _main_text(page) if mode == "main" else page.root.text()
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BLOCKS = _words(
    "address article aside blockquote body br button caption center dd details dialog div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr img input legend "
    "li main menu nav ol option p pre section select summary table td text textarea th title tr ul"
)
# Grouped by first letter, the names match three times as fast.
_BLOCK_NAMES = "|".join(
    f"[{first}{first.upper()}](?i:{'|'.join(name[1:] for name in names)})"
    for first, names in groupby(sorted(_BLOCKS), lambda name: name[0])
)
_BLOCK_TAG = re.compile(rf"<(?=/?(?:{_BLOCK_NAMES})[\s/>])".encode())
_UNSEEN = "script, style, template, iframe, noembed, noframes"
_MAIN = "main:not([hidden]), [role=main]"
_CONTENT = f"{_MAIN}, article"
_FURNITURE = (
    "nav, aside, footer, dialog, button, select, svg, [role=navigation], [role=banner], "
    "[role=contentinfo], [role=complementary], [role=search], [role=dialog], [role=menu], "
    "header:not(article header, main header, [role=main] header)"
)
_SUSPECTS = ":is(div, section, ul, ol, table, td, p, form):is([class], [id], [hidden]), noscript"
_FURNITURE_NAMES = _words(
    "ad ads advert advertisement banner breadcrumb breadcrumbs catlinks consent cookie cookies "
    "copyright foot footer header masthead menu menubar nav navbar navigation newsletter "
    "pagination printfooter related share sidebar social sphinxsidebar subnav toolbar topbar topnav"
)
_PLACE_NAMES = _words("bar bottom global left links main notice page primary right site top")
_NAME_PART = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+")
_LINK_LISTS = _words("center div dl menu ol p section table td ul")
_MIN_LINKS = 3
_MIN_LINK_SHARE = 0.8
_MIN_PROSE = 50


def _remove(nodes: list[Any]) -> None:
    for node in nodes:
        node.decompose(recursive=False)


def _size(node: Any) -> int:
    return len(node.text(strip=True))


def _spell_out_urls(page: Any) -> None:
    for node in page.css("a[href], area[href], img[src]"):
        url = (node.attrs.get("src" if node.tag == "img" else "href") or "").strip()
        if url:
            # Only ASCII is folded, which no version of Unicode changes.
            node.insert_before(f" url{xxhash.xxh3_64_hexdigest(url.encode().lower())} ")


def _main_text(page: Any) -> str:
    if page.body is None:
        return ""
    furniture = apart(page.body.css(_FURNITURE))
    _remove([node for node in furniture if node.css_first(_MAIN) is None])
    marked = next((node for node in apart(page.body.css(_MAIN)) if _size(node)), None)
    root = marked or page.body
    # Within the main element, a header is the heading of the content.
    _remove(_named_furniture(root, _FURNITURE_NAMES - {"header"} if marked else _FURNITURE_NAMES))
    whole: str = root.text()
    if marked is not None:
        return whole
    _remove(_link_lists(root))
    # On an index page the links are the content.
    root = _only_article(root) or root
    return str(root.text()) if _size(root) >= _MIN_PROSE else whole


def _only_article(body: Any) -> Any:
    articles = body.css("article")
    return articles[0] if len(articles) == 1 and 4 * _size(articles[0]) >= _size(body) else None


@lru_cache(maxsize=4096)
def _name_parts(name: str) -> frozenset[str]:
    return frozenset(part.lower() for part in _NAME_PART.findall(name))


def _named_furniture(root: Any, furniture: frozenset[str]) -> list[Any]:
    """Elements that are hidden, or whose class or id says that they are not content."""
    suspects, half = {}, _size(root) / 2
    for node in root.css(_SUSPECTS):
        attributes = node.attributes
        classes = list(map(_name_parts, (attributes.get("class") or "").split()))
        # The id of a section comes from its heading, which may be about anything.
        anchor = _name_parts("" if node.tag == "section" else attributes.get("id") or "")
        # "site-footer" is furniture at any size; "with-sidebar" may wrap the whole page.
        certain = any(
            name & furniture and name - furniture <= _PLACE_NAMES for name in (*classes, anchor)
        )
        likely = (
            "hidden" in attributes
            or node.tag == "noscript"
            or any(name & furniture for name in classes)
        )
        if node.mem_id != root.mem_id and (certain or likely):
            suspects[node.mem_id] = node, certain
    apart([node for node, _ in suspects.values()])
    return [
        node
        for node, certain in suspects.values()
        if (certain and node.css_first(_CONTENT) is None) or _size(node) < half
    ]


def _link_lists(root: Any) -> list[Any]:
    """Blocks that hold several links and little else."""
    blocks: dict[int, tuple[Any, list[int]]] = {}
    for link in apart(root.css("a[href]")):
        size, node = _size(link), link
        for _ in range(3):
            if (node := node.parent) is None:
                break
            if node.tag in _LINK_LISTS:
                blocks.setdefault(node.mem_id, (node, []))[1].append(size)
                break
    apart([node for node, links in blocks.values() if len(links) >= _MIN_LINKS])
    return [
        node
        for node, links in blocks.values()
        if len(links) >= _MIN_LINKS and sum(links) >= _MIN_LINK_SHARE * _size(node)
    ]
