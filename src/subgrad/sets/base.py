"""What every convex set can do."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.errors import NotExactError
from subgrad.maps import LinearMap
from subgrad.vectors import ROUNDING, TOLERANCE, Shape, full, inner, length, number, numbers, shaped


class Set:
    """A closed convex set: `point in S`, `S.support(d)`, `S.project(point)`, `S.interval()`.

    `S + T`, `c * S` and `A @ S` are sets again.

    Those methods check their arguments and keep their shapes. The rest work on flat vectors,
    for solvers; a new set defines `nearest`, `farthest` and `describe`, at the least.

    Attributes:
        shape: The shape of the members, or None if the set suits any, as `Ball()` does.
        exact: False for a subdifferential of which only this subset is known.
        slack: The rounding error in the set's own position, which `in` forgives.
        polyhedral: Whether it has finitely many faces.
    """

    shape: Shape | None = None
    exact = True
    slack: Values = 0.0
    polyhedral = False
    is_empty = False
    # Whether `nearest` is a formula, and not itself an iteration.
    simple = True

    __array_ufunc__ = None

    def __contains__(self, point: Any) -> bool:
        fitted, z, _ = self._meet(point, "The point")
        return bool(fitted.holds(z, self.slack))

    def support(self, direction: Any) -> float:
        """The greatest ⟨direction, member⟩. For ∂f(x), this is the directional derivative."""
        fitted, d, _ = self._meet(direction, "The direction")
        return float(fitted.extent(d))

    def project(self, point: Any) -> Any:
        """The member nearest to `point`."""
        fitted, z, shape = self._meet(point, "The point")
        return shaped(fitted.nearest(z), shape)

    def least_norm(self) -> Any:
        """The member nearest to 0. For ∂f(x), its opposite is the direction of steepest descent."""
        return self.project(np.zeros(self.shape or ()))

    def interval(self) -> tuple[float, float]:
        """The two ends of a set on the real line."""
        if math.prod(self.shape or ()) != 1:
            raise ValueError(
                f"Only a set in one dimension is an interval; this one has shape {self.shape}. "
                "Use support(direction) for its extent along a direction."
            )
        if self.is_empty:
            raise ValueError("The set is empty, so it has no ends.")
        return 0.0 - self.support(-1.0), self.support(1.0) + 0.0

    def is_point(self) -> bool:
        """Whether the set has one member, as the subdifferential has where there is a gradient."""
        # Any other set has some width along almost every direction.
        d = np.random.default_rng(0).standard_normal(2 * math.prod(self.shape or ()))
        d = d.view(complex) if np.iscomplexobj(self.farthest(d[::2])) else d[::2]
        width, size = self.extent(d) + self.extent(-d), inner(np.abs(d), np.abs(self.farthest(d)))
        return width <= ROUNDING * size

    def normal_cone(self, point: Any) -> Set:
        """The directions that leave the set at `point`; empty if `point` is outside."""
        from subgrad.sets.boxes import Empty

        fitted, z, shape = self._meet(point, "The point")
        cone = fitted.normals(z, self.slack) if fitted.holds(z, self.slack) else Empty()
        return cone.replace(shape=shape)

    def __add__(self, other: Any) -> Set:
        from subgrad.sets.algebra import add
        from subgrad.sets.boxes import Point

        other = other if isinstance(other, Set) else Point(other)
        shape = max(self.shape or (), other.shape or (), key=math.prod)
        total = add([self.on(shape), other.on(shape)])
        exact = self.exact and other.exact
        if self.shape is None and other.shape is None:
            return total
        return total.replace(shape=shape, exact=exact, slack=self.slack + other.slack)

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Set:
        factor = number(factor, "The factor of a set", positive=True)
        return self.times(factor).replace(exact=self.exact, slack=factor * self.slack)

    __rmul__ = __mul__

    def __rmatmul__(self, matrix: Any) -> Set:
        from subgrad.sets.algebra import image

        matrix = np.atleast_2d(numbers(matrix, "The matrix"))
        transposed = LinearMap.of(matrix.conj().T, real=matrix.dtype.kind == "f")
        mapped = image(self.on(matrix.shape[1:]), transposed)
        return mapped.replace(shape=matrix.shape[:1], exact=self.exact)

    def __repr__(self) -> str:
        return self.describe() + ("" if self.exact else " (a subset of the subdifferential)")

    def _meet(self, value: Any, name: str) -> tuple[Set, Array, Shape]:
        array = numbers(value, name)
        if array.ndim == 0 and math.prod(self.shape or ()) > 1:
            array = np.full(self.shape or (), array)
        return self.on(array.shape), array.ravel(), array.shape

    def on(self, shape: Shape) -> Set:
        """The set, ready for flattened arrays of `shape`."""
        own = self.shape
        if own is not None and own != shape and (math.prod(own), math.prod(shape)) != (1, 1):
            raise ValueError(f"The set has members of shape {own}, not {shape}.")
        return self

    def replace(self, **attributes: Any) -> Self:
        """A copy with other attributes, unchecked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **attributes)
        return copy

    def describe(self) -> str:
        raise NotImplementedError

    def nearest(self, z: Array) -> Array:
        """The projection of z."""
        raise NotImplementedError

    def farthest(self, d: Array) -> Array:
        """A member that maximises ⟨d, ·⟩; any member will do along directions that `escape`."""
        raise NotImplementedError

    def escape(self, d: Array) -> Array | None:
        """A direction r in which the set is unbounded and ⟨d, r⟩ > 0, if there is one."""
        return None

    def extent(self, d: Array) -> float:
        """The support function."""
        return math.inf if self.escape(d) is not None else inner(d, self.farthest(d))

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        """Whether z, whose entries are known to within `slack`, is a member."""
        return length(z - self.nearest(z)) <= length(full(slack, z.size)) + TOLERANCE * length(z)

    def times(self, factor: float) -> Set:
        """The set scaled about 0 by a positive factor."""
        raise NotImplementedError

    def shrink(self, z: Array, step: Values) -> Array:
        """z less its projection on step · S: the prox of the support function."""
        return z - self.times(step).nearest(z)

    def face(self, d: Array, slack: Values) -> Set:
        """All members that maximise ⟨d, ·⟩: the subdifferential of the support function."""
        raise NotExactError(f"The faces of {self!r} are not known exactly.")

    def normals(self, z: Array, slack: Values) -> Set:
        """The normal cone at a member z: the subdifferential of the indicator."""
        raise NotExactError(f"The normal cone of {self!r} is not known exactly.")

    def gauge(self, z: Array) -> float:
        """The least t with z in t · S, for a set about 0. Others say 1 or infinity."""
        return 1.0 if self.holds(z) else math.inf

    def reach(self, z: Array) -> float:
        """A distance from z that no member exceeds."""
        return math.inf
