"""Products of intervals, single points and the empty set."""

from __future__ import annotations

from math import inf, prod
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.maths.entrywise import clip
from subgrad.sets.base import Set
from subgrad.vectors import TOLERANCE, Shape, full, length, numbers, show, spread


class Box(Set):
    """{x : lower ≤ x ≤ upper}. Each bound is a number, an array, or None for no bound.

    >>> Box(-1, 1), Box([0, 2], [None, 2]), Box(0, 1).project([-3, 0.5])
    ([-1, 1], [0, inf) × {2}, array([0. , 0.5]))
    """

    polyhedral = True

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        low, high = _bound(lower, -inf, "lower"), _bound(upper, inf, "upper")
        if low.ndim or high.ndim:
            self.shape = max(low.shape, high.shape, key=lambda shape: (prod(shape), len(shape)))
        self.lower: Values = spread(low, self.shape or (), "The lower bound")
        self.upper: Values = spread(high, self.shape or (), "The upper bound")
        if np.any((self.lower > self.upper) | (self.lower == inf) | (self.upper == -inf)):
            raise ValueError("The box is empty: a lower bound lies above its upper bound.")

    @classmethod
    def between(cls, lower: Values, upper: Values) -> Box:
        """The box of flat bounds that need no checking."""
        box = object.__new__(cls)
        box.lower, box.upper = lower, upper
        return box

    def on(self, shape: Shape) -> Set:
        if self.shape is None or self.shape == shape or not shape:
            return super().on(shape)
        lower, upper = (np.reshape(end, self.shape) if np.ndim(end) else end for end in self.ends)
        name = "The box"
        return Box.between(*(spread(np.asarray(end), shape, name) for end in (lower, upper)))

    @property
    def ends(self) -> tuple[Values, Values]:
        return self.lower, self.upper

    def describe(self) -> str:
        size = max(np.size(self.lower), np.size(self.upper), prod(self.shape or ()))
        sides = zip(full(self.lower, size)[:6], full(self.upper, size)[:6], strict=True)
        return " × ".join(_interval(*side) for side in sides) + " × …" * (size > 6)

    def nearest(self, z: Array) -> Array:
        return clip(z.real, self.lower, self.upper)

    def farthest(self, d: Array) -> Array:
        middle = clip(0.0, self.lower, self.upper)
        end = np.where(d.real > 0, self.upper, np.where(d.real < 0, self.lower, middle))
        return np.where(np.isinf(end), middle, end)

    def escape(self, d: Array) -> Array | None:
        ray = np.where(np.isinf(np.where(d.real > 0, self.upper, self.lower)), d.real, 0.0)
        return ray if ray.any() else None

    def extent(self, d: Array) -> float:
        d = d.real
        if isinstance(self.upper - self.lower, float) and -self.lower == self.upper < inf:
            return self.upper * float(np.abs(d).sum())
        return float(d @ np.where(d > 0, self.upper, np.where(d < 0, self.lower, 0.0)))

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        return bool(np.all(np.abs(z - self.nearest(z)) <= slack + TOLERANCE * np.abs(z)))

    def times(self, factor: Values) -> Box:
        return self.replace(lower=factor * self.lower, upper=factor * self.upper)

    def shrink(self, z: Array, step: Values) -> Array:
        return z - clip(z, step * self.lower, step * self.upper)

    def face(self, d: Array, slack: Values) -> Set:
        lower = np.where(d > slack, self.upper, self.lower)
        upper = np.where(d < -slack, self.lower, self.upper)
        return Empty() if np.any((lower == inf) | (upper == -inf)) else Box.between(lower, upper)

    def normals(self, z: Array, slack: Values) -> Set:
        lower = np.where(z <= self.lower + slack, -inf, 0.0)
        return Box.between(lower, np.where(z >= self.upper - slack, inf, 0.0))

    def gauge(self, z: Array) -> float:
        if np.any(self.lower > 0) or np.any(self.upper < 0):
            return super().gauge(z)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.abs(z / np.where(z > 0, self.upper, self.lower))
        return float(np.fmax.reduce(ratios, initial=0.0))

    def reach(self, z: Array) -> float:
        return length(np.maximum(self.upper - z, z - self.lower))


class Point(Set):
    """{point}: the subdifferential wherever a function has a gradient.

    >>> Point([1, 2])
    {(1, 2)}
    """

    polyhedral = True

    def __init__(self, point: Any) -> None:
        array = numbers(point, "The point")
        self.point: Values = array.flatten() if array.ndim else array.item()
        self.shape = array.shape or None

    def describe(self) -> str:
        return f"{{{show(np.squeeze(self.point))}}}"

    def nearest(self, z: Array) -> Array:
        return full(self.point, z.size)

    def farthest(self, d: Array) -> Array:
        return self.nearest(d)

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        return bool(np.all(np.abs(z - self.point) <= slack + TOLERANCE * np.abs(z)))

    def times(self, factor: Values) -> Set:
        return self.replace(point=factor * self.point)

    def face(self, d: Array, slack: Values) -> Set:
        return self

    def normals(self, z: Array, slack: Values) -> Set:
        from subgrad.sets.balls import Ball

        return Ball().replace(radius=inf) if np.iscomplexobj(z) else Box()

    def reach(self, z: Array) -> float:
        return length(z - self.point)


class Empty(Set):
    """The subdifferential of a function outside its domain."""

    polyhedral = is_empty = True

    def describe(self) -> str:
        return "empty set"

    def nearest(self, z: Array) -> Array:
        raise ValueError("The set is empty: the point is outside the function's domain.")

    def extent(self, d: Array) -> float:
        return -inf

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        return False

    def times(self, factor: float) -> Set:
        return self


def _bound(value: Any, absent: float, side: str) -> Array:
    if value is None or isinstance(value, list | tuple):
        entries = np.array(value, object)
        value = np.where(np.equal(entries, np.array(None)), absent, entries)
    return numbers(value, f"The {side} bound", infinite=True, real=True)


def _interval(lower: float, upper: float) -> str:
    if lower == upper:
        return f"{{{show(lower)}}}"
    return f"{'[('[bool(lower == -inf)]}{show(lower)}, {show(upper)}{'])'[bool(upper == inf)]}"
