"""The logistic loss and log-sum-exp, and the entropies that are their conjugates."""

from __future__ import annotations

from math import inf, log
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.maths.logistic import entropy_term, error_probability, log_softmax, logistic_loss
from subgrad.sets import Box, Empty, Point, Set, Simplex
from subgrad.vectors import ROUNDING, full, length

# Newton's method gains a factor of e a step, at the least, and floats span e^±709.
_MOST_NEWTON_STEPS = 750


class Logistic(Formula):
    """Σ weights · log(1 + exp(-z))."""

    smooth = entrywise = True

    def __init__(self, weights: Values = 1.0) -> None:
        self.weights = weights

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return float((self.weights * logistic_loss(z)).sum())

    def subgradient(self, z: Array) -> Array:
        return -self.weights * error_probability(z)

    def prox(self, z: Array, step: Values) -> Array:
        # Between the root and the inflection at 0, Newton's method cannot overshoot.
        u = np.clip(0.0, z, z + step * self.weights)
        for _ in range(_MOST_NEWTON_STEPS):
            pull = step * self.subgradient(u)
            slope = 1 + step * self.hessian(u)
            change = (u - z + pull) / slope
            u = u - change
            if np.all(np.abs(change) <= ROUNDING * (np.abs(u) + (np.abs(z) - pull) / slope)):
                break
        return u

    def conjugate(self) -> Formula:
        return _BinaryEntropy(self)

    def times(self, factor: float) -> Formula:
        return Logistic(factor * self.weights)

    def hessian(self, z: Array) -> Any:
        lesser = error_probability(np.abs(z))
        return self.weights * lesser * (1 - lesser)

    @property
    def curvature(self) -> tuple[Values, Values]:
        return 0.0, self.weights / 4

    def lipschitz(self, size: int) -> float:
        return length(full(self.weights, size))


class LogSumExp(Formula):
    """weight · log Σ exp(z)."""

    smooth = True

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return self.weight * float(z.max() - log_softmax(z).max())

    def subgradient(self, z: Array) -> Array:
        return self.weight * np.exp(log_softmax(z))

    def prox(self, z: Array, step: Values) -> Array:
        """z - p, where p + log p = z - level and Σ p = step · weight; Wright's ω solves for p."""
        from scipy.special import wrightomega

        total = step * self.weight
        depth, level = z - z.max(), -total - log(total)
        for _ in range(_MOST_NEWTON_STEPS):
            pull = wrightomega(depth - level)
            change = (pull.sum() - total) / (pull / (1 + pull)).sum()
            level += change
            if change <= ROUNDING * (1 + abs(level)):
                break
        return z - pull

    def conjugate(self) -> Formula:
        return _Entropy(self)

    def times(self, factor: float) -> Formula:
        return LogSumExp(factor * self.weight)

    def hessian(self, z: Array) -> Any:
        p = np.exp(log_softmax(z))

        def product(v: Array) -> Array:
            return self.weight * (p * (v - p @ v).T).T

        return LinearOperator((z.size, z.size), product, matmat=product, dtype=float)

    @property
    def curvature(self) -> tuple[Values, Values]:
        return 0.0, self.weight / 2

    def lipschitz(self, size: int) -> float:
        return self.weight


class _AnEntropy(Formula):
    """The conjugate of a smooth h. It has no subgradient on the edge of its domain."""

    finite = False

    def __init__(self, h: Any) -> None:
        self.h, self.entrywise = h, h.entrywise

    def prox(self, z: Array, step: Values) -> Array:
        # Moreau's identity, in the form that cannot leave the domain.
        return self.h.subgradient(self.h.prox(z / step, 1 / step))

    def conjugate(self) -> Formula:
        return self.h


class _BinaryEntropy(_AnEntropy):
    def value(self, z: Array, slack: Values = 0.0) -> float:
        if not Box.between(-self.h.weights, 0.0).holds(z, slack):
            return inf
        p = self._probability(z)
        # log1p keeps the digits of a small probability.
        rest = (1 - p) * np.log1p(-p * (p < 1))
        return float((self.h.weights * (entropy_term(p) + rest)).sum())

    def subgradient(self, z: Array) -> Array:
        p = np.where(self.h.weights > 0, self._probability(z), 0.5)
        with np.errstate(divide="ignore"):
            return np.log1p(-p) - np.log(p)

    def subdifferential(self, z: Array, slack: Values) -> Set:
        slope, free = self.subgradient(z), np.where(self.h.weights > 0, 0.0, inf)
        return Box.between(slope - free, slope + free) if np.isfinite(slope).all() else Empty()

    def gauge(self, z: Array) -> float:
        return Box.between(-self.h.weights, 0.0).gauge(z)

    def _probability(self, z: Array) -> Array:
        return np.clip(-z / (self.h.weights + (self.h.weights == 0)), 0.0, 1.0)


class _Entropy(_AnEntropy):
    def value(self, z: Array, slack: Values = 0.0) -> float:
        if not Simplex(total=self.h.weight).holds(z, slack):
            return inf
        return self.h.weight * float(entropy_term(np.maximum(z, 0.0) / self.h.weight).sum())

    def subgradient(self, z: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(z, 0.0) / self.h.weight)

    def subdifferential(self, z: Array, slack: Values) -> Set:
        if np.any(z <= 0):
            return Empty()
        return Simplex().normals(np.ones(z.size), 0.0) + Point(self.subgradient(z))
