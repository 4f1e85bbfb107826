"""A function that is known only by asking it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.errors import TooFarError
from subgrad.formulas.base import Formula
from subgrad.sets import Point, Set
from subgrad.vectors import Shape, is_finite, shaped, show


@dataclass(eq=False)
class BlackBox(Formula):
    """weight · fun, where `fun(x)` returns the value and one subgradient at an x of `shape`."""

    fun: Callable[[Any], tuple[Any, Any]]
    shape: Shape = ()
    weight: float = 1.0
    convex: bool = True
    smooth: bool = False
    smoothness: float = math.inf
    strong_convexity: float = 0.0
    second_derivative: Callable[[Any], Any] | None = None

    def first_order(self, z: Array) -> tuple[float, Array]:
        answer = self.fun(shaped(z, self.shape))
        try:
            value, slope = answer
            value, slope = float(np.asarray(value).item()), np.array(slope, z.dtype).ravel()
        except (TypeError, ValueError) as error:
            raise TypeError(
                "An oracle must return a pair: the value, a number, and a subgradient, an array."
            ) from error
        if value == math.inf:
            raise TooFarError(
                f"The oracle returned infinity in its value, at x = {show(z)}. If it is not "
                "defined there, pass bounds= or constraints= to keep x where it is."
            )
        if slope.size != z.size:
            raise ValueError(
                f"The oracle's subgradient has {slope.size} entries, but x has shape {self.shape}."
            )
        if not (math.isfinite(value) and is_finite(slope)):
            part = "its subgradient" if math.isfinite(value) else "its value"
            raise ValueError(
                f"The oracle returned NaN or infinity in {part}, at x = {show(z)}. If it is not "
                "defined there, pass bounds= to keep x where it is, or take smaller steps."
            )
        return (value, slope) if self.weight == 1 else (self.weight * value, self.weight * slope)

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return self.first_order(z)[0]

    def subgradient(self, z: Array) -> Array:
        return self.first_order(z)[1]

    def subdifferential(self, z: Array, slack: Values) -> Set:
        return Point(self.subgradient(z)).replace(exact=self.smooth)

    def times(self, factor: float) -> Formula:
        return replace(self, weight=factor * self.weight)

    def hessian(self, z: Array) -> Any:
        if self.second_derivative is None:
            return super().hessian(z)
        matrix = np.asarray(self.second_derivative(shaped(z, self.shape)), float)
        return self.weight * matrix.reshape(z.size, z.size)

    @property
    def curvature(self) -> tuple[Values, Values]:
        return self.weight * self.strong_convexity, self.weight * self.smoothness

    @property
    def name(self) -> str:
        return "An oracle"
