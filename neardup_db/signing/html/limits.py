"""Refusing, in linear time, the pages that would cost a parser quadratic time or memory."""

import re
from collections import defaultdict
from typing import Any

from neardup_db.errors import LimitError

MAX_DEPTH = 10_000
#: A parser may look through all open elements at each tag. These bound the sum of those looks.
MAX_LOOKS, LOOKS_PER_TAG = 60_000_000, 200
MAX_ATTRIBUTES = 1_000
MAX_COPIES = 500_000
MAX_OPTIONS = 2_000
MAX_NESTED_BLOCKS = 1_000


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VOID = _words("area base br col embed frame hr img input link meta param source track wbr")
_FORMATTING = _words("a b big code em font i nobr s small strike strong tt u")
_SCOPES = _words("applet caption marquee object table td template th")
_CLOSE_P = _words(
    "address article aside blockquote center dd details div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header li main menu nav ol p pre section summary ul"
)
_TABLE_PARTS = _words("caption table tbody td tfoot th thead tr")
_SPECIAL = _CLOSE_P | _SCOPES | _TABLE_PARTS | _words("button select")
_GROUPS = {
    " special": _SPECIAL,
    " scope": _SCOPES,
    " list": _SPECIAL - _words("address div p"),
}
_GROUPS_OF = {name: [key for key, names in _GROUPS.items() if name in names] for name in _SPECIAL}
# A start tag ends these open elements, unless one of the named group was opened since.
_IMPLIED_ENDS = {
    "li": (("li",), " list"),
    **dict.fromkeys(("dd", "dt"), (("dd", "dt"), " list")),
    **dict.fromkeys(("td", "th"), (("td", "th"), "table")),
    **{name: ((name,), "table") for name in ("tr", "tbody")},
    **{name: ((name,), " special") for name in ("option", "optgroup", "rp", "rt")},
    **{name: ((name,), " scope") for name in ("a", "button", "nobr")},
}

_FLAGS = re.IGNORECASE | re.DOTALL | re.ASCII
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b(?![^<>]*/>).*?(?:</\1|\Z)"
    r"|<(/?)([a-z][^\s/<>]*)([^<>]*)",
    _FLAGS,
)
_TAG_NAME = re.compile(_TAG.pattern.removesuffix("([^<>]*)"), _FLAGS)
_ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))?+"""
# Matches as far as the first tag with too many attributes.
_PLAIN_TAGS = re.compile(
    r"(?:[^<]++|<!--.*?(?:-->|\Z)"
    r"|<script\b(?:[^<]++|<(?!/script))*+|<style\b(?:[^<]++|<(?!/style))*+"
    rf"|</?[a-z][^\s/>]*+(?:{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}+[\s/]*+(?:>|\Z)|<(?!/?[a-z]))*+",
    _FLAGS,
)
_LASTING_TAG = re.compile(
    rf"<({'|'.join(sorted(_FORMATTING - {'a'}))}|body|html)(\s[^<>]*+)", _FLAGS
)


def check_nesting(markup: str) -> None:
    """The limits of every version. A page of few tags cannot reach them."""
    if markup.count("<") > MAX_DEPTH and not _is_shallow(markup):
        _follow_tags(markup)


def check_for_lexbor(markup: str) -> None:
    """Those limits, and the ones that only the parser of rules 1 needs."""
    plain = _PLAIN_TAGS.match(markup)
    lasting = set(_LASTING_TAG.findall(markup))
    # The attributes of all `body` tags end up on one element, as do those of `html`.
    merged = " ".join(rest for name, rest in lasting if name.lower() in ("body", "html"))
    if (
        not plain
        or plain.end() < len(markup)
        or len(re.findall(_ATTRIBUTE, merged.strip())) > (MAX_ATTRIBUTES)
    ):
        raise LimitError(f"an HTML element has more than {MAX_ATTRIBUTES:,} attributes")
    tags = markup.count("<")
    may_copy = tags > MAX_DEPTH or tags * len(lasting) > MAX_COPIES
    if may_copy and _follow_tags(markup) > MAX_COPIES + tags:
        raise LimitError(
            f"the HTML leaves formatting tags open that need more than {MAX_COPIES:,} copies"
        )


def check_options(markup: str) -> None:
    if len(re.findall("<option", markup, _FLAGS)) > MAX_OPTIONS:
        raise LimitError(f"HTML with selectedcontent has more than {MAX_OPTIONS:,} options")


def apart(nodes: list[Any]) -> list[Any]:
    """Lexbor's `nodes`, unless so many hold one another that to measure each is quadratic."""
    if len(nodes) > MAX_NESTED_BLOCKS:
        counted = {node.mem_id for node in nodes}
        depths: dict[int, int] = {}
        for node in nodes:
            path = []
            while node is not None and node.mem_id not in depths:
                path.append(node.mem_id)
                node = node.parent
            depth = 0 if node is None else depths[node.mem_id]
            for key in reversed(path):
                depths[key] = depth = depth + (key in counted)
            if depth > MAX_NESTED_BLOCKS:
                raise LimitError(
                    f"the HTML has more than {MAX_NESTED_BLOCKS:,} menus, sidebars or links "
                    f"nested in one another"
                )
    return nodes


