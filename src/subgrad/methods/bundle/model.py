"""The cutting-plane model of a problem: it calls the oracles, keeps their cuts, and proposes.

Only oracles are costly. Known terms and known curved constraints are cut as often as it takes to
make a trial point worth a call. What little a point still breaks the curved constraints by is
charged to it, at prices above their multipliers: that is its merit.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.methods.bundle.accuracy import ORACLE_NOISE, Accuracy
from subgrad.methods.bundle.active_set import INEQUALITY
from subgrad.methods.bundle.problem import Cut, OracleProblem
from subgrad.methods.bundle.subproblem import InfeasibleError, Subproblem
from subgrad.methods.driver import State
from subgrad.vectors import length

# A trial is worth a call once the cheap parts can spoil no more than this share of its aim.
_SPOILT_SHARE = 0.2
_MOST_REFINEMENTS = 30
# No feasible point is looked for beyond this many times the size of x.
_OUT_OF_REACH = 1e12
# Prices far above the multipliers would forbid every step along a curved side, so they fall again.
_PRICE_DECAY = 0.5
# A point this near to the constraints, relatively, meets them.
_MET = 1e-10
# The metric learns from the change of subgradient since the centre, which shows curvature, mixed
# with this share of the change from the aggregate, which shows the kinks that the model holds.
_AGGREGATE_SHARE = 0.3

NewSubproblem: TypeAlias = Callable[[OracleProblem, Array, int], Subproblem]


class DisprovedError(Exception):
    """The answers of an oracle contradict what the cuts and bounds rest on. `args` says how."""

    state: State


class Point(NamedTuple):
    """A point that was evaluated.

    Attributes:
        cuts: One for each term, the oracles' first.
        values: Of the terms. `fun` is their sum and `slope` a subgradient of it.
        costly_slope: The oracles' part of `slope`.
        limits: One cut for each curved constraint, the known ones first.
        violation: The distance to the constraints, relative to the size of x.
    """

    x: Array
    cuts: list[Cut]
    values: list[float]
    fun: float
    slope: Array
    costly_slope: Array
    limits: list[Cut]
    violation: float


class Proposal(NamedTuple):
    """A `Solution` of the subproblem, in terms of merit.

    Attributes:
        heights: Of the terms' models at x.
        magnitudes: Of the numbers that those heights were made from.
        flaw: By how much the models miss the decrease that the dual solution promised.
    """

    x: Array
    subgradient: Array
    error: float
    decrease: float
    heights: list[float]
    magnitudes: list[float]
    flaw: float


def evaluate(problem: OracleProblem, x: Array, size: float = 0.0) -> Point:
    """Call everything once. `size` is the scale of x, in case x is near 0."""
    costly = [oracle(x) for oracle in problem.oracles]
    known = [term(x) for term in problem.known]
    limits = [constraint(x) for constraint in problem.curved]
    costly_slope = sum((cut.subgradient for cut in costly[1:]), costly[0].subgradient)
    slope = sum((cut.subgradient for cut in known), costly_slope)
    values = [cut.value for cut in costly + known]
    violation = max([problem.linear_violation(x), *map(_distance, limits)])
    if violation > 0:
        violation /= max(length(x), size, violation)
    violation = violation if violation > _MET else 0.0
    return Point(x, costly + known, values, sum(values), slope, costly_slope, limits, violation)


def first_point(problem: OracleProblem, new_subproblem: NewSubproblem) -> Point:
    """Evaluate the start, moved onto the linear constraints."""
    x = problem.project(problem.start) if problem.project else problem.start
    if problem.linear_violation(x) > 0:
        with contextlib.suppress(InfeasibleError):
            x = new_subproblem(problem, x, 0).solve(1.0).x
        if not problem.linear_violation(x) <= _MET * max(length(x), length(problem.start)):
            x = _any_feasible_point(problem)
    return evaluate(problem, x, length(problem.start))


def _any_feasible_point(problem: OracleProblem) -> Array:
    """Where the projection fails, a linear programme tells contradiction from ill-conditioning."""
    from scipy.optimize import linprog

    sides, planes = problem.inequalities or (None, None), problem.equalities or (None, None)
    bounds = np.column_stack([problem.lower, problem.upper])
    found = linprog(np.zeros(problem.size), *sides, *planes, bounds)
    if found.x is None:
        raise InfeasibleError
    return problem.clip(found.x)


class Model:
    """The `centre`, the `best` point by merit, and the `subproblem` about the centre."""

    def __init__(
        self, accuracy: Accuracy, new_subproblem: NewSubproblem, points: Sequence[Point]
    ) -> None:
        self.problem, self.accuracy = accuracy.problem, accuracy
        self.centre = self.best = centre = min(points, key=lambda point: point.fun)
        self.prices = np.zeros(len(centre.limits))
        self.subproblem = new_subproblem(self.problem, centre.x, len(centre.cuts))
        self.subproblem.rows.face.weights[self.add_cuts(centre)] = 1.0
        for point in points:
            if point is not centre:
                self.add_cuts(point)
        self.move_centre(centre)

    def evaluate(self, x: Array) -> Point:
        point = evaluate(self.problem, x, self.accuracy.extent)
        self._raise_prices(point.limits)
        self.best = min(point, self.best, self.centre, key=self.merit)
        return point

    def merit(self, point: Point) -> float:
        return point.fun + self._charge(point.limits) if point.limits else point.fun

    def cut_error(self, trial: Point) -> float:
        """How far below the centre's merit the cuts of the trial pass."""
        back = self.centre.x - trial.x
        limits = [cut._replace(value=cut.value + cut.subgradient @ back) for cut in trial.limits]
        return (
            self.merit(self.centre) - trial.fun - float(trial.slope @ back) - self._charge(limits)
        )

    def add_cuts(self, point: Point) -> list[int]:
        self._add_limits(point.x, point.limits)
        return [self.subproblem.add_cut(point.x, cut, k) for k, cut in enumerate(point.cuts)]

    def move_centre(self, point: Point) -> None:
        self.centre = point
        self.subproblem.move_centre(point.x, point.values)
        self.accuracy.move_to(point.x, point.fun, point.slope)
        if point.limits:
            self.prices *= _PRICE_DECAY
            self._raise_prices(point.limits)

    def learn(self, trial: Point, proposal: Proposal) -> None:
        """Adapt the metric to the step from the centre to the trial."""
        subproblem, centre, problem = self.subproblem, self.centre, self.problem
        aggregate = proposal.subgradient
        if problem.known or problem.curved or problem.inequalities or problem.equalities:
            of_oracles = (subproblem.kinds >= 0) & (subproblem.kinds < len(problem.oracles))
            aggregate = (subproblem.weights * of_oracles).dot(subproblem.normals)
        before = centre.costly_slope + _AGGREGATE_SHARE * (aggregate - centre.costly_slope)
        change = trial.costly_slope - before
        if problem.oracle_limits:  # Their curvature counts as it does in the Lagrangian.
            multipliers = self._multipliers()
            for k in range(len(problem.known_limits), len(problem.curved)):
                turn = trial.limits[k].subgradient - centre.limits[k].subgradient
                change = change + multipliers[k] * turn
        subproblem.learn(trial.x, change)

    def propose(self, t: float) -> Proposal:
        """Solve the subproblem, and cut the known parts until its solution can be trusted."""
        problem, subproblem, first = self.problem, self.subproblem, len(self.problem.oracles)
        for remaining in reversed(range(_MOST_REFINEMENTS)):
            solution = subproblem.solve(t)
            x, subgradient, error, decrease, _ = solution
            heights, magnitudes = subproblem.models_at(x)
            promised = sum(heights)
            flaw = abs(promised - self.centre.fun + decrease)
            if not (problem.known or problem.curved):
                break
            if self.centre.violation:
                self._check_within_reach()
            limits = [constraint(x) for constraint in problem.known_limits]
            self._raise_prices(limits)
            charge = self._charge(self.centre.limits)
            error, decrease = error + charge, decrease + charge
            if problem.project:
                heights, magnitudes = subproblem.models_at(x := problem.project(x))
            known = [term(x) for term in problem.known]
            reached = sum(heights[:first]) + sum(cut.value for cut in known)
            spoilt = reached - promised + (0.0 if problem.project else self._charge(limits))
            if not remaining or spoilt <= _SPOILT_SHARE * max(decrease, self.accuracy.allowed):
                break
            self._add_limits(solution.x, limits)
            for k, cut in enumerate(known, first):
                subproblem.add_cut(x, cut, k)
        return Proposal(x, subgradient, error, decrease, heights, magnitudes, flaw)

    def cancelled(self, proposal: Proposal) -> Proposal:
        """The same trial point, with the aggregate that says most about the centre."""
        subgradient, error = self.subproblem.cancel(self.accuracy.radius)
        error += self._charge(self.centre.limits)
        return proposal._replace(subgradient=subgradient, error=error)

    def check_convexity(self, trial: Point, proposal: Proposal) -> None:
        """Raise if the old cuts pass above the trial, or if either point's pass above the other."""
        centre, step = self.centre, trial.x - self.centre.x
        terms, known = len(self.problem.oracles), len(self.problem.known_limits)
        olds, news = (point.cuts[:terms] + point.limits[known:] for point in (centre, trial))
        heights, magnitudes = proposal.heights, proposal.magnitudes
        for k, (old, new) in enumerate(zip(olds, news, strict=True)):
            of_term = k < terms
            ahead = heights[k] if of_term else old.value + float(old.subgradient @ step)
            behind = new.value - float(new.subgradient @ step)
            if (overshoot := max(ahead - new.value, behind - old.value)) <= 0:
                continue
            slopes = abs(old.subgradient) + abs(new.subgradient)
            sizes = abs(old.value) + abs(new.value) + slopes @ (abs(centre.x) + abs(trial.x))
            if overshoot > ORACLE_NOISE * (sizes + (magnitudes[k] if of_term else 0.0)):
                raise DisprovedError(
                    f"The oracle is not convex: a cut passes {overshoot:.2g} above one of its "
                    "values, so nothing is proved. Look for a wrong subgradient with "
                    "sg.check_oracle, or pass convex=False to sg.oracle if the function is smooth."
                )

    def _check_within_reach(self) -> None:
        """Raise if the constraints' cuts add up to one that no point within reach can meet.

        Curved sets that miss each other give cuts that never quite contradict: they meet far away.
        """
        subproblem, problem = self.subproblem, self.problem
        weights = subproblem.weights * (subproblem.kinds < 0)
        excess = float(weights.dot(subproblem.rows.heights[: subproblem.size]))
        size = max(self.accuracy.extent, self.accuracy.first_step)
        reach = min(problem.radius + length(self.centre.x - problem.start), _OUT_OF_REACH * size)
        noise = _MET * size * float(abs(weights).dot(subproblem.rows.lengths[: subproblem.size]))
        if excess > 2 * reach * length(weights.dot(subproblem.normals)) + noise:
            raise InfeasibleError

    def _charge(self, limits: list[Cut]) -> float:
        return sum(float(self.prices[k]) * max(cut.value, 0.0) for k, cut in enumerate(limits))

    def _raise_prices(self, limits: list[Cut]) -> None:
        """Keep each price above its multiplier, and so high that `tol` bounds the violation."""
        if not self.prices.size:
            return
        accuracy, self.prices = self.accuracy, np.maximum(self.prices, 2 * self._multipliers())
        per_distance = accuracy.allowed / max(accuracy.tol, _MET) / accuracy.extent
        for k, cut in enumerate(limits):
            if cut.value > 0 and (steepness := length(cut.subgradient)):
                self.prices[k] = max(self.prices[k], per_distance / steepness)

    def _multipliers(self) -> Array:
        """Of the curved constraints."""
        sources = self.subproblem.rows.sources[: self.subproblem.size]
        curved = sources <= _source(0)
        weights = self.subproblem.weights[curved]
        return np.bincount(_source(sources[curved]), weights, self.prices.size)

    def _add_limits(self, x: Array, limits: list[Cut]) -> None:
        for k, cut in enumerate(limits):
            if cut.value > 0 or (k >= len(self.problem.known_limits) and cut.subgradient.any()):
                self.subproblem.add_cut(x, cut, INEQUALITY, _source(k))


def _source(number: Values) -> Values:
    """Curved constraints count down from -2, as linear ones count up from 0. Its own inverse."""
    return -2 - number


def _distance(limit: Cut) -> float:
    """From the point of a cut to where the cut is 0."""
    if limit.value <= 0:
        return 0.0
    if not (steepness := length(limit.subgradient)):
        raise InfeasibleError
    return limit.value / steepness
