"""FISTA first, and a general method if that neither proves its answer nor arrives soon."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np

from subgrad.methods.driver import Settings
from subgrad.methods.proximal_gradient import fista
from subgrad.problem import Problem
from subgrad.result import History, Result

# FISTA does no scaling. It gets about as many steps as an interior-point method costs on up to
# this many variables, and many more on a larger problem.
_MEDIUM_SIZE, _TRIAL, _LONG_TRIAL = 2000, 500, 5000


def fista_first(problem: Problem, settings: Settings, **options: Any) -> Result:
    """What `method="auto"` does with a smooth function plus one with an exact prox."""
    trial = _TRIAL if problem.size <= _MEDIUM_SIZE else _LONG_TRIAL
    limit = settings.max_iter
    if options or problem.has_oracle or not settings.tol or (limit is not None and limit <= trial):
        return fista(problem, settings, **options)
    first = fista(problem, replace(settings, max_iter=trial))
    if first.status not in ("converged", "max_iter", "stalled"):
        return first

    from subgrad.general.plan import plan_of

    problem = replace(problem, x0=np.ravel(first.x))
    method = plan_of(problem).choice
    if first.success and method != "interior_point":
        return first
    second = carry_on(first, problem, settings, method)
    if first.success and second.status in ("converged", "max_iter", "stalled"):
        return first
    return second


def carry_on(first: Result, problem: Problem, settings: Settings, method: str) -> Result:
    """Run a general method from `problem.x0`, where `first` ended; report both runs as one."""
    from subgrad.general.solve import solve

    second = solve(problem, settings, method, taken=first.nit)
    return replace(
        second,
        lower_bound=min(max(first.lower_bound, second.lower_bound), second.fun),
        history=first.history and second.history and _joined(first.history, second.history),
        info={"methods": [first.method, *second.info.get("methods", [])]},
    )


def _joined(first: History, second: History) -> History:
    """The second begins where the first ends."""
    parts = {}
    for field in fields(History):
        head, tail = getattr(first, field.name), getattr(second, field.name)
        parts[field.name] = np.concatenate([head, tail if field.name == "step" else tail[1:]])
    return History(**parts)
