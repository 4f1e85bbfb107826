"""Step sizes for the textbook methods: `sg.minimize(f, method=..., step=sg.steps.Harmonic(1))`.

Steps count from k = 0. A number stands for `Constant`, and a sequence or a function of k for
itself. `Backtracking`, `LogGrid`, `InverseL` and `Optimal` need a gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

from subgrad.vectors import ROUNDING, number, numbers

__all__ = [
    "Adaptive",
    "Backtracking",
    "Constant",
    "ConstantLength",
    "Harmonic",
    "InverseL",
    "InverseSqrt",
    "LogGrid",
    "Optimal",
    "Polyak",
    "budget",
]

# (k, the value there, the length of the subgradient there) -> the step, or None after the last.
Sizes: TypeAlias = Callable[[int, float, float], float | None]

# The estimated Polyak step waits this long for progress before it aims less far...
_FIRST_PATIENCE = 20
# ...and longer each time, so that its steps do not die out before they arrive.
_PATIENCE_GROWTH = 1.1


class Schedule:
    """A rule that sets each step without trying it."""

    def start(self) -> Sizes:
        """The sizes for one run."""
        raise NotImplementedError


@dataclass(frozen=True)
class _Scaled(Schedule):
    c: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", number(self.c, "The step", positive=True))


class Constant(_Scaled):
    """c. The subgradient method then comes to within c G² / 2 of the optimum, and no closer."""

    def start(self) -> Sizes:
        return lambda k, fun, slope: self.c


class ConstantLength(_Scaled):
    """c / ‖g‖, so that each step is c long."""

    def start(self) -> Sizes:
        return lambda k, fun, slope: self.c / (slope or 1.0)


class InverseSqrt(_Scaled):
    """c / √(k + 1), which gives the subgradient method its rate of 1 / √k."""

    def start(self) -> Sizes:
        return lambda k, fun, slope: self.c / math.sqrt(k + 1)


class Harmonic(_Scaled):
    """c / (k + 1). With c = 1 / μ it suits a strongly convex function."""

    def start(self) -> Sizes:
        return lambda k, fun, slope: self.c / (k + 1)


class Adaptive(_Scaled):
    """c / √(Σ ‖g‖² so far), for c the distance to a minimiser: 1 / √k, without knowing G."""

    def start(self) -> Sizes:
        total = 0.0

        def size(k: int, fun: float, slope: float) -> float:
            nonlocal total
            total = math.hypot(total, slope)
            return self.c / (total or 1.0)

        return size


@dataclass(frozen=True)
class Polyak(Schedule):
    """(f(x) - optimum) / ‖g‖².

    Without `optimum`, it aims below the best value by a margin that doubles when half of it is
    gained, and halves when it is not (after Goffin and Kiwiel, 1999).
    """

    optimum: float | None = None

    def start(self) -> Sizes:
        if self.optimum is None:
            return _TargetLevel()
        optimum = numbers(self.optimum, "The optimum", real=True).item()
        return lambda k, fun, slope: max(fun - optimum, 0.0) / (slope or 1.0) / (slope or 1.0)


class _TargetLevel:
    def __call__(self, k: int, fun: float, slope: float) -> float:
        if k == 0:
            self.best = self.reference = fun
            self.margin, self.since = abs(fun) / 2 or slope, 0
            self.patience = float(_FIRST_PATIENCE)
        if fun < self.best:
            self.best, self.since = fun, k
        if self.best <= self.reference - self.margin / 2:
            self.reference, self.since, self.margin = self.best, k, 2 * self.margin
            self.patience = max(self.patience / _PATIENCE_GROWTH, _FIRST_PATIENCE)
        elif k - self.since >= self.patience:
            self.reference, self.since, self.margin = self.best, k, self.margin / 2
            self.patience *= _PATIENCE_GROWTH
        return (fun - self.reference + self.margin) / (slope or 1.0) / (slope or 1.0)


@dataclass(frozen=True)
class _Given(Schedule):
    steps: Iterable[Any] | Callable[[int], Any]

    def start(self) -> Sizes:
        given = self.steps
        steps: Iterator[Any] = map(given, count()) if callable(given) else iter(given)
        checked = (number(step, "Each step", positive=True) for step in steps)
        return lambda k, fun, slope: next(checked, None)


@dataclass(frozen=True)
class Backtracking:
    """From `initial`, shrink until the value falls by step · ‖g‖² / 2 (Armijo's rule).

    Descent starts from `initial` each time. FISTA starts from its last step, as its proof needs.
    """

    initial: float = 1.0
    shrink: float = 0.5

    def __post_init__(self) -> None:
        number(self.initial, "The initial step", positive=True)
        if not 0 < self.shrink < 1:
            raise ValueError(f"shrink must lie strictly between 0 and 1; got {self.shrink!r}.")


@dataclass(frozen=True)
class LogGrid:
    """The largest of largest, largest / ratio, … under which a trial run does not diverge."""

    largest: float = 1e3
    ratio: float = 10.0

    def __post_init__(self) -> None:
        number(self.largest, "The largest step", positive=True)
        if not 1 < self.ratio < math.inf:
            raise ValueError(f"ratio must be above 1; got {self.ratio!r}.")


@dataclass(frozen=True)
class InverseL:
    """1 / L, under which each step lowers the value by at least ‖g‖² / 2L. Also "1/L"."""


@dataclass(frozen=True)
class Optimal:
    """2 / (L + μ), which contracts the distance by (κ - 1) / (κ + 1). Also "2/(L+mu)"."""


Rule: TypeAlias = Schedule | Backtracking | LogGrid | InverseL | Optimal

_BY_NAME: dict[str, Rule] = {
    "1/L": InverseL(),
    "2/(L+mu)": Optimal(),
    "backtracking": Backtracking(),
    "grid": LogGrid(),
    "polyak": Polyak(),
}


def budget(radius: float, lipschitz: float, accuracy: float) -> int:
    """R² G² / ε²: this many subgradient steps of ε / G² come within ε of the optimum.

    >>> budget(radius=5, lipschitz=10, accuracy=0.1)
    250000
    """
    reach = number(radius, "radius") * number(lipschitz, "lipschitz")
    return math.ceil((reach / number(accuracy, "accuracy", positive=True)) ** 2 * (1 - ROUNDING))


def as_rule(step: Any) -> Rule:
    """The rule that the argument `step` stands for."""
    if isinstance(step, type) and issubclass(step, Rule):
        return step()
    if isinstance(step, Rule):
        return step
    if isinstance(step, str):
        if step not in _BY_NAME:
            raise ValueError(f"There is no step rule {step!r}. Choose {', '.join(_BY_NAME)}.")
        return _BY_NAME[step]
    if callable(step) or isinstance(step, Iterator):
        return _Given(step)
    sizes = numbers(step, "The step", real=True)
    if sizes.ndim == 0:
        return Constant(sizes.item())
    if sizes.ndim > 1 or (sizes <= 0).any():
        raise ValueError("A sequence of steps must be a flat list of positive numbers.")
    return _Given(sizes.tolist())


def as_schedule(step: Any) -> Schedule:
    """The same, for a method that has only subgradients."""
    rule = as_rule(step)
    if not isinstance(rule, Schedule):
        raise ValueError(
            f"{type(rule).__name__} needs a gradient: a subgradient may point uphill, so a line "
            "search along it is unsound. Use a number, steps.InverseSqrt or steps.Polyak."
        )
    return rule
