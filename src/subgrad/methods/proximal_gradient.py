"""Gradient descent, ISTA and FISTA, for a smooth f plus a proximable g.

All take the step x ← prox(y - step · ∇f(y)). Descent and ISTA take it from y = x, and close in as
1 / k. FISTA takes it from a point beyond x, and closes in as 1 / k² (Beck and Teboulle, 2009).
Each step costs one product with each A, and one with its adjoint.
"""

from __future__ import annotations

from math import inf, sqrt
from typing import Any

from subgrad.methods.composite import Composite, Probe
from subgrad.methods.driver import OUT_OF_STEPS, Settings, States, drive
from subgrad.methods.judge import Judge
from subgrad.methods.step_search import Stepper, stepper
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.stopping import until
from subgrad.vectors import inner


def gradient(problem: Problem, settings: Settings, *, step: Any = None, stop: Any = None) -> Result:
    """Gradient descent, projected if there are constraints. By default the step finds itself."""
    composite = Composite(problem, "gradient")
    if composite.penalty.terms:
        raise ValueError(
            "The method 'gradient' needs a smooth function, and this one has kinks. Use 'ista', "
            "'fista', 'subgradient' or 'auto'."
        )
    return _run("gradient", problem, composite, settings, step, stop)


def ista(problem: Problem, settings: Settings, *, step: Any = None, stop: Any = None) -> Result:
    """The proximal gradient method."""
    return _run("ista", problem, Composite(problem, "ista"), settings, step, stop)


def fista(
    problem: Problem,
    settings: Settings,
    *,
    step: Any = None,
    restart: bool | None = None,
    stop: Any = None,
) -> Result:
    """The accelerated method. It restarts unless a `step` asks for the textbook's iterates."""
    restart = step is None if restart is None else restart
    return _run("fista", problem, Composite(problem, "fista"), settings, step, stop, restart)


def _descend(x: Probe, steps: Stepper, judge: Judge) -> States:
    yield judge.state(x, x, x)
    while new := steps.take(x):
        if stop := judge.trouble(new, x):
            return stop
        yield judge.state(new, x, new)
        x = new
    return OUT_OF_STEPS


def _accelerate(x: Probe, steps: Stepper, judge: Judge, restart: bool) -> States:
    y, t = x, 1.0
    yield judge.state(x, y, y)
    while new := steps.take(y):
        if stop := judge.trouble(new, y):
            return stop
        yield judge.state(new, y, y)
        # Momentum that points uphill is dropped (O'Donoghue and Candès, 2015).
        if restart and inner(y.x - new.x, new.x - x.x) > 0:
            t = 1.0
        t, last_t = (1 + sqrt(1 + 4 * t * t)) / 2, t
        y, x = new.beyond(x, (last_t - 1) / t) if last_t > 1 else new, new
    return OUT_OF_STEPS


def _run(
    name: str,
    problem: Problem,
    composite: Composite,
    settings: Settings,
    step: Any,
    stop: Any,
    restart: bool | None = None,
) -> Result:
    x = problem.start
    if composite.g.value(x) == inf:
        x = composite.g.part([t for t in composite.g.terms if not t.h.finite]).prox(x, 1.0)
    start = Probe(composite.f, x)
    steps = stepper(composite, step, start, accelerated=restart is not None)
    judge = Judge(composite, steps, start, settings)
    states = (
        _descend(start, steps, judge)
        if restart is None
        else _accelerate(start, steps, judge, restart)
    )
    states = until(states, stop, problem.output)
    return drive(states, name, settings, default_max_iter=100_000, output=problem.output)
