"""The two functions of a set, each the conjugate of the other.

Every norm and every piecewise linear atom is a support function:

    norm1, relu, hinge, pinball      Box             norm_inf       L1Ball
    norm2                            Ball            max_entry      Simplex
    group_norm, total_variation      GroupBalls      nuclear_norm   SpectralBall

The norm1 of complex entries is that of `GroupBalls` with one entry in each group.
"""

from __future__ import annotations

from math import inf

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.sets import Box, GroupBalls, Point, Set


class Support(Formula):
    """z ↦ the greatest ⟨z, u⟩ over u in `set`."""

    def __init__(self, set: Set, finite: bool = True) -> None:
        self.set, self.finite, self.entrywise = set, finite, _is_entrywise(set)

    def value(self, z: Array, slack: Values = 0.0) -> float:
        ray = None if self.finite else self.set.escape(z)
        if ray is not None and np.all(np.abs(ray) <= slack):
            z = z - ray
        return self.set.extent(z)

    def subgradient(self, z: Array) -> Array:
        return self.set.farthest(z)

    def subdifferential(self, z: Array, slack: Values) -> Set:
        return self.set.face(z, slack)

    def prox(self, z: Array, step: Values) -> Array:
        return self.set.shrink(z, step)

    def conjugate(self) -> Formula:
        return Indicator(self.set)

    def times(self, factor: float) -> Formula:
        return Support(self.set.times(factor), self.finite)

    def lipschitz(self, size: int) -> float:
        return self.set.reach(np.zeros(size))


class Indicator(Formula):
    """0 on `set`, and infinity elsewhere."""

    finite = False

    def __init__(self, set: Set) -> None:
        self.set, self.entrywise = set, _is_entrywise(set)

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return 0.0 if self.set.holds(z, slack) else inf

    def subgradient(self, z: Array) -> Array:
        return np.zeros_like(z)

    def subdifferential(self, z: Array, slack: Values) -> Set:
        return self.set.normals(z, slack)

    def prox(self, z: Array, step: Values) -> Array:
        return self.set.nearest(z)

    def conjugate(self) -> Formula:
        return Support(self.set, finite=False)

    def times(self, factor: float) -> Formula:
        return self

    def gauge(self, z: Array) -> float:
        return self.set.gauge(z)


def _is_entrywise(set: Set) -> bool:
    return isinstance(set, Box | Point) or (isinstance(set, GroupBalls) and set.entrywise)
