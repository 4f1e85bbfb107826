"""The two black-box methods as `minimize` calls them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from subgrad.arrays import Array
from subgrad.methods.bundle.method import proximal_bundle
from subgrad.methods.bundle.model import DisprovedError
from subgrad.methods.bundle.r_algorithm import r_algorithm
from subgrad.methods.bundle.translation import translate
from subgrad.methods.driver import Settings, States, drive
from subgrad.problem import Problem
from subgrad.result import Result


def bundle(problem: Problem, settings: Settings, *, radius: float | None = None) -> Result:
    """The proximal bundle method. `radius` bounds the distance from x0 to a minimiser."""
    states = proximal_bundle(translate(problem, radius), settings.tol)
    return run(states, "bundle", settings, _output(problem))


def shor(problem: Problem, settings: Settings, *, radius: float | None = None) -> Result:
    """Shor's r-algorithm. `radius` bounds the distance from x0 to a minimiser."""
    states = r_algorithm(translate(problem, radius), settings.tol)
    return run(states, "r_algorithm", settings, _output(problem))


def run(states: States, name: str, settings: Settings, output: Callable[[Array], Any]) -> Result:
    """Drive a method that rests on cuts, and withdraw its bounds if the cuts prove false."""
    try:
        result = drive(states, name, settings, output=output)
    except DisprovedError as error:
        result, last = vars(error)["result"], error.state
        if history := result.history:
            history.lower_bound[:] = -math.inf
        return Result(
            x=output(last.x),
            fun=last.fun,
            status="stalled",
            message=str(error),
            method=name,
            nit=result.nit + 1,
            nfev=result.nfev + 1,
            history=history,
            info={"disproved": True},
        )
    if result.status == "infeasible":
        return replace(result, fun=math.inf, lower_bound=-math.inf, nit=max(result.nit, 0), info={})
    if "aggregate_subgradient" in result.info:
        result.info["aggregate_subgradient"] = output(result.info["aggregate_subgradient"])
    return result


def _output(problem: Problem) -> Callable[[Array], Any]:
    return lambda x: problem.output(x.view(float if problem.real else complex))
