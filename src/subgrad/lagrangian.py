"""Lagrangian relaxation: a bound on a hard problem, from a solver for an easy part of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.errors import TooFarError
from subgrad.methods.bundle.method import proximal_bundle
from subgrad.methods.bundle.problem import Cut, Oracle, OracleProblem, most_models
from subgrad.methods.bundle.solve import run
from subgrad.methods.driver import Settings, State
from subgrad.result import Result, Status
from subgrad.vectors import Shape, numbers, shaped, spread

Subproblem = Callable[[Any], tuple[Any, ...]]

_INFEASIBLE = (
    "The bound rises without limit: no average of solutions meets the relaxed constraints."
)
_UNBOUNDED_SUBPROBLEM = (
    "The subproblem is unbounded at these multipliers. Give its variables bounds, however wide."
)
_NOT_CONCAVE = (
    "The answers of the subproblem contradict each other, so `bound` may be false. It must return "
    "the exact least value of cost + multipliers · residual, and the residual of its solution."
)


@dataclass(frozen=True, kw_only=True)
class LagrangianBound:
    """What `lagrangian_dual` found.

    Attributes:
        bound: The best value of the relaxation. It bounds the problem's optimum whatever the
            status: from below, or from above for a maximum.
        multipliers: Those that give it.
        x: The recovered primal point, an average of the subproblem's solutions that tends to the
            optimum of the convexified problem. A list for a list of subproblems; None if they
            returned no solutions.
        cost: The same average of the solutions' costs. If costs are linear, it is the cost of x.
        residual: The same average of their residuals.
        violation: The most by which `residual` breaks a relaxed constraint.
        status: "converged" if the bound is within `tol` of the best; else as in `Result`.
        message: The status in words.
        nfev: Calls of each subproblem.
    """

    bound: float
    multipliers: Any
    x: Any = field(repr=False)
    cost: float
    residual: Any = field(repr=False)
    violation: float
    status: Status
    message: str
    nfev: int

    @property
    def success(self) -> bool:
        """Whether the status is "optimal" or "converged"."""
        return self.status in ("optimal", "converged")


def lagrangian_dual(
    subproblem: Subproblem | Sequence[Subproblem],
    multipliers: Any,
    *,
    equalities: Any = False,
    maximize: bool = False,
    tol: float = 1e-6,
    max_iter: int | None = None,
    callback: Callable[[LagrangianBound], Any] | None = None,
    progress: bool | None = None,
) -> LagrangianBound:
    """The best bound on min cost(x), over x in X with residual(x) ≤ 0, that relaxing gives:

        max over u ≥ 0 of  L(u) = min over x in X of  cost(x) + u · residual(x).

    Args:
        subproblem: `subproblem(u)` returns L(u), the residual of a minimiser and, if a primal
            point is wanted, that minimiser as a dense or sparse array. If the problem falls
            apart, give a list whose values and residuals add up; that takes fewer calls.
        multipliers: How many there are, or an array to start from.
        equalities: Which constraints are residual = 0, and have a multiplier of either sign:
            True for all, a mask, or their indices.
        maximize: The problem is a maximum. Then L(u) = max of profit(x) - u · residual(x).
        tol: The relative accuracy of the bound.
        max_iter: The most calls after the first.
        callback: Called after each with the bound so far. Returning True stops the run.
        progress: Show a line on long runs; by default, only on a terminal.

    If the subproblem raises, the exception carries the best bound so far as its `result`.

    Choose the cheapest items, of costs 2, 3 and 7, so that at least 1.5 are chosen:

    >>> costs = np.array([2.0, 3.0, 7.0])
    >>> def relaxed(u):
    ...     x = (costs < u) * 1.0
    ...     residual = 1.5 - x.sum()
    ...     return costs @ x + u[0] * residual, [residual], x
    >>> found = lagrangian_dual(relaxed, 1)
    >>> round(found.bound, 6), found.multipliers.round(6), found.x.round(4)
    (3.5, array([3.]), array([1. , 0.5, 0. ]))
    """
    parts = [subproblem] if callable(subproblem) else list(subproblem)
    if not parts or not all(map(callable, parts)):
        raise TypeError("subproblem must be a function of the multipliers, or a list of them.")
    start = _start(multipliers)
    free = _mask(equalities, start.shape)
    dual = _Dual(parts, start.shape, free, -1.0 if maximize else 1.0, callable(subproblem))
    lower = np.where(free, -np.inf, 0.0)
    problem = OracleProblem(
        oracles=dual.oracles,
        start=np.maximum(start.ravel(), lower),
        lower=lower,
        upper=np.full(start.size, np.inf),
        recovers_primal=True,
    )

    def report(state: State) -> Any:
        assert callback is not None
        running = {"status": "stopped", "message": "Still running."}
        seen = Result(x=state.x, fun=state.fun, nfev=state.nfev or 0, method="bundle", **running)  # type: ignore[arg-type]
        return callback(dual.bound(seen, state.info or {}))

    settings = Settings(tol, max_iter, callback and report, progress=progress)
    try:
        result = run(proximal_bundle(problem, tol), "bundle", settings, np.copy)
    except Exception as error:
        if isinstance(partial := vars(error).get("result"), Result):
            vars(error)["result"] = dual.bound(partial, partial.info)
        raise
    return dual.bound(result, result.info)


class _Dual:
    """The dual function, turned so that it is to be minimised."""

    def __init__(
        self, parts: list[Subproblem], shape: Shape, free: Array, sign: float, single: bool
    ) -> None:
        self.parts, self.shape, self.free, self.sign, self.single = parts, shape, free, sign, single
        self.solution_shapes: dict[int, Shape] = {}
        self.models = min(len(parts), most_models(free.size))
        self.oracles = [self._oracle(parts[k :: self.models]) for k in range(self.models)]

    def _oracle(self, parts: list[Subproblem]) -> Oracle:
        def oracle(u: Array) -> Cut:
            values, residuals, solutions = zip(*(self._ask(part, u) for part in parts), strict=True)
            value, residual = self.sign * sum(values), sum(residuals[1:], residuals[0])
            cost = self.sign * (value - float(u @ residual))
            return Cut(-value, -residual, (cost, residual, *solutions))

        return oracle

    def _ask(self, part: Subproblem, u: Array) -> tuple[float, Array, Any]:
        answer = part(shaped(u, self.shape))
        if not (isinstance(answer, tuple | list) and len(answer) in (2, 3)):
            raise TypeError("A subproblem must return (value, residual) or (value, residual, x).")
        value = numbers(answer[0], "The subproblem's value", real=True, infinite=True)
        if np.any(self.sign * value == -math.inf):
            raise TooFarError(_UNBOUNDED_SUBPROBLEM)
        if np.isinf(value).any():
            raise ValueError("The subproblem's value is infinite, so it has no feasible point.")
        residual = numbers(answer[1], "The subproblem's residual", real=True).flatten()
        if value.size != 1 or residual.size != u.size:
            raise ValueError(
                f"A subproblem must return one value and {u.size} residuals, one for each "
                f"multiplier; got {value.size} and {residual.size}."
            )
        return value.item(), residual, self._solution(part, answer[2] if len(answer) == 3 else None)

    def _solution(self, part: Subproblem, x: Any) -> Any:
        """A copy, since a solver may well write its next solution over this one.

        It is checked now, or a mistake would only come to light when the whole run is over.
        """
        if x is None:
            return None
        x = x.copy() if sparse.issparse(x) else numbers(x, "The subproblem's solution").copy()
        if x.shape != (first := self.solution_shapes.setdefault(id(part), x.shape)):
            raise ValueError(
                f"The subproblem's solutions are averaged, so they must all have one shape; got "
                f"{first} and {x.shape}. Return a choice as an array of 0 and 1, not as indices."
            )
        return x

    def bound(self, result: Result, info: dict[str, Any]) -> LagrangianBound:
        cost, residual, x = math.nan, np.full(self.free.size, math.nan), None
        if recover := info.get("witnesses"):
            averages = recover()
            cost, residual = (np.sum([each[k] for each in averages], axis=0) for k in range(2))
            x = [averages[k % self.models][2 + k // self.models] for k in range(len(self.parts))]
            x = x[0] if self.single or all(part is None for part in x) else x
        status, message = result.status, result.message
        if status == "unbounded":
            status, message = "infeasible", _INFEASIBLE
        return LagrangianBound(
            bound=-self.sign * result.fun + 0.0,
            multipliers=shaped(result.x, self.shape),
            x=x,
            cost=float(cost),
            residual=shaped(residual, self.shape),
            violation=float(np.where(self.free, abs(residual), residual).max(initial=0.0)),
            status=status,
            message=_NOT_CONCAVE if info.get("disproved") else message,
            nfev=result.nfev,
        )


def _start(multipliers: Any) -> Array:
    if isinstance(multipliers, int | np.integer):
        start = np.zeros(max(multipliers, 0))
    else:
        start = numbers(multipliers, "multipliers", real=True)
    if not start.size:
        raise ValueError("multipliers must be a positive count, or an array to start from.")
    return start


def _mask(equalities: Any, shape: Shape) -> Array:
    chosen, mask = np.asarray(equalities), np.zeros(math.prod(shape), bool)
    if chosen.dtype == bool:
        mask[:] = spread(chosen, shape, "equalities")
    elif chosen.size:
        indices = chosen.ravel()
        if chosen.dtype.kind not in "iu" or not (0 <= indices.min() <= indices.max() < mask.size):
            raise ValueError(f"equalities must be True, a mask, or indices below {mask.size}.")
        if np.unique(indices).size < indices.size:
            raise ValueError("equalities repeats an index. Give a mask as True and False.")
        mask[indices] = True
    return mask
