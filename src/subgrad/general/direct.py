"""Solve with Kᵀ W K by a factorisation: dense, or sparse with a border of dense rows.

A tiny multiple of the diagonal is added, so that a singular system has a solution too. Callers
that need every digit refine.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from subgrad.arrays import Array
from subgrad.general.matrix import Matrix, scale_rows
from subgrad.general.metric import Metric
from subgrad.general.pattern import MOST_ENTRIES, SPARSE_ENTRY, Pattern
from subgrad.general.systems import Bordered, Solve, System

# Shares of the diagonal to add, until a factorisation succeeds.
_SHIFTS = (1e-15, 1e-13, 1e-11, 1e-8, 1e-5, 1e-2)
# The Woodbury formula divides by the shift where the sparse part is singular, so it may take more.
_BORDER_SHIFTS = (1e-17, 1e-12)
# Below this many flops, looking for something better than a dense factorisation takes longer.
_TRIFLE = 3e7
# Dense rows are weighted this many entries at a time, which spares a copy of them all.
_CHUNK = 2**21


class Direct:
    """The cheaper factorisation for this matrix.

    Args:
        steady: A mask of rows whose weights will never change. Their Gram matrix is kept.
        harmless_shift: An addition to the diagonal that is small beside all curvature that counts.

    Attributes:
        cost: Flops for one factorisation, about; infinite if none fits in memory.
    """

    def __init__(
        self, matrix: Matrix, steady: Array | None = None, harmless_shift: float = math.inf
    ) -> None:
        self.matrix, self.size, self.harmless_shift = matrix, matrix.shape[1], harmless_shift
        self.steady = np.zeros(matrix.shape[0], bool) if steady is None else steady
        self._steady_gram: Array | None = None
        self.bordered, self.cost = False, float(matrix.entries * self.size)
        if matrix.hidden:
            self.cost = math.inf
        elif sparse.issparse(matrix.rest):
            self._plan()

    def _plan(self) -> None:
        matrix, size = self.matrix, self.size
        # A row this long would fill the sparse part.
        self.longest = max(30, min(size / 20, 4 * size**0.5))
        long = matrix.row_counts > self.longest
        self.long, self.heavy = np.flatnonzero(long), np.flatnonzero(long | (matrix.sign != 0))
        self.short = np.flatnonzero(~long)
        self.light = np.flatnonzero(~long & (matrix.sign == 0))
        pairs = float(np.sum(matrix.row_counts[self.short].astype(float) ** 2))
        border = self.heavy.size
        if max(pairs / 4, self.long.size * size) > MOST_ENTRIES:
            self.cost = math.inf
            return
        dense_cost = (len(matrix.dense) + self.long.size + size / 3) * size**2
        dense_cost = dense_cost if size**2 <= MOST_ENTRIES else math.inf
        sparse_cost = math.inf
        if dense_cost > _TRIFLE and border < size and border * size <= MOST_ENTRIES:
            self.pattern = Pattern(matrix.rest[self.light])
            sparse_cost = self.pattern.cost + border * (self.pattern.solve_cost + 2 * border * size)
        self.bordered = sparse_cost < dense_cost
        self.cost = min(dense_cost, sparse_cost) + SPARSE_ENTRY * pairs
        self._rest = matrix.rest[self.light if self.bordered else self.short]
        self._spread = matrix.spread()
        self._overlap = np.flatnonzero((matrix.sign != 0) & (matrix.row_counts > 0))
        self._heavy_rows: Array | None = None

    def factor(self, metric: Metric) -> System:
        """Raises `LinAlgError` if the weights have left the range of floats."""
        if self.bordered:
            return self._woodbury(metric)
        gram = self._gram(metric) if sparse.issparse(self.matrix.rest) else self._small_gram(metric)
        return System(self.matrix, metric, _cholesky(gram))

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
        """The lower triangle of Kᵀ W K."""
        matrix, weights, width = self.matrix, metric.weights, self.matrix.dense.shape[1]
        part, bent, which = self._sparse_part(metric, self.short)
        gram = part.toarray(order="F")
        if metric.bends is not None:
            _add_gram(gram, bent, metric.bends.signs[which])
        _add_gram(gram, matrix.rest[self.long].toarray(), weights[self.long])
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
        if self._overlap.size:
            shared = scale_rows(weights[self._overlap], matrix.rest[self._overlap])
            columns = np.unique(shared.indices)
            cross = (shared[:, columns].T @ self._spread[self._overlap]) @ matrix.dense
            gram[columns, :width] += cross
            gram[:width, columns] += cross.T
        return gram

    def _sparse_part(self, metric: Metric, rows: Array) -> tuple[Any, Array, Array]:
        """The Gram matrix of `rows` and the short bends, then the other bends and their labels."""
        matrix = self.matrix
        part = self._rest.T @ scale_rows(metric.weights[rows], self._rest)
        if metric.bends is None:
            return part, np.zeros((0, self.size)), np.zeros(0, int)
        vectors, signs = metric.bends.vectors(matrix.shape[0]), metric.bends.signs
        bent, picked = vectors @ matrix.rest, vectors @ self._spread
        heavy = (np.diff(bent.indptr) > self.longest) | (np.diff(picked.indptr) > 0)
        light, heavy = np.flatnonzero(~heavy), np.flatnonzero(heavy)
        dense = bent[heavy].toarray()
        if matrix.dense.size:
            dense[:, : matrix.dense.shape[1]] += picked[heavy] @ matrix.dense
        bent = bent[light]
        return part + bent.T @ scale_rows(signs[light], bent), dense, heavy

    def _woodbury(self, metric: Metric) -> System:
        if self._heavy_rows is None:
            self._heavy_rows = self.matrix.dense_rows(self.heavy)
        part, bent, which = self._sparse_part(metric, self.light)
        weights = metric.weights[self.heavy]
        border = scale_rows(np.sqrt(np.abs(weights)), self._heavy_rows)
        border = np.vstack([border, bent]) if which.size else border
        diagonal = _positive(np.abs(part.diagonal()) + np.einsum("ij,ij->j", border, border))
        least, most = _BORDER_SHIFTS if border.size else (_SHIFTS[0], _SHIFTS[0])
        shift = np.clip(self.harmless_shift, least * diagonal, most * diagonal)
        solve = self.pattern.factor(part + sparse.diags_array(shift))
        if not border.size:
            return System(self.matrix, metric, solve)
        return Bordered(self.matrix, metric, solve, border, self.heavy, which)


def _add_gram(gram: Array, rows: Array, weights: Array) -> None:
    """Add rowsᵀ diag(weights) rows to the lower triangle of `gram`."""
    total, height = gram, max(256, _CHUNK // max(rows.shape[1], 1))
    for sign in (1.0, -1.0):
        chosen = np.flatnonzero(sign * weights > 0)
        for start in range(0, chosen.size, height):
            chunk = rows[chosen[start : start + height]]
            chunk *= np.sqrt(sign * weights[chosen[start : start + height], None])
            total = blas.dsyrk(sign, chunk.T, 1.0, total, lower=True, overwrite_c=True)
    if total is not gram:
        gram[:] = total


def _cholesky(gram: Array) -> Solve:
    diagonal = gram.diagonal().copy()
    for shift in _SHIFTS:
        np.fill_diagonal(gram, diagonal + shift * _positive(diagonal))
        factor, failed = lapack.dpotrf(gram, lower=True, clean=False)
        if not failed:
            # Two level-2 solves are several times quicker than LAPACK's, which is level 3.
            return lambda v: blas.dtrsv(factor, blas.dtrsv(factor, v, lower=1), lower=1, trans=1)
    raise np.linalg.LinAlgError("The Gram matrix is not positive definite.")


def _positive(diagonal: Array) -> Array:
    """The diagonal, with a stand-in for the columns that nothing weighs on."""
    return np.where(diagonal > 0, diagonal, diagonal.max() if diagonal.max() > 0 else 1.0)
