import math
import random

import numpy as np
import pytest

from neardup_db.errors import InputError, LimitError, SettingsError
from neardup_db.signing import jaccard, neighborhood


def overlap(a, b, radius, density):
    return jaccard(
        neighborhood(a, radius, density), neighborhood(b, radius, density), unit="feature"
    )


def test_cells_are_pinned():
    assert neighborhood(-0.1, 1, 2, name="x") == {"x@-2", "x@-1", "x@0", "x@1"}
    assert neighborhood(np.array([10, 0]), 5, 1) == {"@1,0", "@2,-1", "@2,0", "@2,1", "@3,0"}


def test_similarity_is_the_overlap_of_intervals_and_discs():
    rng = random.Random(2)
    for _ in range(30):
        x, y, distance = rng.uniform(-99, 99), rng.uniform(-99, 99), rng.uniform(0, 6)
        assert overlap(x, x + distance, 3, 50) == pytest.approx(
            (6 - distance) / (6 + distance), abs=0.02
        )
        angle = 2 * math.acos(distance / 6)
        lens = angle - math.sin(angle)
        moved = x + 0.6 * distance, y - 0.8 * distance
        assert overlap((x, y), moved, 3, 12) == pytest.approx(lens / (2 * math.pi - lens), abs=0.03)


def test_far_points_and_other_names_share_nothing():
    assert not neighborhood((0, 0, 0), 1) & neighborhood((1.2, 1.2, 1.2), 1)
    assert not neighborhood(5, 1, name="height") & neighborhood(5, 1, name="width")


@pytest.mark.parametrize(
    "point", [math.nan, [1, math.inf], [], "12", None, [[1, 2]], [1, [2]], 1e300]
)
def test_bad_points_are_refused(point):
    with pytest.raises(InputError):
        neighborhood(point, 1)


@pytest.mark.parametrize(
    ("radius", "density"), [(0, 8), (-1, 8), (math.nan, 8), ("1", 8), (1, 0.1)]
)
def test_bad_grids_are_refused(radius, density):
    with pytest.raises(SettingsError):
        neighborhood(1, radius, density)


def test_too_many_cells_are_refused():
    with pytest.raises(LimitError, match="300 dimensions"):
        neighborhood([0] * 300, 1)
