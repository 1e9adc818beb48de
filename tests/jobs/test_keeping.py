"""The order that `keep` gives to rows."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from neardup_db import InputError, SettingsError
from neardup_db.jobs.keeping import Keep

MISSING = [
    None,
    float("nan"),
    "",
    " ",
    "NaN",
    "NULL",
    "N/A",
    np.datetime64("NaT", "s"),
    Decimal("NaN"),
]
RISING = {
    "numbers": [
        *(-(10**400), "-1e3", -2, "-1.5", False, Decimal("0.25"), ".5", "true", "9", np.int8(10)),
        *(" 11 ", 2**63 - 2, str(2**63 - 1), 2.0**63, "inf"),
    ],
    "dates": [
        *(date(1, 1, 1), "1969-12-31T23:59:59.5", "2020-02", "2020/2/9", date(2020, 2, 10)),
        *("2020-02-10T03:00:00+02:00", "2020-02-10 02:00:00 UTC", "2020-02-10T02:30Z"),
        *("Mon, 10 Feb 2020 03:00:00 GMT", datetime(2020, 2, 10, 4, tzinfo=UTC), "9999-12-31"),
    ],
    "spans": ["0:00:59.5", timedelta(minutes=1), "9:00:00", "10:00:00", timedelta(days=1)],
    "text": ["B", "a", "a\0", "a\0b", "ab", "b", "\xe9", "\ud800", "\U0001f600"],
}


def ordered(keep, values):
    places, kinds = Keep.parse(keep).order_coded(values, np.arange(len(values)))
    return places.tolist(), Keep.parse(keep).doubt(kinds)


@pytest.mark.parametrize("kind", RISING)
def test_values_sort_by_what_they_mean_and_missing_ones_lose(kind):
    values, gaps = [*MISSING, *RISING[kind]], list(range(len(MISSING)))
    rising = list(range(len(MISSING), len(values)))
    assert ordered("min:f", values) == (rising + gaps, None)
    assert ordered("max:f", values) == (rising[::-1] + gaps, None)


@pytest.mark.parametrize("keep", ["max:f", "min:f"])
def test_ties_go_to_the_earlier_row(keep):
    assert ordered(keep, [0, "0", -0.0, Decimal(0), "0e0"])[0] == [0, 1, 2, 3, 4]
    chance, sign = random.Random(0), -1 if keep == "max:f" else 1
    values = [chance.choice([1.5, 2.0, -3.0, None]) for _ in range(200)]
    expected = sorted(range(200), key=lambda at: (values[at] is None, sign * (values[at] or 0)))
    assert Keep.parse(keep).order(np.array(values, float)).tolist() == expected
    assert ordered(keep, values)[0] == expected


@pytest.mark.parametrize(
    ("values", "order", "doubt"),
    [
        (["unknown", 3, "7"], [2, 1, 0], "mixes text with numbers"),
        (["2001-09-10", 10**9, 2 * 10**9], [2, 0, 1], "mixes numbers and dates"),
        (["12/01/2020", "9/01/2019"], [1, 0], "compared as text"),
        ([None, ""], [0, 1], "No row has a value"),
    ],
)
def test_values_that_may_not_sort_as_meant_get_a_warning(values, order, doubt):
    places, warning = ordered("max:f", values)
    assert places == order
    assert doubt in warning


def test_what_is_refused():
    for keep in ("max", "max:", "best:f", "first:f", None):
        with pytest.raises(SettingsError, match="keep must be"):
            Keep.parse(keep)
    with pytest.raises(InputError, match="several values"):
        Keep.parse("max:a:b").rank([1])
