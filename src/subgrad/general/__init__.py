"""Any model that the calculus accepts: several kinks, operators, maxima and constraints.

`lifting` rewrites the problem as one real `Model`. A method, from `splitting`, `interior` or
`conic`, yields primal and dual points of it. The `Judge` measures them against the problem as it
was written, so no method's word is taken for anything. `solve` says which methods run, and when.
"""

from collections.abc import Callable

from subgrad.problem import Problem
from subgrad.sets import AffineSet, Box, Halfspace, Point

# Over-relaxation nearly halves the steps of Douglas-Rachford splitting, which converges below 2.
RELAXATION = 1.8


def picks(method: str) -> Callable[[Problem], bool]:
    """The test of a rule of `minimize`: whether `method` is the cheapest of the general ones."""

    def applies(problem: Problem) -> bool:
        from subgrad.general.plan import plan_of

        return not problem.has_oracle and plan_of(problem).choice == method

    return applies


def outdoes_fista(problem: Problem) -> bool:
    """Whether there are linear constraints, where FISTA proves nothing, and Newton is cheap."""
    regions = (getattr(term.h, "set", None) for term in problem.constraints)
    linear = any(isinstance(region, AffineSet | Box | Halfspace | Point) for region in regions)
    return linear and picks("interior_point")(problem)


def outdoes_dense_steps(problem: Problem, side: int) -> bool:
    """See `Plan.outdoes_dense_steps`."""
    from subgrad.general.plan import plan_of

    return plan_of(problem).outdoes_dense_steps(side)
