"""HTML documents, with a module for each version of the rules that pick their text."""

from dataclasses import KW_ONLY, dataclass

from neardup_db.decoding import decode_page
from neardup_db.errors import InputError, SettingsError
from neardup_db.settings import HTML_MODES, HTML_RULES, Settings
from neardup_db.signing.html import limits, parsing, rules1, rules2


@dataclass(frozen=True, slots=True)
class Html:
    """A document whose text is taken from `markup` as the index's `html` setting says.

    Bytes are decoded by their byte-order mark, else by `charset` (as an HTTP header gives it),
    else by the page's own declaration, else by what they look like.

    `select` and `drop` are CSS selectors that overrule the rules. What `drop` matches is removed.
    What `select` matches is all of the text; where it finds none, the rules decide.
    """

    markup: str | bytes
    charset: str | None = None
    _: KW_ONLY
    select: str | None = None
    drop: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.markup, str | bytes):
            raise InputError(f"Html takes str or bytes, not {type(self.markup).__name__}")
        for name, selector in (("select", self.select), ("drop", self.drop)):
            if selector is not None:
                parsing.check_selector(name, selector)

    def text(self, html: str = "main", html_rules: int = HTML_RULES[-1]) -> str:
        """The text that an index with these settings compares, with a line for each block."""
        if html not in HTML_MODES:
            raise SettingsError(f"html must be one of {', '.join(HTML_MODES)}, not {html!r}")
        if html_rules not in HTML_RULES:
            raise SettingsError(f"html_rules must be 1 or 2, not {html_rules!r}")
        if html == "main" and html_rules == 2:
            return self._by_rules2()
        markup = decode_page(self.markup, self.charset)
        if html_rules == 2:
            markup = parsing.with_end_tags(markup)
        return self._by_rules1(markup, html)

    def _by_rules2(self) -> str:
        check_depth(self)
        tree = parsing.parse(self.markup, self.charset)
        chosen = parsing.apply_selectors(tree, self.select, self.drop)
        if text := parsing.all_text(chosen):
            return text
        body = tree.select_one("body")
        return "" if body is None else rules2.main_text(body)

    def _by_rules1(self, markup: str, mode: str) -> str:
        if self.select or self.drop:
            limits.check_nesting(markup)
            tree = parsing.parse(markup)
            chosen = parsing.apply_selectors(tree, self.select, self.drop)
            if text := parsing.all_text(chosen):
                if mode != "links":
                    return text
                markup = "<br>".join(element.html for element in chosen)
            else:
                markup = tree.html
        return rules1.text_of(markup, mode)


def extract(page: Html, settings: Settings) -> str:
    """The text of `page` under an index's settings."""
    return page.text(settings.html, settings.html_rules)


def check_depth(page: Html) -> None:
    """Raise LimitError if the page is nested too deeply, without parsing it."""
    markup = page.markup
    if (markup.count("<") if isinstance(markup, str) else markup.count(b"<")) > limits.MAX_DEPTH:
        limits.check_nesting(decode_page(markup, page.charset))
