"""The linear system that every method solves, once Kᵀ W K has been factorised."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from subgrad.arrays import Array
from subgrad.general.matrix import Matrix
from subgrad.general.metric import Metric

Solve: TypeAlias = Callable[[Array], Array]

# Near the end the sparse part is almost singular, and Woodbury's formula alone keeps six digits.
_REFINEMENTS = 2


class System:
    """`solve` is v ↦ (Kᵀ W K)⁻¹ v."""

    def __init__(self, matrix: Matrix, metric: Metric, solve: Solve) -> None:
        self.matrix, self.metric, self.solve = matrix, metric, solve

    def correction(self, miss: Array, pull: Array | None = None) -> tuple[Array, Array, Array]:
        """Δz, K Δz and Δy = pull + W K Δz, such that Kᵀ Δy = -miss."""
        dz = -self.solve(miss if pull is None else miss + self.matrix.adjoint(pull))
        da = self.matrix.apply(dz)
        return dz, da, self.metric.apply(da) + (0.0 if pull is None else pull)


class Bordered(System):
    """Kᵀ W K = S + Uᵀ diag(signs) U, with S sparse and U a few dense rows: Woodbury's formula.

    Args:
        sparse_solve: v ↦ S⁻¹ v.
        border: U: the `rows` of K, each times the root of its weight, and then the `bends`.
    """

    def __init__(
        self,
        matrix: Matrix,
        metric: Metric,
        sparse_solve: Solve,
        border: Array,
        rows: Array,
        bends: Array,
    ) -> None:
        super().__init__(matrix, metric, lambda v: self._solve(v, np.zeros(len(border)))[0])
        self.sparse_solve, self.border, self.rows, self.bends = sparse_solve, border, rows, bends
        self.signs = np.where(metric.weights[rows] < 0, -1.0, 1.0)
        if metric.bends is not None:
            self.signs = np.concatenate([self.signs, metric.bends.signs[bends]])
        self.images = np.asfortranarray(sparse_solve(border.T))
        capacitance = blas.dgemm(1.0, border.T, self.images, trans_a=1)
        capacitance[np.diag_indices(len(border))] += self.signs
        self.factors, self.pivots, failed = lapack.dgetrf(capacitance, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The border is singular.")

    def correction(self, miss: Array, pull: Array | None = None) -> tuple[Array, Array, Array]:
        """The border's Δy is solved for: a huge weight times K Δz would magnify its rounding."""
        (weights, bends), rows, count = self.metric, self.rows, self.rows.size
        pull = np.zeros(weights.size) if pull is None else pull.copy()
        roots, own = np.sqrt(np.abs(weights[rows])), np.zeros(len(self.border))
        np.divide(pull[rows], roots, out=own[:count], where=roots > 0)
        pull[rows[roots > 0]] = 0.0
        dz, along = self._solve(-miss - self.matrix.adjoint(pull), self.signs * own)
        dz, along = self._refined(dz, along, self.signs * own)
        da = self.matrix.apply(dz)
        weighted = weights * da
        weighted[rows] = roots * along[:count]
        if bends is not None:
            amounts = bends.amounts(da)
            amounts[self.bends] = along[count:]
            weighted += bends.combined(amounts, da.size)
        return dz, da, pull + weighted

    def _refined(self, z: Array, u: Array, own: Array) -> tuple[Array, Array]:
        """`_solve` meets its first equation by construction. All its error is in the second."""
        for _ in range(_REFINEMENTS):
            left = own + blas.dgemv(1.0, self.border.T, z, trans=1) - self.signs * u
            more = lapack.dgetrs(self.factors, self.pivots, left)[0]
            z, u = z - blas.dgemv(1.0, self.images, more), u + more
        return z, u

    def _solve(self, v: Array, own: Array) -> tuple[Array, Array]:
        """z and u, with S z + Uᵀ u = v and signs · u = U z + own."""
        seen = own + blas.dgemv(1.0, self.images, v, trans=1)
        along = lapack.dgetrs(self.factors, self.pivots, seen)[0]
        return self.sparse_solve(v - blas.dgemv(1.0, self.border.T, along)), along
