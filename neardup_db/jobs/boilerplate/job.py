"""The passages that many documents of a sample share, as text."""

import heapq
import math
import random
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from neardup_db.errors import InputError, SettingsError
from neardup_db.jobs.boilerplate.stretches import WIDTH, Stretch, shared_stretches
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.signing.content import SEQUENTIAL, read_sequence
from neardup_db.signing.html import Html

MIN_SHARE = 0.02
MAX_DOCUMENTS = 50_000
MAX_CHARACTERS = 40_000_000
#: Of a longer document, this many characters at each end are searched.
END_CHARACTERS = 50_000
#: Each character of Chinese is a word, and eight of those are a mere phrase.
MIN_PASSAGE_BYTES = 36


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of text, as one document has it, and how many of the sample's `documents` do."""

    text: str
    documents: int


def boilerplate(
    texts: Iterable[str | bytes | Html], *, min_share: float = MIN_SHARE, **settings: Any
) -> list[Passage]:
    """The passages that `min_share` of the texts or more have beside words of their own.

    The most common come first, and the list works as the setting `ignore`. Of `settings`, those
    count that say how text is read, such as `html` and `accents`. Passages that they already
    `ignore` are left out. If the texts are too many to hold, a random sample stands for them.
    """
    if isinstance(min_share, bool) or not isinstance(min_share, Real) or not 0 < min_share <= 1:
        raise SettingsError(f"min_share must be above 0 and at most 1, not {min_share!r}.")
    if isinstance(texts, SEQUENTIAL) or not isinstance(texts, Iterable):
        raise InputError(f"boilerplate takes a list of texts, not one {type(texts).__name__}.")
    given = Settings.create(**settings)
    reading = Settings.create(**given.keywords() | {"unit": "word", "width": WIDTH})
    signer = Signer(Settings.create(width=WIDTH, accents=given.accents))

    # Documents with the same words count as one in the search, and each in `documents`.
    examples: dict[bytes, str] = {}
    copies: Counter[bytes] = Counter()
    for text in _sample(texts, reading):
        hashes = signer.hash_text(text).tobytes()
        examples.setdefault(hashes, text)
        copies[hashes] += 1
    # In a small sample, a few documents share a phrase by chance.
    least = max(3, min(5, len(copies) // 10), math.ceil(min_share * len(copies)))
    stretches = shared_stretches(list(copies), list(copies.values()), least)

    distinct, words = list(examples.values()), Signer(Settings.create(width=1))
    passages = [
        Passage(_cut(distinct[each.row], each, words), each.documents) for each in stretches
    ]
    passages = [each for each in passages if len(each.text.encode()) >= MIN_PASSAGE_BYTES]
    if reading.ignore:
        ignoring = Signer(reading)
        left = ignoring.record.has_features(ignoring.sign([each.text for each in passages]))
        passages = [each for each, is_new in zip(passages, left, strict=True) if is_new]
    return sorted(passages, key=lambda each: (-each.documents, -len(each.text)))


def _sample(texts: Iterable[object], settings: Settings) -> list[str]:
    """As many texts as the limits allow, in their order: those that draw the highest lots."""
    chance, held, bar = random.Random(0), 0, -1.0
    kept: list[tuple[float, int, str]] = []
    for position, content in enumerate(texts):
        try:
            if not isinstance(content, SEQUENTIAL):
                raise InputError(f"A text is a str, bytes or Html, not {type(content).__name__}")
            if (lot := chance.random()) <= bar:
                continue
            text = str(read_sequence(content, settings))
        except InputError as error:
            raise type(error)(f"Text {position + 1:,}: {error}") from None
        if len(text) > 2 * END_CHARACTERS:
            text = f"{text[:END_CHARACTERS]}\n{text[-END_CHARACTERS:]}"
        heapq.heappush(kept, (lot, position, text))
        held += len(text)
        while len(kept) > MAX_DOCUMENTS or held > MAX_CHARACTERS:
            bar, _, dropped = heapq.heappop(kept)
            held -= len(dropped)
    return [text for _, _, text in sorted(kept, key=lambda each: each[1])]


def _cut(text: str, stretch: Stretch, words: Signer) -> str:
    """The words of `stretch` as `text` spells them, with the punctuation at their ends."""

    def start_of(word: int) -> int:
        # Normalization moves characters, so only counting the words of a prefix tells the place.
        ends = range(1, len(text) + 1)
        return bisect_right(ends, word, key=lambda end: len(words.hash_text(text[:end])))

    start, stop = start_of(stretch.first_word), start_of(stretch.end_word)
    # What leads a line, such as a comment sign, goes with the words that follow it.
    lead = text[text.rfind("\n", 0, start) + 1 : start]
    passage = text[start - len(lead) * (not len(words.hash_text(lead))) : stop]
    body, _, last = passage.rpartition("\n" if "\n" in passage else " ")
    if stop < len(text) and not len(words.hash_text(last)):
        passage = body
    return re.sub("[\ud800-\udfff]", " ", passage).strip()
