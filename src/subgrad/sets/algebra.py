"""Sums, linear images, hulls and cones of sets: the rules of subdifferential calculus.

`add`, `image` and `hull` return a box, a ball or a point whenever the result is one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.maps import LinearMap
from subgrad.sets.base import Set
from subgrad.sets.boxes import Box, Empty, Point
from subgrad.sets.nearest import Enough, by_corners, in_sum
from subgrad.vectors import TOLERANCE, full, inner, length, show

# Projections on these sets are computed by iteration, and are good to about this much.
_ACCURACY = 1e-11
# On a curved side that is also ruled, as a hull's may be, they keep only half the digits.
_WORST_ACCURACY = 1e-7
_VECTORS_SHOWN = 4


class _Compound(Set):
    simple = False

    def nearest(self, z: Array) -> Array:
        return self.approach(z, lambda way: False)

    def approach(self, z: Array, enough: Enough) -> Array:
        """The projection of z, or an earlier member for which `enough(z - member)` holds."""
        return by_corners(self, z, enough)

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        def is_near(way: Array, accuracy: float = _ACCURACY) -> bool:
            return length(way) <= margin(way, accuracy)

        def is_separated(way: Array) -> bool:
            return inner(way, z) - self.extent(way) > margin(way, _ACCURACY) * length(way)

        def margin(way: Array, accuracy: float) -> float:
            return length(full(slack, z.size)) + accuracy * (length(z) + length(self.farthest(way)))

        way = z - self.approach(z, lambda way: is_near(way) or is_separated(way))
        return is_near(way, _WORST_ACCURACY) and not is_separated(way)


class Image(_Compound):
    """{Aᴴ u : u in base}: what the chain rule makes of a subdifferential."""

    def __init__(self, base: Set, map: LinearMap) -> None:
        self.base, self.map, self.polyhedral = base, map, base.polyhedral

    def describe(self) -> str:
        from subgrad.sets.polyhedra import ConvexHull, Simplex

        if self.map.rows <= _VECTORS_SHOWN and not self.map.is_complex:
            vectors = self.map.dense()
            if isinstance(self.base, Simplex):
                return ConvexHull(self.base.total * vectors).describe()
            if isinstance(self.base, Box):
                ends = (full(end, self.map.rows) for end in self.base.ends)
                sides = zip(*ends, vectors, strict=True)
                return " + ".join(f"{Box.between(a, b)}·{show(v)}" for a, b, v in sides)
        return f"image of {self.base.describe()}"

    def approach(self, z: Array, enough: Enough) -> Array:
        return MinkowskiSum([self]).approach(z, enough)

    def farthest(self, d: Array) -> Array:
        return self.map.adjoint(self.base.farthest(self.map.apply(d)))

    def escape(self, d: Array) -> Array | None:
        ray = self.base.escape(self._seen_from_base(d))
        return None if ray is None else self.map.adjoint(ray)

    def extent(self, d: Array) -> float:
        return self.base.extent(self._seen_from_base(d))

    def times(self, factor: float) -> Set:
        return self.replace(base=self.base.times(factor))

    def _seen_from_base(self, d: Array) -> Array:
        """A d, without the rounding noise that would find an unbounded set infinite."""
        mapped = self.map.apply(d)
        noise = TOLERANCE * self.map.magnitude(d)
        return np.where(np.abs(mapped) <= noise, 0.0, mapped)


class MinkowskiSum(_Compound):
    """{u + v + … : one from each part}: what the sum rule makes of subdifferentials."""

    def __init__(self, parts: Sequence[Set]) -> None:
        self.parts = list(parts)
        self.polyhedral = all(part.polyhedral for part in parts)

    def describe(self) -> str:
        shown = [part.describe() for part in self.parts[:4]]
        shown = [f"({text})" if " × " in text else text for text in shown]
        return " + ".join(shown) + " + …" * (len(self.parts) > 4)

    def approach(self, z: Array, enough: Enough) -> Array:
        from subgrad.sets.balls import Ball, GroupBalls

        first, *others = self.parts
        if not others and not isinstance(first, Image):
            return first.nearest(z)
        if isinstance(first, Point):
            return first.point + MinkowskiSum(others).approach(z - first.point, enough)
        for ball in self.parts:
            rest = [part for part in self.parts if part is not ball]
            by_group = isinstance(ball, GroupBalls) and [type(part) for part in rest] == [Box]
            if by_group or (isinstance(ball, Ball) and len(rest) == len(others)):
                # A ball reaches equally far in every direction, so it finishes the way to z.
                center = ball.farthest(np.zeros_like(z))
                point = MinkowskiSum(rest).approach(z - center, enough)
                return point + ball.nearest(z - point)
        identity = LinearMap.identity(z.size, np.isrealobj(z))
        images = [(p.base, p.map) if isinstance(p, Image) else (p, identity) for p in self.parts]
        return in_sum(self, images, z, enough)

    def farthest(self, d: Array) -> Array:
        return np.sum([part.farthest(d) for part in self.parts], axis=0)

    def escape(self, d: Array) -> Array | None:
        return _steepest_ray(self.parts, d)

    def extent(self, d: Array) -> float:
        return sum(part.extent(d) for part in self.parts)

    def times(self, factor: float) -> Set:
        return self.replace(parts=[part.times(factor) for part in self.parts])


class Hull(_Compound):
    """The convex hull of several sets: the subdifferential of a maximum."""

    def __init__(self, parts: Sequence[Set]) -> None:
        self.parts = list(parts)
        self.polyhedral = all(part.polyhedral for part in parts)

    def describe(self) -> str:
        shown = ", ".join(part.describe() for part in self.parts[:4])
        return f"hull({shown}{', …' * (len(self.parts) > 4)})"

    def farthest(self, d: Array) -> Array:
        return max((part.farthest(d) for part in self.parts), key=lambda point: inner(d, point))

    def escape(self, d: Array) -> Array | None:
        return _steepest_ray(self.parts, d)

    def extent(self, d: Array) -> float:
        return max(part.extent(d) for part in self.parts)

    def times(self, factor: float) -> Set:
        return self.replace(parts=[part.times(factor) for part in self.parts])


class Cone(_Compound):
    """{t u : t ≥ 0, u in base}, for a bounded base."""

    def __init__(self, base: Set) -> None:
        self.base, self.polyhedral = base, base.polyhedral

    def describe(self) -> str:
        return f"cone({self.base.describe()})"

    def farthest(self, d: Array) -> Array:
        return np.zeros_like(d)

    def escape(self, d: Array) -> Array | None:
        ray = self.base.farthest(d)
        return ray if inner(ray, d) > TOLERANCE * length(ray) * length(d) else None

    def times(self, factor: float) -> Set:
        return self


def add(sets: Sequence[Set]) -> Set:
    """The Minkowski sum of sets of flat vectors."""
    from subgrad.sets.balls import Ball

    parts = [p for each in sets for p in (each.parts if isinstance(each, MinkowskiSum) else [each])]
    if any(part.is_empty for part in parts):
        return Empty()
    shift = sum((part.point for part in parts if isinstance(part, Point)), 0.0)
    boxes = [part for part in parts if isinstance(part, Box)]
    balls = [part for part in parts if isinstance(part, Ball)]
    parts = [part for part in parts if not isinstance(part, Point | Box | Ball)]
    if boxes:
        lower, upper = sum(box.lower for box in boxes), sum(box.upper for box in boxes)
        if np.all(lower == upper):
            shift, boxes = shift + lower, []
        else:
            parts.insert(0, Box.between(lower + np.real(shift), upper + np.real(shift)))
            shift = shift - np.real(shift)
    if balls:
        center, shift = shift + sum(ball.center for ball in balls), 0.0
        parts.append(Ball().replace(radius=sum(ball.radius for ball in balls), center=center))
    if np.any(shift) or not parts:
        parts.insert(0, Point(shift))
    return parts[0].replace(shape=None) if len(parts) == 1 else MinkowskiSum(parts)


def image(base: Set, map: LinearMap) -> Set:
    """{Aᴴ u : u in base}."""
    from subgrad.sets.balls import Ball, GroupBalls, L1Ball

    if base.is_empty or map.is_identity:
        return base
    if isinstance(base, Point):
        return Point(map.adjoint(full(base.point, map.rows)))
    if isinstance(base, MinkowskiSum):
        return add([image(part, map) for part in base.parts])
    if isinstance(base, Box):
        return _image_of_box(base, map)
    pick = map.selection
    if pick and pick.columns is None and isinstance(pick.scale, float):
        if pick.scale == 0:
            return Point(0.0)
        symmetric = isinstance(base, Ball | GroupBalls | L1Ball)
        if pick.scale > 0 or (symmetric and not np.any(getattr(base, "center", 0))):
            return base.times(abs(pick.scale))
    if isinstance(base, Image) and base.map.selection:
        columns, scale = base.map.selection.indices(map.rows), base.map.selection.scale
        return Image(base.base, map.take(columns).times(scale))
    return Image(base, map)


def hull(sets: Sequence[Set]) -> Set:
    """The convex hull of the sets."""
    return sets[0] if len(sets) == 1 else Hull(sets)


def _image_of_box(box: Box, map: LinearMap) -> Set:
    lower, upper = full(box.lower, map.rows), full(box.upper, map.rows)
    pick = map.selection
    if pick and np.isrealobj(pick.scale):
        scale, columns = full(pick.scale, map.rows), pick.indices(map.size)
        ends = [scale * np.where(scale == 0, 0.0, end) for end in (lower, upper)]
        lower, upper = (np.bincount(columns, end, map.size) for end in np.sort(ends, axis=0))
        return Box.between(lower, upper)
    free = lower < upper
    if free.any() and not map.matrix_free:
        idle = map.magnitude(np.ones(map.size)) == 0
        free, lower = free & ~idle, np.where(idle, 0.0, lower)
    parts: list[Set] = [Point(map.adjoint(np.where(free, 0.0, lower)))]
    if free.any():
        parts.append(Image(Box.between(lower[free], upper[free]), map.take(np.flatnonzero(free))))
    return add(parts)


def _steepest_ray(parts: Sequence[Set], d: Array) -> Array | None:
    rays = [ray for ray in (part.escape(d) for part in parts) if ray is not None]
    return max(rays, key=lambda ray: inner(d, ray) / (length(ray) or math.inf), default=None)
