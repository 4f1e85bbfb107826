"""The projected subgradient method: x ← project(x - step · g), for any g in ∂f(x).

It is no descent method, so the answer is the best point seen (Shor, 1962; Polyak, 1969).
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from math import inf, nan
from typing import Any

import numpy as np

from subgrad import steps
from subgrad.arrays import Array
from subgrad.errors import NotConvexError
from subgrad.methods.driver import OUT_OF_STEPS, Settings, State, States, Stop, drive
from subgrad.methods.feasible import FeasibleSet
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.stopping import until
from subgrad.vectors import TOLERANCE, inner, length, number, numbers

Oracle = Callable[[Array], tuple[float, Array]]

# A radius proves a point optimal only if it reaches this many times as far.
_ROOM = 1.1


def solve(
    problem: Problem,
    settings: Settings,
    *,
    step: Any = None,
    radius: float | None = None,
    at_kink: Any = None,
    stop: Any = None,
) -> Result:
    """Run the method. `result.info["average"]` is the mean of the iterates, weighted by step.

    Args:
        step: By default `Adaptive(radius)` if there is a radius, and else `Polyak()`.
        radius: A bound on the distance from x0 to a minimiser, which gives a lower bound. A
            bounded feasible set implies one. If the iterates disprove it, the run stalls.
        at_kink: The subgradient to take where there are several: itself, "least_norm", or a
            function of x and the subdifferential.
        stop: Rules from `sg.stopping`.
    """
    if not problem.objective.convex:
        raise NotConvexError("A function that is not convex has no subgradients. Use 'gradient'.")
    feasible = FeasibleSet(problem, "subgradient")
    x = feasible.project(problem.start)
    radius = inf if radius is None else number(radius, "radius")
    average = _Average(x, radius, feasible, settings.tol)
    radius = min(radius, average.reach)
    if step is None:
        step = steps.Adaptive(radius) if 0 < radius < inf else steps.Polyak()
    oracle = problem.objective.first_order if at_kink is None else _choosing(problem, at_kink)
    states = iterates(oracle, x, steps.as_schedule(step), feasible, average)
    result = drive(
        until(states, stop, problem.output), "subgradient", settings, output=problem.output
    )
    result.info["average"] = problem.output(average.point)
    return result


def iterates(
    oracle: Oracle, x: Array, rule: steps.Schedule, feasible: FeasibleSet, average: _Average
) -> States:
    sizes, step, blocked = rule.start(), nan, False
    optimum, magnitude = getattr(rule, "optimum", None), 0.0
    for k in count():
        fun, g = oracle(x)
        slope = length(g)
        bound = average.bound(x, fun, g, slope) if slope and not blocked else fun
        state = State(x, fun if fun < inf else nan, bound, step=step, gradient=g, overrules=True)
        if optimum is not None:
            state.residual = abs(fun - optimum) / (abs(fun) or 1.0)
            magnitude = max(magnitude, abs(fun))
        yield state
        if average.disproved:
            return Stop(
                "stalled",
                f"The radius {average.radius:g} is too small: the value {average.best:.8g} is "
                "below all within it. Give a larger one, or none.",
            )
        if optimum is not None and optimum - fun > TOLERANCE * magnitude:
            return Stop(
                "stalled",
                f"The value {fun:.8g} is below the given optimum {optimum:.8g}, which is therefore "
                "wrong. Write Polyak() to have it estimated.",
            )
        size = sizes(k, fun, slope)
        if size is None:
            return OUT_OF_STEPS
        if not (slope and size):
            return Stop("converged", "The value has reached the given optimum.")
        step = size
        average.add(step, x, fun, g, slope)
        x, last = feasible.project(x - step * g), x
        blocked = not feasible.everything and np.array_equal(x, last) and feasible.blocks(g, x)
    return None


class _Average:
    """Sums weighted by step: the averaged iterate, and the lower bounds that a radius gives.

    The caller's `radius` is a premise, which the iterates may disprove. The feasible set's own
    reach is a fact.
    """

    def __init__(self, start: Array, radius: float, feasible: FeasibleSet, tol: float) -> None:
        self.start, self.radius, self.feasible, self.tol = start, radius, feasible, tol
        self.reach = feasible.reach(start)
        self.weight = self.values = self.squares = self.at_start = 0.0
        self.points, self.slopes = np.zeros_like(start), np.zeros_like(start)
        self.best, self.best_distance, self.magnitude = inf, 0.0, 0.0
        self.proved = self.assumed = self.in_ball = -inf

    @property
    def point(self) -> Array:
        return self.points / self.weight if self.weight else self.start

    @property
    def disproved(self) -> bool:
        """Whether some value lies below all that the ball holds."""
        return self.best < max(self.assumed, self.in_ball) - TOLERANCE * self.magnitude

    def bound(self, x: Array, fun: float, g: Array, slope: float) -> float:
        """Take in a point, and return the lower bound that stands."""
        if self.radius >= self.reach:
            return self.proved
        distance = length(x - self.start)
        self.best, self.best_distance = min((self.best, self.best_distance), (fun, distance))
        self.magnitude = max(self.magnitude, abs(fun) + slope * (distance + self.radius))
        self.in_ball = max(self.in_ball, fun + inner(g, self.start - x) - self.radius * slope)
        if self.disproved:
            return self.proved
        closes = self.best - self.assumed <= self.tol * abs(self.best)
        if closes and _ROOM * self.best_distance > self.radius:
            # On the rim, the ball itself may be all that keeps the value up.
            return max(self.proved, self._within(_ROOM * self.best_distance))
        return max(self.proved, self.assumed)

    def add(self, step: float, x: Array, fun: float, g: Array, slope: float) -> None:
        """Take in a step."""
        self.weight += step
        self.points += step * x
        if min(self.radius, self.reach) == inf:
            return
        self.values += step * fun
        self.squares += step * slope * step * slope
        self.at_start += step * (fun + inner(g, self.start - x))
        self.slopes += step * g
        self.proved = max(self.proved, self._within(self.reach))
        self.assumed = max(self.assumed, self._within(self.radius))

    def _within(self, radius: float) -> float:
        """A lower bound on the feasible values within `radius` of the start."""
        if radius == inf:
            return -inf
        textbook = self.values - (radius**2 + self.squares) / 2
        # The mean of the supporting planes also lies below f, and is often the tighter bound.
        fall = max(-radius * length(self.slopes), self.feasible.least(self.slopes, self.start))
        return max(textbook, self.at_start + fall) / self.weight


def _choosing(problem: Problem, at_kink: Any) -> Oracle:
    f = problem.objective

    def oracle(x: Array) -> tuple[float, Array]:
        slopes = f.subgradients(x, problem.shape)
        if slopes.is_point():
            return f.first_order(x)
        if isinstance(at_kink, str) and at_kink == "least_norm":
            return f.value(x), slopes.nearest(np.zeros_like(x))
        choice = at_kink(problem.output(x), slopes) if callable(at_kink) else at_kink
        if choice not in slopes:
            raise ValueError(f"at_kink gave {choice}, which is not a subgradient: not in {slopes}.")
        return f.value(x), np.zeros_like(x) + numbers(choice, "at_kink").ravel()

    return oracle
