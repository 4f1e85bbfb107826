"""Run a recognised linear model on the compiled engines, through the common driver."""

from __future__ import annotations

from math import isfinite

import numpy as np

from subgrad import linear
from subgrad.arrays import Array
from subgrad.methods.driver import Settings, State, States, Stop, drive
from subgrad.methods.linear_model import LinearModel, recognise
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.threads import serial_blas
from subgrad.vectors import ROUNDING


def solve(problem: Problem, settings: Settings) -> Result:
    """`result.dual` has each row's weighted dual variable, as an estimator's does."""
    model, compiled = _prepare(problem)
    states = _states(problem, model, compiled, settings)
    with serial_blas:
        return drive(states, _name(model, compiled), settings, output=problem.output)


def engine(problem: Problem) -> str:
    """The name of the engine that `solve` runs."""
    return _name(*_prepare(problem))


def _name(model: LinearModel, compiled: linear.Problem) -> str:
    return linear.method_name(compiled, 1 / model.loss.weights.sum())


def _prepare(problem: Problem) -> tuple[LinearModel, linear.Problem]:
    model = recognise(problem)
    if model is None:
        raise ValueError(
            "The method 'linear_model' needs one loss of A @ x plus a separable or group penalty. "
            "Use method='auto'."
        )
    (y, weights, box, signed), scores = model.loss, model.scores
    loss = linear.LogisticLoss() if box is None else linear.ResidualLoss(box, signed)
    intercept = scores.intercept is not None
    rows = linear.Rows(scores.X, y, weights, intercept=intercept, centre_y=loss.is_shift_invariant)
    if not isfinite(rows.spreads.sum() + rows.y_spread):
        raise ValueError("The data are too large to square. Change their units.")
    fields = {name: values[scores.columns] for name, values in model.penalty.items()}
    return model, linear.Problem(rows, loss, linear.Penalty.build(scores.columns.size, **fields))


def _states(
    problem: Problem, model: LinearModel, compiled: linear.Problem, settings: Settings
) -> States:
    """The engines minimise the mean loss and know no constant, so their tol is not quite ours."""
    scores, total, x = model.scores, float(model.loss.weights.sum()), problem.start

    def point(iterate: linear.Iterate) -> Array:
        x = np.zeros(problem.size)
        x[scores.columns] = iterate.coefs
        if scores.intercept is not None:
            (intercept,) = linear.uncentre(compiled, iterate.coefs[None], iterate.intercepts)
            x[scores.intercept] += intercept / scores.unit
        return x

    yield State(x, problem.objective.value(x) if x.any() else problem.objective.at_origin)
    own_tol = tol = settings.tol
    # Unless someone watches them, the steps for a kinked loss are only counted.
    is_counted, taken = not (settings.watched or compiled.loss.is_smooth), 0
    while True:
        start = None
        if problem.x0 is not None or own_tol < tol:
            intercept = 0.0 if scores.intercept is None else scores.unit * x[scores.intercept]
            coefs = np.where(scores.columns == scores.intercept, 0.0, x[scores.columns])
            start = linear.warm_start(compiled, coefs[None], np.full(1, intercept))
        left = settings.max_iter - taken if is_counted and settings.max_iter else None
        strengths = np.full(1, 1 / total)
        for iterate in linear.iterates(compiled, strengths, start, own_tol, left, settings.watched):
            x, fun = point(iterate), total * iterate.objective + model.constant
            gap = total * iterate.gap
            state = State(x, fun, fun - gap, rounding=ROUNDING * abs(model.constant))
            state.nit = max(taken + iterate.steps, 1) if is_counted else None
            if iterate.status:
                duals = iterate.duals(compiled)
                state.dual = None if duals is None else total * duals[0]
            if iterate.status == "optimal" and iterate.gap > own_tol * iterate.objective:
                state.rounding = 2 * gap
            # The engine may still have zeros to make exact: let it say when it has finished.
            if not iterate.status and gap <= tol * abs(fun):
                state.lower_bound = fun - 2 * tol * abs(fun) - state.rounding
            yield state
        if iterate.status != "optimal":
            status = iterate.status or "stalled"
            return Stop(status, linear.MESSAGES[status])
        if not own_tol:
            return None
        taken += iterate.steps
        own_tol = min(own_tol / 10, tol * abs(fun) / (2 * total * iterate.objective or 1.0))
        own_tol *= own_tol > ROUNDING
