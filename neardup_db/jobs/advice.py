"""Advice for users who have no labels: what in a sample of rows suits the settings badly."""

import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any, TypeVar

from neardup_db.jobs.boilerplate import boilerplate
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.sources.model import Block

Item = TypeVar("Item")

SAMPLE_SIZE = 256
_LONGEST_SAMPLED = 100_000
# Where one changed word takes a row below the default threshold.
_WORDS_PER_WIDTH = 10
_OPERATORS = re.compile(r"[-=<>+*/\\^|&~#{}\[\]_;\u00b1\u00d7\u00f7\u2190-\u22ff]|\w[(](?!s[)])")
# Prose has these too: in hyphens, dates, addresses, footnotes, and the rules and lists of markup.
_PROSE = re.compile(
    r"://\S+|(?<=[^\W\d])[-/](?=\w)|\[\d+\]|([-=*#~_+^|])\1{2,}|^\s*[-*#>]+ ", re.MULTILINE
)
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
# A script without spaces has a word every few letters.
_WORD = re.compile(r"[^\W_]{1,8}")
_OPERATORS_PER_WORD = 0.2
_SHARE_OF_ROWS = 0.25
_STRETCH = 2000
_LONG_PASSAGE = 100
# The cures for rows that are short, are symbolic, and share a passage.
_FLAGS = (
    "make an index with --preset noisy or a smaller --width",
    "make an index with --symbols or --preset code",
    "neardup-db boilerplate, and make an index with --ignore",
)
_KEYWORDS = (
    'pass preset="noisy" or a smaller width',
    'pass symbols=True or preset="code"',
    "boilerplate(), and pass them as ignore",
)


class Sample:
    """Rows spread evenly over a stream of any length, kept as it passes."""

    def __init__(self) -> None:
        self._rows: list[Any] = []

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """The same items. Those with a `content` of no great length may be sampled."""
        stride, seen = 1, 0
        for item in items:
            block: Any = item if isinstance(item, Block) else None
            at, end = seen, seen + (len(block) if block else 1)
            while (at := at + -at % stride) < end:
                content = getattr(row := block.row(at - seen) if block else item, "content", None)
                if content and len(getattr(content, "markup", content)) <= _LONGEST_SAMPLED:
                    self._rows.append(row)
                    if len(self._rows) == 2 * SAMPLE_SIZE:
                        self._rows, stride = self._rows[::2], 2 * stride
                at += 1
            seen = end
            yield item

    def advice(self, settings: Settings) -> list[str]:
        return advise([row.content for row in self._rows], settings)


def advise(contents: Sequence[Any], settings: Settings, *, flags: bool = True) -> list[str]:
    """Each line says what was seen, and names the option for it. Ordinary prose gets none.

    Options are named as the command's `flags`, or else as Python's keywords.
    """
    step = max(1, len(contents) // SAMPLE_SIZE)
    texts = [each[:_LONGEST_SAMPLED] for each in contents[::step] if isinstance(each, str) and each]
    if settings.unit not in ("word", "char") or len(texts) < 2:
        return []
    counter = Signer(Settings.create(width=1, weighted=True, symbols=settings.symbols))
    words = counter.record.field(counter.sign(texts), "size").tolist()
    found = _too_short(words, settings), _symbols(texts, settings), _shared(texts, settings)
    cures = _FLAGS if flags else _KEYWORDS
    return [f"{seen} {cure}." for seen, cure in zip(found, cures, strict=True) if seen]


def _too_short(words: list[float], settings: Settings) -> str | None:
    typical = median([count for count in words if count] or [0])
    strict = settings.unit == "word" and settings.width > 2 and 0.6 < settings.threshold < 1
    if not (strict and 0 < typical < _WORDS_PER_WIDTH * settings.width):
        return None
    return (
        f"A typical row has {typical:.0f} words, too few for shingles of {settings.width}: one "
        "changed word hides a duplicate. To find those,"
    )


def _symbols(texts: list[str], settings: Settings) -> str | None:
    def is_symbolic(text: str) -> bool:
        # Code often starts with a long comment.
        middle = text[max(0, len(text) - _STRETCH) // 2 :][:_STRETCH]
        marks = len(_OPERATORS.findall(_PROSE.sub(" ", middle))) + len(_EMOJI.findall(middle))
        return marks >= max(1, _OPERATORS_PER_WORD * len(_WORD.findall(middle)))

    if settings.symbols or (share := sum(map(is_symbolic, texts)) / len(texts)) < _SHARE_OF_ROWS:
        return None
    return (
        f"{share:.0%} of the sampled rows look like code, formulas or emoji. Symbols do not count, "
        "so 'a < b' equals 'a >= b'. To tell them apart,"
    )


def _shared(texts: list[str], settings: Settings) -> str | None:
    typical = median(map(len, texts))
    for passage in boilerplate(texts, min_share=_SHARE_OF_ROWS / 2, **settings.keywords()):
        share, length = passage.documents / len(texts), len(passage.text)
        if length >= max(_LONG_PASSAGE, typical / 10):
            return (
                f"{share:.0%} of the sampled rows share a passage of {length:,} characters "
                f"({' '.join(passage.text.split())[:50]!r}...), which makes distinct rows look "
                "alike. List such passages with"
            )
    return None
