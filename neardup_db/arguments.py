"""Checks on the arguments of public calls."""

from contextlib import suppress
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

from neardup_db.errors import SettingsError

_NO_LIMIT = 1 << 48


class Spelling(str):
    """A value of `where` as it was typed: that text, or the number, true, false or null it spells.

    A field is a number if it came from JSON, and text if it came from CSV.
    """

    def meanings(self) -> list[Any]:
        import json

        with suppress(ValueError, RecursionError):
            value = json.loads(self)
            if not isinstance(value, int) or -(1 << 63) <= value < 1 << 64:
                return [str(self), value]
        return [str(self)]


def threshold(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or value <= 0 or not value <= 1:
        raise SettingsError(f"threshold must be a number above 0 and at most 1, not {value!r}.")
    return float(value)


def limit(value: Any) -> int | None:
    if value is None or (type(value) is int and 0 <= value <= _NO_LIMIT):
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise SettingsError(f"limit must be a whole number, 0 or more, not {value!r}.")
    return min(int(value), _NO_LIMIT)


def seconds(name: str, value: Any) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, Real) or not float(number) >= 0:
        raise SettingsError(f"{name} must be a timedelta or seconds, 0 or more, not {value!r}.")
    return float(number)
