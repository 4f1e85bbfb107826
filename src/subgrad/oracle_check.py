"""Look for two points at which an oracle breaks the subgradient inequality."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.functions.function import Function
from subgrad.functions.rules import oracle
from subgrad.problem import normalise
from subgrad.vectors import length, number

# Shortfalls under this part of the numbers compared are put down to rounding, in float32 if the
# oracle's values show that it computes in it.
_DOUBT = 1e-11
_SINGLE_DOUBT = 1e-5


@dataclass(frozen=True)
class OracleCheck:
    """True if no violation was found. Else f(y) < f(x) + ⟨subgradient, y - x⟩ by `violation`."""

    ok: bool
    calls: int
    x: Any = None
    y: Any = None
    subgradient: Any = None
    violation: float = 0.0

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            return f"The subgradient inequality held between all {self.calls} points tried."
        return (
            f"Not a subgradient: at x = {self.x} the oracle gave g = {self.subgradient}, but at "
            f"y = {self.y} the value is {self.violation:.3g} below f(x) + <g, y - x>. Either g is "
            "wrong there, as automatic differentiation can be at a kink, or f is not convex."
        )


def check_oracle(
    fun: Any,
    x0: Any,
    *,
    radius: float | None = None,
    bounds: Any = None,
    calls: int = 200,
    seed: Any = 0,
) -> OracleCheck:
    """Test f(y) ≥ f(x) + ⟨g(x), y - x⟩ between x0 and points around it, in every pairing.

    Passing is evidence, not proof. Kinks are rare, so some points are rounded to 0 or to integers.

    Args:
        fun: Returns the value and one subgradient.
        x0: The point to look around, and to examine most closely.
        radius: How far to look in each coordinate; by default, the size of x0 or 1.
        bounds: A pair (lower, upper) outside which `fun` must not be called.
        calls: How many times to call it.
        seed: For the random directions.

    >>> import subgrad as sg
    >>> sg.check_oracle(lambda t: (abs(t), np.sign(t)), 0.0).ok
    True
    >>> sg.check_oracle(lambda t: (t * t, t), 1.0).ok
    False
    """
    problem = normalise(fun if isinstance(fun, Function) else oracle(fun), x0, bounds=bounds)
    center, f = problem.start, problem.objective
    reach = (
        max(np.abs(center).max(), 1.0)
        if radius is None
        else number(radius, "radius", positive=True)
    )
    answers = [(center, *f.first_order(center))]
    nearby = _around(center, answers[0][2], reach, np.random.default_rng(seed))
    for x in islice(nearby, max(calls - 1, 1)):
        x = np.clip(x, problem.lower, problem.upper) if problem.has_bounds else x
        answers.append((x, *f.first_order(x)))
    points, values = (np.array([answer[k] for answer in answers]) for k in (0, 1))
    with np.errstate(over="ignore"):
        single = np.all(values == values.astype(np.float32))
    doubt, worst = _SINGLE_DOUBT if single else _DOUBT, OracleCheck(True, len(points))
    # A value near 0 is usually the difference of larger ones, and has their rounding error.
    typical = np.abs(values).mean() / 1000
    for x, value, g in answers:
        shortfalls = value + ((points - x) @ g.conj()).real - values
        sizes = np.abs(values) + abs(value) + (np.abs(points) + np.abs(x)) @ np.abs(g)
        shortfalls[shortfalls <= doubt * (sizes + typical)] = 0.0
        k = shortfalls.argmax()
        if shortfalls[k] > worst.violation:
            x, y, g = map(problem.output, (x, points[k], g))
            worst = OracleCheck(False, len(points), x, y, g, float(shortfalls[k]))
    return worst


def _around(
    center: Array, slope: Array, reach: float, random: np.random.Generator
) -> Iterator[Array]:
    """Pairs on opposite sides at many distances, with close neighbours and likely kinks."""

    def direction() -> Array:
        return random.uniform(-1, 1, center.view(float).size).view(center.dtype)

    while True:
        for distance in reach * np.logspace(0, -5, 6):
            axis = np.eye(1, center.size, int(random.integers(center.size)))[0]
            for way in (
                direction(),
                axis if random.random() < 0.5 else slope / (length(slope) or 1),
            ):
                yield center + distance * way
                yield center - distance * way
            far = center + reach * direction()
            kinks = np.where(
                random.random(center.size) < 0.5, np.round(far) * (random.random() < 0.5), far
            )
            far = np.where(np.abs(kinks - center) <= reach, kinks, far)
            nudge = distance * direction() / 10
            yield from (far, far + nudge, far - nudge)
