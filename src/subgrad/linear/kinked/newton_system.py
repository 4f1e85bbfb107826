"""The linear system of an interior-point step, in the space of the columns or of the rows.

With A = [X 1], a stiffness D for each row and a curvature H on the model, it finds the change δ
in the model for which  (H + AᵀDA) δ = slopes + Aᵀ pulls.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from subgrad.arrays import EPS, Array
from subgrad.compiled import kernel
from subgrad.linear.data import Data
from subgrad.linear.kinked.collinear import Substitution, redundant
from subgrad.linear.kinked.cones import Cones
from subgrad.linear.kinked.matrix import Matrix

# The diagonal is raised by this part of itself, which stops rounding errors from moving the
# model along collinear columns, and by this much more each time that the factorisation fails.
_DAMPING, _MORE_DAMPING = 4 * EPS, 30.0
# A pivot below this part of its diagonal entry costs the solutions too many digits.
_DOUBTFUL = 1e-7
# The nanoseconds of one multiplication in a matrix product.
_DENSE_PRODUCT, _SPARSE_PRODUCT = 0.08, 1.5
# A QR factorisation of this many entries takes a fraction of a second. Its damping is this part of
# the first step's diagonal, and does not grow with the stiffness.
_MOST_ROOTS, _ROOT_DAMPING = 4_000_000, 1e-14
# By rows must be this many times faster, after the nanoseconds of its extra calls.
_MUCH, _EXTRA_TIME = 1.3, 3e5
# A step holds several matrices of this side, of 5 GB each, and takes minutes.
_LARGEST_SIDE = 25_000


class NewtonSystem(Protocol):
    """See the module. `is_doubtful` if its solutions have lost many digits."""

    is_doubtful: bool

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        """Take on D, and H as a diagonal plus the blocks of `cones`."""

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        """δ and Aδ."""


class Cholesky:
    """Of a matrix plus a diagonal, even if singular. The matrix is overwritten."""

    def __init__(self, matrix: Array, diagonal: Array) -> None:
        damping = _DAMPING
        while damping < 1:
            _raise_diagonal(matrix, diagonal, damping)
            self._factor, failed = lapack.dpotrf(matrix.T, 1, 0)
            if not failed:
                self.is_doubtful = _least_pivot(matrix, self._factor.T) < _DOUBTFUL
                return
            damping, diagonal = damping * _MORE_DAMPING, np.zeros(diagonal.size)
        raise FloatingPointError("The Newton system is not finite.")

    def solve(self, right: Array) -> Array:
        """matrix⁻¹ right."""
        return lapack.dpotrs(self._factor, right, 1)[0]


@kernel
def _raise_diagonal(matrix: Array, diagonal: Array, damping: float) -> None:
    for j in range(diagonal.size):
        entry = matrix[j, j] + diagonal[j]
        matrix[j, j] = entry * (1 + damping) if entry > 0 else 1.0


@kernel
def _least_pivot(matrix: Array, factor: Array) -> float:
    least = 1.0
    for j in range(len(matrix)):
        least = min(least, factor[j, j] ** 2 / matrix[j, j])
    return least


class ByColumns:
    """Factors H + AᵀDA."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self.is_doubtful, self._is_first = matrix, False, True
        self._substitution: Substitution | None = None

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        gram = self._matrix.gram(stiffness)
        if self._substitution is not None:
            self._substitution.rewrite_gram(gram, stiffness)
        if cones is not None:
            cones.add_curvature(gram)
        self._cholesky = Cholesky(gram, curvature)
        self.is_doubtful = self._cholesky.is_doubtful
        if self.is_doubtful and self._is_first:
            self._is_first = False
            free = np.setdiff1d(np.flatnonzero(curvature == 0), cones.members if cones else [])
            if free.size > 1 and (substitution := Substitution(self._matrix, free)).replaced.size:
                self._substitution = substitution
                self.factor(stiffness, curvature, cones)

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        if (substitution := self._substitution) is not None:
            return substitution.restore(
                self._cholesky.solve(substitution.right_side(slopes, pulls))
            )
        change = self._cholesky.solve(slopes + self._matrix.correlate(pulls))
        return change, self._matrix.scores(change)


