"""Users' text made safe to show, and numbers made easy to read."""

import re
import unicodedata

# Besides the C0 controls: DEL and C1, line separators, bidi overrides, and lone surrogates.
UNSAFE_BEYOND_C0 = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(rf"[\x00-\x1f{UNSAFE_BEYOND_C0}]")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: such characters become escapes, as in Python."""
    return text if text.isprintable() else _UNSAFE.sub(lambda hit: ascii(hit[0])[1:-1], text)


def shortened(text: str, most: int = 100) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def display_width(text: str) -> int:
    """The columns that printable text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """As in "1 pair" and "1,200 pairs"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size_text(size: float) -> str:
    """A number of bytes, as in "1.2 MB"."""
    if size < 1000:
        return counted(int(size), "byte")
    for unit in ("kB", "MB", "GB", "TB", "PB"):
        size /= 1000
        if size < 999.95 or unit == "PB":
            break
    return f"{size:,.1f} {unit}"
