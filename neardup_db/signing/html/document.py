"""`Html`, the mark that a document is a web page and not plain text."""

from __future__ import annotations

from dataclasses import dataclass

from neardup_db.errors import InputError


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
