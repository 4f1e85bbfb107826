"""What every solver of a kinked problem is asked for, and how it judges its own points."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.certificate import FEASIBLE, certify
from subgrad.linear.data import Point, Rows
from subgrad.linear.problem import Problem
from subgrad.threads import stop_if_cancelled

T = TypeVar("T")
U = TypeVar("U")
# A solver is a generator. After each step it yields a function that would give its current point,
# and in the end it returns its answer.
Steps: TypeAlias = Generator[Callable[[], Point], None, T]

# The certificate mends an equation that the duals miss by this part of their size, at no cost.
_MENDABLE = 1e-10
# The spread of y is ordinary up to this many times the range of its middle three fifths, which
# this many rows suffice to find.
_ORDINARY, _GLANCE = 10.0, 200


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
    """A relative gap of `accuracy` at one strength of the penalty.

    Unless it `is_final`, the point only guides a later solve, and need not have exact zeros.
    If it `is_wary`, rounding has foiled one attempt, and only the certificate's word counts.
    """

    strength: float
    accuracy: float
    effort: Effort
    is_final: bool = True
    is_wary: bool = False


def relay(function: Callable[[Callable[[], Point]], U], steps: Steps[T]) -> Generator[U, None, T]:
    """`map` for a generator, which keeps its answer."""
    while True:
        try:
            current = next(steps)
        except StopIteration as end:
            return end.value
        yield function(current)


def seen_as(convert: Callable[[Point], Point], steps: Steps[T]) -> Steps[T]:
    """Solve a smaller problem, with points that `convert` makes those of the whole."""
    return relay(lambda current: lambda: convert(current()), steps)


def answer_of(steps: Steps[T]) -> T:
    """Take all the steps."""
    while True:
        stop_if_cancelled()
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def as_point(coefs: Array, intercept: float, duals: Array) -> Point:
    """One model, with a dual for each row."""
    return Point(coefs[None], np.full((1, 1), intercept), None, duals[None, None])


def ordinary_share(rows: Rows) -> float:
    """About the part of y's spread that is not due to gross outliers.

    Outliers swell the objective but have no say in the solution. Tolerances shrink by this part,
    so that the fit to the other rows is as exact as it would be without them.
    """
    some = np.sort(rows.y[:: rows.shape[0] // _GLANCE + 1])
    usual = _ORDINARY * (some[-1 - some.size // 5] - some[some.size // 5])
    return usual / rows.y_spread if 0 < usual < rows.y_spread else 1.0


def seeming_gap(problem: Problem, goal: Goal, point: Point) -> float:
    """About the gap that `certify` would prove, without its corrections to the duals."""
    rows, loss, strength = problem.data, problem.loss, goal.strength
    if goal.is_wary:
        return certify(problem, point, np.array([strength])).gaps[0]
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
    gap = terms.gaps[0] + loss.mean_gaps(fit, fit.duals, terms.scales, rows.y, rows.weights)[0]
    imbalance = abs(gradient.intercept_slopes[0])
    if imbalance > _MENDABLE * gradient.dual_norm:
        gap += objective * imbalance / gradient.dual_norm / 1e-3
    return min(gap, objective)
