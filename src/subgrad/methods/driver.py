"""The one loop that runs every method.

A method is a generator. It yields a `State` for its starting point and one after each step, for
ever, or returns a `Stop` when it knows that it cannot go on. The driver does the rest: the best
point and bound, stopping, history, callbacks, progress and Ctrl-C.

>>> def halve(x):
...     while True:
...         yield State(x, 1 + x * x, lower_bound=1.0)
...         x /= 2
>>> result = drive(halve(1.0), "halve", Settings(tol=1e-6))
>>> result.status, result.nit
('optimal', 10)
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from subgrad.progress import Progress
from subgrad.result import History, Result, Status, proves_optimal


@dataclass(slots=True)
class State:
    """An iterate. The driver keeps its arrays uncopied, so the method must not write to them.

    Attributes:
        x: The point.
        fun: The objective there.
        lower_bound: A proved lower bound on the optimum. The driver keeps the greatest.
        overrules: The bound replaces all greater ones so far, whose premise is now in doubt.
        dual: The dual point that proves it, or else the method's estimate of one.
        rounding: The gap that rounding alone explains, which settles an optimum of 0.
        residual: The method's scale-free error; "converged" once it is within `tol`. A method
            that expects its bound to close the gap leaves it infinite.
        violation: How far `x` is from the constraints, relatively; feasible within `tol`.
        step: The step size that led here.
        gradient: The gradient, subgradient or gradient mapping, for rules that stop on it.
        nit: Steps so far, if the method takes several between states. Else the driver counts.
        nfev: Evaluations so far, if not one for each iterate.
        info: Whatever else the method has to report; the last becomes `Result.info`.
    """

    x: Any
    fun: float
    lower_bound: float = -inf
    dual: Any = None
    rounding: float = 0.0
    residual: float = inf
    violation: float = 0.0
    step: float = nan
    gradient: Any = None
    nit: int | None = None
    nfev: int | None = None
    info: dict[str, Any] | None = None
    overrules: bool = False


class Stop(NamedTuple):
    """Why a run ends. `state`, if given, is reported in place of the best one."""

    status: Status
    message: str
    state: State | None = None


States: TypeAlias = Generator[State, None, Stop | None]

UNBOUNDED = Stop("unbounded", "The objective falls without limit. Add a constraint or a penalty.")
OUT_OF_STEPS = Stop("max_iter", "The given steps are used up. Give more to go on.")


@dataclass(frozen=True)
class Settings:
    """What the caller asks of any run.

    `tol=0` takes every step. `callback(state)` follows each step, and stops the run by returning
    True or raising `StopIteration`. `progress=None` shows long runs on a terminal only.
    """

    tol: float = 1e-6
    max_iter: int | None = None
    callback: Callable[[State], Any] | None = None
    record: bool = False
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.tol < inf:
            raise ValueError(f"tol must be a finite number, at least 0; got {self.tol!r}.")
        limit = self.max_iter
        if limit is not None and not (isinstance(limit, Integral) and limit >= 0):
            raise ValueError(f"max_iter must be an integer, at least 0; got {limit!r}.")

    @property
    def watched(self) -> bool:
        """Whether the caller sees every state."""
        return self.record or self.callback is not None


def drive(
    states: States,
    method: str,
    settings: Settings,
    *,
    default_max_iter: int = 10_000,
    output: Callable[[Any], Any] = lambda x: x,
) -> Result:
    """Run a method to its end. `output` turns its points into the caller's shape and units.

    If the method raises, as it does when an oracle does, the exception goes on its way with the
    best point so far in its attribute `result`.
    """
    run = _Run(method, settings, output)
    max_iter = default_max_iter if settings.max_iter is None else settings.max_iter
    try:
        with Progress(method, show=settings.progress) as progress:
            stop = run.follow(states, max_iter, progress)
    except KeyboardInterrupt:
        if run.best is None:
            raise
        stop = Stop("stopped", "Interrupted; x is the best point so far.")
    except Exception as error:
        if run.best is not None:
            vars(error)["result"] = run.result(Stop("stopped", f"Stopped by {error!r}."))
            error.add_note("The best point so far is kept in this exception's `result`.")
        raise
    finally:
        states.close()
    return run.result(stop)


class _Run:
    """What has been seen so far."""

    def __init__(self, method: str, settings: Settings, output: Callable[[Any], Any]) -> None:
        self.method, self.settings, self.output = method, settings, output
        self.best: State | None = None
        self.lower_bound, self.dual = -inf, None
        self.nit, self.nfev = -1, 0
        self.info: dict[str, Any] | None = None
        self.recorded: list[tuple[Any, float, float, float]] = []

    def follow(self, states: States, max_iter: int, progress: Progress) -> Stop:
        tol = self.settings.tol
        while True:
            try:
                state = next(states)
            except StopIteration as end:
                return end.value or Stop("stalled", "Rounding error allows no more progress.")
            best = self.note(state)
            if isnan(state.fun):
                return Stop("diverged", "The objective overflowed. Take smaller steps.")
            if state.fun == -inf:
                return UNBOUNDED
            called_off = self.nit > 0 and self.called_off(state)
            if tol and self.lower_bound > -inf and self.is_proved(best):
                return _PROVED
            if tol and state.residual <= tol and state.violation <= tol:
                return Stop("converged", "The residual is within tol; no bound proves the value.")
            if called_off:
                return Stop("stopped", "Stopped by the callback.")
            if self.nit >= max_iter:
                return Stop("max_iter", f"Stopped after {self.nit} steps. Raise max_iter to go on.")
            if progress.visible:
                progress.update(self.nit, self.summary(best))

    def note(self, state: State) -> State:
        """Take in a state, and return the best so far."""
        self.nit = self.nit + 1 if state.nit is None else state.nit
        self.nfev = self.nit + 1 if state.nfev is None else state.nfev
        self.info = state.info or self.info
        if state.overrules or state.lower_bound >= self.lower_bound:
            self.lower_bound, self.dual = state.lower_bound, state.dual
        if self.best is None or self.improves(state, self.best):
            self.best = state
        if self.settings.record:
            self.recorded.append((state.x, state.fun, state.step, self.lower_bound))
        return self.best

    def improves(self, state: State, best: State) -> bool:
        if state.violation > self.settings.tol:
            return state.violation <= best.violation
        # A point just outside the constraints may owe its low value to that: prefer a later one.
        return state.fun <= best.fun or (best.violation > 0 and state.fun < inf)

    def is_proved(self, best: State) -> bool:
        tol, gap = self.settings.tol, best.fun - self.lower_bound
        # Outside the constraints, a value can be too low as well as too high.
        gap = abs(gap) if best.violation else gap
        return best.violation <= tol and proves_optimal(best.fun, gap, tol, best.rounding)

    def called_off(self, state: State) -> bool:
        if self.settings.callback is None:
            return False
        x = self.output(state.x)
        x = x.copy() if isinstance(x, np.ndarray) else x
        shown = replace(state, x=x, nit=self.nit, nfev=self.nfev, lower_bound=self.lower_bound)
        try:
            answer = self.settings.callback(shown)
        except StopIteration:
            return True
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def summary(self, best: State) -> str:
        gap = f", gap {best.fun - self.lower_bound:.1e}" if self.lower_bound > -inf else ""
        return f"step {self.nit}, objective {best.fun:.8g}{gap}"

    def result(self, stop: Stop) -> Result:
        best = stop.state or self.best
        if best is None:
            raise RuntimeError(f"{self.method} ended before its first point: {stop.message}")
        if stop.status in ("converged", "max_iter", "stalled") and self.is_proved(best):
            stop = _PROVED
        message = stop.message
        if stop.status in ("max_iter", "stalled") and best.violation > self.settings.tol > 0:
            message += " x does not meet the constraints."
        elif stop.status in ("max_iter", "stalled") and self.lower_bound > -inf:
            message += f" The proved gap is {best.fun - self.lower_bound:.2g}."
        # Rounding can lift a bound just over the value.
        lower_bound = min(self.lower_bound, best.fun)
        return Result(
            x=self.output(best.x),
            fun=float(best.fun),
            lower_bound=-inf if stop.status == "unbounded" else float(lower_bound),
            dual=self.dual,
            status=stop.status,
            message=message,
            method=self.method,
            nit=self.nit,
            nfev=self.nfev,
            history=self.history(),
            info=self.info or {},
        )

    def history(self) -> History | None:
        if not self.recorded:
            return None
        points, values, steps, bounds = zip(*self.recorded, strict=True)
        x = np.array([self.output(point) for point in points])
        standing = np.minimum.accumulate(bounds[::-1])[::-1]
        return History(x, np.array(values), np.array(steps[1:], float), standing)


_PROVED = Stop("optimal", "The lower bound proves that the objective is within tol of the optimum.")
