"""Solve with Kᵀ W K by a factorisation: dense, sparse with a dense border, or by rows.

A tiny multiple of the diagonal is added, so that a singular system has a solution too. Callers
that need every digit refine.
"""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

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
from subgrad.general.row_space import RowSpace
from subgrad.general.systems import Border, Bordered, System, border_shift, positive
from subgrad.threads import split_sum

# BLAS does this many flops in the time that it takes to stream one number.
_FLOPS_PER_NUMBER = 50
# For less work than this, asking for the other cores, which loads Numba, is not worth while.
_ONE_CORE = 4e6
# Dense rows are weighted this many entries at a time, which spares a copy of them all.
_CHUNK = 2**21
# Up to this many bends take a product each, which is quicker than building sparse matrices.
_FEW_BENDS = 6


class Direct:
    """The cheaper factorisation for this matrix.

    Args:
        curved: Whether a metric may have bends.
        steady: A mask of rows whose weights will never change. Their Gram matrix is kept.
        harmless_shift: An addition to the diagonal that is small beside all curvature that counts.

    Attributes:
        cost: Flops for one factorisation, about; infinite if none fits in memory.
    """

    def __init__(
        self,
        matrix: Matrix,
        curved: bool,
        steady: Array | None = None,
        harmless_shift: float = math.inf,
    ) -> None:
        self.matrix, self.size, self.harmless_shift = matrix, matrix.shape[1], harmless_shift
        self.steady = np.zeros(matrix.shape[0], bool) if steady is None else steady
        self._steady_gram: Array | None = None
        self.bordered, self.cost = False, float(matrix.entries * self.size)
        self.by_rows: RowSpace | None = None
        if matrix.hidden:
            self.cost = math.inf
        elif sparse.issparse(matrix.rest):
            if not curved and RowSpace.suits(matrix):
                self.by_rows = RowSpace(matrix, harmless_shift)
                self.cost = self.by_rows.cost
            else:
                self._plan()

    @property
    def is_dense(self) -> bool:
        """Whether the matrix that it factorises is."""
        return self.by_rows.pattern is None if self.by_rows else not self.bordered

    def _plan(self) -> None:
        matrix, size = self.matrix, self.size
        # A row this long would fill the sparse part.
        self.longest = max(30, min(size / 20, 4 * size**0.5))
        long = matrix.row_counts > self.longest
        self.long, self.heavy = np.flatnonzero(long), np.flatnonzero(long | (matrix.sign != 0))
        self.short = np.flatnonzero(~long)
        self.light = np.flatnonzero(~long & (matrix.sign == 0))
        products = pairs(matrix.row_counts[self.short])
        border = self.heavy.size
        if max(products / 4, self.long.size * size) > MOST_ENTRIES:
            self.cost = math.inf
            return
        dense_cost = (len(matrix.dense) + self.long.size + size / 3) * size**2
        dense_cost = dense_cost if size**2 <= MOST_ENTRIES else math.inf
        sparse_cost = math.inf
        if dense_cost > TRIFLE and border < size and border * size <= MOST_ENTRIES:
            self.pattern = Pattern(matrix.rest[self.light])
            sparse_cost = self.pattern.cost + border * (self.pattern.solve_cost + 2 * border * size)
        self.bordered = sparse_cost < dense_cost
        self.cost = min(dense_cost, sparse_cost) + SPARSE_ENTRY * products

    @cached_property
    def _sparse_rows(self) -> tuple[Array, Any, Any]:
        """The rows whose Gram matrix is sparse: their indices, themselves, and their transpose."""
        rows = self.light if self.bordered else self.short
        chosen = self.matrix.rest[rows]
        return rows, chosen, chosen.T.tocsr()

    @cached_property
    def _dense_rows(self) -> Array:
        """The border, or else the long rows of the sparse part."""
        matrix = self.matrix
        return matrix.dense_rows(self.heavy) if self.bordered else matrix.rest[self.long].toarray()

    @cached_property
    def _overlap(self) -> tuple[Array, Any]:
        """The columns in which dense rows have sparse entries too, and those entries by column."""
        shared = scale_rows(self.matrix.sign, self.matrix.rest).T.tocsr()
        shared.eliminate_zeros()
        columns = np.flatnonzero(np.diff(shared.indptr))
        return columns, shared[columns]

    def factor(self, metric: Metric) -> System:
        """Raises `LinAlgError` if the weights have left the range of floats."""
        if self.by_rows:
            return self.by_rows.factor(metric)
        if self.bordered:
            return self._woodbury(metric)
        gram = self._gram(metric) if sparse.issparse(self.matrix.rest) else self._small_gram(metric)
        return System(self.matrix, metric, cholesky(gram))

    def _small_gram(self, metric: Metric) -> Array:
        rows = self.matrix.rest
        gram = rows.T @ scale_rows(metric.weights, rows)
        if metric.bends is not None:
            vectors = np.zeros((metric.bends.signs.size, self.size))
            bent = scale_rows(metric.bends.values, rows[metric.bends.rows])
            np.add.at(vectors, metric.bends.labels, bent)
            gram += vectors.T @ scale_rows(metric.bends.signs, vectors)
        return gram.T

    def _gram(self, metric: Metric) -> Array:
        """Kᵀ W K."""
        matrix, weights, width = self.matrix, metric.weights, self.matrix.dense.shape[1]
        part, bent, which = self._sparse_part(metric)
        gram = part.toarray().T
        if metric.bends is not None:
            _add_gram(gram, bent, metric.bends.signs[which])
        _add_gram(gram, self._dense_rows, weights[self.long])
        if not matrix.dense.size:
            return gram

        def gathered(mask: Array) -> Array:
            return np.bincount(matrix.source, mask * weights * matrix.sign**2, len(matrix.dense))

        if self._steady_gram is None and self.steady.any():
            self._steady_gram = np.zeros((width, width), order="F")
            _add_gram(self._steady_gram, matrix.dense, gathered(self.steady))
        if self._steady_gram is not None:
            gram[:width, :width] += self._steady_gram
        _add_gram(gram[:width, :width], matrix.dense, gathered(~self.steady))
        columns, shared = self._overlap
        if columns.size:
            entries = shared.data * weights[shared.indices], matrix.source[shared.indices]
            shape = columns.size, len(matrix.dense)
            cross = sparse.csr_array((*entries, shared.indptr), shape) @ matrix.dense
            gram[columns, :width] += cross
            gram[:width, columns] += cross.T
        return gram

    def _sparse_part(self, metric: Metric) -> tuple[Any, Array, Array]:
        """The Gram matrix of the sparse rows and short bends, the other bends, and their labels."""
        matrix, bends, (rows, chosen, transposed) = self.matrix, metric.bends, self._sparse_rows
        part = transposed @ scale_rows(metric.weights[rows], chosen)
        if bends is None:
            return part, np.zeros((0, self.size)), np.zeros(0, int)
        count, height = bends.signs.size, matrix.shape[0]
        if count <= _FEW_BENDS and not (
            self.bordered and np.bincount(bends.labels).min() <= self.longest
        ):
            vectors = [matrix.adjoint(bends.combined(one, height)) for one in np.eye(count)]
            return part, np.array(vectors), np.arange(count)
        vectors = bends.vectors(height)
        bent, picked = vectors @ matrix.rest, vectors @ matrix.spread
        heavy = (np.diff(bent.indptr) > self.longest) | (np.diff(picked.indptr) > 0)
        light, heavy = np.flatnonzero(~heavy), np.flatnonzero(heavy)
        dense = bent[heavy].toarray()
        if matrix.dense.size:
            dense[:, : matrix.dense.shape[1]] += picked[heavy] @ matrix.dense
        bent = bent[light]
        return part + bent.T @ scale_rows(bends.signs[light], bent), dense, heavy

    def _woodbury(self, metric: Metric) -> System:
        part, bent, which = self._sparse_part(metric)
        weights, diagonal = metric.weights[self.heavy], np.abs(part.diagonal())
        if not (weights.size or which.size):
            solve = self.pattern.factor(part, SHIFTS[0] * positive(diagonal))
            return System(self.matrix, metric, solve)
        U = scale_rows(np.sqrt(np.abs(weights)), self._dense_rows)
        signs = np.where(weights < 0, -1.0, 1.0)
        if metric.bends is not None:
            U, signs = np.vstack([U, bent]), np.append(signs, metric.bends.signs[which])
        shift = border_shift(diagonal + np.einsum("ij,ij->j", U, U), self.harmless_shift)
        solve = self.pattern.factor(part, shift)
        border = Border.dense(self.heavy, which, signs, U, solve)
        return Bordered(self.matrix, metric, solve, border)


def _add_gram(gram: Array, rows: Array, weights: Array) -> None:
    """Add rowsᵀ diag(weights) rows to `gram`."""
    width = rows.shape[1]
    height = max(width, _CHUNK // width)

    def part(chosen: Array, start: int, stop: int) -> Array:
        chunk = rows[chosen[start:stop]]
        chunk *= np.sqrt(np.abs(weights[chosen[start:stop], None]))
        return chunk.T @ chunk

    for side, add in ((weights > 0, np.add), (weights < 0, np.subtract)):
        every = np.flatnonzero(side)
        for start in range(0, every.size, height):
            chosen = every[start : start + height]
            work = chosen.size * width * width / _FLOPS_PER_NUMBER
            task = partial(part, chosen)
            total = split_sum(task, chosen.size, work) if work > _ONE_CORE else task(0, chosen.size)
            add(gram, total.T, out=gram)
