"""Gradient descent, ISTA and FISTA, for a smooth f plus a proximable g.

All take the step x ← prox(y - step · ∇f(y)). Descent and ISTA take it from y = x, and close in as
1 / k. FISTA takes it from a point beyond x, and closes in as 1 / k² (Beck and Teboulle, 2009).
Each step costs one product with each A, and one with its adjoint.
"""

from __future__ import annotations

from itertools import count
from math import inf, isfinite, nan, sqrt
from typing import Any

from subgrad.arrays import Array
from subgrad.methods.composite import HORIZON, Composite, Probe
from subgrad.methods.driver import OUT_OF_STEPS, UNBOUNDED, Settings, State, States, Stop, drive
from subgrad.methods.step_search import Stepper, stepper
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.stopping import until
from subgrad.vectors import ROUNDING, inner, length

# A bound costs about as much as a step on a small problem, so it is sought this seldom.
_STEPS_PER_BOUND = 10
# A value above the first that rises this many times running, or this far, is diverging.
_RISES = 10
_BLOW_UP = 1e10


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


def _descend(x: Probe, steps: Stepper, judge: _Judge) -> States:
    yield judge.state(x, x, x)
    while new := steps.take(x):
        if stop := judge.trouble(new, x):
            return stop
        yield judge.state(new, x, new)
        x = new
    return OUT_OF_STEPS


def _accelerate(x: Probe, steps: Stepper, judge: _Judge, restart: bool) -> States:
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
    judge = _Judge(composite, steps, start, settings)
    states = (
        _descend(start, steps, judge)
        if restart is None
        else _accelerate(start, steps, judge, restart)
    )
    states = until(states, stop, problem.output)
    return drive(states, name, settings, default_max_iter=100_000, output=problem.output)


class _Judge:
    """Turns probes into states: the bound, the residual, and signs of divergence."""

    def __init__(
        self, problem: Composite, steps: Stepper, start: Probe, settings: Settings
    ) -> None:
        self.problem, self.steps, self.start, self.settings = problem, steps, start, settings
        self.first = self.last = problem.value(start)
        self.counter, self.rises = count(), 0
        self.first_slope = self.first_move = 0.0
        self.closing = False

    def state(self, x: Probe, y: Probe, known: Probe) -> State:
        """The state at x, reached from y. The gradient at `known` costs nothing more."""
        k, fun = next(self.counter), self.last
        state = State(x.x, fun, step=self.steps.step if k else nan, nfev=self.steps.evaluations)
        if not self.problem.g.terms:
            state.gradient = known.gradient
        elif k:
            state.gradient = (y.x - x.x) / self.steps.step
        if k % _STEPS_PER_BOUND == 0 or k in (1, 2, self.settings.max_iter):
            self._certify(state, known)
        if state.gradient is not None:
            state.residual = self._residual(state.gradient, x.x, fun)
            if state.residual <= self.settings.tol:
                self._certify(state, known)
        return state

    def _certify(self, state: State, probe: Probe) -> None:
        state.lower_bound, state.dual, self.closing = self.problem.lower_bound(probe)
        state.rounding = probe.rounding()

    def _residual(self, gradient: Array, x: Array, fun: float) -> float:
        """The gradient against its first size, and against the slope that would lose `fun`.

        Where a proof is on its way, or the value tends to 0, it must fall to tol² instead.
        """
        slope = length(gradient)
        self.first_slope = self.first_slope or slope
        if not slope or (self.steps.safe and self.steps.step * slope <= ROUNDING * length(x)):
            return 0.0
        fall = slope / self.first_slope
        if self.closing or not fun or fall > self.settings.tol:
            return sqrt(fall)
        return min(sqrt(fall), max(fall, slope * length(x - self.start.x) / abs(fun)))

    def trouble(self, x: Probe, y: Probe) -> Stop | None:
        """Note the value at x, and say why the run must end if it must."""
        fun, last = self.problem.value(x), self.last
        self.last, self.rises = fun, self.rises + 1 if fun > last else 0
        self.first_move = self.first_move or length(x.x - y.x)
        if self.steps.safe:
            if fun < last and length(x.x - y.x) > HORIZON * self.first_move:
                return UNBOUNDED
            return None
        excess, scale = fun - self.first, abs(self.first) + self.first_move**2 / self.steps.step
        if (
            isfinite(fun)
            and excess <= _BLOW_UP * scale
            and not (self.rises >= _RISES and excess > self.start.rounding())
        ):
            return None
        L = self.problem.f.smoothness
        L = L if isfinite(L) else x.bend(y) / length(x.x - y.x) ** 2
        return Stop(
            "diverged",
            f"The step {self.steps.step:.3g} is too large, so the values grow. Descent needs a "
            f"step below 2/L = {2 / L:.3g}, and FISTA one of 1/L. Leave out step to have it found.",
        )
