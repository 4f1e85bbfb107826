"""Choosing who takes Newton's steps, and where they start."""

from __future__ import annotations

import math

from subgrad.linear.newton import small
from subgrad.linear.newton.general import GeneralWalker
from subgrad.linear.newton.iteration import Pace, Walker, descend
from subgrad.linear.newton.recession import may_recede
from subgrad.linear.problem import Problem
from subgrad.linear.subproblem import Outcome, Solved, Subproblem


class ProximalNewton(Subproblem):
    """Carries its model and its pace from one solve to the next."""

    _walker: Walker | None

    def __init__(self, strength_count: int) -> None:
        self._general, self._pace = GeneralWalker(strength_count), Pace()

    def grow(self, problem: Problem, kept: int) -> None:
        self.problem, self._walker, self._is_small = problem, None, small.suits(problem)
        self._general.take(problem)
        self._tried: set[float] = set()

    def solve(self, strength: float, trail: list[Solved], accuracy: float, budget: int) -> Outcome:
        walker, last = self._walker_at(strength), trail[-1]
        coefs, intercepts = self.extrapolate(strength, trail) or (last.coefs, last.intercepts)
        walker.start(coefs, intercepts, self._pace.damping)
        # The seeming gap is blind to unpenalised columns, and has misled if a solve is repeated.
        wary = strength in self._tried or self.problem.barely_penalised(strength) is not None
        self._tried.add(strength)
        outcome, self._pace = descend(walker, strength, accuracy, budget, self._pace, wary)
        return outcome

    def _walker_at(self, strength: float) -> Walker:
        is_small = self._is_small and not may_recede(self.problem, strength)
        if self._walker is None or is_small == (self._walker is self._general):
            self._walker = small.SmallWalker(self.problem) if is_small else self._general
            self._pace = self._pace._replace(waste=math.inf)
        return self._walker
