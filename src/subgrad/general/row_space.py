"""Solve with Kᵀ W K in the space of K's rows, as codes for linear programs do.

It suits a wide, sparse K in which each variable also has a row to itself, such as a bound. Those
rows give a diagonal S, and with the others U, the matrix to factorise is I + U S⁻¹ Uᵀ.
"""

from __future__ import annotations

from math import inf

import numpy as np

from subgrad.arrays import Array
from subgrad.general.matrix import Matrix, scale_rows
from subgrad.general.metric import Metric
from subgrad.general.pattern import (
    MOST_ENTRIES,
    SHIFTS,
    SPARSE_ENTRY,
    TRIFLE,
    Pattern,
    cholesky,
    pairs,
)
from subgrad.general.systems import Border, Bordered, System, border_shift

# The rows must be this much fewer than the columns, to make up for the refinement that they need.
_FEWER = 0.8


class RowSpace:
    """For metrics with no bends.

    Attributes:
        cost: Flops for one factorisation, about; infinite if none fits in memory.
    """

    @staticmethod
    def suits(matrix: Matrix) -> bool:
        """Whether a sparse K has that form, and U Uᵀ takes fewer products than Uᵀ U."""
        lone, size = matrix.lone_rows, matrix.shape[1]
        if matrix.dense.size or not 0 < np.count_nonzero(~lone) <= _FEWER * size:
            return False
        own = np.bincount(matrix.rest.indices[matrix.rest.indptr[:-1][lone]], minlength=size)
        shared = np.bincount(matrix.rest.indices, minlength=size) - own
        return bool(own.all()) and pairs(shared) <= min(pairs(matrix.row_counts), 4 * MOST_ENTRIES)

    def __init__(self, matrix: Matrix, harmless_shift: float) -> None:
        self.matrix, self.harmless_shift = matrix, harmless_shift
        self.lone, self.rows = np.flatnonzero(matrix.lone_rows), np.flatnonzero(~matrix.lone_rows)
        at, count = matrix.rest.indptr[self.lone], self.rows.size
        self.columns, self.squares = matrix.rest.indices[at], matrix.rest.data[at] ** 2
        self.U = matrix.rest[self.rows]
        self.transposed = self.U.T.tocsr()
        self.cost, self.pattern = count**3 / 3 if count**2 <= MOST_ENTRIES else inf, None
        if self.cost > TRIFLE and (pattern := Pattern(self.transposed)).cost <= self.cost:
            self.cost, self.pattern = pattern.cost, pattern
        self.cost += SPARSE_ENTRY * pairs(np.diff(self.transposed.indptr))

    def factor(self, metric: Metric) -> System:
        assert metric.bends is None
        roots, size = np.sqrt(metric.weights[self.rows]), self.matrix.shape[1]
        U, transposed = scale_rows(roots, self.U), self.transposed.copy()
        transposed.data *= roots[transposed.indices]
        diagonal = np.bincount(self.columns, self.squares * metric.weights[self.lone], size)
        whole = diagonal + np.bincount(U.indices, U.data**2, size)
        diagonal += border_shift(whole, self.harmless_shift)
        images = scale_rows(1 / diagonal, transposed)
        gram = U @ images
        if self.pattern is None:
            gram = gram.toarray().T
            gram[np.diag_indices(roots.size)] += 1.0
            solve = cholesky(gram)
        else:
            solve = self.pattern.factor(gram, 1 + SHIFTS[0] * gram.diagonal())
        no_bends: Array = np.zeros(0, int)
        products = U.dot, transposed.dot, images.dot
        border = Border(self.rows, no_bends, np.ones(roots.size), *products, solve)
        return Bordered(self.matrix, metric, lambda v: v / diagonal, border)
