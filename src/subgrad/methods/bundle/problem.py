"""A black-box problem, in flat real vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from subgrad.arrays import Array

# Entries of the rows in use, 64 MB, beyond which the lightest cuts are merged.
_MOST_ENTRIES = 2**23
# Fewer rows than this make a poor model, and more make each subproblem slow.
_FEWEST_ROWS, _MOST_ROWS = 24, 2000
# A term needs room for about this many cuts to be worth a model of its own.
_ROWS_PER_MODEL = 10


def most_rows(variables: int) -> int:
    """How many cuts and constraints the bundle holds at a time."""
    return min(max(_MOST_ENTRIES // variables, _FEWEST_ROWS), _MOST_ROWS)


def most_models(variables: int) -> int:
    """How many terms can each have a model. More terms than this must share."""
    return most_rows(variables) // _ROWS_PER_MODEL


class Cut(NamedTuple):
    """An oracle's answer. The `witness` holds arrays, or None, to be averaged as the cuts are."""

    value: float
    subgradient: Array
    witness: tuple[Any, ...] = ()


Oracle: TypeAlias = Callable[[Array], Cut]


class Linear(NamedTuple):
    """Constraints on `matrix @ x`, whose rows have unit length."""

    matrix: sparse.csr_array
    levels: Array


@dataclass(frozen=True, kw_only=True)
class OracleProblem:
    """Minimise the sum of the `oracles` and the `known` terms over the constraints.

    Attributes:
        oracles: The costly terms, whose calls are to be few.
        known: Terms that are cheap to evaluate.
        start: Within the bounds.
        lower, upper: Bounds, outside which nothing is ever evaluated.
        inequalities: matrix @ x ≤ levels.
        equalities: matrix @ x = levels.
        known_limits, oracle_limits: Convex functions, cheap or costly, that must not exceed 0.
        project: The projection on the feasible set, if it has curved sides and a formula.
        radius: A bound on the distance from the start to a minimiser.
        strong_convexity: Of the objective.
        recovers_primal: The averages of the witnesses are wanted, and must be accurate too.
    """

    oracles: Sequence[Oracle]
    known: Sequence[Oracle] = ()
    start: Array
    lower: Array
    upper: Array
    inequalities: Linear | None = None
    equalities: Linear | None = None
    known_limits: Sequence[Oracle] = ()
    oracle_limits: Sequence[Oracle] = ()
    project: Callable[[Array], Array] | None = None
    radius: float = math.inf
    strong_convexity: float = 0.0
    recovers_primal: bool = False

    @property
    def size(self) -> int:
        return self.lower.size

    @cached_property
    def curved(self) -> tuple[Oracle, ...]:
        return (*self.known_limits, *self.oracle_limits)

    @cached_property
    def has_bounds(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @cached_property
    def is_boxed(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    @property
    def is_provable(self) -> bool:
        """Whether a cut gives a lower bound."""
        return self.is_boxed or self.radius < math.inf or self.strong_convexity > 0

    @cached_property
    def finite_bounds(self) -> tuple[Array, Array, Array]:
        """The variable, the value and the side (-1 or 1) of each."""
        ends = np.concatenate([self.lower, self.upper])
        finite = np.flatnonzero(np.isfinite(ends))
        return finite % self.size, ends[finite], np.where(finite < self.size, -1.0, 1.0)

    @cached_property
    def bounds_and_inequalities(self) -> Linear | None:
        """One system, with the finite bounds first."""
        if not self.has_bounds:
            return self.inequalities
        variables, ends, sides = self.finite_bounds
        matrix = sparse.csr_array(
            (sides, variables, np.arange(ends.size + 1)), (ends.size, self.size)
        )
        levels = sides * ends
        if others := self.inequalities:
            matrix = sparse.vstack([matrix, others.matrix], format="csr")
            levels = np.concatenate([levels, others.levels])
        return Linear(matrix, levels)

    def clip(self, x: Array) -> Array:
        """The point within the bounds that is nearest to x."""
        return np.minimum(np.maximum(x, self.lower), self.upper) if self.has_bounds else x

    def linear_violation(self, x: Array) -> float:
        """The distance from x to the farthest linear constraint that it breaks."""
        worst = 0.0
        if rows := self.inequalities:
            worst = max(worst, (rows.matrix @ x - rows.levels).max())
        if rows := self.equalities:
            worst = max(worst, np.abs(rows.matrix @ x - rows.levels).max())
        return float(worst)
