"""The weighted means and second moments of (X, y), in a form that adds without cancelling."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.distributed.blocks import Block, add
from subgrad.linear import Rows
from subgrad.linear.moments import moments_of


@dataclass(frozen=True)
class Summary:
    """Σ s, Σ s d and Σ s d dᵀ (or just its diagonal) for d = (x, y) - `centre`.

    Each part of the rows is summed about its own mean, and two parts meet at the mean of both
    (Chan, Golub and LeVeque), so a huge mean costs no accuracy and a constant column stays at 0.
    """

    weight: float
    centre: Array
    first: Array
    second: Array

    @classmethod
    def of(cls, block: Block, full: bool, factors: Array | None = None) -> Summary | None:
        """Of a block with its weights times `factors`; None if no weight is left."""
        with np.errstate(invalid="ignore", over="ignore"):
            parts = (
                cls._of_piece(X, y, weights, full) for _, X, y, weights in block.pieces(factors)
            )
            return reduce(add, parts, None)

    @classmethod
    def _of_piece(cls, X: Any, y: Array, weights: Array, full: bool) -> Summary:
        if 2 * (kept := np.flatnonzero(weights)).size < len(y):  # as in a shuffled test fold
            X, y, weights = X[kept], y[kept], weights[kept]
        rows = Rows(X, y, weights, intercept=True, centre_y=True)
        weight, centre = rows.total_weight, np.append(rows.statistics.means, rows.y_offset)
        if full:
            # What rounding left of the means matters where they are huge.
            first = np.append(rows.design.correlate(rows.weights[None]), rows.weights @ rows.y)
            return cls(weight, centre, weight * first, weight * moments_of(rows)[:-1, :-1])
        squares = np.append(rows.spreads, rows.y_spread) ** 2
        return cls(weight, centre, np.zeros_like(centre), weight * squares)

    @property
    def is_full(self) -> bool:
        """Whether `second` is the whole matrix."""
        return self.second.ndim == 2

    @property
    def spreads(self) -> Array:
        """The root mean square of each entry of d."""
        squares = self.second.diagonal() if self.is_full else self.second
        return np.sqrt(np.maximum(squares, 0.0) / self.weight)

    def about(self, centre: Array) -> Summary:
        """The same rows, summed about another centre."""
        shift, times = self.centre - centre, np.outer if self.is_full else np.multiply
        cross = times(shift, self.first + self.weight / 2 * shift)
        first = self.first + self.weight * shift
        return Summary(self.weight, centre, first, self.second + (cross + cross.T))

    def mean_squares(self, coefs: Array, intercepts: Array) -> Array:
        """The mean of (y - x · w - b)², for each row w of `coefs`. It takes a full summary."""
        mixes = np.column_stack([coefs, -np.ones(len(coefs))])
        shifts = mixes @ self.centre + intercepts
        squares = ((mixes @ self.second) * mixes).sum(axis=1) + 2 * shifts * (mixes @ self.first)
        return np.maximum(squares / self.weight + shifts**2, 0.0)

    def __add__(self, other: Summary) -> Summary:
        weight = self.weight + other.weight
        with np.errstate(invalid="ignore", over="ignore"):
            pull = other.weight * (other.centre - self.centre) + self.first + other.first
            left, right = (part.about(self.centre + pull / weight) for part in (self, other))
            return Summary(
                weight, left.centre, left.first + right.first, left.second + right.second
            )
