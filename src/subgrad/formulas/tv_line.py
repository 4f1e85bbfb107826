"""Total-variation denoising of a real signal, exactly and in linear time.

Johnson (2013), "A dynamic programming algorithm for the fused lasso and L0-segmentation". The
least cost of the first i samples, as a function of the last, has an increasing piecewise linear
derivative. A step clips it to ±weight and adds the next sample's term.
"""

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel


def denoise_line(signal: Array, weight: float) -> tuple[Array, Array]:
    """The minimiser of ‖x - signal‖² / 2 + weight · Σ |x[i+1] - x[i]|, and its dual field."""
    x = np.full_like(signal, signal.mean())
    # Past this weight the answer is flat, and the recursion would only lose digits.
    if weight < abs(np.cumsum(x - signal)).max():
        _solve(signal, weight, x)
    field = np.clip(np.cumsum(x - signal), -weight, weight)
    jumps = np.diff(x)
    np.copysign(weight, jumps, out=field[:-1], where=jumps != 0)
    field[-1] = 0
    return x, field


@kernel
def _solve(signal: Array, weight: float, x: Array) -> None:
    n = len(signal)
    # A queue of the knots, with the change in slope and in offset on passing each rightwards.
    knot, slope_change, offset_change = np.empty(2 * n), np.empty(2 * n), np.empty(2 * n)
    first, last = n, n - 1
    highest = np.empty(n)
    for i in range(n):
        clipped = weight if i else 0.0
        level = -weight if i < n - 1 else 0.0
        slope, offset = 1.0, -clipped - signal[i]
        while first <= last and slope * knot[first] + offset < level:
            slope, offset = slope + slope_change[first], offset + offset_change[first]
            first += 1
        x[i] = (level - offset) / slope
        if i == n - 1:
            break
        first -= 1
        knot[first], slope_change[first], offset_change[first] = x[i], slope, offset + weight

        slope, offset = 1.0, clipped - signal[i]
        while first < last and slope * knot[last] + offset > weight:
            slope, offset = slope - slope_change[last], offset - offset_change[last]
            last -= 1
        highest[i] = (weight - offset) / slope
        last += 1
        knot[last], slope_change[last], offset_change[last] = highest[i], -slope, weight - offset
    # Each sample follows the next, as far as its own interval [x[i], highest[i]] lets it.
    for i in range(n - 2, -1, -1):
        x[i] = min(max(x[i + 1], x[i]), highest[i])
