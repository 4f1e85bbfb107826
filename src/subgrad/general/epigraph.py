"""The constraint h(r) ≤ t, through which maxima and bounds on functions are split."""

from __future__ import annotations

from math import inf

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas import Formula
from subgrad.vectors import ROUNDING, full, inner

# Splitting needs the multiplier to a few more digits than any tolerance asks for.
_MULTIPLIER_ACCURACY = 1e-13


class Epigraph(Formula):
    """0 where h(r) ≤ t, for a finite h and an argument (r, t)."""

    finite = False

    def __init__(self, h: Formula) -> None:
        self.h = h

    def conjugate(self) -> Formula:
        return Perspective(self.h)


class Perspective(Formula):
    """(y, -λ) ↦ λ h*(y / λ) for λ ≥ 0: the support function of the epigraph of h."""

    finite = False

    def __init__(self, h: Formula) -> None:
        self.h, self.dual = h, h.conjugate()

    def value(self, z: Array, slack: Values = 0.0) -> float:
        y, multiplier = z[:-1], -z[-1]
        if multiplier > 0:
            return multiplier * self.dual.value(y / multiplier, ROUNDING * np.abs(y / multiplier))
        return inf if z.any() else 0.0

    def prox(self, z: Array, step: Values) -> Array:
        """By Moreau's identity, the multipliers of the projection of z / step on the epigraph.

        The projection is (the prox of λ h at r, t + λ), for the λ that lands on the boundary.
        """
        from scipy.optimize import brentq

        step = full(step, z.size)
        weight, last = step[:-1] if self.h.entrywise else step[0], step[-1]
        r, t = z[:-1] / weight, z[-1] / last
        height = self.h.value(r) - t
        if not height > 0:
            return np.zeros(z.size)

        def excess(multiplier: float) -> float:
            if multiplier == 0:
                return height
            return self.h.value(self.h.prox(r, multiplier / weight)) - t - multiplier / last

        # By convexity, h falls no faster than its tangent, which gives the least λ possible.
        slope = self.h.subgradient(r)
        low = high = height / (inner(slope, slope / weight) + 1 / last)
        while high < height * last and excess(high) > 0:
            low, high = high, min(8 * high, height * last)
        if low < high and excess(high) < 0:
            high = brentq(excess, low, high, xtol=1e-300, rtol=_MULTIPLIER_ACCURACY, disp=False)
        return np.append(high * self.dual.prox(z[:-1] / high, weight / high), -high)
