"""Write neardup_db/signing/unicode.bin, the Unicode data that signatures are pinned to.

Run it on Python 3.13, whose `unicodedata` has the pinned version. It needs no other package:

    python3.13 -m tools.generate.unicode_tables

neardup_db/signing/unicode.py describes the tables.
"""

import struct
import sys
import unicodedata
import zlib
from itertools import accumulate, chain
from pathlib import Path

VERSION = "15.1.0"
TARGET = Path(__file__).parents[2] / "neardup_db" / "signing" / "unicode.bin"
SEPARATOR, LETTER, MARK, SOLO = range(4)
JOINS, EXPANDS = 4, 8
BLOCK = 128
IOTA_SUBSCRIPT = "\u0345"


def characters(ranges: str) -> frozenset[str]:
    bounds = ([int(end, 16) for end in span.split("-")] for span in ranges.split())
    return frozenset(chr(code) for ends in bounds for code in range(ends[0], ends[-1] + 1))


# The Default_Ignorable_Code_Point property, which `unicodedata` lacks.
IGNORABLE = characters(
    "AD 34F 61C 115F-1160 17B4-17B5 180B-180F 200B-200F 202A-202E 2060-206F 3164 FE00-FE0F FEFF "
    "FFA0 FFF0-FFF8 1BCA0-1BCA3 1D173-1D17A E0000-E0FFF"
)
# The blocks of Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED = characters(
    "E00-EFF 1000-109F A9E0-A9FF AA60-AA7F 1780-17FF 3005-3007 3021-3029 3031-303C 3040-30FF "
    "31F0-31FF 1AFF0-1B16F 3400-4DBF 4E00-9FFF F900-FAFF 20000-3FFFF"
)
HANGUL_SYLLABLES = characters("AC00-D7A3")
HANGUL_VOWELS_AND_FINALS = characters("1161-1175 11A8-11C2")


def decompose(character: str) -> str:
    """Decompose, fold case and drop ignorables until nothing changes."""
    if character in HANGUL_SYLLABLES:
        return character
    previous, text = None, character
    while text != previous:
        previous = text
        # The iota subscript folds to a letter, so it must wait until the marks are in order.
        text = "".join(
            part if part == IOTA_SUBSCRIPT else part.casefold()
            for part in unicodedata.normalize("NFKD", text)
            if part not in IGNORABLE
        )
    return text


def kind(character: str) -> int:
    category = unicodedata.category(character)[0]
    if category == "M":
        return MARK
    if category in "LN":
        return SOLO if character in UNSPACED else LETTER
    return SEPARATOR


def compositions(everything: list[str]) -> dict[tuple[int, int], int]:
    pairs = {}
    for character in everything:
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            pairs[int(parts[0], 16), int(parts[1], 16)] = ord(character)
    return dict(sorted(pairs.items()))


def build() -> bytes:
    everything = [chr(code) for code in range(sys.maxunicode + 1)]
    pairs = compositions(everything)
    seconds = {chr(second) for _, second in pairs} | HANGUL_VOWELS_AND_FINALS
    classes = sorted(set(map(unicodedata.combining, everything)))
    entries, changed = [], {}
    for character in everything:
        parts = decompose(character)
        if parts != character:
            changed[ord(character)] = [ord(part) for part in parts]
        folded = unicodedata.normalize("NFC", parts.replace(IOTA_SUBSCRIPT, "\u03b9"))
        joins = not parts or unicodedata.combining(parts[0]) or parts[0] in seconds
        result = folded if len(folded) == 1 else character
        entries.append(
            kind(result)
            | (JOINS if joins else 0)
            | (EXPANDS if len(folded) != 1 else 0)
            | classes.index(unicodedata.combining(character)) << 4
            | (ord(result) - ord(character)) % 2**22 << 10
        )
    blocks: dict[tuple[int, ...], int] = {}
    starts = [
        blocks.setdefault(tuple(entries[first : first + BLOCK]), len(blocks) * BLOCK)
        for first in range(0, len(entries), BLOCK)
    ]
    tables = [
        starts,
        list(chain.from_iterable(blocks)),
        list(changed),
        list(accumulate(map(len, changed.values()), initial=0)),
        list(chain.from_iterable(changed.values())),
        [first for first, _ in pairs],
        [second for _, second in pairs],
        list(pairs.values()),
    ]
    words = [*map(len, tables), *chain.from_iterable(tables)]
    return struct.pack(f"<{len(words)}I", *words)


def main() -> None:
    if unicodedata.unidata_version != VERSION:
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}, not {VERSION}: use 3.13")
    TARGET.write_bytes(zlib.compress(build(), 9))


if __name__ == "__main__":
    main()
