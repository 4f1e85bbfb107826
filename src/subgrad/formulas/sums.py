"""Σ h(A x + b) + ⟨linear, x⟩ + constant: the normal form of every function, and the sum rule."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas import curvature
from subgrad.formulas.base import Formula
from subgrad.formulas.term import Term
from subgrad.sets import Ball, Box, Empty, Point, Set
from subgrad.sets.algebra import add
from subgrad.vectors import ROUNDING, TOLERANCE, Shape, inner, length

if TYPE_CHECKING:
    from subgrad.formulas.separation import Proximable


class Sum(Formula):
    """A flat list of terms in x, a linear part and a constant. `linear` is complex if x is."""

    def __init__(self, terms: Sequence[Term], linear: Array, constant: float = 0.0) -> None:
        self.terms, self.linear, self.constant = tuple(terms), linear, constant
        self.size, self.real = linear.size, np.isrealobj(linear)
        self.tilted = bool(linear.any())
        self.smooth = all(term.h.smooth for term in terms)
        self.finite = all(term.h.finite for term in terms)
        self.convex = all(term.h.convex for term in terms)

    def part(self, terms: Sequence[Term]) -> Sum:
        """These terms alone, as a function of the same x."""
        return Sum(terms, np.zeros_like(self.linear))

    def value(self, z: Array, slack: Values = 0.0) -> float:
        total = self.constant + (inner(self.linear, z) if self.tilted else 0.0)
        for term in self.terms:
            total += term.value(z, slack)
        return total

    @property
    def at_origin(self) -> float:
        """The value at 0, which takes no product."""
        return self.constant + sum(term.h.value(term.offset) for term in self.terms)

    def pull(self, duals: Sequence[Array]) -> Array:
        """linear + Σ Aᴴ u, given a u for each term."""
        parts = [term.map.adjoint(u) for term, u in zip(self.terms, duals, strict=True)]
        return (
            sum(parts[1:], parts[0])
            if parts and self.real and not self.tilted
            else sum(parts, self.linear)
        )

    def subgradient(self, z: Array) -> Array:
        return self.first_order(z)[1]

    def first_order(self, z: Array) -> tuple[float, Array]:
        """The value and one subgradient, for z in the domain."""
        total, slope = self.constant, self.linear
        if self.tilted:
            total += inner(self.linear, z)
        elif self._alone is not None and self.finite:
            value, slope = self._alone.first_order(z)
            return total + value, slope
        for term in self.terms:
            if term.h.finite:
                value, outer = term.h.first_order(term.argument(z))
            else:
                value, outer = term.value(z), term.h.subgradient(term.argument(z))
            total, slope = total + value, slope + term.map.adjoint(outer)
        return total, slope

    @cached_property
    def _alone(self) -> Formula | None:
        """The one term's h, if it is a function of x itself: calls then cost least."""
        plain = len(self.terms) == 1 and self.terms[0].map.is_identity and not self.terms[0].shifted
        return self.terms[0].h if plain else None

    def subdifferential(self, z: Array, slack: Values) -> Set:
        if any(term.value(z, slack) == inf for term in self.terms if not term.h.finite):
            return Empty()
        parts = [term.subdifferential(z, slack) for term in self.terms]
        exact = all(part.exact for part in parts) and self._is_regular(parts, z, slack)
        return add([Point(self.linear), *parts]).replace(exact=exact)

    def subgradients(self, x: Array, shape: Shape, tol: float = 0.0) -> Set:
        """The subdifferential for the caller: in the variable's shape, and forgiving rounding."""
        error = tol * np.abs(x).max()
        slopes = self.subdifferential(x, error)
        if slopes.is_empty:
            return slopes.replace(shape=shape)
        exact, slack = slopes.exact, self.slope_error(x, error, max(tol, TOLERANCE))
        if self.size == 1 and self.real:
            lower, upper = slopes.replace(shape=None).interval()
            slopes = Point(lower) if lower == upper else Box.between(lower, upper)
        return slopes.replace(shape=shape, exact=exact, slack=slack)

    def _is_regular(self, parts: Sequence[Set], x: Array, error: Values) -> bool:
        """Whether the sum and chain rules are exact at x, and give more than a subset.

        They are unless a curved boundary merely touches the other domains, so that its normal
        cancels against theirs (Rockafellar, Convex Analysis, theorems 23.8 and 23.9).
        """
        pairs = zip(self.terms, parts, strict=True)
        cones = {term: part for term, part in pairs if not term.h.finite}
        for term in cones:
            domain = getattr(term.h, "set", None)
            if domain is None or domain.polyhedral or (len(cones) == 1 and term.gain is not None):
                continue
            z = term.argument(x)
            if isinstance(term.h.subdifferential(z, term.slack(x, error)), Point):
                continue
            if not isinstance(domain, Ball):
                return False
            others = add([cone for other, cone in cones.items() if other is not term])
            outward = z - domain.center
            noise = TOLERANCE * term.map.adjoint_magnitude(outward)
            if domain.radius and others.holds(-term.map.adjoint(outward), noise):
                return False
        return True

    def slope_error(self, x: Array, error: Values = 0.0, tol: float = TOLERANCE) -> Array:
        """How far rounding, or an `error` in x, can move each entry of a subgradient."""
        total = tol * np.abs(self.linear)
        for term in self.terms:
            slope = np.abs(term.h.subgradient(term.argument(x)))
            own = tol * np.where(slope < inf, slope, 0.0)
            bend = term.h.curvature[1]
            if np.all(bend < inf):
                own = own + 16 * bend * term.slack(x, error)
            total = total + term.map.adjoint_magnitude(own)
        return total

    def value_error(self, x: Array, error: Values = 0.0) -> float:
        """How far rounding, or an `error` in x, can move the value."""
        total = ROUNDING * abs(self.constant) + np.abs(self.linear) @ (ROUNDING * np.abs(x) + error)
        for term in self.terms:
            value, slope = term.h.first_order(term.argument(x))
            total += ROUNDING * abs(value) + np.abs(slope) @ term.slack(x, error)
        return float(total)

    @cached_property
    def proximable(self) -> Proximable:
        """The sum rearranged so that its prox is exact, or `NotExactError` if it cannot be."""
        from subgrad.formulas.separation import proximable

        return proximable(self)

    def prox(self, z: Array, step: Values) -> Array:
        if self._alone is not None and not self.tilted and isinstance(step, float):
            return self._alone.prox(z, step)
        return self.proximable.prox(z, step)

    def conjugate(self) -> Sum:
        return self.proximable.conjugate()

    def times(self, factor: float) -> Sum:
        terms = [term.times(factor) for term in self.terms]
        return Sum(terms, factor * self.linear, factor * self.constant)

    def hessian(self, z: Array) -> Any:
        weights = [term.h.hessian(term.argument(z)) for term in self.terms]
        return curvature.gram(self.terms, weights, self.size)

    @cached_property
    def strong_convexity(self) -> float:
        """A μ for which the sum less μ ‖x‖² / 2 is convex: the best, in up to 2000 dimensions."""
        return curvature.floor(self.terms, self.size) if self.convex else 0.0

    @cached_property
    def smoothness(self) -> float:
        """A Lipschitz constant L of the gradient: the best that the atoms' own allow."""
        return curvature.ceiling(self.terms, self.size)

    @property
    def curvature(self) -> tuple[Values, Values]:
        return self.strong_convexity, self.smoothness

    def lipschitz(self, size: int) -> float:
        total = length(self.linear)
        for term in self.terms:
            bound = term.h.lipschitz(term.map.rows)
            if bound == inf:
                return inf
            total += bound * curvature.largest([term], [1.0], size) ** 0.5
        return total

    def gauge(self, z: Array) -> float:
        limited = [term for term in self.terms if not term.h.finite]
        return max((term.h.gauge(term.argument(z)) for term in limited), default=0.0)

    @property
    def name(self) -> str:
        return "This sum"
