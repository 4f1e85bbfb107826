"""The feasible set of a problem, for methods that project on it."""

from __future__ import annotations

from math import inf

from subgrad.arrays import Array
from subgrad.errors import NotExactError
from subgrad.formulas import Indicator, Sum
from subgrad.problem import Problem
from subgrad.vectors import inner


def is_proximable(total: Sum) -> bool:
    """Whether the sum has an exact prox."""
    try:
        total.prox(total.linear, 1.0)
    except NotExactError:
        return False
    return True


class FeasibleSet:
    """The intersection of the restrictions."""

    def __init__(self, problem: Problem, method: str) -> None:
        self.indicator = problem.objective.part(problem.restrictions)
        self.everything = not problem.restrictions
        if not problem.objective.finite or not (self.everything or is_proximable(self.indicator)):
            raise ValueError(
                f"The method {method!r} projects on the constraints, and these have no exact "
                "projection. Use method='auto'."
            )
        self.sets = [
            term.h.set
            for term in problem.restrictions
            if isinstance(term.h, Indicator) and term.map.is_identity and not term.offset.any()
        ]

    def project(self, x: Array) -> Array:
        return x if self.everything else self.indicator.prox(x, 1.0)

    def reach(self, x: Array) -> float:
        """A distance from x that no feasible point exceeds."""
        return min((region.reach(x) for region in self.sets), default=inf)

    def least(self, slope: Array, x: Array) -> float:
        """A lower bound on ⟨slope, y - x⟩ over feasible y."""
        return -min((region.extent(-slope) for region in self.sets), default=inf) - inner(slope, x)

    def blocks(self, slope: Array, x: Array) -> bool:
        """Whether no feasible direction from x goes down the slope."""
        return not self.everything and self.indicator.subdifferential(x, 0.0).holds(-slope)
