"""The total variation of a real signal, alone or as in the fused lasso.

A function that treats all entries alike has a prox that keeps their order, and so keeps the
subgradients of the total variation. The prox of the sum is then one prox after the other
(Friedman, Hastie, Höfling and Tibshirani, 2007; Yu, 2013).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.errors import NotExactError
from subgrad.formulas.support import Support
from subgrad.formulas.term import Term
from subgrad.operators import Differences
from subgrad.sets import Box


class Line(NamedTuple):
    """weight · total_variation(x[columns])."""

    columns: Array
    weight: float


def as_line(term: Term) -> Line | None:
    """The term as the total variation of distinct real entries, if it is that."""
    h, (block, *others) = term.h, term.map.blocks
    D = block.matrix
    if others or not isinstance(D, Differences) or D.periodic or len(D.input_shape) > 1:
        return None
    if not (isinstance(h, Support) and isinstance(h.set, Box)) or term.shifted:
        return None
    columns = block.indices(term.map.size)
    weights = np.abs(block.scale) * np.array(np.broadcast_arrays(-h.set.lower, h.set.upper))
    plain = not term.map.is_complex and np.unique(columns).size == columns.size
    return Line(columns, weights.max()) if plain and np.all(weights == weights.max()) else None


class Fused:
    """A `line` plus a sum with the prox `rest`, which but for `slope` treats its entries alike."""

    def __init__(self, line: Line, rest: Callable[[Array, Values], Array], slope: Array) -> None:
        self.line, self.rest, self.slope = line, rest, slope[line.columns]

    def prox(self, z: Array, step: Values) -> Array:
        # Imported here, so that only this prox waits for Numba.
        from subgrad.formulas.tv_line import denoise_line

        (columns, weight), tilt, z = self.line, step * self.slope, z.copy()
        z[columns] = denoise_line(z[columns] - tilt, float(step * weight))[0] + tilt
        return self.rest(z, step)

    def conjugate(self) -> NoReturn:
        raise NotExactError("Total variation has an exact prox, but no exact conjugate.")
