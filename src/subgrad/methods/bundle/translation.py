"""From a problem of `minimize` to oracles, bounds, linear constraints and curved ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.errors import NotConvexError
from subgrad.formulas import Indicator, Sublevel, Sum, Term
from subgrad.methods.bundle.extent import polyhedron_radius, term_radius
from subgrad.methods.bundle.problem import Cut, Linear, OracleProblem, most_models
from subgrad.problem import Problem, holds_oracle
from subgrad.sets import AffineSet, Box, Halfspace, Point, Simplex
from subgrad.vectors import full, inner, length, number


def translate(problem: Problem, radius: float | None) -> OracleProblem:
    """The problem in real vectors: a complex entry counts as two."""
    f, dtype = problem.objective, problem.start.dtype
    if not f.convex:
        raise NotConvexError(
            "Cuts need a convex function. For a smooth one, use method='gradient'."
        )
    if not f.finite:
        raise ValueError("Cuts need a finite function. Write its domain as constraints.")

    def in_reals(first_order: Callable[[Array], tuple[float, Array]]) -> Callable[[Array], Cut]:
        def oracle(x: Array) -> Cut:
            value, slope = first_order(x.view(dtype))
            return Cut(float(value), as_reals(slope, dtype))

        return oracle

    costly, known = _split(f)
    sides = _Sides(problem)
    curved = [term for term in problem.constraints if not sides.take(term)]
    start = as_reals(problem.start, dtype)
    black_box = OracleProblem(
        oracles=[in_reals(part.first_order) for part in costly],
        known=[in_reals(part.first_order) for part in known],
        start=start,
        lower=sides.lower,
        upper=sides.upper,
        inequalities=_stacked(sides.inequalities),
        equalities=_stacked(sides.equalities),
        known_limits=[in_reals(_excess(term)) for term in curved if not holds_oracle(term)],
        oracle_limits=[in_reals(_excess(term)) for term in curved if holds_oracle(term)],
        strong_convexity=sum(
            float(np.min(term.h.curvature[0])) for term in f.terms if term.map.is_identity
        ),
    )
    radii = [math.inf if radius is None else number(radius, "radius")]
    radii += [term_radius(term, problem.start) for term in curved]
    black_box = replace(black_box, radius=min(radii))
    if not black_box.is_provable:
        black_box = replace(black_box, radius=polyhedron_radius(black_box))
    if len(curved) == 1 and len(problem.restrictions) == 1:
        (only,) = curved
        if isinstance(only.h, Indicator) and only.gain is not None:
            return replace(
                black_box, project=lambda x: as_reals(only.prox(x.view(dtype), 1.0), dtype)
            )
    return black_box


def as_reals(vector: Array, dtype: Any) -> Array:
    return np.ascontiguousarray(vector, dtype).view(float)


def _split(f: Sum) -> tuple[list[Sum], list[Sum]]:
    """The terms with oracles and those without, in as many models as there is room for."""
    costly = [term for term in f.terms if holds_oracle(term)]
    known = [term for term in f.terms if not holds_oracle(term)]
    if not costly:
        costly, known = known, []
    room, nothing = most_models(f.size), np.zeros_like(f.linear)

    def gathered(terms: list[Term]) -> list[Sum]:
        return [Sum(terms[k::room], nothing) for k in range(min(len(terms), room))]

    first, *others = gathered(costly) or [f]
    return [Sum(first.terms, f.linear, f.constant), *others], gathered(known)


def _excess(term: Term) -> Callable[[Array], tuple[float, Array]]:
    """A convex function that is positive exactly where the constraint is broken."""
    if isinstance(term.h, Sublevel):
        return term.h.function.first_order
    return partial(_distance, term)


def _distance(term: Term, x: Array) -> tuple[float, Array]:
    assert isinstance(term.h, Indicator)
    z, region = term.argument(x), term.h.set
    outward = z - region.nearest(z)
    if not (distance := length(outward)):
        return 0.0, np.zeros_like(x)
    outward /= distance
    # Close to the set the direction is mostly rounding error. Its support keeps the cut valid.
    beyond = inner(outward, z) - region.extent(outward)
    return distance if beyond == -math.inf else beyond, term.map.adjoint(outward)


class _Sides:
    """Collects the constraints that have flat sides."""

    def __init__(self, problem: Problem) -> None:
        self.real = problem.real
        self.lower, self.upper = (
            np.repeat(full(ends, problem.size), 1 if self.real else 2)
            for ends in (problem.lower, problem.upper)
        )
        self.inequalities: list[Linear] = []
        self.equalities: list[Linear] = []

    def take(self, term: Term) -> bool:
        """Take the constraint in, if it is linear."""
        region = term.h.set if isinstance(term.h, Indicator) else None
        if not isinstance(region, Box | Point | Halfspace | AffineSet | Simplex):
            return False
        matrix, offset = sparse.csr_array(term.map.explicit()), term.offset
        if isinstance(region, Box):
            self._between(matrix, region.lower - offset, region.upper - offset)
        elif isinstance(region, Point):
            self._equal(matrix, region.point - offset)
        elif isinstance(region, AffineSet):
            self._equal(region.basis @ matrix, region.levels - region.basis @ offset)
        elif isinstance(region, Halfspace):
            normal = region.normal[None]
            self._between(normal @ matrix, np.full(1, -np.inf), region.offset - normal @ offset)
        else:
            self._equal(matrix.sum(axis=0)[None], np.full(1, region.total - offset.sum()))
            if term.map.is_identity:
                self.lower = np.maximum(self.lower, -offset)
            else:
                self._between(matrix, -offset, np.full(offset.size, np.inf))
        return True

    def _between(self, matrix: Any, lower: Array, upper: Array) -> None:
        matrix, lower, upper = self._on_reals(matrix).real, lower.real, upper.real
        equal = lower == upper
        above, below = (lower > -np.inf) & ~equal, (upper < np.inf) & ~equal
        self.equalities.append(Linear(matrix[equal], upper[equal]))
        self.inequalities.append(Linear(matrix[below], upper[below]))
        self.inequalities.append(Linear(-matrix[above], -lower[above]))

    def _equal(self, matrix: Any, levels: Array) -> None:
        matrix = self._on_reals(matrix)
        self.equalities.append(Linear(matrix.real, levels.real))
        if np.iscomplexobj(matrix) or np.iscomplexobj(levels):
            self.equalities.append(Linear(matrix.imag, levels.imag))

    def _on_reals(self, matrix: Any) -> sparse.csr_array:
        """The matrix that acts on the real and imaginary parts of x, interleaved."""
        matrix = sparse.csr_array(matrix)
        return matrix if self.real else sparse.kron(matrix, [[1, 1j]], format="csr")


def _stacked(blocks: Sequence[Linear]) -> Linear | None:
    """One system, with rows of unit length."""
    if not sum(block.levels.size for block in blocks):
        return None
    matrix = sparse.vstack([block.matrix for block in blocks], format="csr")
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    lengths[lengths == 0] = 1.0
    levels = np.concatenate([block.levels for block in blocks]) / lengths
    return Linear(sparse.csr_array(sparse.diags_array(1 / lengths) @ matrix), levels)
