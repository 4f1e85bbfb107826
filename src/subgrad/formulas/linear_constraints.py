"""Exact proxes under linear constraints: one row with any prox, or a small polyhedron alone."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from subgrad.arrays import EPS, Array, Values
from subgrad.errors import NotExactError
from subgrad.formulas.sums import Sum
from subgrad.formulas.support import Indicator
from subgrad.formulas.term import Term
from subgrad.maps import LinearMap
from subgrad.sets import AffineSet, Box, Halfspace, Simplex
from subgrad.vectors import TOLERANCE, full, inner, length

# A polyhedron is written out as a dense matrix of at most this many entries.
_MOST_ENTRIES = 4_000_000
# Each try moves a multiplier sixteen times further; after these, no multiplier will do.
_MOST_WIDENINGS = 25

_CONTRADICTION = "The constraints contradict each other, so there is nothing to project on."


def as_rows(term: Term) -> tuple[LinearMap, Array, Array] | None:
    """(A, lower, upper), if the term is the constraint lower ≤ A x ≤ upper."""
    region, size = getattr(term.h, "set", None), term.map.rows
    if not isinstance(term.h, Indicator) or term.map.is_complex or np.iscomplexobj(term.offset):
        return None
    if isinstance(region, Box):
        return term.map, region.lower - term.offset, region.upper - term.offset
    if isinstance(region, Halfspace):
        matrix, lower, upper = region.normal[None], np.full(1, -inf), np.full(1, region.offset)
    elif isinstance(region, AffineSet):
        matrix, lower, upper = region.basis, region.levels, region.levels
    elif isinstance(region, Simplex) and size * size <= _MOST_ENTRIES:
        matrix = np.vstack([np.eye(size), np.ones(size)])
        lower, upper = (np.append(full(end, size), region.total) for end in (0.0, inf))
    else:
        return None
    shift = matrix @ term.offset
    return term.map.then(matrix), lower - shift, upper - shift


class _WithoutConjugate:
    def conjugate(self) -> Sum:
        raise NotExactError("A function under linear constraints has no exact conjugate.")


class WithOneRow(_WithoutConjugate):
    """A prox under lower ≤ ⟨a, x⟩ ≤ upper is the free prox at z - λ a, for one number λ."""

    def __init__(
        self, prox: Callable[[Array, Values], Array], row: LinearMap, lower: Array, upper: Array
    ) -> None:
        self.free_prox, self.normal = prox, row.adjoint(np.ones(1))
        self.lower, self.upper = lower.item(), upper.item()

    def prox(self, z: Array, step: Values) -> Array:
        from scipy.optimize import brentq

        a, x = self.normal, self.free_prox(z, step)
        level = inner(a, x)
        target = min(max(level, self.lower), self.upper)

        def excess(multiplier: float) -> float:
            x = self.free_prox(z - multiplier * a, step)
            miss = inner(a, x) - target
            return 0.0 if abs(miss) <= EPS * inner(np.abs(a), np.abs(x)) else miss

        if not excess(0.0):
            return x
        near, far = 0.0, (level - target) / (inner(a, a) or 1.0)
        for _ in range(_MOST_WIDENINGS):
            if excess(far) * far <= 0:
                root = brentq(excess, near, far, xtol=EPS * abs(far), rtol=4 * EPS, disp=False)
                return self.free_prox(z - root * a, step)
            near, far = far, 16 * far
        raise NotExactError(_CONTRADICTION)


class Polyhedron(_WithoutConjugate):
    """Projection as a least-distance problem (Lawson and Hanson, 1974, chapter 23)."""

    def __init__(self, rows: list[tuple[LinearMap, Array, Array]]) -> None:
        maps, lowers, uppers = zip(*rows, strict=True)
        if sum(map.rows * map.size for map in maps) > _MOST_ENTRIES:
            raise NotExactError("This polyhedron is too large to project on exactly.")
        matrix = np.vstack([map.dense() for map in maps])
        lower, upper = np.concatenate(lowers), np.concatenate(uppers)
        equal, self.flat = lower == upper, None
        above, below = ~equal & (upper < inf), ~equal & (lower > -inf)
        normals = np.vstack([matrix[above], -matrix[below]])
        sizes = np.array([length(normal) or 1.0 for normal in normals])
        self.normals = self.within = normals / sizes[:, None]
        self.limits = np.concatenate([upper[above], -lower[below]]) / sizes
        if equal.any():
            try:
                self.flat = AffineSet(matrix[equal], lower[equal])
            except ValueError:
                raise NotExactError(_CONTRADICTION) from None
            self.within = self.normals - self.normals @ self.flat.basis.T @ self.flat.basis

    def prox(self, z: Array, step: Values) -> Array:
        from scipy.optimize import nnls

        # Later passes remove the rounding error of the first, which grows with the distance.
        for _ in range(3):
            z = z if self.flat is None else self.flat.nearest(z)
            excess = self.normals @ z - self.limits
            if np.all(
                excess <= 16 * EPS * (np.abs(self.normals) @ np.abs(z) + np.abs(self.limits))
            ):
                break
            unit = excess.max()
            system = np.vstack([self.within.T, excess / unit])
            residual = (
                system @ nnls(system, np.eye(1, z.size + 1, z.size)[0], maxiter=50 * excess.size)[0]
            )
            if 1 - residual[-1] > TOLERANCE:
                z = z - unit * residual[:-1] / (1 - residual[-1])
            elif unit > TOLERANCE * length(z):
                raise NotExactError(_CONTRADICTION)
        return z
