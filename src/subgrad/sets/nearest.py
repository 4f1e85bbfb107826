"""Projection on sets that have no formula for it: sums of images, hulls and cones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from typing import TypeAlias

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.errors import NotExactError
from subgrad.maps import LinearMap
from subgrad.sets.base import Set
from subgrad.sets.boxes import Box
from subgrad.vectors import full, inner, length

Images: TypeAlias = Sequence[tuple[Set, LinearMap]]
# Given z less a member, whether that member is near enough to the projection for the caller.
Enough: TypeAlias = Callable[[Array], bool]

# Bounded least squares refactorises at each step: up to this many operations each, it is quick.
_SMALL_FACTORISATION = 3e7
_MOST_DESCENT_STEPS = 50_000
_STEPS_PER_TEST = 16
# Past these dimensions corners are slow, and a cone program costs a few times these steps.
_FEW_DIMENSIONS, _STEPS_BEFORE_CONES = 200, 400
# Descent gets this many times its steps, once they are down to this share of the point.
_OVERTIME, _NEARLY_SETTLED = 8, 1e-5
_MOST_CORNERS = 3000


def in_sum(whole: Set, images: Images, z: Array, enough: Enough) -> Array:
    """The projection of z on `whole`, which is Σ Aᴴ S over the pairs (S, A)."""
    boxes = [(base, map) for base, map in images if isinstance(base, Box)]
    if len(boxes) == len(images) and not any(map.is_complex for _, map in images):
        free = sum(np.count_nonzero(full(box.lower < box.upper, map.rows)) for box, map in boxes)
        if free * z.size * min(free, z.size) <= _SMALL_FACTORISATION:
            return _by_least_squares(boxes, z.real)
    if not all(base.simple for base, _ in images):
        return by_corners(whole, z, enough)
    images = [_evened(base, map) for base, map in images]
    # Each part is rescaled so that the maps together have a norm of at most 1.
    norms = [len(images) ** 0.5 * map.norm_bound or 1.0 for _, map in images]
    images = [(S.times(n), A.times(1 / n)) for (S, A), n in zip(images, norms, strict=True)]
    if z.size > _FEW_DIMENSIONS and np.isrealobj(z) and all(_is_conic(*pair) for pair in images):
        point, settled = _by_descent(images, z, enough, _STEPS_BEFORE_CONES)
        if settled:
            return point
        from subgrad.sets.cones import by_cones

        unit = (length(z - point) + length(point)) / z.size**0.5
        if (found := by_cones(images, z, unit)) is not None:
            return found
    # Descent is quick unless the maps are badly conditioned; in few dimensions, corners are too.
    point, settled = _by_descent(images, z, enough, min(20 * z.size + 200, _MOST_DESCENT_STEPS))
    return point if settled else by_corners(whole, z, enough, point)


def _evened(base: Set, map: LinearMap) -> tuple[Set, LinearMap]:
    """The same image, with a box's rows scaled by their overlap with the others (Jacobi's way)."""
    if not isinstance(base, Box) or map.matrix_free:
        return base, map
    sizes = np.sqrt(map.magnitude(map.adjoint_magnitude(np.ones(map.rows))))
    sizes = np.where((sizes > 0) & (sizes < inf), sizes, 1.0)
    return base.times(sizes), map.times(1 / sizes)


def _is_conic(base: Set, map: LinearMap) -> bool:
    """Whether this is a real, sparse image of a box or of groups of balls."""
    dense = any(isinstance(block.matrix, np.ndarray) for block in map.blocks)
    known = isinstance(base, Box) or hasattr(base, "labels_of")
    return known and not (dense or map.matrix_free or map.is_complex)


def by_corners(region: Set, z: Array, enough: Enough, start: Array | None = None) -> Array:
    """Wolfe's method (1976): project on the hull of a few corners, then add the most useful one."""
    point = region.farthest(z) if start is None else start
    dtype = np.result_type(z, point)
    atoms, is_corner = point[None].astype(dtype), np.ones(1)
    for _ in range(_MOST_CORNERS):
        way = z - point
        if length(way) <= EPS * length(z) or enough(way):
            return point
        corner, ray = region.farthest(way), region.escape(way)
        atoms, is_corner = np.vstack([atoms, corner]), np.append(is_corner, 1.0)
        if ray is not None:
            atoms, is_corner = np.vstack([atoms, ray]), np.append(is_corner, 0.0)
        weights = mix(atoms - np.outer(is_corner, z), is_corner, length(way))
        better = weights @ atoms
        # This is |z - point|² - |z - better|², without the cancellation.
        if inner(better - point, way + (z - better)) <= 0:
            return point
        if length(better - point) <= EPS * length(point):
            return better
        point, atoms, is_corner = better, atoms[weights > 0], is_corner[weights > 0]
    raise NotExactError(f"The projection on {region!r} did not settle to rounding error.")


