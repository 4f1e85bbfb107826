"""Compiled loops over the terms of a `Dual`.

`lines` are the rows x of a design as they are stored, and `offsets` centre them, or are empty.
"""

import math
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline, lean_kernel
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip, soft_threshold

# A row's term is the max over lower <= dual <= upper of
#     dual · (target - score) - tube · |dual| - smoothing · dual² / 2.
# The residual is target - score - smoothing · dual, and falls by `response` for each unit of the
# dual. `lean` is (x - offsets) · compliance · offsets. Side by side, they are a cache line's worth.
_FIELDS = "target", "lower", "upper", "smoothing", "response", "lean", "dual", "residual"
TERM = np.dtype([(name, np.float64) for name in _FIELDS], align=True)

# A row is left out while its slope holds its dual at an end by this many mean slopes.
_SETTLED = 6.0
# Rows are shuffled in runs of neighbours, which share cache lines, while there are enough runs.
_LONGEST_RUN, _LEAST_RUNS = 8, 500
# A squared slope stands out at this many times the mean. A few such lag behind the others if they
# have this part of the total.
_OUTSTANDING, _CONCENTRATED = 10.0, 0.25
_UNWEIGHTED = np.ones(1)


@inline
def _piece(term: Any, tube: float) -> tuple[float, float, float]:
    """A term's slope in its dual, and the ends of the range in which it is smooth."""
    if tube == 0:
        return term.residual, term.lower, term.upper
    if (term.dual if term.dual != 0 else term.residual) > 0:
        return term.residual - tube, 0.0, term.upper
    return term.residual + tube, term.lower, 0.0


@inline
def _inner_slope(term: Any, tube: float) -> float:
    """The size of the slope if the dual is between its ends, or else 0."""
    slope, lower, upper = _piece(term, tube)
    return abs(slope) * ((lower < term.dual) & (term.dual < upper))


@inline
def _visit(term: Any, tube: float, score: float) -> float:
    """Write a term's residual, and return its share of the gap."""
    dual, smoothing, error = term.dual, term.smoothing, term.target - score
    term.residual = error - smoothing * dual
    best = (term.upper if error > 0 else term.lower) if abs(error) > tube else 0.0
    if smoothing > 0:
        best = clip(soft_threshold(error, tube) / smoothing, term.lower, term.upper)
    way = best - dual
    return way * (term.residual - smoothing * way / 2) - tube * (abs(best) - abs(dual))


@inline
def _stored_intercept(model: Array, offsets: Array) -> float:
    shift = 0.0
    for j in range(offsets.size):
        shift += offsets[j] * model[j]
    return model[-1] - shift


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
def drop_settled(terms: Array, tube: float, rows: Array) -> tuple[int, int]:
    """Move the unsettled rows to the front. Returns their count, and that of those inside."""
    total, inside, left = 0.0, 0, 0
    for i in rows:
        size = _inner_slope(terms[i], tube)
        total, inside = total + size, inside + (size > 0)
    margin = _SETTLED * total / inside if inside else math.inf
    for i in rows:
        slope, lower, upper = _piece(terms[i], tube)
        rows[left] = i
        left += (terms[i].dual != (upper if slope > 0 else lower)) | (abs(slope) <= margin)
    return left, inside


@lean_kernel
def find_laggards(terms: Array, tube: float, rows: Array, out: Array) -> int:
    """Write the few rows whose slopes dwarf the others', and return their count, or 0."""
    total, theirs, count = 0.0, 0.0, 0
    for i in rows:
        total += _inner_slope(terms[i], tube) ** 2
    for i in rows:
        square = _inner_slope(terms[i], tube) ** 2
        if square * rows.size > _OUTSTANDING * total:
            out[count], theirs, count = i, theirs + square, count + 1
    return count if theirs > _CONCENTRATED * total else 0


