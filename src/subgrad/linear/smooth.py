"""The engine for smooth losses: solve on a working set, then check against all of X.

A pass over X costs the same for one point as for several, so each round solves a few strengths
of a path and certifies them together. Those that fall short go again, with the columns that
they lacked. A strength far below the last is reached through loosely solved ones in between.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.certificate import Certificate, certify
from subgrad.linear.data import Point
from subgrad.linear.iterate import Iterate
from subgrad.linear.least_squares import LeastSquares
from subgrad.linear.newton import ProximalNewton
from subgrad.linear.problem import Problem
from subgrad.linear.subproblem import Solved
from subgrad.linear.working_set import WorkingSet
from subgrad.result import Status, proves_optimal

# A round starts this many strengths at most, and with a working set none below this part of the
# last: further ahead, the forecast of which columns will enter is poor.
_BATCH, _BATCH_IF_WHOLE, _LOOKAHEAD = 8, 100, 0.6
# The vectors of a round may hold this many numbers, or this part of X if that is more.
_BATCH_ENTRIES, _BATCH_SHARE = 800_000, 1 / 16
# Lead-in strengths fall by this factor.
_LEAD_IN = 0.15
# After a fall by more than this factor the working set is far from complete, and is solved to
# this accuracy only, until a round adds less than this part to it.
_JUMP, _LOOSE, _MOSTLY_COMPLETE = 0.75, 0.15, 0.25
# The subproblem aims this far inside the tolerance, and this much further after each miss.
_MARGIN, _TIGHTENING = 0.3, 0.03
# Rounds in a row that gain nothing before a strength is given up.
_PATIENCE = 4
# Of objectives within this factor the later is kept, as its gap is likely the smaller.
_TIE = 1 + 1e-12


@dataclass(eq=False)
class _Attempt:
    """The work so far on one strength; `place` is None for a lead-in."""

    place: int | None
    strength: float
    accuracy: float
    jumped: bool = False
    solved: Solved | None = None
    steps: int = 0
    recedes: bool = False
    best: Iterate | None = None
    best_objective: float = math.inf
    best_gap: float = math.inf
    idle_rounds: int = 0

    @property
    def aim(self) -> float:
        """The accuracy to ask of the subproblem."""
        return max(self.accuracy, _LOOSE) if self.jumped else self.accuracy

    def report(self, certificate: Certificate, row: int, optimal: bool, max_steps: int) -> Iterate:
        """The best point so far, now that the latest has been certified."""
        assert self.place is not None
        if optimal:
            status: Status | None = "unbounded" if self.recedes else "optimal"
            return Iterate(self.place, certificate, row, self.steps, status)
        latest = Iterate(self.place, certificate, row, self.steps, None)
        if self.best is None or latest.objective <= self.best.objective * _TIE:
            self.best = latest
        status = self._judge(latest.objective, latest.gap, max_steps)
        return self.best._replace(steps=self.steps, status=status)

    def _judge(self, objective: float, gap: float, max_steps: int) -> Status | None:
        if self.recedes:
            return "unbounded"
        gained = gap < 0.9 * self.best_gap or objective < self.best_objective * (1 - 1e-13)
        self.idle_rounds = 0 if gained else self.idle_rounds + 1
        self.best_objective = min(objective, self.best_objective)
        self.best_gap = min(gap, self.best_gap)
        if self.steps >= max_steps:
            return "max_iter"
        return "stalled" if self.idle_rounds >= _PATIENCE else None


def iterate_smooth(
    problem: Problem, strengths: Array, start: Point, tol: float, max_steps: int
) -> Iterator[Iterate]:
    """Certified points for falling `strengths`, until each has a status."""
    subproblem = (LeastSquares if problem.loss.is_quadratic else ProximalNewton)(len(strengths))
    working_set = WorkingSet(problem, subproblem, start.coefs[0], strengths[-1])
    trail = [_first_point(problem, start, working_set)]
    working_set.anticipate(trail[0], strengths[0])
    unfinished: list[_Attempt] = []
    started = 0
    while unfinished or started < len(strengths):
        fresh = _next_attempts(problem, working_set, strengths, started, trail[-1].strength, tol)
        fresh = fresh if len(unfinished) < _batch_limit(problem, _BATCH) else []
        started += sum(attempt.place is not None for attempt in fresh)
        attempts, lacking = unfinished + fresh, [a.solved for a in unfinished if a.solved]
        grew = working_set.grow(lacking, trail, attempts[-1].strength)
        for attempt in unfinished:
            if attempt.jumped:
                attempt.jumped = grew > _MOSTLY_COMPLETE * working_set.size
            elif not grew:
                attempt.accuracy = max(attempt.accuracy * _TIGHTENING, 1e-16)

        points = _solve_round(working_set, unfinished, fresh, trail, max_steps)
        reached = [attempt.strength for attempt in attempts]
        certificate = certify(problem, points, np.array(reached))
        objectives, gaps = certificate.objectives, certificate.gaps
        optimal = proves_optimal(objectives, gaps, tol, certificate.rounding).tolist()
        retried, unfinished = len(unfinished), []
        for row, solved in enumerate(_certified_points(problem, certificate, reached)):
            attempt = attempts[row]
            attempt.solved = solved
            if solved.strength <= trail[-1].strength or row >= retried:
                while trail and trail[-1].strength <= solved.strength:
                    trail.pop()
                trail = [*trail[-_BATCH:], solved]
            if attempt.place is not None:
                iterate = attempt.report(certificate, row, optimal[row], max_steps)
                unfinished += [attempt] * (iterate.status is None)
                yield iterate


def _first_point(problem: Problem, start: Point, working_set: WorkingSet) -> Solved:
    """The start, at the strength where it would be about optimal."""
    coefs, intercepts = start.coefs[0], start.intercepts[0]
    if working_set.is_whole and not problem.loss.is_quadratic:
        return Solved(math.inf, coefs, intercepts, math.nan, coefs)  # Newton takes its own slopes
    gradient, strength = problem.gradient(start), math.inf
    if not working_set.is_whole:
        entries = problem.penalty.entry_strengths(gradient.slopes)
        strength = np.max(entries, where=entries < math.inf, initial=0.0)
    return Solved(strength, coefs, intercepts, gradient.loss, gradient.slopes)


def _batch_limit(problem: Problem, most: int) -> int:
    data = problem.data
    room = max(_BATCH_ENTRIES, _BATCH_SHARE * data.entries)
    length = max(data.shape) if data.in_memory else 1 + data.shape[1]
    return int(min(max(room / (problem.loss.outputs * length), 1), most))


def _next_attempts(
    problem: Problem,
    working_set: WorkingSet,
    strengths: Array,
    started: int,
    reached: float,
    tol: float,
) -> list[_Attempt]:
    if started == len(strengths):
        return []
    if working_set.is_whole:
        limit, lowest = _batch_limit(problem, _BATCH_IF_WHOLE), 0.0
    elif strengths[started] < _LEAD_IN * reached:
        rounds = math.ceil(math.log(strengths[started] / reached, _LEAD_IN))
        strength = reached * (strengths[started] / reached) ** (1 / rounds)
        return [_Attempt(None, strength, _LOOSE)]
    else:
        limit, lowest = _batch_limit(problem, _BATCH), min(_LOOKAHEAD * reached, strengths[started])
    places = [
        i for i in range(started, min(started + limit, len(strengths))) if strengths[i] >= lowest
    ]
    jumped = not working_set.is_whole and strengths[started] < _JUMP * reached
    return [_Attempt(i, float(strengths[i]), _MARGIN * tol, jumped) for i in places]


def _solve_round(
    working_set: WorkingSet,
    unfinished: list[_Attempt],
    fresh: list[_Attempt],
    trail: list[Solved],
    max_steps: int,
) -> Point:
    coordinates, subproblem, outcomes = working_set.coordinates, working_set.subproblem, []
    recent = [point.on(coordinates) for point in trail[-2:]]
    for attempt in unfinished:
        assert attempt.solved is not None
        origin, budget = [attempt.solved.on(coordinates)], max_steps - attempt.steps
        outcomes.append(subproblem.solve(attempt.strength, origin, attempt.aim, budget))
        recent = [outcomes[-1].solved if p.strength == attempt.strength else p for p in recent]
    if fresh:
        strengths = [attempt.strength for attempt in fresh]
        outcomes += subproblem.solve_each(strengths, recent, fresh[0].aim, max_steps)
    for attempt, outcome in zip(unfinished + fresh, outcomes, strict=True):
        attempt.steps, attempt.recedes = attempt.steps + outcome.steps, outcome.recedes
    return working_set.expand([outcome.solved for outcome in outcomes])


def _certified_points(
    problem: Problem, certificate: Certificate, strengths: list[float]
) -> Iterator[Solved]:
    """With the exact slopes that the next round starts from."""
    coefs, intercepts, *_ = certificate.dual.point
    if problem.loss.is_quadratic:
        # The subproblem leaves the intercept alone, as centring settles it but for rounding.
        intercepts = intercepts + certificate.intercept_steps
    losses = certificate.losses.tolist()
    return map(Solved, strengths, coefs, intercepts, losses, certificate.slopes)
