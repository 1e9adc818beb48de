"""Which of similar rows is kept: the `keep` argument, and the order in which it has rows judged."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from enum import IntEnum
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt

from neardup_db.arrays import Ints, Mask
from neardup_db.errors import InputError, SettingsError

_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_NUMBER = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.I)
_ISO_DATE = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})(?:[-/]([0-9]{1,2})([T ].+?)?(?: UTC)?)?")
_CLOCK = re.compile(r"([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,9})?)")
_MAIL_DATE = re.compile(r"([A-Z][a-z]{2}, +)?[0-9]{1,2} [A-Z][a-z]{2} [0-9]{4} [0-9]{2}:.+")
# Such as 03/04/2021, "March 4, 2021" and 1,5: what they mean depends on who wrote them.
_LOCAL_FORM = re.compile(r"[-+$\u20ac\u00a3]?[0-9][-0-9.,/: %]*([AP]M)?|[A-Za-z]+ [0-9]+, [0-9]{4}")
# How databases, R, pandas and spreadsheets write that there is no value.
_NO_VALUE = {"", "nan", "nat", "null", "none", "na", "n/a", "<na>", "#n/a", "\\n"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INVERTED = bytes(reversed(range(256)))
_SIGN = 1 << 63


class Kind(IntEnum):
    """What a field's value was taken for."""

    NUMBER = 0
    DATE = 1
    TEXT = 2
    #: Text that looks like a number or a date, in a form that is not read.
    LOCAL_FORM = 3
    MISSING = 4


@dataclass(frozen=True, slots=True)
class Keep:
    """A rule: "first", "longest", or the "max" or "min" of a field. Ties go to the earlier row.

    Rows are judged from the best down, so each is dropped only for a better one. Numbers and dates
    share one scale, with dates as seconds since 1970, and text that spells either counts as that.
    Other text comes after them, by code point, and a missing value comes last.
    """

    rule: str = "first"
    field: str | None = None

    @classmethod
    def parse(cls, keep: object) -> Keep:
        if isinstance(keep, str):
            rule, _, field = keep.partition(":")
            if keep in ("first", "longest") or (rule in ("max", "min") and field):
                return cls(rule, field or None)
        raise SettingsError(
            f"keep must be 'first' or 'longest', or 'max:FIELD' or 'min:FIELD', not {keep!r}."
        )

    def __str__(self) -> str:
        return f"{self.rule}:{self.field}" if self.field else self.rule

    def rank(self, value: object) -> tuple[bytes, Kind]:
        """Bytes that sort the best first, for a field's value or for the length of a text."""
        kind, plain = self._read(value)
        if plain is None:
            return b"\2", kind
        if isinstance(plain, bytes):
            # With an end mark, no key is the start of another, so inverting reverses their order.
            tier, key = b"\1", plain.replace(b"\0", b"\0\1") + b"\0\0"
        else:
            tier, key = b"\0", _sortable(plain)
        return tier + (key if self.rule == "min" else key.translate(_INVERTED)), kind

    def order(self, numbers: npt.NDArray[Any], missing: Mask | None = None) -> Ints:
        """The places of rows, the best first, from a numpy column of numbers, times or lengths."""
        absent = numbers != numbers if missing is None else missing | (numbers != numbers)
        present = (~absent).nonzero()[0]
        if self.rule == "min":
            best = present[numbers[present].argsort(kind="stable")]
        else:
            best = present[::-1][numbers[present[::-1]].argsort(kind="stable")][::-1]
        return np.concatenate((best, absent.nonzero()[0]))

    def order_coded(self, values: Sequence[object], codes: Ints) -> tuple[Ints, set[Kind]]:
        """The same for any column, where row `i` has `values[codes[i]]`, with the kinds found."""
        ranked = list(map(self.rank, values))
        places = {key: at for at, key in enumerate(sorted({key for key, _ in ranked}))}
        ranks = np.array([places[key] for key, _ in ranked], np.int64)
        return ranks[codes].argsort(kind="stable"), {kind for _, kind in ranked}

    def doubt(self, kinds: Collection[Kind]) -> str | None:
        """A warning, if values of these kinds may not sort as the user meant."""
        found = set(kinds) - {Kind.MISSING}
        if Kind.LOCAL_FORM in found:
            return (
                f"Some values of {self.field!r} look like numbers or dates, but were compared as "
                "text. Write numbers as 1234.5 and dates as 2026-03-31."
            )
        if Kind.TEXT in found and len(found) > 1:
            return f"{self.field!r} mixes text with numbers or dates. The text lost to them."
        if len(found) > 1:
            return f"{self.field!r} mixes numbers and dates. Dates counted as seconds since 1970."
        if kinds and not found:
            return f"No row has a value for {self.field!r}, so the first of similar rows was kept."
        return None

    def _read(self, value: Any) -> tuple[Kind, float | Fraction | bytes | None]:
        if isinstance(value, str):
            return _spelled(value)
        if isinstance(value, np.generic):
            value = value.astype("M8[us]").item() if value.dtype.kind == "M" else value.item()
        if isinstance(value, list | tuple | dict | set | np.ndarray):
            raise InputError(
                f"the field {self.field!r} holds several values, so it cannot rank rows"
            )
        # NaN and NaT differ from themselves, and pandas' NA answers with itself.
        if value is None or (value != value) is not False:
            return Kind.MISSING, None
        if isinstance(value, int | float | Fraction):
            return Kind.NUMBER, value
        if isinstance(value, Decimal):
            return Kind.NUMBER, Fraction(value) if value.is_finite() else float(value)
        if isinstance(value, timedelta):
            return Kind.NUMBER, _seconds(value)
        if isinstance(value, time):
            value = datetime.combine(_EPOCH, value)
        if isinstance(value, date):
            return Kind.DATE, _since_epoch(value)
        return (Kind.TEXT, value) if isinstance(value, bytes) else _spelled(str(value))


