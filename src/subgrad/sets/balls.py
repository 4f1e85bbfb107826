"""Balls of norms. Each norm is the support function of the ball of its dual norm."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import Array, Values
from subgrad.errors import NotExactError
from subgrad.maps import LinearMap
from subgrad.maths.simplex import project_on_simplex
from subgrad.sets.algebra import Cone, add, image
from subgrad.sets.base import Set
from subgrad.sets.boxes import Box, Point
from subgrad.sets.polyhedra import Simplex
from subgrad.vectors import ROUNDING, TOLERANCE, full, inner, length, number, numbers, show


class Ball(Set):
    """{x : ‖x - center‖₂ ≤ radius}.

    >>> Ball(), Ball(radius=5).project([6, 8])
    (ball(radius=1), array([3., 4.]))
    """

    def __init__(self, radius: Any = 1.0, center: Any = 0.0) -> None:
        self.radius = number(radius, "The radius")
        middle = Point(numbers(center, "The center"))
        self.center, self.shape = middle.point, middle.shape

    def describe(self) -> str:
        center = f", center={show(self.center)}" if np.any(self.center) else ""
        return f"ball(radius={show(self.radius)}{center})"

    def nearest(self, z: Array) -> Array:
        away = z - self.center
        return z if length(away) <= self.radius else self.farthest(away)

    def farthest(self, d: Array) -> Array:
        return self.center + d / (length(d) or 1.0) * self.radius

    def extent(self, d: Array) -> float:
        return inner(d, full(self.center, d.size)) + self.radius * length(d)

    def holds(self, z: Array, slack: Values = 0.0) -> bool:
        return length(z - self.center) <= self.radius + self._margin(z, slack)

    def times(self, factor: float) -> Set:
        return self.replace(radius=factor * self.radius, center=factor * self.center)

    def shrink(self, z: Array, step: Values) -> Array:
        away = z - step * self.center if np.any(self.center) else z
        distance, reach = length(away), step * self.radius
        return away * (1 - reach / distance) if distance > reach else np.zeros_like(away)

    def face(self, d: Array, slack: Values) -> Set:
        return self if length(d) <= length(full(slack, d.size)) else Point(self.farthest(d))

    def normals(self, z: Array, slack: Values) -> Set:
        if self.radius == 0:
            return Point(z).normals(z, slack)
        if length(z - self.center) < self.radius - self._margin(z, slack):
            return Point(np.zeros_like(z))
        return image(Box(0, None), _rows((z - self.center)[None] / self.radius))

    def gauge(self, z: Array) -> float:
        if np.any(self.center) or not self.radius:
            return super().gauge(z)
        return length(z) / self.radius

    def reach(self, z: Array) -> float:
        return length(z - self.center) + self.radius

    def _margin(self, z: Array, slack: Values) -> float:
        return length(full(slack, z.size)) + TOLERANCE * self.radius + ROUNDING * length(z)


class _AboutZero(Set):
    """{x : norm(x) ≤ radius}, for a norm that is no less than the Euclidean one."""

    def __init__(self, radius: Any = 1.0) -> None:
        self.radius = number(radius, "The radius")

    def norm(self, z: Array) -> float:
        raise NotImplementedError

    def times(self, factor: float) -> Set:
        return self.replace(radius=factor * self.radius)

    def gauge(self, z: Array) -> float:
        return self.norm(z) / self.radius if self.radius else super().gauge(z)

    def reach(self, z: Array) -> float:
        return length(z) + self.radius

    def is_inside(self, z: Array, slack: Values) -> bool:
        return self.norm(z) < self.radius * (1 - TOLERANCE) - full(slack, z.size).sum()

    def normals(self, z: Array, slack: Values) -> Set:
        return Point(np.zeros_like(z)) if self.is_inside(z, slack) else super().normals(z, slack)


class L1Ball(_AboutZero):
    """{x : Σ |xᵢ| ≤ radius}.

    >>> L1Ball(1).project([3, -1])
    array([ 1., -0.])
    """

    polyhedral = True

    def describe(self) -> str:
        return f"l1_ball(radius={show(self.radius)})"

    def norm(self, z: Array) -> float:
        return float(np.abs(z).sum())

    def nearest(self, z: Array) -> Array:
        if self.norm(z) <= self.radius:
            return z
        return np.sign(z) * project_on_simplex(np.abs(z), self.radius)

    def farthest(self, d: Array) -> Array:
        corner, top = np.zeros_like(d), np.abs(d).argmax()
        corner[top] = self.radius * np.sign(d[top])
        return corner

    def face(self, d: Array, slack: Values) -> Set:
        if np.all(np.abs(d) <= slack):
            return self
        corners = LinearMap.identity(d.size, np.isrealobj(d)).times(np.sign(d).conj())
        return image(Simplex(total=self.radius).face(np.abs(d), slack), corners)

    def normals(self, z: Array, slack: Values) -> Set:
        if self.is_inside(z, slack):
            return Point(np.zeros_like(z))
        dual_ball = Box(-1, 1) if np.isrealobj(z) else GroupBalls(1.0)
        return Cone(dual_ball.face(z, slack))


class GroupBalls(Set):
    """A product of balls: {x : ‖x_g‖₂ ≤ radius[g] for each group g}.

    Args:
        radius: One number, or one for each group.
        labels: The group of each entry, numbered from 0. Or else
        depth: the entries form this many rows, and each column is a group. With a depth of 1,
            complex entries lie in discs.
    """

    def __init__(self, radius: Values, labels: Array | None = None, depth: int = 1) -> None:
        self.radius, self.labels, self.depth = radius, labels, depth

    @property
    def entrywise(self) -> bool:
        return self.labels is None and self.depth == 1

    def describe(self) -> str:
        return f"balls(radius={show(self.radius)})"

    def norms(self, z: Array) -> Array:
        """The length of each group."""
        sizes = np.abs(z)
        if self.entrywise:
            return sizes
        # Scaling first keeps the squares in range.
        peak = sizes.max() or 1.0
        squares = np.square(sizes / peak)
        if self.labels is None:
            return peak * np.sqrt(squares.reshape(self.depth, -1).sum(axis=0))
        return peak * np.sqrt(np.bincount(self.labels, squares))

    def labels_of(self, size: int) -> Array:
        """The group of each of `size` entries."""
        return np.arange(size) % (size // self.depth) if self.labels is None else self.labels

    def scale(self, z: Array, factors: Array) -> Array:
        """z with each group multiplied by its factor."""
        if self.labels is None:
            return (z.reshape(self.depth, -1) * factors).ravel()
        return z * factors[self.labels]

    def nearest(self, z: Array) -> Array:
        norms = self.norms(z)
        outside = norms > self.radius
        return self.scale(z, np.divide(self.radius, norms, np.ones_like(norms), where=outside))

    def farthest(self, d: Array) -> Array:
        norms = self.norms(d)
        return self.scale(d, np.divide(self.radius, norms, np.zeros_like(norms), where=norms > 0))

    def extent(self, d: Array) -> float:
        return float(np.sum(self.radius * self.norms(d)))

    def times(self, factor: Values) -> Set:
        return self.replace(radius=factor * self.radius)

    def face(self, d: Array, slack: Values) -> Set:
        at_kink = self.norms(d) <= self.norms(full(slack, d.size))
        gradient = Point(self.scale(self.farthest(d), ~at_kink))
        if not at_kink.any():
            return gradient
        return add([gradient, self.replace(radius=self.radius * at_kink)])

    def normals(self, z: Array, slack: Values) -> Set:
        if not np.all(self.radius):
            raise NotExactError("The normal cone of balls without radius is not known exactly.")
        margin = self.norms(full(slack, z.size)) + TOLERANCE * self.radius
        touching = self.norms(z) >= self.radius - margin
        rays = sparse.csr_array((z, (self.labels_of(z.size), np.arange(z.size))))
        return image(Box.between(0.0, np.where(touching, inf, 0.0)), _rows(rays))

    def gauge(self, z: Array) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.fmax.reduce(self.norms(z) / self.radius, initial=0.0))

    def reach(self, z: Array) -> float:
        return length(self.norms(z) + self.radius)


class _OfMatrices(_AboutZero):
    """A ball whose norm is a function of the singular values."""

    def __init__(self, shape: tuple[int, int], radius: Any = 1.0) -> None:
        super().__init__(radius)
        self.shape = self.matrix_shape = shape

    def svd(self, z: Array) -> tuple[Array, Array, Array]:
        return np.linalg.svd(z.reshape(self.matrix_shape), full_matrices=False)

    def singular_values(self, z: Array) -> Array:
        return np.linalg.svd(z.reshape(self.matrix_shape), compute_uv=False)


class SpectralBall(_OfMatrices):
    """The matrices of `shape` with no singular value above `radius`."""

    # Singular vectors to which the members are orthogonal, in a face of a larger ball.
    excluded: tuple[Array, Array] | None = None

    def describe(self) -> str:
        where = "" if self.excluded is None else ", off the singular vectors"
        return f"spectral_ball(radius={show(self.radius)}{where})"

    def norm(self, z: Array) -> float:
        return float(self.singular_values(z)[0])

    def svd(self, z: Array) -> tuple[Array, Array, Array]:
        matrix, noise = z.reshape(self.matrix_shape), TOLERANCE * length(z)
        if self.excluded is not None:
            left, right = self.excluded
            matrix = matrix - left @ (left.conj().T @ matrix)
            matrix = matrix - (matrix @ right.conj().T) @ right
        left, values, right = super().svd(matrix)
        return left, np.where(values > noise / 16, values, 0.0), right

    def nearest(self, z: Array) -> Array:
        left, values, right = self.svd(z)
        return ((left * np.minimum(values, self.radius)) @ right).ravel()

    def shrink(self, z: Array, step: Values) -> Array:
        left, values, right = self.svd(z)
        return ((left * np.maximum(values - step * self.radius, 0.0)) @ right).ravel()

    def farthest(self, d: Array) -> Array:
        left, values, right = self.svd(d)
        return self.radius * (left[:, values > 0] @ right[values > 0]).ravel()

    def extent(self, d: Array) -> float:
        values = self.singular_values(d) if self.excluded is None else self.svd(d)[1]
        return self.radius * float(values.sum())

    def face(self, d: Array, slack: Values) -> Set:
        left, values, right = self.svd(d)
        kept = values > length(full(slack, d.size))
        gradient = Point(self.radius * (left[:, kept] @ right[kept]).ravel())
        if kept.all():
            return gradient
        return add([gradient, self.replace(excluded=(left[:, kept], right[kept]))])

    def reach(self, z: Array) -> float:
        return length(z) + self.radius * min(self.matrix_shape) ** 0.5


class NuclearBall(_OfMatrices):
    """The matrices of `shape` whose singular values sum to at most `radius`."""

    def describe(self) -> str:
        return f"nuclear_ball(radius={show(self.radius)})"

    def norm(self, z: Array) -> float:
        return float(self.singular_values(z).sum())

    def nearest(self, z: Array) -> Array:
        left, values, right = self.svd(z)
        return ((left * L1Ball(self.radius).nearest(values)) @ right).ravel()

    def farthest(self, d: Array) -> Array:
        left, _, right = self.svd(d)
        return self.radius * np.outer(left[:, 0], right[0]).ravel()

    def normals(self, z: Array, slack: Values) -> Set:
        if self.is_inside(z, slack):
            return Point(np.zeros_like(z))
        return Cone(SpectralBall(self.matrix_shape).face(z, slack))


def _rows(vectors: Any) -> LinearMap:
    """The map whose adjoint combines the rows of `vectors`."""
    return LinearMap.of(vectors.conj(), real=not np.iscomplexobj(vectors))
