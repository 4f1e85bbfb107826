"""Basis pursuit from products alone, real or complex: shrink, then solve on the support.

The iteration is Malitsky and Pock's (2018) primal-dual method with line search. Its steps suit
the norm of A on sparse vectors, which is far below ‖A‖. It finds the support long before it has
the digits; conjugate gradients then fit b on that support, and move y to where it proves the fit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.inverse.pacing import rebalance, rounds
from subgrad.inverse.pursuit import NEGLIGIBLE, Pursuit
from subgrad.inverse.shrinkage import shrink
from subgrad.methods.driver import Settings, State, States, Stop
from subgrad.vectors import energy, inner, length

# A certificate needs no product of its own, and the sooner the balance is found the better.
_ROUND = 5
# The first threshold, in typical entries of Aᴴb: high, so that x starts out sparse.
_FIRST_THRESHOLD = 1.5
# No support is right before this many steps.
_FIRST_POLISH = 20
# Each step tries to be this much longer than the last, and one that is refused backs off to this
# share of what would have passed. About one step in five is refused.
_GROWTH, _BACKING_OFF = 1.06, 0.9
# A fit is given up when its residual is this close to orthogonal to the support: b lies outside.
_HOPELESS_COSINE = 0.01
# Correlations off the support that are pulled back go this far inside their limit of 1.
_INSIDE = 0.9
# Each correction of y may push other correlations over the limit, for the next to take on.
_DUAL_CORRECTIONS = 3
# After this many steps without a feasible point, ask whether there is one.
_DOUBT_STEPS = 300


class _Point(NamedTuple):
    """A pair x and y, with A x and Aᴴy."""

    x: Array
    fitted: Array
    y: Array
    correlations: Array


def pursuit_shrinkage(problem: Pursuit, settings: Settings) -> States:
    """The states after `problem.origin()`."""
    A, b = problem.A, problem.b
    correlations = A.adjoint(b).astype(b.dtype)
    if not correlations.any():
        return problem.refutation(b, 1.0)
    norm = math.sqrt(energy(A.apply(correlations)) / energy(correlations))
    # The primal step is reach · balance, and the dual one reach / balance.
    reach, balance = 1 / norm, _FIRST_THRESHOLD * math.sqrt(energy(correlations) / A.size) / norm
    peak = abs(correlations).max()
    point = _Point(np.zeros_like(correlations), np.zeros_like(b), b / peak, correlations / peak)
    polish_at, in_doubt = _FIRST_POLISH, True
    for number, (steps, nit) in enumerate(rounds(_ROUND, settings)):
        start = point
        for _ in range(steps):
            point, reach = _step(problem, point, reach, balance)

        state = _stretched(problem, point, nit)
        determined = np.count_nonzero(point.x) < np.count_nonzero(point.y)
        if problem.noise == 0 and determined and nit >= polish_at:
            state, polish_at = _polished(problem, point, norm, nit) or state, nit + nit // 2
        yield state

        in_doubt &= state.violation > problem.tol
        if in_doubt and nit == _DOUBT_STEPS and (stop := _refutation(problem, norm)):
            return stop
        moved_x, moved_y = energy(point.x - start.x), energy(point.y - start.y)
        balance *= rebalance(math.sqrt(moved_x), balance * math.sqrt(moved_y), number)
    return None


def _step(problem: Pursuit, old: _Point, reach: float, balance: float) -> tuple[_Point, float]:
    y = old.y + reach / balance * (problem.b - old.fitted)
    if cut := reach / balance * problem.noise:
        y *= 1 - cut / max(length(y), cut)
    correlations = problem.A.adjoint(y)
    trial, x = _GROWTH * reach, np.empty_like(old.x)
    while True:
        pull = old.correlations - correlations
        pull *= trial / reach
        pull -= correlations
        shrink(old.x, pull, trial * balance, 1.0, out=x)
        fitted = problem.A.apply(x)
        moved, gained = energy(x - old.x), energy(fitted - old.fitted)
        if not trial**2 * gained > moved > 0:
            return _Point(x, fitted, y, correlations), trial if gained else reach
        trial = _BACKING_OFF * math.sqrt(moved / gained)


def _stretched(problem: Pursuit, point: _Point, nit: int) -> State:
    """The state at the least feasible multiple of x, if there is one, and else at x."""
    b, scale = problem.b, 1.0
    if problem.noise and (fitted_energy := energy(point.fitted)):
        nearest = inner(point.fitted, b) / fitted_energy
        if (room := problem.noise**2 - energy(b - nearest * point.fitted)) > 0:
            scale = nearest - math.copysign(math.sqrt(room / fitted_energy), nearest)
    residual = b - scale * point.fitted
    return problem.state(scale * point.x, residual, point.y, point.correlations, nit)


def _polished(problem: Pursuit, point: _Point, norm: float, nit: int) -> State | None:
    """The exact fit on the support of x with its best proof, unless that takes far over `nit`."""
    A, budget, least_gain = problem.A, 3 * nit, _HOPELESS_COSINE * norm

    def fit(x: Array) -> tuple[Array, Array]:
        support, enough = x != 0, NEGLIGIBLE * problem.size / 2
        residual = problem.b - A.apply(x)
        x = x + _least_squares(
            A.apply, lambda r: support * A.adjoint(r), residual, enough, least_gain, budget
        )
        return x, problem.b - A.apply(x)

    x, residual = fit(point.x)
    if problem.violation(residual) <= problem.tol:
        x, residual = fit(x * problem.matter(norm * abs(x), residual))
    if problem.violation(residual) > problem.tol:
        return None

    y, correlations, held = point.y, point.correlations, x != 0

    def on_held(v: Array) -> Array:
        return held * A.adjoint(v)

    for _ in range(_DUAL_CORRECTIONS):
        held |= abs(correlations) > 1 - problem.tol
        wanted = np.where(x != 0, np.sign(x), _INSIDE * np.sign(correlations))
        error, enough = held * (wanted - correlations), max(problem.tol / 2, NEGLIGIBLE)
        y = y + _least_squares(on_held, A.apply, error, enough, least_gain, budget)
        correlations = A.adjoint(y)
        if abs(correlations).max() <= 1 + enough:
            break
    return problem.state(x, residual, y, correlations, nit)


def _refutation(problem: Pursuit, norm: float) -> Stop | None:
    A, b = problem.A, problem.b
    x = _least_squares(A.apply, A.adjoint, b, problem.noise, NEGLIGIBLE * norm, _DOUBT_STEPS)
    return problem.refutation(b - A.apply(x), norm)


def _least_squares(
    apply: Callable[[Array], Array],
    adjoint: Callable[[Array], Array],
    residual: Array,
    enough: float,
    least_gain: float,
    steps: int,
) -> Array:
    """Conjugate gradients on ‖M z - residual‖, until it is `enough` or ‖Mᴴr‖ ≤ least_gain · ‖r‖.

    SciPy's LSQR ties those two tests to one tolerance, and cannot keep z real under a complex M.
    """
    direction = adjoint(residual)
    z, slope = np.zeros_like(direction), energy(direction)
    for _ in range(steps):
        left = energy(residual)
        if left <= enough**2 or slope <= least_gain**2 * left:
            break
        image = apply(direction)
        step = slope / energy(image)
        z += step * direction
        residual = residual - step * image
        gradient = adjoint(residual)
        slope, last_slope = energy(gradient), slope
        direction = gradient + slope / last_slope * direction
    return z
