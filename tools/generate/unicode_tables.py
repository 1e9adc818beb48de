"""Write neardup_db/signing/unicode*.bin, the Unicode data that signatures are pinned to.

Run it on Python 3.13, whose `unicodedata` has the pinned version. It needs no other package:

    python3.13 -m tools.generate.unicode_tables

neardup_db/signing/unicode.py describes the tables. There is a file for each choice of the settings
`symbols` and `accents`.
"""

import struct
import sys
import unicodedata
import zlib
from itertools import accumulate, chain, product
from pathlib import Path

VERSION = "15.1.0"
FOLDER = Path(__file__).parents[2] / "neardup_db" / "signing"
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
# Ignorable, but all that tells the flag of Scotland from that of Wales.
FLAG_TAGS = characters("E0030-E0039 E0061-E007A")
# Diacritics of Latin, Greek and Cyrillic, the points of Hebrew, Arabic and Syriac, and tatweel.
# U+0338 is not among them, since it negates a relation.
ACCENTS = characters(
    "300-337 339-36F 483-487 1AB0-1ACE 1DC0-1DFF FE20-FE2F 591-5BD 5BF 5C1-5C2 5C4-5C5 5C7 FB1E "
    "610-61A 640 64B-65F 670 6D6-6DC 6DF-6E8 6EA-6ED 898-89F 8CA-8E1 8E3-8FF 711 730-74A"
)
# Letters that Unicode does not decompose: dotless i and j, those with a stroke, and alef wasla.
PLAIN_LETTERS = dict(zip("ıȷøłđħŧ\u0671", "ijoldht\u0627", strict=True))
WITHOUT_ACCENTS = str.maketrans(PLAIN_LETTERS | dict.fromkeys(ACCENTS, ""))


def decompose(character: str, symbols: bool, accents: bool) -> str:
    """Decompose, fold case and drop what does not count, until nothing changes."""
    if character in HANGUL_SYLLABLES or (symbols and character in FLAG_TAGS):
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
        if not accents:
            text = text.translate(WITHOUT_ACCENTS)
    return text


def kind(character: str, symbols: bool) -> int:
    category = unicodedata.category(character)
    if category[0] == "M":
        return MARK
    if category[0] in "LN":
        return SOLO if character in UNSPACED else LETTER
    # Tomorrow's emoji are unassigned today.
    is_symbol = category[0] in "PS" or category in ("Co", "Cn") or character in FLAG_TAGS
    return SOLO if symbols and is_symbol else SEPARATOR


def compositions(everything: list[str]) -> dict[tuple[int, int], int]:
    pairs = {}
    for character in everything:
        # Hangul composes by arithmetic, though some releases of Python list its pairs.
        if character in HANGUL_SYLLABLES:
            continue
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            pairs[int(parts[0], 16), int(parts[1], 16)] = ord(character)
    return dict(sorted(pairs.items()))


def build(symbols: bool, accents: bool) -> bytes:
    everything = [chr(code) for code in range(sys.maxunicode + 1)]
    pairs = compositions(everything)
    seconds = {chr(second) for _, second in pairs} | HANGUL_VOWELS_AND_FINALS
    classes = sorted(set(map(unicodedata.combining, everything)))
    entries, changed = [], {}
    for character in everything:
        parts = decompose(character, symbols, accents)
        if parts != character:
            changed[ord(character)] = [ord(part) for part in parts]
        folded = unicodedata.normalize("NFC", parts.replace(IOTA_SUBSCRIPT, "\u03b9"))
        joins = not parts or unicodedata.combining(parts[0]) or parts[0] in seconds
        result = folded if len(folded) == 1 else character
        entries.append(
            kind(result, symbols)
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
    for symbols, accents in product((False, True), repeat=2):
        name = f"unicode{'-symbols' * symbols}{'-unaccented' * (not accents)}.bin"
        (FOLDER / name).write_bytes(zlib.compress(build(symbols, accents), 9))


if __name__ == "__main__":
    main()
