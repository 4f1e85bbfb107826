"""Sets with flat sides: the simplex, half-spaces, affine sets and hulls of points."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import EPS, Array, Values
from subgrad.maps import LinearMap
from subgrad.maths.simplex import project_on_simplex
from subgrad.sets.algebra import add, image
from subgrad.sets.base import Set
from subgrad.sets.boxes import Box, Empty, Point
from subgrad.sets.nearest import mix
from subgrad.vectors import ROUNDING, TOLERANCE, full, length, number, numbers, show


class Simplex(Set):
    """{x : x ≥ 0, Σ xᵢ = total}, in `size` dimensions or in any number.

    >>> Simplex().project([0.5, 1.0, -3.0])
    array([0.25, 0.75, 0.  ])
    """

    polyhedral = True

    def __init__(self, size: int | None = None, *, total: Any = 1.0) -> None:
        if isinstance(size, float):
            raise TypeError(f"size counts entries; for their sum, write Simplex(total={size}).")
        self.shape = None if size is None else (operator.index(size),)
        self.total = number(total, "The total")

    def describe(self) -> str:
        return f"simplex(total={show(self.total)})"

    def nearest(self, z: Array) -> Array:
        return project_on_simplex(z.real, self.total)

    def farthest(self, d: Array) -> Array:
        corner = np.zeros(d.size)
        corner[d.real.argmax()] = self.total
        return corner

    def times(self, factor: float) -> Set:
        return self.replace(total=factor * self.total)

    def face(self, d: Array, slack: Values) -> Set:
        top = near_the_top(d, slack)
        if top.size == 1:
            return Point(self.farthest(d))
        return image(Simplex(total=self.total), LinearMap.identity(d.size).take(top))

    def normals(self, z: Array, slack: Values) -> Set:
        along_ones = image(Box(), LinearMap.of(np.ones((1, z.size))))
        return add([along_ones, Box(0, None).normals(z, slack)])

    def reach(self, z: Array) -> float:
        return length(z - self.farthest(-z))


class Halfspace(Set):
    """{x : ⟨normal, x⟩ ≤ offset}.

    >>> Halfspace([1, 1], 1).project([1, 1])
    array([0.5, 0.5])
    """

    polyhedral = True

    def __init__(self, normal: Any, offset: Any = 0.0) -> None:
        array = numbers(normal, "The normal", real=True)
        if not array.any():
            raise ValueError("The normal of a half-space must not be zero.")
        self.shape, self.normal = array.shape, array.flatten()
        self.offset = numbers(offset, "The offset", real=True).item()

    def describe(self) -> str:
        return f"halfspace(normal={show(self.normal)}, offset={show(self.offset)})"

    def nearest(self, z: Array) -> Array:
        # The second pass removes the first one's rounding error, which grows with the distance.
        for _ in range(2):
            z = z - max(self.normal @ z - self.offset, 0.0) / self._square * self.normal
        return z

    def farthest(self, d: Array) -> Array:
        return self.offset / self._square * self.normal

    def escape(self, d: Array) -> Array | None:
        ray = d - max(float(self.normal @ d), 0.0) / self._square * self.normal
        return ray if length(ray) > TOLERANCE * length(d) else None

    def times(self, factor: float) -> Set:
        return self.replace(offset=factor * self.offset)

    def face(self, d: Array, slack: Values) -> Set:
        if self.escape(d) is not None:
            return Empty()
        return AffineSet(self.normal, self.offset) if d.any() else self

    def normals(self, z: Array, slack: Values) -> Set:
        margin = np.abs(self.normal) @ (slack + TOLERANCE * np.abs(z))
        if self.normal @ z < self.offset - margin:
            return Point(np.zeros(z.size))
        return image(Box(0, None), LinearMap.of(self.normal[None]))

    @property
    def _square(self) -> float:
        return float(self.normal @ self.normal)


class AffineSet(Set):
    """{x : A x = b}. Rows may repeat or depend on each other, but must not contradict.

    >>> AffineSet([[1, 1]], [2]).project([0, 0]).round(12)
    array([1., 1.])
    """

    polyhedral = True

    def __init__(self, A: Any, b: Any) -> None:
        # The orthonormal basis below is dense whatever A is.
        matrix = np.atleast_2d(numbers(A.toarray() if sparse.issparse(A) else A, "A"))
        target = np.atleast_1d(numbers(b, "b"))
        if matrix.ndim != 2 or target.shape not in ((1,), matrix.shape[:1]):
            raise ValueError(f"A has shape {matrix.shape}, which does not fit b's {target.shape}.")
        sizes = np.abs(matrix).max(axis=1)
        sizes[sizes == 0] = 1.0
        matrix, target = matrix / sizes[:, None], target / sizes
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        kept = values > EPS * max(matrix.shape) * values[0]
        self.shape = matrix.shape[1:]
        # The set is {x : basis @ x = levels}, and the rows of the basis are orthonormal.
        self.basis, self.levels = right[kept], left[:, kept].conj().T @ target / values[kept]
        miss = length(matrix @ self.farthest(target) - target)
        if miss > TOLERANCE * (length(target) + values[0] * length(self.levels)):
            raise ValueError(
                "The affine set is empty: the equations A x = b contradict each other."
            )

    def describe(self) -> str:
        rank, size = self.basis.shape
        return f"affine_set(dimension={size - rank} of {size})"

    def nearest(self, z: Array) -> Array:
        for _ in range(2):
            z = z - self.basis.conj().T @ (self.basis @ z - self.levels)
        return z

    def farthest(self, d: Array) -> Array:
        return self.basis.conj().T @ self.levels

    def escape(self, d: Array) -> Array | None:
        ray = d - self.basis.conj().T @ (self.basis @ d)
        return ray if length(ray) > TOLERANCE * length(d) else None

    def times(self, factor: float) -> Set:
        return self.replace(levels=factor * self.levels)

    def face(self, d: Array, slack: Values) -> Set:
        return self if self.escape(d) is None else Empty()

    def normals(self, z: Array, slack: Values) -> Set:
        everything = Point(0.0).normals(self.basis @ z, 0.0)
        return image(everything, LinearMap.of(self.basis, np.isrealobj(z)))


class ConvexHull(Set):
    """All mixtures of the given points, one a row.

    >>> triangle = ConvexHull([[0, 0], [1, 0], [0, 1]])
    >>> [0.2, 0.2] in triangle, triangle.support([3, 1])
    (True, 3.0)
    """

    polyhedral, simple = True, False

    def __init__(self, points: Any) -> None:
        array = numbers(points, "The points", real=True)
        if array.ndim == 0 or array.size == 0:
            raise ValueError("A convex hull needs a list of at least one point.")
        self.shape, self.points = array.shape[1:], array.reshape(len(array), -1).copy()

    def describe(self) -> str:
        shown = ", ".join(show(np.squeeze(point)) for point in self.points[:4])
        return f"hull({shown}{', …' * (len(self.points) > 4)})"

    def nearest(self, z: Array) -> Array:
        return mix(self.points - z, np.ones(len(self.points))) @ self.points

    def farthest(self, d: Array) -> Array:
        return self.points[(self.points @ d).argmax()]

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        return super().holds(z, slack + TOLERANCE * np.abs(self.points).max())

    def times(self, factor: float) -> Set:
        return self.replace(points=factor * self.points)

    def face(self, d: Array, slack: Values) -> Set:
        error = np.abs(self.points) @ (slack + ROUNDING * np.abs(d))
        return ConvexHull(self.points[near_the_top(self.points @ d, error)])

    def normals(self, z: Array, slack: Values) -> Set:
        edges = self.points - z
        edges[np.abs(edges) <= slack + TOLERANCE * np.abs(self.points)] = 0.0
        return _Polar(image(Box(0, None), LinearMap.of(edges)))

    def reach(self, z: Array) -> float:
        return max(length(point - z) for point in self.points)


class _Polar(Set):
    """The directions that make no acute angle with any member of a cone."""

    polyhedral = True

    def __init__(self, cone: Set) -> None:
        self.cone = cone

    def describe(self) -> str:
        return f"polar({self.cone.describe()})"

    def nearest(self, z: Array) -> Array:
        return np.zeros_like(z) if self.cone.holds(z) else z - self.cone.nearest(z)

    def farthest(self, d: Array) -> Array:
        return np.zeros_like(d)

    def escape(self, d: Array) -> Array | None:
        return None if self.cone.holds(d) else self.nearest(d)

    def times(self, factor: float) -> Set:
        return self


def near_the_top(values: Array, slack: Values) -> Array:
    """The indices of the values that may be the greatest, given their rounding errors."""
    error = full(slack, values.size)
    return np.flatnonzero(values + error >= (values - error).max())
