"""When is a point good enough, and what can be proved about it? No scale of x or f enters."""

import math

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.methods.bundle.problem import OracleProblem
from subgrad.vectors import TOLERANCE, length

# The first step goes this share of the way to f = 0, unless that is no way at all beside x.
_FIRST_SHARE, _LEAST_FIRST_SHARE = 0.1, 1e-3
# The minimiser is taken to lie within this many times √tol of the distance covered: 3% by default.
_REMAINING, _LEAST_SHARE = 30.0, 0.03
# The rounding error of an oracle's value, relative to the sizes of f and of g·x.
_ROUNDING = 16 * EPS
# How far off its answers may be before they count as wrong. An oracle may work in float32.
ORACLE_NOISE = 2e-6
# A run that has gone this many times its first step downhill is not coming to an end.
_ENDLESS = 1e20


class Accuracy:
    """The scales of one run, which start from its first point and its first step."""

    def __init__(
        self, problem: OracleProblem, tol: float, start: Array, fun: float, slope: Array
    ) -> None:
        self.problem, self.tol, self.start, self.first_value = problem, tol, start, fun
        steepness = length(slope) or 1.0
        self.first_step = (
            max(_FIRST_SHARE * abs(fun) / steepness, _LEAST_FIRST_SHARE * length(start)) or 1.0
        )
        self.first_t = self.first_step / steepness
        self.first_decrease = self.first_step * steepness
        self.horizon = _ENDLESS * max(self.first_step, length(start), 1.0)
        self.share = max(
            _REMAINING * math.sqrt(tol), 1.0 if problem.recovers_primal else _LEAST_SHARE
        )
        self.move_to(start, fun, slope)

    def move_to(self, x: Array, fun: float, slope: Array) -> None:
        """Set the scales for a new centre.

        Attributes:
            rounding: The error of the value.
            noise: That error, if the oracle works in single precision.
            allowed: The error that `tol` allows in the value.
            zero: The size below which the value, and any decrease, count as 0.
            extent: The scale of x, even where x is near 0.
            radius: The distance within which a better point is looked for.
        """
        self.centre, self.size = x, length(x)
        self.travel = length(x - self.start)
        self.radius = self.share * max(self.travel, self.first_step)
        self.extent = max(self.size, self.radius)
        # No relative accuracy can be had at an optimum of 0, so a value counts as 0 once it is
        # tol² of its fall. The cap is for starts so wild that the fall means nothing.
        fall = max(self.first_value - fun, 0.0)
        vanishing = min(TOLERANCE * fall + _ROUNDING * self.first_decrease, self.tol)
        self.zero = max(min(self.tol**2 * fall, self.tol), vanishing)
        self.rounding = _ROUNDING * (abs(fun) + float(abs(slope) @ abs(x)))
        self.noise = self.rounding * (ORACLE_NOISE / _ROUNDING) + vanishing
        if abs(fun) <= vanishing:
            self.rounding = max(self.rounding, vanishing)
        self.allowed = max(self.tol * abs(fun), self.rounding)

    @property
    def is_endless(self) -> bool:
        return self.travel > self.horizon

    def provable_drop(self, subgradient: Array, error: float, summed: float) -> float:
        """How far the aggregate cut can fall from the centre to a minimiser.

        `summed` is the total length of the vectors that were added up to give `subgradient`.
        """
        problem, noise = self.problem, 2 * EPS * summed
        steepness = length(subgradient) + noise
        # A radius is widened to reach around the centre, so that the run can outgrow a wrong one.
        distance = problem.radius + length(self.centre - problem.start)
        if mu := problem.strong_convexity:  # μ D² / 2 ≤ f(centre) - f* ≤ error + steepness D.
            root = math.sqrt(steepness**2 + 2 * mu * max(error, 0.0))
            distance = min(distance, (steepness + root) / mu)
        drop = steepness * distance if distance < math.inf else math.inf
        if problem.is_boxed:
            down, up = self.centre - problem.lower, problem.upper - self.centre
            to_corner = float(subgradient @ np.where(subgradient > 0, down, -up))
            drop = min(drop, to_corner + noise * length(down + up))
        return drop + noise * self.size
