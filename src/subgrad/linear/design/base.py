"""What an engine may ask of a design matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel


class ColumnStatistics(NamedTuple):
    """Each column's weighted mean and standard deviation, which is exactly 0 if it is constant."""

    means: Array
    deviations: Array

    @classmethod
    def from_sums(cls, shift: Array, first: Array, second: Array) -> ColumnStatistics:
        """From Σ s (x - shift) and Σ s (x - shift)², for weights s that sum to 1."""
        with np.errstate(invalid="ignore", over="ignore"):
            return cls(shift + first, np.sqrt(np.maximum(second - first * first, 0.0)))

    def about_origin(self, centred: bool) -> tuple[Array, Array]:
        """The offset that each column loses, and its root mean square after that."""
        if centred:
            return self.means, self.deviations
        return np.zeros_like(self.means), np.hypot(self.means, self.deviations)


class Columns(Protocol):
    """One column at a time, for kernels. `weights` of length 1 stand for equal weights."""

    def dot(self, column: int, weights: Array, vector: Array) -> float:
        """Σ x · weights · vector."""

    def add(self, column: int, amount: float, weights: Array, vector: Array) -> None:
        """vector += amount · weights · x."""


class Design(ABC):
    """The matrix X - offsets. Results are float64, and vectors are the rows of a 2-D array.

    Attributes:
        offsets: What is subtracted from each column.
        spreads: Each column's root mean square after that.
        entries: How many numbers are stored.
    """

    shape: tuple[int, int]
    offsets: Array
    spreads: Array
    entries: int
    is_sparse: bool
    # Under these weights the centred columns sum to 0.
    _centring_weights: Array | None = None

    @abstractmethod
    def product(self, coefs: Array) -> Array:
        """(X - offsets) w, for each row w of `coefs`."""

    @abstractmethod
    def correlate(self, vectors: Array) -> Array:
        """(X - offsets)ᵀ u, for each row u of `vectors`."""

    @abstractmethod
    def sums(self, weights: Array) -> Array:
        """Σ weights · x and Σ weights · x² for each centred column x, as two rows."""

    @abstractmethod
    def gram(self, weights: Array, first: int = 0) -> Array:
        """Rows `first` and on of (X - offsets)ᵀ diag(weights) (X - offsets), for weights >= 0."""

    @abstractmethod
    def select(self, columns: Array, earlier: Self | None = None) -> Self:
        """A copy of the chosen columns. `earlier`, a selection of the first of them, is used up."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """A copy of some ascending rows."""

    @abstractmethod
    def stack(self, others: Sequence[Self], extra: Array) -> Self:
        """These rows, then those of `others`, all made by `take`, then `extra` centred rows."""

    def transposed(self) -> Array:
        """(X - offsets)ᵀ, of a dense design."""
        raise NotImplementedError

    @abstractmethod
    def row_gram(self, weights: Array) -> Array:
        """(X - offsets) diag(weights) (X - offsets)ᵀ, for weights >= 0."""

    @abstractmethod
    def cluster_sums(self, clusters: Array, weights: Array, count: int) -> Array:
        """Σ weights · (x - offsets) over the rows x in each of `count` clusters."""

    @abstractmethod
    def columns(self) -> tuple[Any, Array, type]:
        """A `Columns` record, the offsets left in its columns, and the float type it works in."""

    @abstractmethod
    def rows(self) -> tuple[Any, Array]:
        """A float64 `Columns` record of the transpose, and the offsets that it leaves in X.

        The record also has `square(row, weights)`, for Σ weights · x².
        """

    # For results computed from X itself: each takes the offsets out afterwards, in place. A
    # column with no spread is then set to exactly 0, not left at rounding level.

    def _centre_product(self, product: Array, coefs: Array) -> Array:
        product -= (coefs @ self.offsets)[:, None]
        return product

    def _centre_correlations(self, correlations: Array, vectors: Array) -> Array:
        _subtract_outer(correlations, vectors.sum(axis=1), self.offsets, self.spreads)
        return correlations

    def _centre_gram(self, gram: Array, weights: Array) -> Array:
        if self.offsets.any():
            rows = slice(self.shape[1] - len(gram), None)
            balanced = weights is self._centring_weights
            sums = np.zeros(self.shape[1]) if balanced else self.correlate(weights[None])[0]
            raw_sums = sums + weights.sum() * self.offsets
            _subtract_outer(gram, raw_sums[rows], self.offsets, self.spreads)
            if not balanced:
                _subtract_outer(gram, self.offsets[rows], sums, self.spreads)
            gram[self.spreads[rows] == 0] = 0.0
        return gram


def with_room(kept: Array, capacity: int) -> Array:
    """A longer array that starts with `kept`. Memory is only taken as it is written."""
    room = np.empty((capacity, *kept.shape[1:]), kept.dtype)
    room[: len(kept)] = kept
    return room


@kernel
def _subtract_outer(matrix: Array, left: Array, right: Array, spreads: Array) -> None:
    for i in range(left.size):
        for j in range(right.size):
            matrix[i, j] = matrix[i, j] - left[i] * right[j] if spreads[j] > 0 else 0.0
