"""The linear system that every method solves, once Kᵀ W K has been factorised."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from subgrad.arrays import Array
from subgrad.general.matrix import Matrix
from subgrad.general.metric import Metric

Solve: TypeAlias = Callable[[Array], Array]

# Near the end the sparse part is almost singular, and Woodbury's formula alone keeps six digits.
_REFINEMENTS = 2
# It divides by the shift where that part is singular: these are its least and greatest shares.
_BORDER_SHIFTS = (1e-17, 1e-12)


class System:
    """`solve` is v ↦ (Kᵀ W K)⁻¹ v."""

    def __init__(self, matrix: Matrix, metric: Metric, solve: Solve) -> None:
        self.matrix, self.metric, self.solve = matrix, metric, solve

    def correction(self, miss: Array, pull: Array | None = None) -> tuple[Array, Array, Array]:
        """Δz, K Δz and Δy = pull + W K Δz, such that Kᵀ Δy = -miss."""
        dz = -self.solve(miss if pull is None else miss + self.matrix.adjoint(pull))
        da = self.matrix.apply(dz)
        return dz, da, self.metric.apply(da) + (0.0 if pull is None else pull)


class Border(NamedTuple):
    """The rows U in Kᵀ W K = S + Uᵀ diag(signs) U, by their products.

    They are the `rows` of K, each times the root of its weight, and then the `bends`.

    Attributes:
        image: u ↦ S⁻¹ Uᵀ u.
        solve: v ↦ (diag(signs) + U S⁻¹ Uᵀ)⁻¹ v.
    """

    rows: Array
    bends: Array
    signs: Array
    apply: Solve
    adjoint: Solve
    image: Solve
    solve: Solve

    @classmethod
    def dense(cls, rows: Array, bends: Array, signs: Array, U: Array, solve: Solve) -> Border:
        """`solve` is v ↦ S⁻¹ v."""
        images = np.asfortranarray(solve(U.T))
        capacitance = blas.dgemm(1.0, U.T, images, trans_a=1)
        capacitance[np.diag_indices(len(U))] += signs
        factors, pivots, failed = lapack.dgetrf(capacitance, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The border is singular.")
        return cls(
            rows,
            bends,
            signs,
            apply=partial(blas.dgemv, 1.0, U.T, trans=1),
            adjoint=partial(blas.dgemv, 1.0, U.T),
            image=partial(blas.dgemv, 1.0, images),
            solve=lambda v: lapack.dgetrs(factors, pivots, v)[0],
        )


class Bordered(System):
    """Woodbury's formula, for a `border` and a `sparse_solve` v ↦ S⁻¹ v."""

    def __init__(self, matrix: Matrix, metric: Metric, sparse_solve: Solve, border: Border) -> None:
        super().__init__(matrix, metric, lambda v: self._solve(v, np.zeros(border.signs.size))[0])
        self.sparse_solve, self.border = sparse_solve, border

    def correction(self, miss: Array, pull: Array | None = None) -> tuple[Array, Array, Array]:
        """The border's Δy is solved for: a huge weight times K Δz would magnify its rounding."""
        (weights, bends), border = self.metric, self.border
        rows, count = border.rows, border.rows.size
        pull = np.zeros(weights.size) if pull is None else pull.copy()
        roots, own = np.sqrt(np.abs(weights[rows])), np.zeros(border.signs.size)
        np.divide(pull[rows], roots, out=own[:count], where=roots > 0)
        pull[rows[roots > 0]] = 0.0
        dz, along = self._solve(-miss - self.matrix.adjoint(pull), border.signs * own)
        # The first equation of `_solve` holds by construction. All its error is in the second.
        for _ in range(_REFINEMENTS):
            more = border.solve(border.apply(dz) + border.signs * (own - along))
            dz, along = dz - border.image(more), along + more
        da = self.matrix.apply(dz)
        weighted = weights * da
        weighted[rows] = roots * along[:count]
        if bends is not None:
            amounts = bends.amounts(da)
            amounts[border.bends] = along[count:]
            weighted += bends.combined(amounts, da.size)
        return dz, da, pull + weighted

    def _solve(self, v: Array, own: Array) -> tuple[Array, Array]:
        """z and u, with S z + Uᵀ u = v and signs · u = U z + own."""
        along = self.border.solve(own + self.border.apply(self.sparse_solve(v)))
        return self.sparse_solve(v - self.border.adjoint(along)), along


def border_shift(diagonal: Array, harmless: float) -> Array:
    """What to add to S, given the diagonal of the whole matrix."""
    diagonal = positive(diagonal)
    return np.clip(harmless, _BORDER_SHIFTS[0] * diagonal, _BORDER_SHIFTS[1] * diagonal)


def positive(diagonal: Array) -> Array:
    """The diagonal, with a stand-in for the columns that nothing weighs on."""
    return np.where(diagonal > 0, diagonal, diagonal.max() if diagonal.max() > 0 else 1.0)
