"""Several kinks on one entry, as in |t - 1| + |t - 3|."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
from subgrad.formulas.support import Support
from subgrad.formulas.term import Term
from subgrad.sets import Box
from subgrad.vectors import full


class Kinks(NamedTuple):
    """Σ weights · |x[columns] - places| + slopes · x[columns], plus a constant."""

    columns: Array
    places: Array
    weights: Array
    slopes: Array


def as_kinks(term: Term) -> Kinks | None:
    """The term as kinks on single real entries, if it is that.

    max(lower z, upper z) is (upper - lower) |z| / 2 + (upper + lower) z / 2.
    """
    pick, h, b = term.map.selection, term.h, term.offset
    if pick is None or term.map.is_complex or np.iscomplexobj(b):
        return None
    if not (isinstance(h, Support) and h.finite and isinstance(h.set, Box)):
        return None
    a, (lower, upper) = full(pick.scale, b.size), h.set.ends
    places, weights = -b / np.where(a, a, 1.0), (upper - lower) / 2 * np.abs(a)
    return Kinks(pick.indices(term.map.size), places, weights, (upper + lower) / 2 * a)


class Staircase(Formula):
    """Σ weights · |z[entries] - places|, whose slope in each entry rises by stairs."""

    entrywise = True

    def __init__(self, entries: Array, places: Array, weights: Array) -> None:
        order = np.lexsort((places, entries))
        self.entries, self.places, weights = entries[order], places[order], weights[order]
        self.steepest = np.bincount(self.entries, weights)
        # A running sum within each entry, by doubling: one over all would mix their rounding.
        risen, reach = 2 * weights, 1
        while (same := self.entries[reach:] == self.entries[:-reach]).any():
            risen[reach:] += same * risen[:-reach]
            reach *= 2
        self.after = risen - self.steepest[self.entries]

    def prox(self, z: Array, step: Values) -> Array:
        """Start left of all kinks. x passes a kink only as far as the slope beyond it allows."""
        step = full(step, z.size)
        x = z + step * self.steepest
        beyond = z[self.entries] - step[self.entries] * self.after
        np.minimum.at(x, self.entries, np.maximum(self.places, beyond))
        return x