def mix(atoms: Array, is_corner: Array, distance: float = inf) -> Array:
    """Weights ≥ 0, summing to 1 over the corners, that give the shortest mixture of the rows.

    Scaling the weights freely and charging for a sum other than 1 leaves their proportions the
    same, and makes this a problem of non-negative least squares. It is most accurate if the charge
    is about as large as the answer's length, of which `distance` is an upper bound.
    """
    from scipy.optimize import nnls

    atoms = np.ascontiguousarray(atoms).view(float)
    sizes = np.array([length(atom) for atom in atoms])
    unit = min(sizes[is_corner > 0].min(), distance)
    if unit == 0:
        return 1.0 * (np.arange(len(atoms)) == np.argmin(sizes + (1 - is_corner)))
    sizes[sizes == 0] = 1.0
    matrix = np.vstack([atoms.T, unit * is_corner]) / sizes
    target = np.append(np.zeros(atoms.shape[1]), 1.0)
    weights = nnls(matrix, target, maxiter=50 * len(atoms))[0] / sizes
    return weights / (weights @ is_corner)


def _by_least_squares(boxes: Sequence[tuple[Box, LinearMap]], z: Array) -> Array:
    from scipy.optimize import lsq_linear

    fixed, rows, lowers, uppers = np.zeros(z.size), [], [], []
    for box, map in boxes:
        lower, upper = full(box.lower, map.rows), full(box.upper, map.rows)
        free = lower < upper
        fixed += map.adjoint(np.where(free, 0.0, lower))
        rows.append(map.take(np.flatnonzero(free)).dense())
        lowers.append(lower[free])
        uppers.append(upper[free])
    matrix, unit = np.vstack(rows), length(z - fixed) or 1.0
    # The solver's tests are absolute, so give it unit columns and a unit target.
    sizes = np.array([length(row) or 1.0 for row in matrix])
    bounds = [np.concatenate(ends) * sizes / unit for ends in (lowers, uppers)]
    matrix = matrix.T / sizes
    fit = lsq_linear(matrix, (z - fixed) / unit, bounds, "bvls", EPS**2, max_iter=20 * sizes.size)
    return fixed + unit * (matrix @ np.clip(fit.x, *bounds))


def _by_descent(images: Images, z: Array, enough: Enough, steps: int) -> tuple[Array, bool]:
    """Accelerated projected gradient, with restarts and a step of 1, on ‖Σ Aᴴ u - z‖² / 2."""
    parts, start = [], 0
    for base, map in images:
        parts.append((base, map, slice(start, start := start + map.rows)))

    def total(u: Array) -> Array:
        return reduce(np.add, (map.adjoint(u[rows]) for _, map, rows in parts))

    u = ahead = np.concatenate([base.nearest(np.zeros(map.rows)) for base, map, _ in parts])
    since_restart = 0
    for step in range(_OVERTIME * steps):
        way = z - total(ahead)
        new = np.concatenate([base.nearest(ahead[at] + map.apply(way)) for base, map, at in parts])
        move, size = length(new - ahead), length(z) + length(new)
        if move <= 8 * EPS * size or (step % _STEPS_PER_TEST == 0 and enough(z - total(new))):
            return total(new), True
        if step and step % steps == 0 and move > _NEARLY_SETTLED * size:
            break
        since_restart = 0 if inner(ahead - new, new - u) > 0 else since_restart + 1
        u, ahead = new, new + since_restart / (since_restart + 3) * (new - u)
    return total(u), False
