"""More reasons to stop a textbook method: `sg.minimize(f, method=..., stop=Validation(loss))`.

They act besides the gap and `max_iter`. With `tol=0` they act alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from subgrad.methods.driver import State, States, Stop
from subgrad.methods.relay import relay
from subgrad.vectors import length

__all__ = ["GradientNorm", "RelativeDecrease", "Validation"]

Test = Callable[[State], Stop | None]


@dataclass(frozen=True)
class GradientNorm:
    """Stop once ‖gradient‖ ≤ `below`. With a prox, the gradient mapping stands in for it."""

    below: float = 1e-6

    def start(self, output: Callable[[Any], Any]) -> Test:
        def test(state: State) -> Stop | None:
            if state.gradient is not None and length(state.gradient) <= self.below:
                return Stop("converged", f"The gradient's norm is within {self.below:g}.", state)
            return None

        return test


@dataclass(frozen=True)
class RelativeDecrease:
    """Stop once a step changes the value by at most `below` times its size.

    Slow progress passes this test just as arrival does.
    """

    below: float = 1e-9

    def start(self, output: Callable[[Any], Any]) -> Test:
        last = inf

        def test(state: State) -> Stop | None:
            nonlocal last
            change, last = abs(last - state.fun), state.fun
            if change <= self.below * abs(state.fun):
                return Stop("converged", f"A step changed the value by under {self.below:g} of it.")
            return None

        return test


@dataclass(frozen=True)
class Validation:
    """Stop once `loss(x)` has not improved for `patience` steps, and return its best point."""

    loss: Callable[[Any], float]
    patience: int = 10

    def start(self, output: Callable[[Any], Any]) -> Test:
        least, best, waited = inf, None, 0

        def test(state: State) -> Stop | None:
            nonlocal least, best, waited
            loss, waited = self.loss(output(state.x)), waited + 1
            if loss < least:
                least, best, waited = loss, state, 0
            elif waited >= self.patience:
                return Stop("stopped", f"The validation loss was least here, at {least:.6g}.", best)
            return None

        return test


def until(states: States, stop: Any, output: Callable[[Any], Any]) -> States:
    """The states, up to the first that meets `stop`: a rule, a list of rules, or None."""
    if stop is None:
        return states
    rules = stop if isinstance(stop, list | tuple) else [stop]
    if not all(isinstance(rule, GradientNorm | RelativeDecrease | Validation) for rule in rules):
        raise TypeError("stop must be a rule from sg.stopping, or a list of them.")
    tests = [rule.start(output) for rule in rules]
    return relay(states, until=lambda state: next(filter(None, (t(state) for t in tests)), None))
