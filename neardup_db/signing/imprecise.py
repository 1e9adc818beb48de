"""Features for measurements, which are never repeated exactly."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from neardup_db.errors import InputError, LimitError, SettingsError

MAX_CELLS = 1_000_000
"""The most grid cells in the box around one point."""


def neighborhood(
    point: ArrayLike, radius: float, density: float = 8, *, name: str = ""
) -> set[str]:
    """The grid cells whose centres lie within `radius` of a number or a point, as features.

    Near points share most cells, and points over two radii apart share none. Two numbers `d` apart
    have a similarity of about `(2 * radius - d) / (2 * radius + d)`.

    `density` is the number of cells along one radius. `name` keeps different measurements apart
    when a document is the union of several neighborhoods. Use the result with `unit="feature"`.
    """
    for label, value in (("radius", radius), ("density", density)):
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < math.inf:
            raise SettingsError(f"{label} must be a finite number above 0, not {value!r}")
    coordinates = _coordinates(point)
    dimensions = len(coordinates)
    if dimensions * math.log(2 * density + 1) > math.log(MAX_CELLS):
        raise LimitError(
            f"A neighborhood of density {density} in {dimensions} dimensions spans over "
            f"{MAX_CELLS:,} cells. Lower the density, or give each coordinate its own neighborhood"
        )
    if density < math.sqrt(dimensions) / 2:
        raise SettingsError(
            f"density must be at least {math.sqrt(dimensions) / 2:.3g} in {dimensions} "
            f"dimensions, or some points would have no cell"
        )
    # Each cell so far, with the squared distance that its further coordinates may still use.
    cells = [(f"{name}@", float(density) * float(density))]
    for axis, coordinate in enumerate(coordinates):
        centre = coordinate / float(radius) * float(density)
        if not abs(centre) < 2**52:
            raise InputError(f"A radius of {radius} is below the precision of {coordinate}")
        steps = range(math.floor(centre - density), math.ceil(centre + density) + 1)
        squares = [(f"{',' if axis else ''}{n}", (n - centre) * (n - centre)) for n in steps]
        cells = [
            (cell + step, left - square)
            for cell, left in cells
            for step, square in squares
            if square <= left
        ]
    return {cell for cell, _ in cells}


def _coordinates(point: ArrayLike) -> list[float]:
    try:
        values = np.atleast_1d(point)
        if values.dtype.kind in "iufO" and values.ndim == 1:
            coordinates = [float(value) for value in values]
            if coordinates and all(map(math.isfinite, coordinates)):
                return coordinates
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        "A point is a finite number or a flat sequence of them. "
        "For several points, take the union of their neighborhoods"
    )
