"""The linear system of an interior-point step, in the space of the columns or of the rows.

With A = [X 1], a stiffness D for each row and a curvature H on the model, it finds the change δ
in the model for which  (H + AᵀDA) δ = slopes + Aᵀ pulls.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from subgrad.arrays import EPS, Array
from subgrad.linear.data import Rows
from subgrad.linear.kinked.cones import Cones
from subgrad.linear.kinked.kinks import correlate

# The diagonal is raised by this part of itself, which stops rounding errors from moving the
# model along collinear columns, and by this much more each time that the factorisation fails.
_DAMPING, _MORE_DAMPING = 4 * EPS, 30.0
# A pivot below this part of its diagonal entry costs the solutions too many digits.
_DOUBTFUL = 1e-7


class NewtonSystem(Protocol):
    """See the module. `is_doubtful` if its solutions have lost many digits."""

    is_doubtful: bool

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        """Take on D, and H as a diagonal plus the blocks of `cones`."""

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        """δ and Aδ."""


class Cholesky:
    """A factorisation that survives a singular matrix, which it overwrites."""

    def __init__(self, matrix: Array) -> None:
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal[diagonal <= 0] = 1.0
        damping = _DAMPING
        while damping < 1:
            diagonal *= 1 + damping
            self._factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
            if not failed:
                self.is_doubtful = bool((self._factor.diagonal() ** 2 < _DOUBTFUL * diagonal).any())
                return
            damping *= _MORE_DAMPING
        raise FloatingPointError("The Newton system is not finite.")

    def solve(self, right: Array) -> Array:
        """matrix⁻¹ right."""
        return lapack.dpotrs(self._factor, right, lower=True)[0]


def bordered_gram(rows: Rows, weights: Array) -> Array:
    """Aᵀ diag(weights) A."""
    matrix = np.zeros((rows.shape[1] + 1,) * 2)
    matrix[:-1, :-1] = rows.design.gram(weights)
    if rows.has_intercept:
        matrix[-1] = matrix[:, -1] = correlate(rows, weights)
    return matrix


class ByColumns:
    """Factors H + AᵀDA."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.is_doubtful = rows, False

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        matrix = bordered_gram(self._rows, stiffness)
        matrix.reshape(-1)[:: curvature.size + 1] += curvature
        if cones is not None:
            cones.add_curvature(matrix)
        self._cholesky = Cholesky(matrix)
        self.is_doubtful = self._cholesky.is_doubtful

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        change = self._cholesky.solve(slopes + correlate(self._rows, pulls))
        return change, self._rows.design.product(change[None, :-1])[0] + change[-1]


class ByRows:
    """Factors D⁻¹ + X H⁻¹ Xᵀ over the columns with a ridge. The others form a border."""

    def __init__(self, rows: Rows, ridged: Array) -> None:
        self._rows, self._ridged, self.is_doubtful = rows, ridged, False
        others = np.flatnonzero(~ridged)
        border = rows.design.select(others).product(np.eye(others.size))
        self._border = np.vstack([border, np.full(rows.shape[0], float(rows.has_intercept))])
        self._bordering = np.append(others, ridged.size)
        self._compliance = np.empty(0)

    def factor(self, stiffness: Array, curvature: Array, cones: Cones | None) -> None:
        compliance = self._ridged / np.where(self._ridged, curvature[:-1], 1.0)
        if not np.array_equal(compliance, self._compliance):
            self._compliance, self._kernel = compliance, self._rows.design.row_gram(compliance)
        matrix, self._stiffness = self._kernel.copy(), stiffness
        matrix.reshape(-1)[:: len(matrix) + 1] += 1 / stiffness
        self._inner = Cholesky(matrix)
        self._responses = self._inner.solve(self._border.T)
        self._outer = Cholesky(self._border @ self._responses + np.diag(curvature[self._bordering]))
        self.is_doubtful = self._inner.is_doubtful or self._outer.is_doubtful

    def solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        design, aim = self._rows.design, pulls / self._stiffness
        duals = self._inner.solve(aim - design.product(self._compliance * slopes[None, :-1])[0])
        bordering = self._outer.solve(slopes[self._bordering] + self._border @ duals)
        duals -= self._responses @ bordering
        change = np.append(self._compliance * (slopes[:-1] + design.correlate(duals[None])[0]), 0.0)
        change[self._bordering] = bordering
        return change, aim - duals / self._stiffness


def factoring_work(rows: Rows, ridged: Array, grouped: bool) -> tuple[float, float]:
    """The multiplications of one step by columns, and by rows."""
    count, width = rows.shape
    by_columns = rows.entries**2 / (2 * count) + width**3 / 6
    others = width - np.count_nonzero(ridged)
    by_rows = rows.entries**2 / (2 * max(width, 1)) + (count + others) ** 3 / 6
    return by_columns, np.inf if grouped else by_rows


def newton_system(rows: Rows, ridged: Array, grouped: bool) -> NewtonSystem:
    """By columns, which is the more accurate, unless by rows is much cheaper."""
    by_columns, by_rows = factoring_work(rows, ridged, grouped)
    return ByRows(rows, ridged) if 3 * by_rows + 1e6 < by_columns else ByColumns(rows)