@lean_kernel
def shuffle(rows: Array, seed: Array) -> None:
    """Shuffle ascending rows in runs."""
    run = min(rows.size // _LEAST_RUNS + 1, _LONGEST_RUN)
    for last in range(rows.size // run - 1, 0, -1):
        seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed[0] >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        for i in range(run):
            here, there = last * run + i, np.int64(other) * run + i
            rows[here], rows[there] = rows[there], rows[here]


@lean_kernel
def measure(
    lines: Any,
    offsets: Array,
    terms: Array,
    tube: float,
    rows: Array,
    model: Array,
    start: int,
    stop: int,
) -> float:
    """Write the residuals of some rows, and return their gap."""
    gap, intercept = 0.0, _stored_intercept(model, offsets)
    for i in rows[start:stop]:
        gap += _visit(terms[i], tube, lines.dot(i, _UNWEIGHTED, model[:-1]) + intercept)
    return gap


@lean_kernel
def sweep(
    lines: Any,
    offsets: Array,
    terms: Array,
    tube: float,
    rows: Array,
    model: Array,
    compliance: Array,
    length: float,
) -> float:
    """Move one dual at a time (Hsieh et al., 2008). Returns the gaps seen before the moves.

    `compliance` may have one entry for all the coefficients. What the moves do to those through
    the offsets would be dense, so it waits for the end, and is allowed for until then.
    """
    coefs, weights, intercept = model[:-1], compliance[:-1], _stored_intercept(model, offsets)
    gap, moved, give = 0.0, 0.0, compliance[-1]
    for j in range(offsets.size):
        give -= weights[j if weights.size > 1 else 0] * offsets[j] ** 2
    for i in rows:
        term = terms[i]
        score = lines.dot(i, _UNWEIGHTED, coefs) + intercept - term.lean * moved
        share = _visit(term, tube, score)
        if share > 0:
            step = length / term.response
            aim = soft_threshold(term.dual + step * term.residual, step * tube)
            dual = clip(aim, term.lower, term.upper)
            change, term.dual = dual - term.dual, dual
            lines.add(i, change, weights, coefs)
            intercept += change * (give - term.lean)
            gap, moved = gap + share, moved + change
    for j in range(offsets.size):
        coefs[j] -= moved * weights[j if weights.size > 1 else 0] * offsets[j]
    model[-1] += moved * compliance[-1]
    return gap


@lean_kernel
def combine(lines: Any, offsets: Array, rows: Array, amounts: Array, total: Array) -> None:
    """Turn a `total` of zeros into Σ amount · (x - offsets, 1) over some rows."""
    for k in range(rows.size):
        if amounts[k] != 0:
            lines.add(rows[k], amounts[k], _UNWEIGHTED, total[:-1])
            total[-1] += amounts[k]
    for j in range(offsets.size):
        total[j] -= total[-1] * offsets[j]


@lean_kernel
def conjugate(
    terms: Array, tube: float, rows: Array, table: Array, earlier: float
) -> tuple[float, float, float]:
    """Turn the direction of the duals that can move, by the rule of Polak and Ribière.

    `table` keeps the direction, the slopes and the steepest ascent. Returns the slope along that
    ascent, which was `earlier`, the slope along the direction, and the smoothing's curvature.
    """
    direction, slopes, steepest = table[0], table[1], table[2]
    progress = turn = along = 0.0
    for k in range(rows.size):
        term = terms[rows[k]]
        slope, lower, upper = _piece(term, tube)
        can_move = term.dual != (upper if slope > 0 else lower)
        steepest[k] = slope / term.response * can_move
        direction[k] *= can_move
        progress, along = progress + steepest[k] * slope, along + direction[k] * slope
        turn, slopes[k] = turn + steepest[k] * (slope - slopes[k]), slope
    kept = turn / earlier if turn > 0 and progress + turn / earlier * along > 0 else 0.0
    curvature = 0.0
    for k in range(rows.size):
        direction[k] = steepest[k] + kept * direction[k]
        curvature += terms[rows[k]].smoothing * direction[k] ** 2
    return progress, progress + kept * along, curvature


@lean_kernel
def try_step(
    terms: Array, tube: float, rows: Array, direction: Array, step: float, moved: Array, cut: Array
) -> tuple[float, int]:
    """Write the duals after a step, and what their ends `cut` off it.

    Returns the gain if the model stood still, and how many duals met an end.
    """
    gain, stopped = 0.0, 0
    for k in range(rows.size):
        term = terms[rows[k]]
        slope, lower, upper = _piece(term, tube)
        aim = term.dual + step * direction[k]
        moved[k] = clip(aim, lower, upper)
        change, cut[k] = moved[k] - term.dual, moved[k] - aim if moved[k] != aim else 0.0
        gain += change * (slope - term.smoothing * change / 2)
        stopped += cut[k] != 0
    return gain, stopped
