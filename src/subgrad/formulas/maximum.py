"""The greatest of several functions, and the constraint that a function be at most 0."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.formulas.sums import Sum
from subgrad.sets import Set
from subgrad.sets.algebra import hull
from subgrad.sets.polyhedra import near_the_top


class Maximum(Formula):
    """x ↦ the greatest of the `pieces`, which are finite. Its term's map is the identity."""

    def __init__(self, pieces: Sequence[Sum]) -> None:
        self.pieces = tuple(pieces)
        inside = (term.h for piece in pieces for term in piece.terms)
        self.depth: int = 1 + max((h.depth for h in inside if isinstance(h, Maximum)), default=0)

    def value(self, z: Array, slack: Values = 0.0) -> float:
        return max(piece.value(z) for piece in self.pieces)

    def subgradient(self, z: Array) -> Array:
        return self.first_order(z)[1]

    def first_order(self, z: Array) -> tuple[float, Array]:
        answers = [piece.first_order(z) for piece in self.pieces]
        return max(answers, key=lambda answer: (answer[0], not answer[1].any()))

    def subdifferential(self, z: Array, slack: Values) -> Set:
        values = np.array([piece.value(z) for piece in self.pieces])
        errors = np.array([piece.value_error(z, slack) for piece in self.pieces])
        active = [self.pieces[k].subdifferential(z, slack) for k in near_the_top(values, errors)]
        return hull(active).replace(exact=all(part.exact for part in active))

    def times(self, factor: float) -> Formula:
        return Maximum([piece.times(factor) for piece in self.pieces])

    @property
    def curvature(self) -> tuple[Values, Values]:
        return min(piece.strong_convexity for piece in self.pieces), inf

    def lipschitz(self, size: int) -> float:
        return max(piece.lipschitz(size) for piece in self.pieces)

    @property
    def name(self) -> str:
        return "A maximum of functions"


class Sublevel(Formula):
    """0 where `function`, which is finite, is at most 0. Its term's map is the identity."""

    finite = False

    def __init__(self, function: Sum) -> None:
        self.function = function

    def value(self, z: Array, slack: Values = 0.0) -> float:
        level = self.function.value(z)
        return 0.0 if level <= 0 or level <= self.function.value_error(z, slack) else inf

    @property
    def name(self) -> str:
        return "A constraint on a general function"
