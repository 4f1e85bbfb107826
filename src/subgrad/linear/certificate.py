"""The proof: a dual point that is feasible to rounding, and the duality gap that it gives.

For duals u with Σ s u = 0 and slopes v = Xᵀ S u, the objective exceeds its minimum by at most

    Σ s (loss(z) + loss*(-u) + u z)  +  (penalty(w) + penalty*(v) - v · w),

a sum of Fenchel-Young terms, none negative. The duals start as -∂loss/∂z. A Newton step makes
them meet the equations of the intercepts and of unpenalised columns, and shrinking them then
meets the other columns' inequalities. If that fails they shrink to 0, which is always feasible.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.losses import Curvature, Loss
from subgrad.linear.penalty import Penalty
from subgrad.linear.problem import Problem
from subgrad.linear.quadratic.choice import gram_price_in_sweeps, quadratic_model
from subgrad.linear.quadratic.model import Precision, QuadraticModel, pseudo_inverse

# "To rounding": a slope may miss its constraint by this part of ‖column‖ · ‖duals‖.
FEASIBLE = 256 * EPS
# Scores are trusted to this part of the size of their terms, but terms far beyond y are a
# solver's fault and excuse nothing.
_SCORE_ERROR, _LARGEST_CANCELLATION = 16 * EPS, 1e4
# The ridge of each Newton step. One is exact but for rounding and clipping, which the others mend.
# With none, a column that depends on others inherits the sum of their errors; a little shares them.
_CORRECTION_RIDGES = 0.0, 0.0, 0.0, 1e-10, 1e-10
# Conjugate gradients need about this many iterations to reach rounding level.
_CORRECTION_SWEEPS = 2000


class DualPoint(NamedTuple):
    """The duals of a `point`, moved as far as the scores of a Newton `step` say."""

    point: Point
    step: Point

    def on(self, rows: Rows, loss: Loss) -> Array:
        """The duals of these rows."""

        def corrected() -> Array:
            duals = rows.fit(loss, self.point).duals
            moves_columns = self.step.coefs.size
            if not (moves_columns or rows.has_intercept):
                return duals
            change = rows.scores(self.step) if moves_columns else self.step.intercepts[..., None]
            moves = _leeway(loss, self.point, rows).apply(change)
            return loss.clip(np.subtract(duals, moves, out=moves), rows.y)

        return rows.remember("duals", self, corrected)


class Certificate(NamedTuple):
    """For each point: `objectives - gaps` is a lower bound, proved by `scales` times `dual`.

    A gap below `rounding` cannot be told from 0. `slopes` are the point's own, after Newton's
    `intercept_steps`.
    """

    objectives: Array
    gaps: Array
    rounding: Array
    losses: Array
    slopes: Array
    intercept_steps: Array
    dual: DualPoint
    scales: Array


class _DualSums(NamedTuple):
    losses: Array
    slopes: Array
    imbalances: Array
    norms: Array


def certify(problem: Problem, point: Point, strengths: Array) -> Certificate:
    """Bound how far each point is from optimal at its strength. Points must be within bounds."""
    data, loss = problem.data, problem.loss
    step = _intercept_step(problem, point)
    dual = DualPoint(point, step)
    if problem.barely_penalised(strengths.min()) is None:
        sums = own = _dual_sums(problem, dual, strengths)
    else:
        own, dual, sums = _meet_equations(problem, dual, strengths)

    errors = FEASIBLE * sums.norms
    # Duals that miss the intercepts' equations prove nothing, but duals of 0 always do.
    balanced = np.abs(sums.imbalances).max(axis=1) <= errors
    slopes = sums.slopes if balanced.all() else sums.slopes * balanced[:, None]
    terms = problem.penalty.terms(strengths, point.coefs, slopes, errors, data.spreads)
    objectives, scales = sums.losses + terms.values, terms.scales * balanced
    gaps = terms.gaps + np.maximum(data.total(_loss_gaps, loss, dual, scales), 0.0)
    # No loss or penalty is negative, so 0 is a bound too.
    useful = gaps <= objectives
    gaps, scales = np.where(useful, gaps, objectives), scales * useful

    size = np.minimum(terms.sizes, _LARGEST_CANCELLATION * data.y_spread)
    rounding = loss.rounding(_SCORE_ERROR * (data.y_spread + size), sums.losses)
    steps = step.intercepts
    return Certificate(objectives, gaps, rounding, own.losses, own.slopes, steps, dual, scales)


def _dual_sums(problem: Problem, dual: DualPoint, strengths: Array) -> _DualSums:
    penalty = problem.penalty
    if not problem.data.in_memory and (penalty.has_ridge or not strengths.any()):
        problem.data.expect(_loss_gaps, problem.loss, dual, np.ones(len(strengths)))  # no shrinking
    losses, slopes, imbalances, squares = problem.data.total(_sum_duals, problem.loss, dual)
    return _DualSums(losses, slopes, imbalances * problem.data.has_intercept, np.sqrt(squares))


def _intercept_step(problem: Problem, point: Point) -> Point:
    if not problem.data.has_intercept:
        return Point(point.coefs[:, :0], np.zeros_like(point.intercepts))
    imbalances, leeway = problem.data.total(_sum_for_intercepts, problem.loss, point)
    steps = pseudo_inverse(leeway) @ imbalances[..., None]
    return Point(point.coefs[:, :0], steps[..., 0])


def _meet_equations(
    problem: Problem, dual: DualPoint, strengths: Array
) -> tuple[_DualSums, DualPoint, _DualSums]:
    """Correct the duals until each barely penalised coordinate's slope is its penalty's.

    Returns their sums before that, the corrected duals, and their sums.
    """
    point, penalty, width = dual.point, problem.penalty, problem.data.shape[1]
    targets, pinned = np.zeros(point.coefs.shape), np.zeros(point.coefs.shape, bool)
    for b, strength in enumerate(strengths):
        if (barely := problem.barely_penalised(strength)) is not None:
            targets[b], exists = penalty.gradient(point.coefs[b], strength)
            pinned[b] = barely & exists
            problem.data.rehearse(
                _correction_model, problem, point, b, pinned[b].reshape(-1, width)
            )

    sums = own = _dual_sums(problem, dual, strengths)
    models: dict[int, tuple[QuadraticModel, Array, Penalty]] = {}
    for ridge in _CORRECTION_RIDGES:
        residuals, errors = (sums.slopes - targets) * pinned, FEASIBLE * sums.norms[:, None]
        unmet = (np.abs(residuals) > errors * problem.spreads).any(axis=1)
        unmet |= (np.abs(sums.imbalances) > errors).any(axis=1) & pinned.any(axis=1)
        if not unmet.any():
            break
        so_far = dual.step.coefs.copy() if dual.step.coefs.size else np.zeros_like(point.coefs)
        step = Point(so_far, dual.step.intercepts.copy())
        for b in np.flatnonzero(unmet).tolist():
            if b not in models:
                models[b] = _correction_model(problem, point, b, pinned[b].reshape(-1, width))
            model, chosen, freedom = models[b]
            change = np.zeros(chosen.size)
            slopes = model.eliminate_intercepts(residuals[b, chosen], sums.imbalances[b])
            noise = 4 * EPS * sums.norms[b]
            precision = Precision(1e-8, 0.0, noise, _CORRECTION_SWEEPS // 2, needs_slopes=False)
            model.minimise(freedom, ridge, change, slopes, precision)
            step.coefs[b, chosen] += change
            step.intercepts[b] += model.intercept_step(change, sums.imbalances[b])
        dual = DualPoint(point, step)
        sums = _dual_sums(problem, dual, strengths)
    return own, dual, sums


def _correction_model(
    problem: Problem, point: Point, index: int, pinned: Array
) -> tuple[QuadraticModel, Array, Penalty]:
    """A model on the pinned columns, its coordinates, and a ridge that lets only them move."""
    data, outputs = problem.data, problem.loss.outputs
    columns = np.flatnonzero(pinned.any(axis=0))
    if 2 * columns.size > data.shape[1] and data.shape[0] > 4 * data.shape[1]:
        columns = np.arange(data.shape[1])  # cheaper than a copy of most of a tall X
    reach = np.where(pinned[:, columns], np.inf, 0.0)
    freedom = partial(Penalty.build, columns.size, outputs, lower=-reach, upper=reach)
    model = quadratic_model(
        data,
        partial(_leeway_of_one, problem.loss, point, index),
        gram_price_in_sweeps(data, freedom(), columns.size) <= _CORRECTION_SWEEPS,
        None if columns.size == data.shape[1] else columns,
    )
    return (
        model,
        problem.penalty.coordinates(columns),
        freedom(l2=model.diagonal.reshape(reach.shape)),
    )


def _leeway(loss: Loss, point: Point, rows: Rows) -> Curvature:
    return rows.remember("leeway", point, lambda: loss.leeway(rows.fit(loss, point), rows.y))


def _leeway_of_one(loss: Loss, point: Point, index: int, rows: Rows) -> Curvature:
    return _leeway(loss, point, rows).of_point(index)


def _sum_for_intercepts(rows: Rows, loss: Loss, point: Point) -> tuple[Array, Array]:
    leeway = _leeway(loss, point, rows).total(rows.weights)
    return rows.fit(loss, point).duals @ rows.weights, leeway


def _sum_duals(rows: Rows, loss: Loss, dual: DualPoint) -> tuple[Array, Array, Array, Array]:
    return rows.fit(loss, dual.point).losses @ rows.weights, *rows.pulls(dual.on(rows, loss))


def _loss_gaps(rows: Rows, loss: Loss, dual: DualPoint, scales: Array) -> Array:
    fit, duals = rows.fit(loss, dual.point), dual.on(rows, loss)
    return loss.mean_gaps(fit, duals, scales, rows.y, rows.weights)
