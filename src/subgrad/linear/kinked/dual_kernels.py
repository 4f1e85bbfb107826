"""Compiled loops over the kinks of a `Dual`. `lines` are the rows of a design."""

import math
from typing import Any, NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline, lean_kernel
from subgrad.maths.elastic_box import ElasticBox

# A kink is left out while its residual holds it at an end by this many mean residuals.
_SETTLED = 6.0
# Rows are shuffled in runs of neighbours, which share cache lines, while there are enough runs.
_LONGEST_RUN, _LEAST_RUNS = 8, 500
_UNWEIGHTED = np.ones(1)


class Terms(NamedTuple):
    """Each kink is the max over lower <= u <= upper of u · (target - score) - smoothing · u² / 2.

    The score is that of the row in `places`. The residual is the slope in u, and falls by
    `responses` for each unit of u.
    """

    places: Array
    targets: Array
    lower: Array
    upper: Array
    smoothing: Array
    responses: Array


@lean_kernel
def squares(lines: Any, weights: Array, out: Array, start: int, stop: int) -> None:
    """Write each row's Σ weights · x²."""
    for i in range(start, stop):
        out[i] = lines.square(i, weights)


@lean_kernel
def shrink(box: ElasticBox, model: Array, held: Array) -> None:
    """Split each coefficient plus `held` afresh, into its prox and the rest."""
    for j in range(held.size):
        whole = model[j] + held[j]
        model[j] = box.at(j).argmin(whole, 1.0)
        held[j] = whole - model[j]


@lean_kernel
def drop_settled(
    terms: Terms, order: Array, duals: Array, residuals: Array, seed: Array
) -> tuple[int, int]:
    """Shuffle the unsettled kinks to the front. Returns their count, and that of those inside."""
    total, inside, left = 0.0, 0, 0
    for k in order:
        is_inside = (terms.lower[k] < duals[k]) & (duals[k] < terms.upper[k])
        total, inside = total + abs(residuals[k]) * is_inside, inside + is_inside
    margin = _SETTLED * total / inside if inside else math.inf
    for k in order:
        end = terms.upper[k] if residuals[k] > 0 else terms.lower[k]
        order[left] = k
        left += (duals[k] != end) | (abs(residuals[k]) <= margin)
    run = min(left // _LEAST_RUNS + 1, _LONGEST_RUN)
    for last in range(left // run - 1, 0, -1):
        seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed[0] >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        for i in range(run):
            here, there = last * run + i, np.int64(other) * run + i
            order[here], order[there] = order[there], order[here]
    return left, inside


@inline
def _visit(lines: Any, terms: Terms, k: int, dual: float, model: Array) -> tuple[float, float]:
    """A kink's residual, and its share of the gap."""
    score, smoothing = lines.dot(terms.places[k], _UNWEIGHTED, model[:-1]), terms.smoothing[k]
    residual = terms.targets[k] - model[-1] - score - smoothing * dual
    way = (terms.upper[k] if residual > 0 else terms.lower[k]) - dual
    if smoothing > 0 and abs(residual) < smoothing * abs(way):
        way = residual / smoothing
    return residual, way * (residual - smoothing * way / 2)


@lean_kernel
def measure(
    lines: Any,
    terms: Terms,
    kinks: Array,
    duals: Array,
    residuals: Array,
    model: Array,
    start: int,
    stop: int,
) -> float:
    """Write the residuals of some kinks, and return their gap."""
    gap = 0.0
    for k in kinks[start:stop]:
        residuals[k], share = _visit(lines, terms, k, duals[k], model)
        gap += share
    return gap


@lean_kernel
def sweep(
    lines: Any,
    terms: Terms,
    kinks: Array,
    duals: Array,
    residuals: Array,
    model: Array,
    compliance: Array,
    length: float,
) -> float:
    """Move one dual at a time (Hsieh et al., 2008). Returns the gaps seen before the moves."""
    gap, coefs, is_even = 0.0, model[:-1], True
    for j in range(coefs.size):
        is_even &= compliance[j] == compliance[0]
    weights = compliance[: 1 if is_even else coefs.size]
    for k in kinks:
        dual = duals[k]
        residuals[k], share = _visit(lines, terms, k, dual, model)
        if share > 0:
            aim = dual + length * residuals[k] / terms.responses[k]
            duals[k] = min(max(aim, terms.lower[k]), terms.upper[k])
            lines.add(terms.places[k], duals[k] - dual, weights, coefs)
            model[-1] += (duals[k] - dual) * compliance[-1]
            gap += share
    return gap


@lean_kernel
def combine(lines: Any, rows: Array, amounts: Array, total: Array) -> None:
    """total += Σ amount · (x, 1) over some rows x."""
    for i in range(rows.size):
        if amounts[i] != 0:
            lines.add(rows[i], amounts[i], _UNWEIGHTED, total[:-1])
            total[-1] += amounts[i]
