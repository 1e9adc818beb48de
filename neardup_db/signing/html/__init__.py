"""HTML documents, with a module for each version of the rules that pick their text."""

from dataclasses import dataclass

from neardup_db.decoding import decode_page
from neardup_db.errors import InputError
from neardup_db.settings import Settings
from neardup_db.signing.html.rules1 import MAX_DEPTH, check_nesting, text_of


@dataclass(frozen=True, slots=True)
class Html:
    """A document whose text is taken from `markup` as the index's `html` setting says.

    Bytes are decoded by their byte-order mark, else by `charset` (as an HTTP header gives it),
    else by the page's own declaration, else as UTF-8 or Windows-1252.
    """

    markup: str | bytes
    charset: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.markup, str | bytes):
            raise InputError(f"Html takes str or bytes, not {type(self.markup).__name__}")


def extract(document: Html, settings: Settings | str) -> str:
    """The text of `document`, with a line for each block."""
    mode = settings if isinstance(settings, str) else settings.html
    return text_of(decode_page(document.markup, document.charset), mode)


def check_depth(document: Html) -> None:
    """Raise the LimitError that `extract` would, without parsing."""
    markup = document.markup
    if (markup.count("<") if isinstance(markup, str) else markup.count(b"<")) > MAX_DEPTH:
        check_nesting(decode_page(markup, document.charset))
