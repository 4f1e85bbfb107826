"""The weights W of a least-squares solve with Kᵀ W K."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from subgrad.arrays import Array


class Bends(NamedTuple):
    """Σ signs[g] · v_g v_gᵀ, where v_g holds the `values` with that label, at their `rows`."""

    rows: Array
    labels: Array
    values: Array
    signs: Array

    @classmethod
    def single(cls, values: Array, sign: float) -> Bends:
        return cls(np.arange(values.size), np.zeros(values.size, int), values, np.full(1, sign))

    def amounts(self, v: Array) -> Array:
        """signs[g] · ⟨v_g, v⟩."""
        return self.signs * np.bincount(self.labels, self.values * v[self.rows], self.signs.size)

    def combined(self, amounts: Array, size: int) -> Array:
        """Σ amounts[g] · v_g."""
        return np.bincount(self.rows, self.values * amounts[self.labels], size)

    def vectors(self, size: int) -> Any:
        """The v_g as the rows of a CSR array."""
        shape = (self.signs.size, size)
        return sparse.csr_array((self.values, (self.labels, self.rows)), shape=shape)


class Metric(NamedTuple):
    """W = diag(weights) + bends. A curved boundary bends the metric along its normal."""

    weights: Array
    bends: Bends | None = None

    @classmethod
    def joined(cls, parts: Iterable[tuple[Any, Metric]], size: int) -> Metric:
        """The sum of metrics, each on its own index or slice of `size` rows."""
        weights, every, count, bent = np.zeros(size), np.arange(size), 0, []
        for rows, (own, bends) in parts:
            weights[rows] += own
            if bends is not None:
                bent.append(
                    bends._replace(rows=every[rows][bends.rows], labels=bends.labels + count)
                )
                count += bends.signs.size
        return cls(weights, Bends(*map(np.concatenate, zip(*bent, strict=True))) if bent else None)

    def apply(self, v: Array) -> Array:
        """W v."""
        if self.bends is None:
            return self.weights * v
        return self.weights * v + self.bends.combined(self.bends.amounts(v), v.size)
