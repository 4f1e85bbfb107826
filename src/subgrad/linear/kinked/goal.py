"""What every solver of a kinked problem is asked for, and how it judges its own points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.certificate import FEASIBLE
from subgrad.linear.data import Point, Rows
from subgrad.linear.problem import Problem

# The certificate mends an equation that the duals miss by this part of their size, at no cost.
_MENDABLE = 1e-10


@dataclass
class Effort:
    """The steps taken for one strength, by all the solvers together."""

    limit: int
    steps: int = 0

    @property
    def is_spent(self) -> bool:
        """Whether to stop with what there is."""
        return self.steps >= self.limit


class Goal(NamedTuple):
    """A relative gap of `accuracy` at one strength of the penalty."""

    strength: float
    accuracy: float
    effort: Effort


def as_point(coefs: Array, intercept: float, duals: Array) -> Point:
    """One model, with a dual for each row."""
    return Point(coefs[None], np.full((1, 1), intercept), None, duals[None, None])


def seeming_gap(problem: Problem, strength: float, point: Point) -> float:
    """About the gap that `certify` would prove, without its corrections to the duals."""
    rows, loss = problem.data, problem.loss
    assert isinstance(rows, Rows)
    fit, gradient = rows.fit(loss, point), problem.gradient(point)
    barely = problem.barely_penalised(strength)
    allowances = rows.spreads * (
        FEASIBLE if barely is None else np.where(barely, _MENDABLE, FEASIBLE)
    )
    terms = problem.penalty.terms(
        np.array([strength]),
        point.coefs,
        gradient.slopes[None],
        np.array([gradient.dual_norm]),
        allowances,
    )
    objective = gradient.loss + terms.values[0]
    gap = (
        terms.gaps[0] + loss.gap(fit.scores, terms.scales[0] * fit.duals, rows.y)[0] @ rows.weights
    )
    imbalance = abs(gradient.intercept_slopes[0])
    if imbalance > _MENDABLE * gradient.dual_norm:
        gap += objective * imbalance / gradient.dual_norm / 1e-3
    return min(gap, objective)
