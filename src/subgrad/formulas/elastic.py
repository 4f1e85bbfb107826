"""The elastic box of `maths` as a function, and its conjugate, of which Huber's loss is one."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.maths.elastic_box import ElasticBox
from subgrad.sets import Box, Point, Set


class Elastic(Formula):
    """Σ l1 |z| + l2 z² / 2 on [lower, upper]."""

    entrywise = True

    def __init__(self, box: ElasticBox) -> None:
        self.box, self.domain = box, Box.between(box.lower, box.upper)
        self.finite = bool(np.all(np.isinf(box.lower) & np.isinf(box.upper)))
        self.smooth = self.finite and not np.any(box.l1)

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return float(self.box.value(z).sum()) if self.domain.holds(z, slack) else inf

    def subgradient(self, z: Array) -> Array:
        return self.box.l1 * np.sign(z) + self.box.l2 * z

    def subdifferential(self, z: Array, slack: Values) -> Set:
        for kink in (0.0, self.box.lower, self.box.upper):
            z = np.where(np.abs(z - kink) <= slack, kink, z)
        return Box.between(*self.box.slopes(z))

    def prox(self, z: Array, step: Values) -> Array:
        return self.box.prox(z, step)

    def conjugate(self) -> Formula:
        return ElasticLoss(self.box)

    def times(self, factor: float) -> Formula:
        return Elastic(self.box.times(factor))

    @property
    def curvature(self) -> tuple[Values, Values]:
        return self.box.l2, self.box.l2 if self.smooth else inf

    def gauge(self, z: Array) -> float:
        return self.domain.gauge(z)


class ElasticLoss(Formula):
    """Σ max over u in [lower, upper] of u z - l1 |u| - l2 u² / 2.

    Huber's loss with weights w has l1 = 0, l2 = 1 / w and bounds ±w δ.
    """

    entrywise = True

    def __init__(self, box: ElasticBox) -> None:
        self.box, self.smooth = box, bool(np.all(box.l2 > 0))
        self.domain = Box.between(
            np.where((box.l2 == 0) & (box.lower == -inf), -box.l1, -inf),
            np.where((box.l2 == 0) & (box.upper == inf), box.l1, inf),
        )
        self.finite = bool(np.all(np.isinf(self.domain.lower) & np.isinf(self.domain.upper)))

    def value(self, z: Array, slack: Values = 0.0) -> float:
        if not self.finite and not self.domain.holds(z, slack):
            return inf
        return float(self.box.conjugate(self._within(z)).sum())

    def subgradient(self, z: Array) -> Array:
        return self.box.maximiser(self._within(z))

    def subdifferential(self, z: Array, slack: Values) -> Set:
        slope = self.subgradient(z)
        if self.smooth:
            return Point(slope)
        # Without curvature, the maximiser jumps as z passes ±l1.
        l1, l2, lower, upper = self.box
        least = np.where(z > l1 + slack, inf, np.where(z > slack - l1, 0.0, -inf))
        most = np.where(z < -l1 - slack, -inf, np.where(z < l1 - slack, 0.0, inf))
        ends = (np.where(l2 > 0, slope, np.clip(end, lower, upper)) for end in (least, most))
        return Box.between(*ends)

    def prox(self, z: Array, step: Values) -> Array:
        return z - step * self.box.argmin(z, step)

    def conjugate(self) -> Formula:
        return Elastic(self.box)

    def times(self, factor: float) -> Formula:
        l1, l2, lower, upper = self.box
        return ElasticLoss(ElasticBox(l1, l2 / factor, factor * lower, factor * upper))

    def hessian(self, z: Array) -> Any:
        if not self.smooth:
            return super().hessian(z)
        slope = self.subgradient(z)
        curved = (self.box.lower < slope) & (slope < self.box.upper) & (np.abs(z) >= self.box.l1)
        return curved / self.box.l2

    @property
    def curvature(self) -> tuple[Values, Values]:
        return 0.0, 1 / self.box.l2 if self.smooth else inf

    def lipschitz(self, size: int) -> float:
        return Box.between(self.box.lower, self.box.upper).reach(np.zeros(size))

    def gauge(self, z: Array) -> float:
        return self.domain.gauge(z)

    def _within(self, z: Array) -> Array:
        return z if self.finite else self.domain.nearest(z)
