"""The second derivative of a loss in each row's scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array


class Curvature(NamedTuple):
    """A matrix for each row: diag(diagonal) - diagonal ⊗ shares, or the diagonal alone."""

    diagonal: Array
    shares: Array | None = None

    def of_point(self, index: int) -> Curvature:
        """The matrices of one of several points."""
        return Curvature(self.diagonal[index], None if self.shares is None else self.shares[index])

    def weighted(self, weights: Array) -> Curvature:
        """Each row's matrix times its weight."""
        return Curvature(self.diagonal * weights, self.shares)

    def own(self) -> Array:
        """The diagonal of each row's matrix."""
        return self.diagonal if self.shares is None else self.diagonal * (1 - self.shares)

    def apply(self, changes: Array) -> Array:
        """Each row's matrix times its change in the scores, as a new array."""
        if self.shares is None:
            return self.diagonal * changes
        relative = changes - np.einsum("...kn,...kn->...n", self.shares, changes)[..., None, :]
        relative *= self.diagonal
        return relative

    def total(self, weights: Array | None = None) -> Array:
        """The sum of the rows' matrices, each times its weight."""
        diagonal = self.diagonal
        if self.shares is None:
            return (diagonal.sum(axis=-1) if weights is None else diagonal @ weights)[..., None]
        # Each row of the matrix sums to 0, which gives its diagonal without cancelling.
        identity = np.eye(self.shares.shape[-2])
        diagonal = diagonal if weights is None else diagonal * weights
        across = (diagonal @ self.shares.swapaxes(-1, -2)) * (1 - identity)
        return identity * across.sum(axis=-1, keepdims=True) - across
