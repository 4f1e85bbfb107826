"""Minimise ‖A x - b‖² / 2 + weight · ‖x‖₁, from products with A and Aᴴ alone.

The method is Chambolle and Pock's (2011), over-relaxed, with the longest steps that it allows:

    x⁺ = soft threshold of x - τ Aᴴy
    y⁺ = (y + σ (A (2 x⁺ - x) - b)) / (1 + σ),   where σ τ ‖A‖² = 1

If A has orthonormal rows, as a Fourier mask does, this is Douglas-Rachford splitting.
"""

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.general import RELAXATION
from subgrad.inverse.misfit import Misfit
from subgrad.inverse.pacing import rebalance, rounds
from subgrad.inverse.precision import cast, fits_single, needs_proof, outgrows_single
from subgrad.inverse.variation import square
from subgrad.methods.driver import Settings, State, States
from subgrad.vectors import energy

# The gap is looked at this often. A change of τ takes twice as long to tell, so it goes half way.
_ROUND, _PACE = 5, 0.5
# The first threshold, as a share of the typical entry.
_FIRST_THRESHOLD = 0.1
# A larger τ makes y feasible sooner, and a smaller one fits x to the data sooner.
_MISMATCH_WORTH = 3.0
# A few times the gap at which single precision stalls.
_SINGLE_GAP = 1e-3


def sparse_least_squares(
    misfit: Misfit, weight: float, settings: Settings, start: Array | None
) -> States:
    """States whose `dual` is a y with ‖Aᴴy‖∞ ≤ weight."""
    norm = misfit.operator.norm_bound
    x = misfit.back_projection()
    yield _certify(misfit, weight, _Point(0 * x, -misfit.target, -misfit.target, -(norm**2) * x), 0)

    single = fits_single(x, weight, norm)
    step = _FIRST_THRESHOLD * (math.sqrt(energy(x) / x.size) or 1.0) / weight
    x = cast(x if start is None else start, single)
    residual = misfit.apply(x) - cast(misfit.target, single)
    if start is None:
        point = _Point(x, residual, 0 * residual, 0 * x)
    else:
        point = _Point(x, residual, residual.copy(), misfit.adjoint(residual))
    for number, (steps, nit) in enumerate(rounds(_ROUND, settings)):
        new = _advance(misfit, weight, point, step, steps)
        state = _certify(misfit, weight, new, nit)
        if not single:
            yield state
        elif outgrows_single(state, _SINGLE_GAP):
            single, point = False, _in_double(misfit, new)
            yield (state := _certify(misfit, weight, point, nit))
            point = point._replace(x=point.x.copy())
        elif needs_proof(state, settings, number):
            yield _certify(misfit, weight, _in_double(misfit, new), nit)
        # This part of the gap is quadratic in the error and the rest is linear, hence the root.
        mismatch = energy(new.residual - new.y) / 2
        worth = _MISMATCH_WORTH * math.sqrt(mismatch) * math.sqrt(state.fun)
        step *= rebalance(state.fun - state.lower_bound - mismatch, worth, number / 2) ** _PACE
    return None


class _Point(NamedTuple):
    """x with A x - b, and y with Aᴴy. Relaxing all four together saves a pair of products."""

    x: Array
    residual: Array
    y: Array
    pull: Array


def _advance(misfit: Misfit, weight: float, point: _Point, step: float, steps: int) -> _Point:
    """Move `point` in place. The last step is returned before relaxing, with its zeros."""
    dual_step = float(1 / (step * misfit.operator.norm_bound**2))
    b, number = misfit.target.astype(point.y.dtype), point.x.real.dtype.type
    x = np.empty_like(point.x)
    for _ in range(steps):
        shrink(point.x.ravel(), point.pull.ravel(), number(step), number(weight), x.ravel())
        residual = misfit.apply(x) - b
        y = (point.y + dual_step * (2 * residual - point.residual)) / (1 + dual_step)
        after = _Point(x, residual, y, misfit.adjoint(y))
        for old, new in zip(point, after, strict=True):
            _relax(old.ravel().view(number), new.ravel().view(number), number(RELAXATION))
    return after


def _in_double(misfit: Misfit, point: _Point) -> _Point:
    x, y = cast(point.x, single=False), cast(point.y, single=False)
    return _Point(x, misfit.apply(x) - misfit.target, y, misfit.adjoint(y))


def _certify(misfit: Misfit, weight: float, point: _Point, nit: int) -> State:
    fun = energy(point.residual) / 2 + weight * abs(point.x).sum()
    scale, bound = misfit.best_multiple(point.y, weight / max(abs(point.pull).max(), weight))
    return State(point.x, fun, bound, scale * point.y, misfit.rounding, nit=nit)


@kernel
def shrink(x: Array, pull: Array, step: float, weight: float, out: Array) -> None:
    """out = x - step · pull, with each modulus lowered by step · weight or to zero."""
    threshold = step * weight
    for i in range(len(x)):
        value = x[i] - step * pull[i]
        size = max(np.sqrt(square(value)), threshold)
        out[i] = value * ((size - threshold) / size)


@kernel
def _relax(old: Array, new: Array, factor: float) -> None:
    for i in range(len(old)):
        old[i] += factor * (new[i] - old[i])
