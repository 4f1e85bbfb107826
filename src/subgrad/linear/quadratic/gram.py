"""The quadratic model with its matrix formed: exact, whatever the conditioning."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import record
from subgrad.linear.data import Data, Rows
from subgrad.linear.design import Design
from subgrad.linear.losses import Curvature
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.active_set import ActiveSet
from subgrad.linear.quadratic.cholesky import add_row
from subgrad.linear.quadratic.model import Precision, QuadraticModel, pseudo_inverse
from subgrad.linear.quadratic.sweeps import Sweeper

# The active-set method takes cubic time, so from this size sweeps get the first try.
_SWEEP_FIRST = 2000
_SWEEP_BUDGET = 240
# Less than this part of a column's curvature is left when the intercept has cancelled it all.
_CANCELLED = 1e-14
# A step that shows a curvature this many times more or less than the model's is mostly rounding.
_SURPRISE = 20.0


@record
class GramTracker(NamedTuple):
    """A `Tracker` whose state is Qδ itself."""

    gram: Array
    state: Array

    def image(self, coordinate: int) -> float:
        return self.state[coordinate]

    def move(self, coordinate: int, amount: float) -> None:
        add_row(self.state, amount, self.gram, coordinate, 0, self.state.size)

    def bending(self, trial: GramTracker, coefs: Array, moved: Array) -> float:
        total = 0.0
        for j in range(coefs.size):
            total += (moved[j] - coefs[j]) * (self.state[j] + trial.state[j] / 2)
        return total


class GramModel(QuadraticModel):
    """See `QuadraticModel`. `border` and `corner` are the intercepts' blocks of the Hessian.

    `total` is the rows' summed curvature.
    """

    matrix: Array
    _sweeper: Sweeper | None

    def __init__(
        self,
        hessian: Array,
        border: Array | None = None,
        corner: Array | None = None,
        total: float = 0.0,
    ) -> None:
        self._border = np.zeros((len(hessian), 1)) if border is None else border
        self._corner = np.zeros((1, 1)) if corner is None else corner
        self._inverse = self._corner if corner is None else pseudo_inverse(corner)
        self.total = total
        if border is not None:
            whole = hessian.diagonal().copy()
            hessian -= border @ self._inverse @ border.T
            flat = hessian.diagonal() <= _CANCELLED * whole
            if flat.any():
                hessian[flat] = hessian[:, flat] = 0.0
        self._room = hessian
        self._active_set, self._sweeps_failed = ActiveSet(), False
        self._resize(len(hessian))

    @classmethod
    def of(
        cls, data: Data, curvature: Callable[[Rows], Curvature], columns: Array | None = None
    ) -> GramModel:
        """The model with each row's `curvature`, on all columns or the chosen ones."""
        hessian, border, corner = data.total(_hessian_blocks, curvature, columns)
        return cls(hessian, border, corner * data.has_intercept, corner.trace())

    def corrected(self, step: Array, fall: Array, total: float) -> GramModel:
        """The BFGS update, after a `step` in all unknowns made their slopes `fall` by so much.

        The matrix is first scaled to a new `total` of the rows' curvature.
        """
        border, size = self._border * self._corner.any(), len(self.matrix)
        whole = np.block(
            [[self.matrix + border @ self._inverse @ border.T, border], [border.T, self._corner]]
        )
        whole *= total / self.total
        image = whole @ step
        expected, seen = step @ image, step @ fall
        if not expected / _SURPRISE < seen < expected * _SURPRISE:
            return self
        pair = np.array([fall, image])
        whole += (pair.T / [seen, -expected]) @ pair
        return GramModel(
            whole[:size, :size].copy(), whole[:size, size:], whole[size:, size:], total
        )

    def extend(self, rows: Array) -> None:
        """Append rows, and the same columns, to a model of centred data."""
        kept, size = len(self.matrix), rows.shape[1]
        if size > len(self._room):
            self._room = np.empty((size + size // 2,) * 2)
            self._room[:kept, :kept] = self.matrix
        self._room[kept:size, :size] = rows
        self._room[:kept, kept:size] = rows[:, :kept].T
        self._resize(size)

    def is_exact(self, penalty: Penalty, strength: float) -> bool:
        if strength == 0 or penalty.groups is not None:
            return strength == 0
        return penalty.size < _SWEEP_FIRST or penalty.is_smooth or self._sweeps_failed

    def minimise(
        self, penalty: Penalty, strength: float, coefs: Array, slopes: Array, precision: Precision
    ) -> None:
        if not self.is_exact(penalty, strength):
            sweeper = self._sweeper = self._sweeper or Sweeper(self, penalty)
            reduction = precision.reduction
            converged = sweeper.minimise(self, strength, coefs, slopes, reduction, _SWEEP_BUDGET)
            if converged or penalty.groups is not None:
                return
            self._sweeps_failed = True
        self._active_set.minimise(self._room, penalty, strength, coefs, slopes, precision)

    def trace(
        self, penalty: Penalty, strengths: Array, coefs: Array, slopes: Array, precision: Precision
    ) -> Array:
        """See `ActiveSet.trace`. The model must be exact at these strengths."""
        return self._active_set.trace(self._room, penalty, strengths, coefs, slopes, precision)

    def eliminate_intercepts(self, slopes: Array, intercept_slopes: Array) -> Array:
        return (slopes - self._border @ (self._inverse @ intercept_slopes)) * (self.diagonal > 0)

    def intercept_step(self, change: Array, intercept_slopes: Array) -> Array:
        return self._inverse @ (intercept_slopes - change @ self._border)

    def product(self, change: Array) -> Array:
        return self.matrix @ change

    def tracker(self) -> GramTracker:
        return GramTracker(self._room, np.zeros(len(self.matrix)))

    def _resize(self, size: int) -> None:
        self.matrix = self._room[:size, :size]
        self.diagonal = np.maximum(self.matrix.diagonal(), 0.0)
        self._sweeper = None


def _hessian_blocks(
    rows: Rows, curvature_of: Callable[[Rows], Curvature], columns: Array | None
) -> tuple[Array, Array, Array]:
    design = rows.design if columns is None else rows.design.select(columns)
    curvature = curvature_of(rows).weighted(rows.weights)
    diagonal, shares = curvature
    if shares is None:
        return design.gram(diagonal[0]), intercept_border(design, curvature), curvature.total()
    outputs, width = len(diagonal), design.shape[1]
    hessian = np.zeros((outputs, width, outputs, width))
    for one, other in combinations(range(outputs), 2):
        block = design.gram(diagonal[one] * shares[other])
        hessian[one, :, other] = hessian[other, :, one] = -block
        hessian[one, :, one] += block
        hessian[other, :, other] += block
    size = outputs * width
    return hessian.reshape(size, size), intercept_border(design, curvature), curvature.total()


def intercept_border(design: Design, curvature: Curvature) -> Array:
    """The second derivatives in one coordinate (by row) and one intercept (by column)."""
    diagonal, shares = curvature
    if shares is None:
        return design.correlate(diagonal).T
    border = np.empty((len(diagonal), design.shape[1], len(diagonal)))
    for output, weights in enumerate(diagonal):
        across = -design.correlate(weights * shares)
        across[output] = 0.0
        across[output] = -across.sum(axis=0)
        border[output] = across.T
    return border.reshape(-1, len(diagonal))
