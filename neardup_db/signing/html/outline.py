"""A parsed page as lines of text, and blocks that each span a range of those lines.

One walk of the tree makes it. After that the size of any block is a subtraction, so rules that
work on the outline take linear time however the page is nested.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

_BLOCK_NAMES = (
    "address article aside blockquote body br button caption center dd details dialog div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr img input legend "
    "li main menu nav noscript ol option p pre section select summary table td text textarea th "
    "title tr ul"
)
BLOCK_TAGS = frozenset(_BLOCK_NAMES.split())


@dataclass(slots=True, eq=False)
class Block:
    """An element that holds the lines from `start` up to `end`."""

    tag: str
    #: What the rules take it for, or "".
    kind: str
    start: int
    end: int = 0
    children: list["Block"] = field(default_factory=list)


@dataclass(slots=True)
class Outline:
    """The lines of a page, and its blocks that hold any."""

    lines: list[str] = field(default_factory=list)
    #: For each line its size, and the size of each link in it.
    sizes: list[int] = field(default_factory=list)
    links: list[list[int]] = field(default_factory=list)
    #: Each block comes after those inside it, so the root is last.
    blocks: list[Block] = field(default_factory=list)


def outline_of(root: Any, kind_of: Callable[[Any, str], str]) -> Outline:
    """Walk the element `root`. An inline element to which `kind_of` gives a kind is a block too."""
    outline = Outline()
    pieces: list[str] = []
    link_texts: dict[int, list[str]] = {}
    link_numbers = count(1)

    def end_line() -> None:
        if line := _joined(pieces):
            outline.lines.append(line)
            outline.sizes.append(_size(line))
            outline.links.append([_size(_joined(link)) for link in link_texts.values()])
        pieces.clear()
        link_texts.clear()

    element = type(root)
    open_blocks = [Block(root.tag, "", 0)]
    # For each open element: its children that are still to come, whether it is a block, and
    # the number of the link that it is in, or 0.
    stack: list[tuple[Iterator[Any], bool, int]] = [(iter(root), True, 0)]
    while stack:
        children, is_block, link = stack[-1]
        for node in children:
            if type(node) is element:
                tag = node.tag
                kind = kind_of(node, tag)
                if opens_block := bool(kind) or tag in BLOCK_TAGS:
                    if pieces:
                        end_line()
                    open_blocks.append(Block(tag, kind, len(outline.lines)))
                is_link = tag == "a" and node.attr("href") is not None
                stack.append((iter(node), opens_block, next(link_numbers) if is_link else link))
                break
            if (text := node.text) and (pieces or not text.isspace()):
                pieces.append(text)
                if link:
                    link_texts.setdefault(link, []).append(text)
        else:
            stack.pop()
            if is_block:
                if pieces:
                    end_line()
                block = open_blocks.pop()
                block.end = len(outline.lines)
                if block.end > block.start:
                    outline.blocks.append(block)
                    if open_blocks:
                        open_blocks[-1].children.append(block)
    return outline


def _joined(pieces: list[str]) -> str:
    return " ".join("".join(pieces).split())


def _size(text: str) -> int:
    """Bytes of UTF-8, which measure what a text says more evenly across scripts than characters."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
