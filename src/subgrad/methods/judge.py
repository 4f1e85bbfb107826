"""What the iterates of a gradient method show: a bound, a residual, divergence or a dead end."""

from __future__ import annotations

from itertools import count
from math import inf, isfinite, nan, sqrt

import numpy as np

from subgrad.arrays import Array
from subgrad.formulas import BlackBox, Sum
from subgrad.methods.composite import HORIZON, NO_MINIMISER, Composite, Probe
from subgrad.methods.driver import UNBOUNDED, Settings, State, Stop
from subgrad.methods.step_search import Stepper
from subgrad.vectors import ROUNDING, length

# A bound costs about as much as a step on a small problem, so it is sought this seldom.
_STEPS_PER_BOUND = 10
# A value above the first that rises this many times running, or this far, is diverging.
_RISES = 10
_BLOW_UP = 1e10
# Beside a kink the slope stays large, so one that fell this far was a gradient near a minimum.
_SMOOTH_FALL = 1e-4


class Judge:
    """Call `trouble` on each new probe, and then `state`."""

    def __init__(
        self, problem: Composite, steps: Stepper, start: Probe, settings: Settings
    ) -> None:
        self.problem, self.steps, self.start, self.settings = problem, steps, start, settings
        self.first = self.last = problem.value(start)
        self.counter, self.rises = count(), 0
        self.first_slope = self.first_move = self.move = self.change = 0.0
        self.closing = self.stuck = self.receding = False

    def state(self, x: Probe, y: Probe, known: Probe) -> State:
        """The state at x, reached from y. The gradient at `known` costs nothing more."""
        k = next(self.counter)
        step = self.steps.step if k else nan
        state = State(x.x, self.last, step=step, nfev=self.steps.evaluations)
        if not self.problem.g.terms:
            state.gradient = known.gradient
        elif k:
            state.gradient = (y.x - x.x) / step
        if k and self.settings.tol and self.move <= ROUNDING * length(x.x):
            self.stuck, state.residual = True, 0.0 if self._is_stationary(x) else inf
        elif state.gradient is not None:
            state.residual = self._residual(state.gradient, x.x)
            if k and state.residual <= self.settings.tol and self._is_still_arriving(x.x):
                state.residual = inf
        is_last = self.stuck or k == self.settings.max_iter or state.residual <= self.settings.tol
        if self.settings.tol and state.residual <= self.settings.tol:
            self.receding = self.problem.recedes(x.x, self.start.x)
            state.residual = inf if self.receding else state.residual
        if is_last or k < 3 or k % _STEPS_PER_BOUND == 0:
            state.lower_bound, state.dual, self.closing = self.problem.lower_bound(known)
            state.rounding = known.rounding()
        return state

    def _residual(self, gradient: Array, x: Array) -> float:
        """The gradient against its first size, and against the slope that would lose the value.

        A gradient that has fallen by r leaves κ r² of the first excess. So it must fall to tol^1.5,
        which allows for κ up to 1 / tol²; or to tol², if a proof is coming or the value tends to 0.
        """
        slope = length(gradient)
        self.first_slope = self.first_slope or slope
        fall = slope / (self.first_slope or 1.0)
        if self.closing or not self.last or fall > self.settings.tol:
            return sqrt(fall)
        loss = slope * length(x - self.start.x) / abs(self.last)
        return min(sqrt(fall), max(fall ** (2 / 3), loss))

    def _is_still_arriving(self, x: Array) -> bool:
        """Whether x and the value both still change, however far the gradient has fallen.

        From a distant start, the first gradient is no measure. It is the only one where x and the
        value may both tend to 0, as they do in ‖A x‖², and may in an oracle.
        """
        f, tol = self.problem.f, self.settings.tol
        if self.move <= tol * length(x) or self.change <= tol * abs(self.last):
            return False
        return not self._has_oracle and (f.tilted or f.at_origin != 0)

    @property
    def _has_oracle(self) -> bool:
        return any(isinstance(term.h, BlackBox) for term in self.problem.f.terms)

    def _is_stationary(self, x: Probe) -> bool:
        """Whether x stands still because it has arrived, and not because the step has vanished."""
        f, g = self.problem.f, self.problem.g
        way = x.gradient + (g.subdifferential(x.x, 0.0).nearest(-x.gradient) if g.terms else 0.0)
        if not self._has_oracle:
            noise = Sum(f.terms + g.terms, f.linear).slope_error(x.x)
            return bool(np.all(np.abs(way) <= noise))
        # An oracle does not tell its rounding error.
        return (f.smooth and self.steps.safe) or length(way) <= _SMOOTH_FALL * self.first_slope

    def trouble(self, x: Probe, y: Probe) -> Stop | None:
        """Note the step from y to x, and say why the run must end if it must."""
        if self.receding:
            return NO_MINIMISER
        if self.stuck:
            return Stop(
                "stalled",
                "The steps no longer move x, though the slope is not 0. The function has a kink or "
                "is badly scaled, or the step is too small. Use method='auto'.",
            )
        fun, last = self.problem.value(x), self.last
        self.last, self.rises = fun, self.rises + 1 if fun > last else 0
        self.move, self.change = length(x.x - y.x), abs(fun - last)
        self.first_move = self.first_move or self.move
        if self.steps.safe:
            return UNBOUNDED if fun < last and self.move > HORIZON * self.first_move else None
        excess, scale = fun - self.first, abs(self.first) + self.first_move**2 / self.steps.step
        keeps_rising = self.rises >= _RISES and excess > self.start.rounding()
        if excess <= _BLOW_UP * scale and not keeps_rising:
            return None
        L = self.problem.f.smoothness
        L = L if isfinite(L) else x.bend(y) / self.move / self.move
        return Stop(
            "diverged",
            f"The step {self.steps.step:.3g} is too large, so the values grow. Descent needs a "
            f"step below 2/L = {2 / L:.3g}, and FISTA one of 1/L. Leave out step to have it found.",
        )