def _spelled(value: str) -> tuple[Kind, float | Fraction | bytes | None]:
    text = value.strip()
    if (lower := text.lower()) in _NO_VALUE:
        return Kind.MISSING, None
    if _NUMBER.fullmatch(text):
        return Kind.NUMBER, int(text) if _INTEGER.fullmatch(text) else float(text)
    if lower in ("true", "false"):
        return Kind.NUMBER, lower == "true"
    if match := _CLOCK.fullmatch(text):
        return Kind.NUMBER, 3600 * int(match[1]) + 60 * int(match[2]) + Fraction(match[3])
    with suppress(ValueError, OverflowError):
        if match := _ISO_DATE.fullmatch(text):
            year, month, day, clock = match.groups("")
            iso = f"{year}-{month:0>2}-{day or 1:0>2}{clock}"
            return Kind.DATE, _since_epoch(datetime.fromisoformat(iso))
        if _MAIL_DATE.fullmatch(text):
            return Kind.DATE, _since_epoch(parsedate_to_datetime(text))
    kind = Kind.LOCAL_FORM if _LOCAL_FORM.fullmatch(text) else Kind.TEXT
    return kind, value.encode(errors="surrogatepass")


def _since_epoch(when: date) -> Fraction:
    """One without a zone is in UTC."""
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return _seconds((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH)


def _seconds(span: timedelta) -> Fraction:
    micros = (span.days * 86400 + span.seconds) * 10**6 + span.microseconds
    return Fraction(micros * 1000 + getattr(span, "nanoseconds", 0), 10**9)


def _sortable(number: float | Fraction) -> bytes:
    """The nearest float and what it leaves over, which tell apart integers of up to 106 bits."""
    try:
        near = float(number)
    except OverflowError:
        near = math.inf if number > 0 else -math.inf
    rest = 0.0 if near == number or math.isinf(near) else float(number - Fraction(near))
    # Adding zero makes -0.0 equal to 0.0.
    both = struct.unpack(">2Q", struct.pack(">2d", near + 0.0, rest))
    return struct.pack(">2Q", *(bits ^ (2 * _SIGN - 1 if bits & _SIGN else _SIGN) for bits in both))
