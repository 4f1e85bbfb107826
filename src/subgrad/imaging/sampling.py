"""Which points of k-space to sample, and where they lie."""

from collections.abc import Iterable

import numpy as np

from subgrad.arrays import Array
from subgrad.operators.base import as_shape
from subgrad.vectors import Shape

# Density falls as the inverse square of the radius plus this, as the energy of real images does.
_PLATEAU = 0.03
# The side of the fully sampled centre that coil maps are usually estimated from.
CALIBRATION_SIDE = 24


def variable_density_mask(
    shape: int | Iterable[int],
    fraction: float,
    *,
    seed: int | np.random.Generator | None = 0,
) -> Array:
    """A random mask for centred k-space that keeps `fraction` of the points, most near the centre.

    A central block of 24 points a side is kept whole, or a smaller one if that would take over
    a quarter of the samples. For whole lines, give the readout axis a length of 1 and broadcast.

    >>> mask = variable_density_mask((40, 50), 0.1)
    >>> int(mask.sum()), bool(mask[20, 25])
    (200, True)
    """
    shape = as_shape(shape)
    if not 0 < fraction <= 1:
        raise ValueError(f"fraction must be above 0 and at most 1, got {fraction}")
    radii = radius(shape)
    count = max(round(fraction * radii.size), 1)
    axes = max(sum(length > 1 for length in shape), 1)
    side = int(np.clip((count / 4) ** (1 / axes), 1, CALIBRATION_SIDE))
    # The points with the lowest keys are a weighted sample without replacement.
    keys = np.random.default_rng(seed).exponential(size=shape) * (radii + _PLATEAU) ** 2
    keys[centre(shape, [min(side, length) for length in shape])] = -1
    mask = np.zeros(shape, bool)
    mask.flat[np.argpartition(keys, count - 1, axis=None)[:count]] = True
    return mask


def radius(shape: Shape) -> Array:
    """Each point's distance from the centre of k-space, which is 1 at the end of an axis."""
    offsets = [(np.arange(length) - length // 2) / (length / 2) for length in shape]
    return np.sqrt(sum(offset**2 for offset in np.ix_(*offsets)))


def centre(shape: Shape, sides: Iterable[int]) -> tuple[slice, ...]:
    """The index of the central block with these sides."""
    starts = [(n // 2 - side // 2, side) for n, side in zip(shape, sides, strict=True)]
    return tuple(slice(start, start + side) for start, side in starts)
