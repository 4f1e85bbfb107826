"""Telling when a logistic loss has no minimiser: unpenalised columns separate some rows.

Then there is a direction that widens some margins and narrows none. Newton's steps tend to it,
each widening those margins by about 1, whereas near a minimiser they shrink to nothing.
"""

from enum import Enum, auto

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.losses import Loss
from subgrad.linear.problem import Problem

# Sums of squared changes in the margins: what counts as widening them, and the narrowing that
# may go with it in a direction that is suspect, or that recedes to rounding.
_WIDENING, _SUSPECT, _ROUNDING = 0.25, 1e-2, 1e-16


class Trend(Enum):
    """Where Newton's method is heading."""

    SETTLING = auto()
    DRIFTING = auto()
    RECEDING = auto()


def may_recede(problem: Problem, strength: float) -> bool:
    """Whether a minimiser is in doubt."""
    return problem.loss.can_recede and (strength == 0 or problem.penalty.has_free)


def trend(problem: Problem, strength: float, before: Point, after: Point) -> Trend:
    """Judge the step from `before` to `after`, and the direction of `after` itself."""
    penalty = problem.penalty
    if not may_recede(problem, strength):
        return Trend.SETTLING
    coefs = np.concatenate([after.coefs - before.coefs, after.coefs])
    intercepts = np.concatenate([after.intercepts - before.intercepts, after.intercepts])
    endless = np.isinf(np.where(coefs > 0, penalty.box.upper, penalty.box.lower))
    directions = Point(coefs * (endless & (penalty.is_free | (strength == 0))), intercepts)
    widened, narrowed = problem.data.total(_margin_changes, problem.loss, directions)
    if np.any((widened >= _WIDENING) & (narrowed <= _ROUNDING * widened)):
        return Trend.RECEDING
    drifts = widened[0] >= _WIDENING and narrowed[0] <= _SUSPECT * widened[0]
    return Trend.DRIFTING if drifts else Trend.SETTLING


def _margin_changes(rows: Rows, loss: Loss, directions: Point) -> tuple[Array, Array]:
    changes = loss.margins(rows.scores(directions), rows.y) * (rows.weights > 0)
    widened, narrowed = np.maximum(changes, 0.0), np.minimum(changes, 0.0)
    return (widened**2).sum(axis=(1, 2)), (narrowed**2).sum(axis=(1, 2))
