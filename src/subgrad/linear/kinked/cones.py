"""The interior-point variables of the groups, whose duals lie in balls.

A group's norm is the least `head` that keeps x = (head, radii ∘ w) in the second-order cone. Its
dual is s = (1, -v) with ‖v‖ <= 1. Steps use the scaling W of Nesterov and Todd (1997), for which
W s = W⁻¹ x. Every array holds all the groups, one after another.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.groups import Groups


class Vectors(NamedTuple):
    """A vector for each cone: one head, and a tail with an entry for each member."""

    heads: Array
    tails: Array

    def moved(self, step: float, change: Vectors) -> Vectors:
        """self + step · change."""
        return Vectors(self.heads + step * change.heads, self.tails + step * change.tails)


class ConeMove(NamedTuple):
    """A Newton direction, and the longest steps along it that stay inside."""

    primal: Vectors
    dual: Vectors
    primal_limit: float
    dual_limit: float


class Cones:
    """Starts on the central path for the given coefficients."""

    def __init__(self, groups: Groups, strength: float, coefs: Array, mu: float) -> None:
        self.members, self._starts = groups.members, groups.starts[:-1]
        self.radii = strength * groups.radii[self.members]
        self.count = self._starts.size
        self._cone = np.arange(self.count).repeat(np.diff(groups.starts))
        tails = self.radii * coefs[self.members]
        heads = (mu + np.sqrt(mu * mu + 4 * self._sums(tails * tails))) / 2
        self._x = Vectors(heads, tails)
        self._s = Vectors(np.ones(self.count), -tails / heads[self._cone])

    @property
    def slopes(self) -> Array:
        """What the duals add to minus the gradient, for each member."""
        return self.radii * self._s.tails

    @property
    def penalty(self) -> float:
        """The sum of the groups' norms."""
        return np.sqrt(self._sums(self._x.tails**2)).sum()

    def linearise(self) -> float:
        """Scale at the current point, and return the sum of all the μ."""
        x, s, cone = self._x, self._s, self._cone
        x_size, s_size = np.sqrt(self._determinants(x)), np.sqrt(self._determinants(s))
        products = self._dots(x, s)
        twice_gamma = np.sqrt(2 + 2 * np.maximum(products / (x_size * s_size), 1.0))
        self._w = Vectors(
            (x.heads / x_size + s.heads / s_size) / twice_gamma,
            (x.tails / x_size[cone] - s.tails / s_size[cone]) / twice_gamma[cone],
        )
        self._eta, self._scaled_determinants = np.sqrt(x_size / s_size), x_size * s_size
        # The heads of W s would cancel to 0 late in a solve, but have a closed form.
        heads = twice_gamma / 2 * np.sqrt(self._scaled_determinants)
        self._scaled = Vectors(heads, self._scale(s, 1).tails)
        self._corner = 2 * self._w.heads**2 - 1
        return products.sum()

    def add_curvature(self, matrix: Array) -> None:
        """Add the groups' blocks to the Newton system's matrix."""
        spans = zip(self._starts, [*self._starts[1:], None], strict=True)
        diagonal = self.radii / self._eta[self._cone]
        axes = diagonal * self._w.tails * np.sqrt(2 / self._corner)[self._cone]
        matrix[self.members, self.members] += diagonal**2
        for start, stop in spans:
            members, axis = self.members[start:stop], axes[start:stop]
            matrix[members[:, None], members] -= axis[:, None] * axis

    def curvature_roots(self, size: int) -> Array:
        """Rows whose Gram matrix is what `add_curvature` adds."""
        cone, tails = self._cone, self._w.tails
        # Each block is I - a aᵀ with ‖a‖² = 1 - 1 / corner, whose root is I - shrink · a aᵀ.
        axes, shrink = tails * np.sqrt(2 / self._corner)[cone], 1 / (1 + self._corner**-0.5)
        blocks = np.eye(cone.size) - np.outer(shrink[cone] * axes, axes) * (cone[:, None] == cone)
        roots = np.zeros((cone.size, size))
        roots[:, self.members] = blocks * (self.radii / self._eta[cone])
        return roots

    def aim(self, mu: float, predictor: ConeMove | None) -> Vectors:
        """The change in s that would reach μ with x held, allowing for the predictor's error."""
        s, scaled, cone = self._s, self._scaled, self._cone
        if predictor is None:
            return Vectors(-s.heads, -s.tails)
        a, b = self._scale(predictor.primal, -1), self._scale(predictor.dual, 1)
        heads = mu - self._dots(a, b)
        tails = -(a.heads[cone] * b.tails + b.heads[cone] * a.tails)
        # Divide by the scaled point, in the algebra of the cone.
        heads = (
            scaled.heads * heads - self._sums(scaled.tails * tails)
        ) / self._scaled_determinants
        tails = (tails - heads[cone] * scaled.tails) / scaled.heads[cone]
        return self._scale(Vectors(heads, tails), -1).moved(-1.0, s)

    def pulls(self, aim: Vectors) -> Array:
        """The change in the tails of s with the coefficients held, and so the heads of s."""
        return (
            aim.tails + (2 * self._w.heads * aim.heads / self._corner)[self._cone] * self._w.tails
        )

    def move(self, aim: Vectors, model_change: Array) -> ConeMove:
        """The direction that goes with a change in the model."""
        w, cone, squares = self._w, self._cone, self._eta**2
        tails = self.radii * model_change[self.members]
        along = 2 * self._sums(w.tails * tails) / self._corner
        primal = Vectors(squares * aim.heads / self._corner + w.heads * along, tails)
        resisted = (tails - along[cone] * w.tails) / squares[cone]
        dual = Vectors(np.zeros(self.count), self.pulls(aim) - resisted)
        return ConeMove(primal, dual, self._limit(self._x, primal), self._limit(self._s, dual))

    def gap_after(self, move: ConeMove, primal_step: float, dual_step: float) -> float:
        """The sum of all the μ after a step."""
        x, s = self._x.moved(primal_step, move.primal), self._s.moved(dual_step, move.dual)
        return self._dots(x, s).sum()

    def advance(self, move: ConeMove, primal_step: float, dual_step: float) -> None:
        """Take a step."""
        self._x = self._x.moved(primal_step, move.primal)
        self._s = self._s.moved(dual_step, move.dual)

    def resting(self, effects: Array, largest: float) -> Array:
        """The members of groups whose `effects` are small, and smaller than their duals' room."""
        rooms = 1 - np.sqrt(self._sums(self._s.tails**2))
        at_rest = self._sums(effects) < np.minimum(rooms, largest)
        return self.members[at_rest[self._cone]]

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts)

    def _dots(self, a: Vectors, b: Vectors) -> Array:
        return a.heads * b.heads + self._sums(a.tails * b.tails)

    def _determinants(self, a: Vectors) -> Array:
        return np.maximum(a.heads**2 - self._sums(a.tails**2), EPS * a.heads**2)

    def _scale(self, a: Vectors, power: int) -> Vectors:
        """W a, or W⁻¹ a if `power` is -1."""
        heads, tails, factor = self._w.heads, power * self._w.tails, self._eta**power
        along = self._sums(tails * a.tails)
        moved = a.tails + (a.heads + along / (1 + heads))[self._cone] * tails
        return Vectors(factor * (heads * a.heads + along), factor[self._cone] * moved)

    def _limit(self, a: Vectors, change: Vectors) -> float:
        """The first positive root of the determinant of a + step · change."""
        size = self._determinants(a)
        linear = (a.heads * change.heads - self._sums(a.tails * change.tails)) / size
        quadratic = (change.heads**2 - self._sums(change.tails**2)) / size
        return 1 / max((np.sqrt(np.maximum(linear**2 - quadratic, 0.0)) - linear).max(), 0.5)