def _is_shallow(markup: str) -> bool:
    """Whether it is within the limits even if only the innermost element can ever be ended.

    Most pages are, and that is several times quicker to tell than their true depth.
    """
    stack = [""]
    for _, is_end, name in map(re.Match.groups, _TAG_NAME.finditer(markup)):
        if not is_end:
            if name and name not in _VOID:
                stack.append(name)
                if len(stack) > LOOKS_PER_TAG:
                    return False
        # A form that is ended out of turn keeps its place.
        elif name == stack[-1] and name.lower() != "form":
            stack.pop()
    return True


class _OpenElements:
    """A close model of a parser's stack of open elements, with constant time for each tag."""

    def __init__(self) -> None:
        self.stack: list[tuple[str, str]] = []
        #: Where in the stack each name, and each of `_GROUPS`, stands.
        self.places: defaultdict[str, list[int]] = defaultdict(lambda: [-1])
        #: Formatting that was ended by another tag, which a parser copies into each later block.
        self.unclosed: defaultdict[str, set[str]] = defaultdict(set)

    def start(self, name: str, attributes: str) -> None:
        if name in _CLOSE_P:
            self.end("p", " scope")
        if name in _IMPLIED_ENDS:
            ended, barrier = _IMPLIED_ENDS[name]
            for other in ended:
                self.end(other, barrier)
        for key in (name, *_GROUPS_OF.get(name, ())):
            self.places[key].append(len(self.stack))
        self.stack.append((name, attributes))

    def end(self, name: str, barrier: str) -> None:
        at = self.places[name][-1]
        if at < 0 or at < self.places[barrier][-1]:
            if at < 0 and self.unclosed.get(name):
                self.unclosed[name].pop()
            return
        if (name in _FORMATTING or name == "form") and at < self.places[" special"][-1]:
            # It leaves the stack, and the blocks inside it stay open.
            self.places[name].pop()
            self.stack[at] = ("" if name in _FORMATTING else " form", "")
            return
        while len(self.stack) > at or (self.stack and not self.stack[-1][0]):
            closed, attributes = self.stack.pop()
            for key in (closed, *_GROUPS_OF.get(closed.strip(), ())):
                if self.places[key][-1] == len(self.stack):
                    self.places[key].pop()
            if closed in _SCOPES:
                self.unclosed.clear()
            elif closed in _FORMATTING and closed != "a" and len(self.stack) > at:
                self.unclosed[closed].add(attributes)


def _follow_tags(markup: str) -> int:
    """Check the depth of a page, and count the copies of formatting elements that it needs."""
    elements = _OpenElements()
    places, looks, copies = elements.places, 0, 0
    most_looks = MAX_LOOKS + LOOKS_PER_TAG * markup.count("<")
    for tag in _TAG.finditer(markup):
        _, is_end, name, attributes = tag.groups()
        if not name:
            continue
        name = name.lower()
        looks += len(elements.stack)
        if is_end:
            in_scope = name in _SPECIAL or name in _FORMATTING
            barrier = "table" if name in _TABLE_PARTS else " scope" if in_scope else " special"
            elements.end(name, barrier)
        elif name not in _VOID and not (
            attributes.endswith("/")
            and (name in ("svg", "script") or places["svg"][-1] >= 0 or places["math"][-1] >= 0)
        ):
            elements.start(name, attributes)
            if elements.unclosed and name in _SPECIAL:
                copies += sum(map(len, elements.unclosed.values()))
        if len(elements.stack) > MAX_DEPTH:
            raise LimitError(f"the HTML is nested more than {MAX_DEPTH:,} elements deep")
        if looks > most_looks:
            raise LimitError(
                f"the HTML has too many tags inside {len(elements.stack):,} open elements"
            )
    return copies
