"""Proofs about a model: a lower bound, that nothing is feasible, or that there is no minimum.

For any y, the Lagrangian ⟨cost, z⟩ + constant + ⟨y, K z + offset⟩ - Σ h*(y) lies below the
objective. If Kᵀy + cost = 0 it does not depend on z, and so bounds the optimum. A method's y
misses that equation by a little, and is moved onto it without leaving the domain of h*.
"""

from __future__ import annotations

from math import inf

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.general import domains
from subgrad.general.iterative import conjugate_gradients
from subgrad.general.metric import Metric
from subgrad.general.model import Model
from subgrad.general.systems import System
from subgrad.vectors import ROUNDING, inner, length

# The equation holds to rounding once it misses by this share of the terms that were summed.
_BALANCED = 16 * EPS
# Each round of the repair factorises; the error from curved boundaries squares in each.
_ROUNDS, _REFINEMENTS = 10, 4
# Entries with no room get this share of the most, which keeps the system regular.
_LEAST_ROOM = 1e-11
# Conjugate gradients need more, and what then leaves the domain is scaled back.
_LENIENT_ROOM = 0.03
# Past this many flops, about a minute, a repair uses conjugate gradients.
_DEAREST_FACTORISATION = 2e12
_CG_ACCURACY, _CG_STEPS = 1e-6, 150
# A ray may miss its equations by this share. It must gain a thousand times more than that.
_RAY_ERROR, _RAY_GAIN = 1e-10, 1e-7
# A repair is tried on a ray that rules out all points up to this many times the likely size.
_PROMISING = 1e3


def lagrangian(model: Model, z: Array, y: Array, argument: Array | None = None) -> float:
    """`argument` is that of z, if it is at hand."""
    argument = model.argument(z) if argument is None else argument
    conjugates = sum(p.dual.value(y[p.rows], ROUNDING * np.abs(y[p.rows])) for p in model.pieces)
    return inner(model.cost, z) + model.constant + inner(y, argument) - conjugates


def doubt(model: Model, z: Array, y: Array) -> float:
    """How far rounding can lift the Lagrangian of a balanced y. It grows with a runaway z."""
    terms = np.abs(model.cost) @ np.abs(z) + np.abs(y) @ np.abs(model.argument(z))
    return _BALANCED * float(terms + abs(model.constant))


def imbalance(model: Model, y: Array, least_size: float) -> tuple[Array, float]:
    """Kᵀy + cost, and the size of the terms in it."""
    matrix = model.matrix
    sizes = np.sqrt(matrix.column_squares(y * y) * matrix.column_counts) + np.abs(model.cost)
    return matrix.adjoint(y) + model.cost, max(float(sizes.max()), least_size)


def retract(model: Model, y: Array) -> Array:
    return np.concatenate([domains.retract(p.domain, y[p.rows]) for p in model.pieces])


def lower_bound(
    model: Model, z: Array, y: Array, factorise: bool, least_size: float = 0.0
) -> tuple[float, Array]:
    """A proved bound from a dual point near y, and that point; -inf and y if none is found.

    Rounding is reckoned on terms of `least_size`, at the least.
    """
    best, scalable, missed_before = (-inf, y), not model.cost.any(), inf
    factorise = factorise and model.direct.cost <= _DEAREST_FACTORISATION
    for _ in range(_ROUNDS + 1):
        y = retract(model, y)
        miss, size = imbalance(model, y, least_size)
        missed = float(np.abs(miss).max())
        if missed <= _BALANCED * size:
            return max(best, (lagrangian(model, z, y), y), key=lambda pair: pair[0])
        if not missed < missed_before / 2 or (best[0] > -inf and not factorise):
            break
        missed_before = missed
        metric = _room(model, y, lenient=scalable and not factorise)
        try:
            system = _system(model, metric, factorise)
        except np.linalg.LinAlgError:
            break
        for _ in range(_REFINEMENTS):
            y = y + system.correction(miss)[2]
            miss, size = imbalance(model, y, least_size)
            previous, missed = missed, float(np.abs(miss).max())
            if missed <= _BALANCED * size / 2 or not missed < previous / 2:
                break
        if scalable and missed <= _BALANCED * size:
            # Without a cost, every multiple of y is balanced too.
            excess = max(domains.gauge(p.domain, y[p.rows]) for p in model.pieces)
            if excess < inf and (bound := lagrangian(model, z, y / excess)) > best[0]:
                best = bound, y / excess
    return best


def _room(model: Model, y: Array, lenient: bool) -> Metric:
    """The metric of a repair. A `lenient` one is easier to solve with, and leaves more to scale."""
    scale = model.row_scale
    reach = float(np.abs(y / scale).max()) or model.dual_size
    parts = [
        (p.rows, domains.freedom(p.domain, y[p.rows], scale[p.rows], reach)) for p in model.pieces
    ]
    metric, least = Metric.joined(parts, y.size), np.full(y.size, _LEAST_ROOM)
    if lenient:
        # Scaling cannot take back a step out of a cone, however small.
        for piece in model.pieces:
            least[piece.rows] = _LENIENT_ROOM * domains.surrounds_zero(piece.domain)
    return metric._replace(weights=metric.weights + least * reach * scale**2)


def _system(model: Model, metric: Metric, factorise: bool) -> System:
    if factorise:
        return model.direct.factor(metric)
    return conjugate_gradients(model, metric, _CG_ACCURACY, _CG_STEPS)


def proves_infeasible(constraints: Model, ray: Array, factorise: bool = True) -> bool:
    """Whether a y near `ray` bounds a model whose objective is 0 from below by more than 0."""
    peak = np.abs(ray / constraints.row_scale).max()
    if not 0 < peak < inf:
        return False
    y, zero = retract(constraints, ray / peak), np.zeros(constraints.cost.size)
    gain = lagrangian(constraints, zero, y, constraints.offset)
    terms = np.abs(y) @ np.abs(constraints.offset)
    terms += abs(gain - inner(y, constraints.offset))
    if not gain > _RAY_GAIN * terms:
        return False
    if gain < _PROMISING * constraints.primal_size * length(constraints.matrix.adjoint(y)):
        return False
    return lower_bound(constraints, zero, y, factorise, least_size=1.0)[0] > gain / 2


def descends_for_ever(model: Model, ray: Array) -> bool:
    """Whether the objective falls without limit along `ray`, from any feasible point."""
    peak = np.abs(ray).max()
    if not 0 < peak < inf:
        return False
    ray = ray / peak
    direction, slack = model.matrix.apply(ray), _RAY_ERROR / model.row_scale
    slopes = [inner(model.cost, ray)]
    for piece in model.pieces:
        slopes.append(domains.recession(piece.domain, direction[piece.rows], slack[piece.rows]))
        if slopes[-1] == inf:
            return False
    floor = _RAY_GAIN * sum(map(abs, slopes)) + _RAY_ERROR * model.dual_size * direction.size**0.5
    return sum(slopes) < -floor
