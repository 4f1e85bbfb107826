"""Many columns under a ridge: maximise the dual one kink at a time (Hsieh et al., 2008).

A ridge makes the model a linear function of the duals, w = compliance · Xᵀu, so a step costs one
row. The intercept and free columns get a ridge about a moving centre, which makes them the
multipliers of an augmented Lagrangian. Kinks that are settled at an end are left out of the sweeps.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline, kernel, lean_kernel
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked.goal import Goal, as_point
from subgrad.linear.kinked.kinks import Kinks
from subgrad.linear.kinked.matrix import Matrix
from subgrad.linear.kinked.newton_system import factoring_time
from subgrad.linear.problem import Problem

# An interior-point step is cheap with this few entries or columns, or with this many columns if
# there are this many rows for each, as screening then leaves few of the rows.
_FEW_ENTRIES, _FEW_COLUMNS, _FEW_IF_TALL, _TALL = 50_000, 100, 500, 30
# Ascent may use the time of this many interior-point steps, a third of that method's needs.
_ALLOWED_STEPS = 6
# The nanoseconds that a sweep spends on each entry.
_DENSE_ENTRY, _SPARSE_ENTRY = 0.7, 2.0
# Steps are this many times too long, which halves the sweeps on text.
_OVERRELAXATION = 1.4
# Its gap is almost the certificate's, so ascent may stop this much further out than it is asked.
_LENIENCE = 2.8
# The unpenalised coordinates together have this part of the others' compliance.
_SOFTNESS = 0.01
# A kink is left out while its residual holds it at an end by this many mean residuals.
_SETTLED = 8.0
# A round ends when its gap has shrunk by this factor, or after the work of this many passes.
_REDUCTION, _ROUND_PASSES = 0.01, 20


class _Terms(NamedTuple):
    """For each kink: its row or column, its target and range, and its residual's response."""

    places: Array
    targets: Array
    lower: Array
    upper: Array
    responses: Array


def suits(problem: Problem, strength: float) -> bool:
    """Whether to try ascent first."""
    data, penalty = problem.data, problem.penalty
    count, width = data.shape
    is_easy = width <= (_FEW_IF_TALL if count > _TALL * width else _FEW_COLUMNS)
    if is_easy or data.entries < _FEW_ENTRIES or not data.in_memory or strength == 0:
        return False
    free = np.count_nonzero(penalty.is_free)
    is_ridged = np.count_nonzero(penalty.box.l2) + free == width and 2 * free < width
    return bool(is_ridged and penalty.groups is None)


def solve_by_ascent(problem: Problem, goal: Goal, start: Point) -> tuple[Point, bool]:
    """A point with duals, and False if the interior-point method had better take over."""
    rows, effort = problem.data, goal.effort
    assert isinstance(rows, Rows)
    one_pass = rows.entries * (_SPARSE_ENTRY if rows.is_sparse else _DENSE_ENTRY)
    one_step = factoring_time(rows, problem.penalty.box.l2 > 0) / one_pass + 6
    limit = min(effort.limit, effort.steps + _ALLOWED_STEPS * one_step)
    method = _Ascent(problem, rows, goal.strength, start)
    while True:
        objective, gap = method.check()
        enough = _LENIENCE * goal.accuracy * objective
        if gap <= enough or effort.steps >= limit:
            return method.point(), gap <= enough or effort.is_spent
        passes = min(_ROUND_PASSES, limit - effort.steps)
        effort.steps += method.sweep(max(_REDUCTION * gap, 0.85 * enough), passes)


