"""`minimize`: from the structure of a problem to the method that suits it."""

from __future__ import annotations

import inspect
import math
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from subgrad import general
from subgrad.inverse import structure as inverse
from subgrad.methods import closed_form, composite, linear_model, newton
from subgrad.methods.driver import Settings, State
from subgrad.problem import Problem, normalise
from subgrad.result import Result

# Each is `solve(problem, settings, *, its own options) -> Result`, imported on first use.
METHODS = {
    "total_variation": "subgrad.inverse.solve:total_variation",
    "shrinkage": "subgrad.inverse.solve:shrinkage",
    "basis_pursuit": "subgrad.inverse.solve:basis_pursuit",
    "linear_model": "subgrad.methods.engines:solve",
    "closed_form": "subgrad.methods.closed_form:solve",
    "gradient": "subgrad.methods.proximal_gradient:gradient",
    "ista": "subgrad.methods.proximal_gradient:ista",
    "fista": "subgrad.methods.proximal_gradient:fista",
    "newton": "subgrad.methods.newton:solve",
    "interior_point": "subgrad.general.solve:interior_point",
    "admm": "subgrad.general.solve:admm",
    "primal_dual": "subgrad.general.solve:primal_dual",
    "stochastic_subgradient": "subgrad.methods.stochastic:solve",
    "bundle": "subgrad.methods.bundle.solve:bundle",
    "r_algorithm": "subgrad.methods.bundle.solve:shor",
    "subgradient": "subgrad.methods.subgradient:solve",
}


class Rule(NamedTuple):
    """`method="auto"` takes the first rule that applies. It runs `solver`, or else the method."""

    method: str
    applies: Callable[[Problem], Any]
    reason: str
    # If the method has several engines, the function of the problem that names the one to run.
    engine: str | None = None
    solver: str | None = None


def _suits_engines(problem: Problem) -> bool:
    if (model := linear_model.recognise(problem)) is None:
        return False
    side = model.needless_side()
    return not (side and general.outdoes_dense_steps(problem, side))


RULES = [
    Rule("total_variation", inverse.as_total_variation, "it is least squares plus total variation"),
    Rule("shrinkage", inverse.as_sparse_scan, "it fits Fourier samples with a sparse image"),
    Rule("basis_pursuit", inverse.as_pursuit, "it asks for the least 1-norm that fits the data"),
    Rule(
        "linear_model",
        _suits_engines,
        "it is a loss of A @ x plus a separable or group penalty, which runs on the compiled "
        "engines of the Lasso and the other estimators",
        "subgrad.methods.engines:engine",
    ),
    Rule(
        "closed_form",
        lambda problem: closed_form.minimiser(problem) is not None,
        "its conjugate is exact, and gives the minimiser at once",
    ),
    Rule("newton", newton.is_quickest, "it is smooth, small and free of constraints"),
    Rule(
        "fista",
        lambda problem: not general.outdoes_fista(problem) and composite.is_composite(problem),
        "it is a smooth function plus one with an exact prox",
        solver="subgrad.general.handover:fista_first",
    ),
    Rule(
        "bundle",
        lambda problem: problem.has_oracle and problem.objective.convex,
        "it has a black box, whose cuts are kept so that it is called seldom",
    ),
    Rule(
        "interior_point",
        general.picks("interior_point"),
        "its Newton steps are affordable",
        solver="subgrad.general.solve:interior_point_or_sooner",
    ),
    Rule(
        "admm",
        general.picks("admm"),
        "each term has a prox, and a linear solve is cheap",
        solver="subgrad.general.solve:admm_or_sooner",
    ),
    Rule("primal_dual", general.picks("primal_dual"), "each term has a prox, and it is large"),
    Rule("subgradient", lambda problem: True, "it needs only a subgradient and a projection"),
]


def minimize(
    f: Any,
    x0: Any = None,
    *,
    constraints: Any = (),
    bounds: Any = None,
    method: str = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    step: Any = None,
    callback: Callable[[State], Any] | None = None,
    record: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Result:
    """Minimise a convex function, and prove how close the answer is wherever that can be done.

    Args:
        f: A function of one `Variable`, or an `oracle`.
        x0: Where to start; the origin by default.
        constraints: Comparisons such as `x >= 0`, `A @ x == b` and `sg.norm2(x) <= 1`, or sets.
        bounds: A pair (lower, upper); each is a number, an array or None.
        method: "auto" picks by structure, and `explain` says how. Or name one: "subgradient",
            "stochastic_subgradient", "gradient", "newton", "ista", "fista", "bundle",
            "r_algorithm", "primal_dual", "admm" or "interior_point".
        tol: The relative gap to prove, or where there is no bound, the residual to reach.
            With 0, every step is taken.
        max_iter: The most steps to take.
        step: A number, a sequence, or a rule from `sg.steps`, for a named method.
        callback: Called after each step with its `x`, `fun`, `lower_bound` and `nit` as
            attributes of one argument. Returning True stops the run.
        record: Keep every iterate in `result.history`.
        progress: Show a line on long runs; by default, only on a terminal.
        **options: The method's own, such as `radius`, `at_kink`, `batch_size` and `stop`.

    >>> import subgrad as sg
    >>> t = sg.Variable()
    >>> result = sg.minimize(abs(t), 2.0, method="subgradient", step=[1, 0.5, 0.5], record=True)
    >>> result.history.x, result.status
    (array([2. , 1. , 0.5, 0. ]), 'optimal')
    """
    settings = Settings(tol, max_iter, callback, record, progress)
    problem = normalise(f, x0, constraints, bounds)
    if step is not None:
        options["step"] = step
    rule = _choose(problem) if method == "auto" else None
    name = rule.method if rule else method
    if name not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose auto, {', '.join(METHODS)}.")
    if np.any(problem.lower > problem.upper):
        message = "A lower bound lies above an upper bound, so no point is feasible."
        x = problem.output(problem.start)
        return Result(x=x, fun=math.inf, status="infeasible", message=message, method=name)
    solve = pkgutil.resolve_name(METHODS[name])
    _check_options(name, solve, options)
    if rule and rule.solver:
        solve = pkgutil.resolve_name(rule.solver)
    return solve(problem, settings, **options)


class Explanation(str):
    """A sentence that starts with the name of the `method`."""

    @property
    def method(self) -> str:
        return self.split(":")[0].split()[0]


def explain(f: Any, x0: Any = None, *, constraints: Any = (), bounds: Any = None) -> Explanation:
    """Which method `minimize` would pick for these arguments, and why.

    >>> import subgrad as sg
    >>> sg.explain(sg.norm2(sg.Variable(3) - 1))
    'closed_form: its conjugate is exact, and gives the minimiser at once.'
    """
    problem = normalise(f, x0, constraints, bounds, any_shape=True)
    rule = _choose(problem)
    engine = f" ({pkgutil.resolve_name(rule.engine)(problem)})" if rule.engine else ""
    return Explanation(f"{rule.method}{engine}: {rule.reason}.")


def _choose(problem: Problem) -> Rule:
    return next(rule for rule in RULES if rule.applies(problem))


def _check_options(name: str, solve: Callable[..., Result], options: dict[str, Any]) -> None:
    known = list(inspect.signature(solve).parameters)[2:] if options else []
    for option in options:
        if option not in known:
            raise ValueError(
                f"The method {name!r} has no option {option!r}; it has "
                f"{', '.join(known) or 'none'}. Leave it out, or name a method that takes it."
            )