class ByRows:
    """Factors D⁻¹ + X H⁻¹ Xᵀ over the columns that H curves. The others form a border."""

    def __init__(self, matrix: Matrix, curved: Array) -> None:
        rows = matrix.rows
        self._rows, self._curved, self.is_doubtful = rows, curved, False
        others = np.flatnonzero(~curved)
        border = rows.design.select(others).product(np.eye(others.size))
        self._border = np.vstack([border, np.full(rows.shape[0], float(rows.has_intercept))])
        self._bordering = np.append(others, curved.size)
        self._compliance = np.empty(0)

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        if not self._compliance.size:
            # Rounding errors would drive redundant free columns far out, so they are held still.
            free = np.flatnonzero(curvature[self._bordering] == 0)
            self._held = free[redundant(self._border[free])]
            self._border[self._held] = 0.0
        compliance = self._curved / np.where(self._curved, curvature[:-1], 1.0)
        if not np.array_equal(compliance, self._compliance):
            self._compliance, self._kernel = compliance, self._rows.design.row_gram(compliance)
        self._inner, self._stiffness = Cholesky(self._kernel.copy(), 1 / stiffness), stiffness
        self._responses = self._inner.solve(self._border.T)
        self._outer = Cholesky(self._border @ self._responses, curvature[self._bordering])
        self.is_doubtful = self._inner.is_doubtful or self._outer.is_doubtful

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        design, aim = self._rows.design, pulls / self._stiffness
        duals = self._inner.solve(aim - design.product(self._compliance * slopes[None, :-1])[0])
        bordering = self._outer.solve(slopes[self._bordering] + self._border @ duals)
        bordering[self._held] = 0.0
        duals -= self._responses @ bordering
        change = np.append(self._compliance * (slopes[:-1] + design.correlate(duals[None])[0]), 0.0)
        change[self._bordering] = bordering
        return change, aim - duals / self._stiffness


class ByRoots:
    """Factors √D A stacked on √H by QR. In their Gram matrix, AᵀDA would drown a weak H."""

    is_doubtful = True

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._damping = matrix, np.empty(0)
        rows = matrix.rows
        ones = np.full(rows.shape[0], float(rows.has_intercept))
        self._dense = np.vstack([rows.design.product(np.eye(rows.shape[1])), ones]).T

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        scaled = np.sqrt(stiffness)[:, None] * self._dense
        if not self._damping.size:
            sizes = np.einsum("ij,ij->j", scaled, scaled)
            self._damping = np.where(sizes > 0, _ROOT_DAMPING * sizes, 1.0)
        parts = [scaled, np.diag(np.sqrt(curvature + self._damping))]
        if cones is not None:
            parts.append(cones.curvature_roots(curvature.size))
        self._factor = np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        change = lapack.dpotrs(self._factor.T, slopes + self._matrix.correlate(pulls), 1)[0]
        return change, self._matrix.scores(change)


def _factoring_times(rows: Data, curved: Array, grouped: bool) -> tuple[float, float]:
    """About the nanoseconds that `factor` takes by columns, and by rows."""
    count, width = rows.shape[0], curved.size
    entries = rows.entries * width / max(rows.shape[1], 1)
    gram = entries**2 / 2 * (_SPARSE_PRODUCT if rows.is_sparse else _DENSE_PRODUCT)
    bordered = count + width - int(np.count_nonzero(curved))
    by_rows = gram / max(width, 1) + _DENSE_PRODUCT * bordered**3 / 6
    return gram / count + _DENSE_PRODUCT * width**3 / 6, np.inf if grouped else by_rows


def factoring_time(rows: Data, curved: Array) -> float:
    """About the nanoseconds of one step's `factor` without groups, on `curved.size` columns."""
    return min(_factoring_times(rows, curved, grouped=False))


def newton_system(matrix: Matrix, curved: Array, grouped: bool, is_wary: bool) -> NewtonSystem:
    """By columns, which is the more accurate, unless by rows is much cheaper. The wary pay more."""
    count, width = matrix.rows.shape
    if is_wary and (count + width) * width <= _MOST_ROOTS:
        return ByRoots(matrix)
    by_columns, by_rows = _factoring_times(matrix.rows, curved, grouped)
    is_by_rows = _MUCH * by_rows + _EXTRA_TIME < by_columns
    check_side(max(count, width - int(np.count_nonzero(curved))) if is_by_rows else width)
    return ByRows(matrix, curved) if is_by_rows else ByColumns(matrix)


def check_side(side: int) -> None:
    """Refuse a dense matrix that would not fit."""
    if side > _LARGEST_SIDE:
        raise ValueError(
            f"This fit needs a dense matrix of side {side:,}, and the limit is {_LARGEST_SIDE:,}."
            " Penalise the columns more strongly (a larger alpha or a smaller C), or use fewer."
        )
