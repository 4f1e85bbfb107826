"""Sums of squares, and what adding one does to a function or to its conjugate."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.formulas.elastic import Elastic
from subgrad.maths.elastic_box import ElasticBox
from subgrad.sets import Point, Set
from subgrad.sets.algebra import add
from subgrad.vectors import inner


class Squares(Formula):
    """Σ weights · |z|²."""

    smooth = entrywise = True

    def __init__(self, weights: Values = 1.0) -> None:
        self.weights = weights

    def value(self, z: Array, slack: Values = 0.0) -> float:
        if isinstance(self.weights, float):
            return self.weights * inner(z, z)
        return inner(z, self.weights * z)

    def subgradient(self, z: Array) -> Array:
        return 2 * self.weights * z

    def prox(self, z: Array, step: Values) -> Array:
        return z / (1 + 2 * step * self.weights)

    def conjugate(self) -> Formula:
        if np.all(self.weights):
            return Squares(0.25 / self.weights)
        limit = np.where(self.weights > 0, inf, 0.0)
        return Elastic(ElasticBox(0.0, 0.5 / (self.weights + (limit == 0)), -limit, limit))

    def times(self, factor: float) -> Formula:
        return Squares(factor * self.weights)

    def hessian(self, z: Array) -> Any:
        return 2 * self.weights

    @property
    def curvature(self) -> tuple[Values, Values]:
        return 2 * self.weights, 2 * self.weights


class Envelope(Formula):
    """Moreau's smoothing: z ↦ min over u of h(u) + ‖u - z‖² / (2 · width)."""

    smooth = True

    def __init__(self, h: Formula, width: Values) -> None:
        self.h, self.width, self.entrywise = h, width, h.entrywise

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return self.first_order(z)[0]

    def subgradient(self, z: Array) -> Array:
        return (z - self.h.prox(z, self.width)) / self.width

    def first_order(self, z: Array) -> tuple[float, Array]:
        u = self.h.prox(z, self.width)
        gradient = (z - u) / self.width
        # A prox lies in the domain, however it was rounded.
        return self.h.value(u, inf) + inner(gradient, z - u) / 2, gradient

    def prox(self, z: Array, step: Values) -> Array:
        width = self.width + step
        return z + step / width * (self.h.prox(z, width) - z)

    def conjugate(self) -> Formula:
        return Regularised(self.h.conjugate(), self.width)

    def times(self, factor: float) -> Formula:
        return Envelope(self.h.times(factor), self.width / factor)

    @property
    def curvature(self) -> tuple[Values, Values]:
        low = np.min(self.h.curvature[0])
        return low / (1 + low * self.width), 1 / self.width

    def lipschitz(self, size: int) -> float:
        return self.h.lipschitz(size)


class Regularised(Formula):
    """h(z) + Σ ridge · |z|² / 2: the conjugate of an envelope."""

    def __init__(self, h: Formula, ridge: Values) -> None:
        self.h, self.ridge = h, ridge
        self.smooth, self.finite, self.entrywise = h.smooth, h.finite, h.entrywise

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return self.h.value(z, slack) + inner(z, self.ridge * z) / 2

    def subgradient(self, z: Array) -> Array:
        return self.h.subgradient(z) + self.ridge * z

    def subdifferential(self, z: Array, slack: Values) -> Set:
        return add([self.h.subdifferential(z, slack), Point(self.ridge * z)])

    def prox(self, z: Array, step: Values) -> Array:
        damping = 1 + step * self.ridge
        return self.h.prox(z / damping, step / damping)

    def conjugate(self) -> Formula:
        return Envelope(self.h.conjugate(), self.ridge)

    @property
    def curvature(self) -> tuple[Values, Values]:
        low, high = self.h.curvature
        return low + self.ridge, high + self.ridge

    def gauge(self, z: Array) -> float:
        return self.h.gauge(z)
