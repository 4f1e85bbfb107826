"""What every convex function of a flat vector can be asked."""

from __future__ import annotations

from math import inf
from typing import Any

from subgrad.arrays import Array, Values
from subgrad.errors import NotExactError
from subgrad.sets import Point, Set


class Formula:
    """A closed convex function h, weights included. Arguments are flat, and never checked.

    What has no exact answer raises `NotExactError`. `slack` is the rounding error in each entry
    of z: within it, z counts as being at a kink, or in the domain.

    Attributes:
        smooth: It has a gradient everywhere.
        finite: It is finite everywhere.
        entrywise: It is a sum over the entries, so `prox` takes a step for each.
        convex: False only for a black box that says so.
    """

    smooth = False
    finite = True
    entrywise = False
    convex = True

    def value(self, z: Array, slack: Values = 0.0) -> float:
        raise NotImplementedError

    def subgradient(self, z: Array) -> Array:
        """One subgradient, for z in the domain; at a kink, 0 where that is one."""
        raise NotImplementedError

    def first_order(self, z: Array) -> tuple[float, Array]:
        """The value and one subgradient."""
        return self.value(z), self.subgradient(z)

    def subdifferential(self, z: Array, slack: Values) -> Set:
        """All subgradients, for z in the domain."""
        return Point(self.subgradient(z))

    def prox(self, z: Array, step: Values) -> Array:
        """The minimiser of step · h(u) + ‖u - z‖² / 2."""
        raise NotExactError(f"{self.name} has no exact prox. Use sg.minimize to compute it.")

    def conjugate(self) -> Formula:
        """h*(u) = sup over z of ⟨u, z⟩ - h(z)."""
        raise NotExactError(f"{self.name} has no exact conjugate.")

    def times(self, factor: float) -> Formula:
        """factor · h, for a positive factor."""
        return Rescaled(self, factor, 1.0)

    def hessian(self, z: Array) -> Any:
        """The second derivative: a number or a vector if diagonal, else a matrix or an operator."""
        raise NotExactError(f"{self.name} has no known Hessian.")

    @property
    def curvature(self) -> tuple[Values, Values]:
        """Diagonal bounds on the Hessian: strong convexity, and smoothness."""
        return 0.0, inf

    def lipschitz(self, size: int) -> float:
        """A bound on the length of every subgradient."""
        return inf

    def gauge(self, z: Array) -> float:
        """The least t that puts z / t in the domain, if that is known; a hint, never a proof."""
        return 0.0

    @property
    def name(self) -> str:
        return type(self).__name__


class Rescaled(Formula):
    """z ↦ outer · h(inner · z), for positive factors."""

    def __init__(self, h: Formula, outer: float, inner: float) -> None:
        self.h, self.outer, self.inner = h, outer, inner
        self.smooth, self.finite, self.entrywise = h.smooth, h.finite, h.entrywise

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return self.outer * self.h.value(self.inner * z, self.inner * slack)

    def subgradient(self, z: Array) -> Array:
        return self.outer * self.inner * self.h.subgradient(self.inner * z)

    def subdifferential(self, z: Array, slack: Values) -> Set:
        unscaled = self.h.subdifferential(self.inner * z, self.inner * slack)
        return unscaled.times(self.outer * self.inner)

    def prox(self, z: Array, step: Values) -> Array:
        return self.h.prox(self.inner * z, step * self.outer * self.inner**2) / self.inner

    def conjugate(self) -> Formula:
        return Rescaled(self.h.conjugate(), self.outer, 1 / (self.outer * self.inner))

    def times(self, factor: float) -> Formula:
        return Rescaled(self.h, factor * self.outer, self.inner)

    @property
    def curvature(self) -> tuple[Values, Values]:
        low, high = self.h.curvature
        return self.outer * self.inner**2 * low, self.outer * self.inner**2 * high

    def lipschitz(self, size: int) -> float:
        return self.outer * self.inner * self.h.lipschitz(size)

    def gauge(self, z: Array) -> float:
        return self.h.gauge(self.inner * z)