class _Ascent:
    """The model is for the rows as they are stored, which may be uncentred."""

    def __init__(self, problem: Problem, rows: Rows, strength: float, start: Point) -> None:
        self._problem, self._rows, self._strength = problem, rows, strength
        self._kinks = kinks = Kinks(rows, problem.loss, problem.penalty, strength)
        self._lines, self._offsets = rows.design.rows()
        count, ridge = rows.shape[0], strength * problem.penalty.box.l2

        compliance = np.divide(rows.spreads > 0, ridge, out=np.zeros(ridge.size), where=ridge > 0)
        sizes = np.append((rows.spreads**2 + self._offsets**2) * (rows.spreads > 0), 1.0)
        self._soft = np.flatnonzero(np.append(ridge == 0, rows.has_intercept) & (sizes > 0))
        share = _SOFTNESS * (compliance @ sizes[:-1] or 1.0) / max(self._soft.size, 1)
        self._compliance = np.append(compliance, 0.0)
        self._compliance[self._soft] = share / sizes[self._soft]
        by_row = _squares(self._lines, self._compliance[:-1], count) + self._compliance[-1]
        places = np.append(np.arange(kinks.row_count) % count, kinks.columns)
        responses = kinks.values(self._compliance, by_row)
        self._terms = _Terms(places, kinks.targets, kinks.lower, kinks.upper, responses)

        self._duals = np.zeros(places.size)
        if isinstance(start.duals, np.ndarray):
            own = slice(kinks.row_count)
            weighted = (start.duals[0, 0] * rows.weights)[places[own]]
            self._duals[own] = np.clip(weighted, kinks.lower[own], kinks.upper[own])
        pulls = kinks.by_row(self._duals)
        slopes = rows.design.correlate(pulls[None])[0] if pulls.any() else 0.0
        self._model = self._compliance * np.append(
            slopes + self._offsets * pulls.sum(), pulls.sum()
        )
        given = np.append(start.coefs, start.intercepts - start.coefs @ self._offsets)
        self._centres = given[self._soft]
        self._model[self._soft] += self._centres
        self._seed = np.ones(1, np.uint64)

    def check(self) -> tuple[float, float]:
        """The objective and the gap, from all the kinks."""
        kinks, model, duals = self._kinks, self._centred_model(), self._duals
        self._residuals = residuals = kinks.targets - kinks.values(
            model, Matrix(self._rows).scores(model)
        )
        losses = np.maximum(kinks.upper * residuals, kinks.lower * residuals)
        ridge = self._strength * self._problem.penalty.box.l2 @ model[:-1] ** 2 / 2
        # A soft coordinate that is off its centre shows an equation that the duals miss.
        drift = self._model[self._soft] - self._centres
        unsettled = drift**2 @ (1 / self._compliance[self._soft])
        return losses.sum() + ridge, (losses - duals * residuals).sum() + unsettled

    def sweep(self, gap: float, passes: float) -> int:
        """Go on until the kinks in play seem to have this `gap`. Returns the passes spent."""
        kinks, compliance = self._kinks, self._compliance
        live = np.flatnonzero((kinks.widths > 0) & ((self._terms.responses > 0) | self._is_row()))
        count = int(np.searchsorted(live, kinks.row_count))
        weights = compliance[:-1] if np.ptp(compliance[:-1]) else compliance[:1]
        visits = _ascend(
            self._lines,
            self._terms,
            (live[:count], live[count:], self._soft),
            (np.ones(1), weights, compliance),
            (self._duals, self._residuals, self._model, self._centres, self._seed),
            gap,
            int(passes * count),
        )
        return min(math.ceil((visits + 1) / count), math.ceil(passes))

    def point(self) -> Point:
        """The current point."""
        rows, problem, model = self._rows, self._problem, self._centred_model()
        duals = self._kinks.by_row(self._duals) / np.where(rows.weights > 0, rows.weights, 1.0)
        coefs = problem.penalty.nearest(model[:-1])
        return as_point(coefs, model[-1], problem.loss.clip(duals, rows.y))

    def _is_row(self) -> Array:
        return np.arange(self._duals.size) < self._kinks.row_count

    def _centred_model(self) -> Array:
        model = self._model.copy()
        model[-1] += model[:-1] @ self._offsets
        return model


@kernel
def _squares(lines: Any, weights: Array, count: int) -> Array:
    squares = np.empty(count)
    for i in range(count):
        squares[i] = lines.square(i, weights)
    return squares


@inline
def _shuffle(order: Array, count: int, seed: Array) -> None:
    for last in range(count - 1, 0, -1):
        seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed[0] >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]


@inline
def _unsettled(terms: _Terms, order: Array, count: int, duals: Array, residuals: Array) -> int:
    """Close up `order` over the settled kinks, and return how many are left."""
    total, inside, left = 0.0, 0, 0
    for k in order[:count]:
        if terms.lower[k] < duals[k] < terms.upper[k]:
            total, inside = total + abs(residuals[k]), inside + 1
    margin = _SETTLED * total / inside if inside else math.inf
    for k in order[:count]:
        end = terms.upper[k] if residuals[k] > 0 else terms.lower[k]
        order[left] = k
        left += duals[k] != end or abs(residuals[k]) <= margin
    return left


@inline
def _step(
    terms: _Terms, k: int, residual: float, length: float, duals: Array
) -> tuple[float, float]:
    """Move one dual. Returns its change, and its share of the gap before that."""
    dual, lower, upper = duals[k], terms.lower[k], terms.upper[k]
    if residual != 0:
        duals[k] = min(max(dual + length * residual / terms.responses[k], lower), upper)
    return duals[k] - dual, max(residual * (upper - dual), residual * (lower - dual))


@lean_kernel
def _ascend(
    lines: Any,
    terms: _Terms,
    members: tuple[Array, Array, Array],
    compliances: tuple[Array, Array, Array],
    state: tuple[Array, Array, Array, Array, Array],
    enough: float,
    most_visits: int,
) -> int:
    (order, on_columns, soft), (unweighted, weights, compliance) = members, compliances
    duals, residuals, model, centres, seed = state
    coefs, count, visits, gap = model[:-1], order.size, 0, math.inf
    while gap > enough and visits < most_visits:
        for place, j in enumerate(soft):
            model[j], centres[place] = 2 * model[j] - centres[place], model[j]
        count, gap = _unsettled(terms, order, count, duals, residuals), 0.0
        _shuffle(order, count, seed)
        for k in order[:count]:
            row = terms.places[k]
            residuals[k] = terms.targets[k] - model[-1] - lines.dot(row, unweighted, coefs)
            change, share = _step(terms, k, residuals[k], _OVERRELAXATION, duals)
            gap += share
            if change != 0:
                lines.add(row, change, weights, coefs)
                model[-1] += change * compliance[-1]
        for k in on_columns:
            j = terms.places[k]
            change, share = _step(terms, k, terms.targets[k] - model[j], 1.0, duals)
            is_met = terms.lower[k] < duals[k] < terms.upper[k]
            model[j] = terms.targets[k] if is_met else model[j] + change * compliance[j]
            gap += share
        visits += count + order.size // 100 + 1
    return visits
