"""Parsing a page as a browser does, and what the user's CSS selectors pick from it."""

import re
from typing import Any, AnyStr

from neardup_db.errors import InputError
from neardup_db.extras import require
from neardup_db.signing.html.outline import outline_of

_UNSEEN = "script, style, template, iframe, noembed, noframes"
# In XHTML these may close themselves. To an HTML parser they would swallow the rest of the page.
_SELF_CLOSED = (
    r"<(script|style|title|textarea|iframe|noscript|noembed|noframes|template|select|button)"
    r"(?:\s[^<>]*+(?<=/)|/)>(?!(?:[^<]++|<(?!/?\1))*+</\1)"
)
_SELF_CLOSED_TEXT = re.compile(_SELF_CLOSED, re.IGNORECASE | re.ASCII)
_SELF_CLOSED_BYTES = re.compile(_SELF_CLOSED.encode(), re.IGNORECASE)


def _turbohtml() -> Any:
    return require("turbohtml", "html", "Reading HTML")


def with_end_tags(markup: AnyStr) -> AnyStr:
    """The markup with an end tag after each `<script/>` and the like that has none."""
    if isinstance(markup, str):
        return _SELF_CLOSED_TEXT.sub(r"\g<0></\1>", markup)
    return _SELF_CLOSED_BYTES.sub(rb"\g<0></\1>", markup)


def parse(markup: str | bytes, charset: str | None = None) -> Any:
    """The tree of a page, without scripts and styles. The parser picks the charset of bytes."""
    if isinstance(markup, str):
        markup, charset = with_end_tags(markup.removeprefix("\ufeff")), None
    else:
        markup = with_end_tags(markup)
    options = {"detect_encoding": True, "positions": False, "allow_declarative_shadow_roots": False}
    try:
        tree = _turbohtml().parse(markup, encoding=charset and charset.strip("\"' "), **options)
    except (LookupError, ValueError):
        # Browsers pass over a label that they do not know.
        tree = _turbohtml().parse(markup, **options)
    return tree.remove(_UNSEEN)


def check_selector(name: str, selector: object) -> None:
    if not isinstance(selector, str):
        raise InputError(f"{name} takes a CSS selector as a str, not {type(selector).__name__}")
    try:
        _turbohtml().parse("").select(selector)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}={selector!r} is not a CSS selector: {error}") from None


def apply_selectors(tree: Any, select: str | None, drop: str | None) -> list[Any]:
    """Remove what `drop` matches, and list the outermost elements that `select` then matches."""
    if drop:
        tree.remove(drop)
    matches = tree.select(select) if select else []
    found = set(matches)
    return [element for element in matches if found.isdisjoint(element.ancestors)]


def all_text(elements: list[Any]) -> str:
    """All the text of some elements, with a line for each block."""
    outlines = (outline_of(element, lambda element, tag: "") for element in elements)
    return "\n".join(line for outline in outlines for line in outline.lines)
