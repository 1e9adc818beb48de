"""Version 2 of the rules that pick the main text of an HTML page. docs/html.md states them.

Clutter only hides a duplicate, but a lost article makes unrelated pages equal. So each rule that
drops text gives way when that text could be the content. The rules decide signatures, so they are
frozen: a change needs a new version.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, compress
from typing import Any

from neardup_db.signing.html.outline import BLOCK_TAGS, Block, Outline, outline_of

# Sizes are bytes of UTF-8.
_PROSE_LINE = 60
_STORY = 300
_MOST_CUT = 800
_LANDMARK_LEAD = 3
_CONTENT_SHARE = 0.8
_LINK_SHARE = 0.7
_MIN_LINKS = 3

# The kinds of block. All but the first are clutter.
_MAIN, _LANDMARK, _OVERLAY = "main", "landmark", "overlay"
_NAMED, _TEASERS, _COMMENTS = "named", "teasers", "comments"
_CONTROLS = "svg, button, select"
_TAG_KINDS = {
    "main": _MAIN,
    "dialog": _OVERLAY,
    **dict.fromkeys(("nav", "aside", "footer"), _LANDMARK),
    **dict.fromkeys(("header", "noscript", "figcaption", "form"), _NAMED),
}
_LANDMARK_ROLES = ("banner", "complementary", "contentinfo", "menu", "navigation", "search")
_ROLE_KINDS = {
    "main": _MAIN,
    **dict.fromkeys(("alertdialog", "dialog"), _OVERLAY),
    **dict.fromkeys(_LANDMARK_ROLES, _LANDMARK),
}
_NAMES = {
    _COMMENTS: "comment commentlist comments respond",
    _LANDMARK: "consent cookie cookies copyright footer gdpr",
    _OVERLAY: "modal popup",
    _TEASERS: "breaking popular recommendations recommended related relatedposts ticker trending",
    _NAMED: "ad ads advert advertisement author banner bio breadcrumb breadcrumbs byline caption "
    "catlinks credit foot masthead menu menubar meta nav navbar navigation newsletter "
    "pagination printfooter share sharing sidebar signature signup social sphinxsidebar subnav "
    "subscribe tags toc toolbar topbar topnav",
}
_NAME_KINDS = {kind: frozenset(names.split()) for kind, names in _NAMES.items()}
# "has-sidebar" and "tag-social" say something about an element, and not what it is.
_QUALIFIERS = frozenset(("category", "has", "is", "no", "not", "tag", "with", "without"))
_PLAIN_NAME = re.compile(r"[\w-]+", re.ASCII)
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# A longer id is made from a heading, which may be about anything.
_LONGEST_ID = 24
_HEADINGS = frozenset(("h1", "h2", "h3", "h4", "h5", "h6"))
_PARTS_OF_TEXT = frozenset(("blockquote", "dl", "ol", "p", "pre", "table", "ul"))
_NOTICE = re.compile(
    r"©|copyright|rights reserved|cookies|privacy|javascript|the(?:se)? terms|terms of"
)
# A notice has one of those words in every so many bytes.
_NOTICE_SPAN = 900


def main_text(body: Any) -> str:
    """The content of a parsed `body` element, with a line for each block."""
    outline = outline_of(body.remove(_CONTROLS), _kind_of)
    if not outline.lines:
        return ""
    page = _Page(outline)
    page.drop_clutter()
    page.narrow()
    page.drop_link_lists()
    return "\n".join(compress(outline.lines, page.kept))


def _kind_of(element: Any, tag: str) -> str:
    if tag not in BLOCK_TAGS and "-" not in tag:
        return ""
    kind = _ROLE_KINDS.get(element.attr("role")) or _TAG_KINDS.get(tag, "")
    if kind in (_MAIN, _LANDMARK, _OVERLAY):
        return kind
    names = element.attr("class") or ""
    if (anchor := element.attr("id")) and len(anchor) <= _LONGEST_ID and tag not in _HEADINGS:
        names += f" {anchor}"
    # Lists of names are short but for freaks, which the cache should not hold.
    named = _kind_of_names(names[:1000]) if names else ""
    # The classes of an article name its author and topics.
    if named and (tag != "article" or named == _COMMENTS):
        return named
    return _NAMED if element.attr("hidden") is not None else kind


@lru_cache(maxsize=8192)
def _kind_of_names(names: str) -> str:
    words: set[str] = set()
    for name in filter(_PLAIN_NAME.fullmatch, names.split()):
        if _QUALIFIERS.isdisjoint(parts := [part.lower() for part in _NAME_PART.findall(name)]):
            words.update(parts)
    return next((kind for kind, known in _NAME_KINDS.items() if words & known), "")


class _Totals:
    """The sum of a value of each line, over any block."""

    def __init__(self, values: Iterable[int]) -> None:
        self.before = [0, *accumulate(values)]
        self.whole = self.before[-1]

    def __call__(self, block: Block) -> int:
        return self.before[block.end] - self.before[block.start]


class _Page:
    """An outline, and which of its lines are still kept."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.root = outline.blocks[-1]
        self.kept = [True] * len(outline.lines)
        #: No link is as long as a story, but one that is left open can hold one.
        self.linked = [sum(size for size in links if size < _STORY) for links in outline.links]
        #: The size of each line that reads as a sentence, without its links; else 0.
        self.prose = [
            size - linked if size - linked >= _PROSE_LINE and 2 * linked < size else 0
            for size, linked in zip(outline.sizes, self.linked, strict=True)
        ]
        titles = {block.start for block in outline.blocks if block.tag == "h1"}
        self.titles = _Totals(at in titles for at in range(len(self.kept)))

    def drop_clutter(self) -> None:
        """Drop the blocks that are marked as clutter, but for those that may be the content."""
        owners, in_main = self._owners()
        prose: Counter[Block] = Counter()
        for owner, size in compress(zip(owners, self.prose, strict=True), self.prose):
            prose[owner] += size
        found = prose.pop(self.root, 0)
        spared = {self.root}
        notices = self._notices(owners)
        for block, size in prose.most_common():
            titled = self.titles(block) > 0
            if block.kind == _COMMENTS:
                is_content = titled and size >= _STORY
            elif block.kind == _OVERLAY:
                is_content = block not in notices and size >= (_STORY if titled else found)
            elif titled:
                is_content = size >= _STORY or found < _STORY
            elif block.kind == _NAMED and block not in notices:
                is_content = size >= found or (size > _MOST_CUT and block in in_main)
            elif block not in in_main and (
                block in notices or (block.tag == "footer" and found > _MOST_CUT)
            ):
                is_content = False
            else:
                is_doubtful = found < _STORY or (block in in_main and block.kind != _TEASERS)
                lead = 1 if is_doubtful else _LANDMARK_LEAD
                is_content = size >= lead * found
            if is_content:
                spared.add(block)
                found += size
        # A listing or a thread is many small blocks, none of which could stand for the page.
        named = {block for block in prose.keys() - spared - notices if block.kind == _NAMED}
        if found < _STORY or sum(prose[block] for block in named) > found:
            spared |= named
        if not self._story_precedes_comments(owners, spared):
            spared |= {block for block in owners if block.kind == _COMMENTS}
        self.kept = [owner in spared for owner in owners]
        if self._kept(self.outline.sizes).whole < _STORY:
            doubtful = {it for it in set(owners) - notices if it.kind in (_NAMED, _TEASERS)}
            self.kept = [owner in spared or owner in doubtful for owner in owners]

    def narrow(self) -> None:
        """Descend to the block that holds most of the text, while little is cut by that."""
        outline, prose = self.outline, self._kept(self.prose)
        plain = zip(self.prose, outline.sizes, self.linked, strict=True)
        weight = self._kept(long or (size - linked) // 3 for long, size, linked in plain)
        sizes, block = self._kept(outline.sizes), self.root
        while block.children:
            child = max(block.children, key=weight)
            if (
                child.tag in _PARTS_OF_TEXT
                or not child.children
                or prose(child) < _STORY
                or 2 * sizes(child) < sizes.whole
                or weight(child) < _CONTENT_SHARE * weight.whole
                or (weight.whole - weight(child) > _MOST_CUT and child.kind != _MAIN)
            ):
                break
            block = child
        # More than a byline between the title and that block is content, such as a list.
        start = block.start
        if self.titles.before[start] and not self.titles(block):
            title = bisect_left(self.titles.before, self.titles.before[start]) - 1
            if sizes.before[start] - sizes.before[title] >= _STORY:
                start = title
        # Sentences before it are its lead, or a short story above a long appendix.
        for at in range(start):
            self.kept[at] &= self.prose[at] > 0
        self.kept[block.end :] = [False] * (len(self.kept) - block.end)

    def drop_link_lists(self) -> None:
        """Drop blocks of links beside a text. On an index page the links are the content."""
        prose = self._kept(self.prose)
        size, linked = self._kept(self.outline.sizes), self._kept(self.linked)
        if prose.whole < max(_STORY, linked.whole / 3):
            return
        dropped_from = len(self.kept)
        for block in reversed(self.outline.blocks):
            if (
                block.start < dropped_from
                and block.end - block.start >= _MIN_LINKS
                and linked(block) > _LINK_SHARE * size(block)
                and not prose(block)
            ):
                self.kept[block.start : block.end] = [False] * (block.end - block.start)
                dropped_from = block.start

    def _kept(self, values: Iterable[int]) -> _Totals:
        return _Totals(value * kept for value, kept in zip(values, self.kept, strict=True))

    def _owners(self) -> tuple[list[Block], set[Block]]:
        """The innermost clutter around each line, else the root; and the clutter within `main`."""
        owners = [self.root] * len(self.kept)
        in_main = set()
        stack = [(self.root, self.root, False)]
        while stack:
            block, owner, is_in_main = stack.pop()
            if block.kind == _MAIN:
                owner, is_in_main = self.root, True
            elif block.kind and not self._belongs_to(owner, block, is_in_main):
                owner = block
                if is_in_main:
                    in_main.add(block)
            at = block.start
            for child in block.children:
                owners[at : child.start] = [owner] * (child.start - at)
                at = child.end
                stack.append((child, owner, is_in_main))
            owners[at : block.end] = [owner] * (block.end - at)
        return owners, in_main

    def _belongs_to(self, owner: Block, block: Block, is_in_main: bool) -> bool:
        """Whether a marked block is only a part of what is around it."""
        if block.tag == "header" and block.kind == _NAMED and is_in_main:
            return True
        if block.kind == _COMMENTS or self.titles(owner):
            return False
        return owner.kind == _COMMENTS or (
            block.kind == _NAMED and owner.kind in (_LANDMARK, _OVERLAY, _TEASERS)
        )

    def _notices(self, owners: list[Block]) -> set[Block]:
        """Clutter that dwells on copyright, terms, cookies or scripts, as a whole site does."""
        balance: Counter[Block] = Counter()
        for owner, line, size in zip(owners, self.outline.lines, self.outline.sizes, strict=True):
            if owner.kind:
                balance[owner] += _NOTICE_SPAN * len(_NOTICE.findall(line.lower())) - size
        return set(+balance)

    def _story_precedes_comments(self, owners: list[Block], spared: set[Block]) -> bool:
        """Whether a story stands between the title and the first comment. In a thread none does."""
        story = 0
        for at, owner in compress(enumerate(owners), self.prose):
            if owner in spared:
                story += self.prose[at] * (self.titles.before[at] > 0 or not self.titles.whole)
            elif owner.kind == _COMMENTS and (self.titles.before[at] or not self.titles.whole):
                break
        return story >= _STORY
