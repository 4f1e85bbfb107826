"""One proximal gradient step, x ← prox(x - step · ∇f(x)), and the ways to choose its size."""

from __future__ import annotations

from math import inf, isfinite
from typing import Any

from subgrad import steps
from subgrad.methods.composite import Composite, Probe
from subgrad.vectors import inner, length

# Below this part of the value, a difference of values is mostly rounding.
_VALUES_CANCEL = 1e-10
# The default step creeps up by this factor, so about one step in twenty-five is tried twice.
_GROWTH = 1.03
# Steps of a trial run, for `LogGrid`.
_TRIAL_STEPS = 200


class Stepper:
    """`take` returns the next probe, or None once the given steps are used up."""

    step = inf
    # Whether the steps are tested, and so cannot diverge.
    safe = False

    def __init__(self, problem: Composite) -> None:
        self.problem, self.evaluations = problem, 1

    def take(self, here: Probe) -> Probe | None:
        raise NotImplementedError

    def attempt(self, here: Probe) -> Probe:
        self.evaluations += 1
        return Probe(here.f, self.problem.prox(here.x - self.step * here.gradient, self.step))

    def is_descent(self, here: Probe, there: Probe) -> bool:
        """Whether f stays under its tangent plus ‖move‖² / (2 · step), as it does at 1 / L."""
        move = there.x - here.x
        allowed = inner(move, move) / (2 * self.step)
        if allowed > _VALUES_CANCEL * abs(here.value):
            if there.value - here.value - inner(here.gradient, move) <= allowed:
                return True
            if allowed > 16 * here.rounding():
                return False
        return allowed == 0 or there.bend(here) / 2 <= allowed


class _Scheduled(Stepper):
    def __init__(self, problem: Composite, schedule: steps.Schedule) -> None:
        super().__init__(problem)
        self.sizes, self.k = schedule.start(), 0

    def take(self, here: Probe) -> Probe | None:
        size = self.sizes(self.k, here.value, length(here.gradient))
        if not size:
            return None
        self.step, self.k = size, self.k + 1
        return self.attempt(here)


class _Backtracking(Stepper):
    safe = True

    def __init__(self, problem: Composite, rule: steps.Backtracking, afresh: bool) -> None:
        super().__init__(problem)
        self.rule, self.afresh, self.step = rule, afresh, rule.initial

    def take(self, here: Probe) -> Probe:
        self.step = self.rule.initial if self.afresh else self.step
        while not self.is_descent(here, there := self.attempt(here)):
            self.step *= self.rule.shrink
        return there


class _Automatic(Stepper):
    """Backtracking that follows the local curvature, and needs neither L nor units."""

    safe, growth = True, 2.0

    def take(self, here: Probe) -> Probe:
        if self.step == inf:
            slope = length(here.gradient) or 1.0
            self.step = (abs(here.value) / slope or length(here.x) or 1.0) / slope
        else:
            self.step *= self.growth
        while not self.is_descent(here, there := self.attempt(here)):
            bend = there.bend(here)
            secant = length(there.x - here.x) ** 2 / bend if 0 < bend < inf else inf
            self.step, self.growth = max(min(self.step / 2, secant), self.step / 1000), _GROWTH
        return there


def stepper(problem: Composite, step: Any, start: Probe, accelerated: bool) -> Stepper:
    """The stepper that the argument `step` asks for."""
    if step is None:
        return _Automatic(problem)
    rule = steps.as_rule(step)
    if isinstance(rule, steps.Backtracking):
        return _Backtracking(problem, rule, afresh=not accelerated)
    if isinstance(rule, steps.LogGrid):
        rule = steps.Constant(_largest_stable(problem, rule, start))
    elif not isinstance(rule, steps.Schedule):
        L = problem.f.smoothness
        if not (isfinite(L) and L):
            raise ValueError(
                "This step needs the Lipschitz constant L of the gradient, which is not known. "
                "Give sg.oracle its smoothness=, or use steps.Backtracking()."
            )
        mu = L if isinstance(rule, steps.InverseL) else problem.f.strong_convexity
        if not mu:
            raise ValueError("2 / (L + μ) needs a strongly convex function. Use step='1/L'.")
        rule = steps.Constant(2 / (L + mu))
    return _Scheduled(problem, rule)


def _largest_stable(problem: Composite, grid: steps.LogGrid, start: Probe) -> float:
    trial = Stepper(problem)
    trial.step = grid.largest
    here, taken = start, 0
    while taken < _TRIAL_STEPS:
        there = trial.attempt(here)
        if problem.value(there) <= problem.value(here) + here.rounding():
            here, taken = there, taken + 1
        else:
            here, taken, trial.step = start, 0, trial.step / grid.ratio
    return trial.step
