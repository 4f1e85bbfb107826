"""h(A x + b): the chain rule."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.maps import LinearMap
from subgrad.sets import Set
from subgrad.sets.algebra import image
from subgrad.vectors import ROUNDING, full, inner, is_uniform


@dataclass(frozen=True, eq=False)
class Term:
    """x ↦ h(map x + offset), where `offset` has one entry for each row of the map."""

    h: Formula
    map: LinearMap
    offset: Array

    @classmethod
    def of(cls, h: Formula, size: int, real: bool = True) -> Term:
        """h of x itself."""
        return cls(h, LinearMap.identity(size, real), np.zeros(size))

    def argument(self, x: Array) -> Array:
        """A x + b."""
        z = x if self.map.is_identity else self.map.apply(x)
        return z + self.offset if self.shifted else z

    @cached_property
    def shifted(self) -> bool:
        return bool(self.offset.any())

    def slack(self, x: Array, error: Values = 0.0) -> Array:
        """The error in each entry of A x + b: from rounding, and from an `error` in x."""
        summands = 1 if self.map.selection else 1 + x.size**0.5
        known_to = summands * ROUNDING * np.abs(x) + error
        return self.map.magnitude(known_to) + ROUNDING * np.abs(self.offset)

    def value(self, x: Array, error: Values = 0.0) -> float:
        z = self.argument(x)
        value = self.h.value(z)
        if value < np.inf or self.h.finite:
            return value
        return self.h.value(z, np.inf if np.all(error == np.inf) else self.slack(x, error))

    def subdifferential(self, x: Array, error: Values = 0.0) -> Set:
        """Aᴴ ∂h(A x + b)."""
        outer = self.h.subdifferential(self.argument(x), self.slack(x, error))
        return image(outer, self.map).replace(exact=outer.exact)

    def times(self, factor: float) -> Term:
        return self if factor == 1 else Term(self.h.times(factor), self.map, self.offset)

    @cached_property
    def gain(self) -> Values:
        """The diagonal of A Aᴴ, if the rows are orthogonal in a way that keeps the prox exact."""
        pick, (first, *others) = self.map.selection, self.map.blocks
        if self.map.real and self.map.is_complex:
            return None
        if pick and (pick.columns is None or np.unique(pick.columns).size == self.map.rows):
            gain = np.abs(pick.scale) ** 2
        elif not others and first.columns is None and getattr(first.matrix, "unitary", False):
            gain = np.abs(first.scale) ** 2
        elif self.map.rows == 1:
            row = self.map.adjoint(np.ones(1))
            gain = inner(row, row)
        else:
            return None
        if not np.all(gain):
            return None
        return float(np.max(gain)) if is_uniform(gain) else gain if self.h.entrywise else None

    @cached_property
    def columns(self) -> Array:
        """Which entries of x the term depends on, as a mask."""
        return self.map.adjoint_magnitude(np.ones(self.map.rows)) > 0

    def prox(self, x: Array, step: Values) -> Array:
        """The prox of a term that has a `gain`. Only a selection takes a step for each entry."""
        pick, z = self.map.selection, self.argument(x)
        if pick is None:
            return x + self.map.adjoint((self.h.prox(z, step * self.gain) - z) / self.gain)
        if np.ndim(step) and pick.columns is not None:
            step = full(step, x.size)[pick.columns]
        step = step * self.gain
        # Solving for x, where adding a correction would do, keeps exact zeros exact.
        moved = (
            self.h.prox(z, step if self.h.entrywise else np.max(step)) - self.offset
        ) / pick.scale
        if pick.columns is None:
            return moved
        x = x.copy()
        x[pick.columns] = moved
        return x
