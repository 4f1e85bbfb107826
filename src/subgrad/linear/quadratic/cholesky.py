"""An upper Cholesky factor R, with RᵀR = a block of a Gram matrix, that gains and loses columns.

Every loop runs along a row of R, where it vectorises.
"""

import math

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline

# A pivot with this part of its column's square is safely above its own rounding error.
CLEAR_PIVOT = 1e-6
# A column is dependent if its pivot is within this many rounding errors of 0.
_DEPENDENT = 300.0


@inline
def add_row(out: Array, amount: float, matrix: Array, row: int, start: int, stop: int) -> None:
    """out[start:stop] += amount · matrix[row, start:stop]."""
    # Unsigned indices spare the loop a test for negative ones.
    for j in range(np.uint64(start), np.uint64(stop)):
        out[j] += amount * matrix[row, j]


@inline
def combine_rows(out: Array, amounts: Array, matrix: Array, rows: Array) -> None:
    """out = Σ amounts[i] · matrix[i], for i in `rows`; by fours, to write `out` less often."""
    for j in range(out.size):
        out[j] = 0.0
    odd = rows.size % 4
    for i in rows[:odd]:
        add_row(out, amounts[i], matrix, i, 0, out.size)
    for first in range(odd, rows.size, 4):
        a, b, c, d = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
        p, q, r, s = amounts[a], amounts[b], amounts[c], amounts[d]
        for j in range(out.size):
            out[j] += p * matrix[a, j] + q * matrix[b, j] + r * matrix[c, j] + s * matrix[d, j]


@inline
def _solve_transposed(factor: Array, count: int, vector: Array) -> None:
    for i in range(count):
        vector[i] /= factor[i, i]
        add_row(vector, -vector[i], factor, i, i + 1, count)


@inline
def solve_in_place(factor: Array, count: int, vector: Array) -> None:
    """vector ← (RᵀR)⁻¹ vector."""
    _solve_transposed(factor, count, vector)
    _solve_upper(factor, count, vector)


@inline
def _solve_upper(factor: Array, count: int, vector: Array) -> None:
    for i in range(count - 1, -1, -1):
        known = 0.0
        for j in range(np.uint64(i + 1), np.uint64(count)):
            known += factor[i, j] * vector[j]
        vector[i] = (vector[i] - known) / factor[i, i]


@inline
def append_column(
    factor: Array, count: int, gram: Array, active: Array, new: int, ridge: float, scratch: Array
) -> float:
    """Write column `count` of R for coordinate `new`.

    Returns 0 if the column is independent. Otherwise `scratch` holds the mix of the active
    columns that makes it up, and the result is the summed size of that mix and the column.
    """
    for a in range(count):
        scratch[a] = gram[new, active[a]]
    _solve_transposed(factor, count, scratch)
    pivot = square = gram[new, new] + ridge
    for a in range(count):
        factor[a, count] = scratch[a]
        pivot -= scratch[a] ** 2
    size = 0.0
    if pivot <= CLEAR_PIVOT * square:
        _solve_upper(factor, count, scratch)
        size = math.sqrt(max(square, 1e-280))
        for a in range(count):
            size += abs(scratch[a]) * math.sqrt(gram[active[a], active[a]])
    error = EPS * size * size
    factor[count, count] = math.sqrt(max(pivot, error))
    return size if pivot <= _DEPENDENT * error else 0.0


@inline
def delete_column(factor: Array, count: int, active: Array, place: int) -> None:
    """Close up R and `active` over `place`; Givens rotations make R triangular again."""
    last, one = np.uint64(count - 1), np.uint64(1)
    for i in range(count):
        for j in range(np.uint64(max(place, i - 1)), last):
            factor[i, j] = factor[i, j + one]
    for i in range(place, count - 1):
        active[i] = active[i + 1]
        radius = math.sqrt(factor[i, i] ** 2 + factor[i + 1, i] ** 2)
        cosine, sine = factor[i, i] / radius, factor[i + 1, i] / radius
        for j in range(np.uint64(i), last):
            upper, lower = factor[i, j], factor[i + 1, j]
            factor[i, j] = cosine * upper + sine * lower
            factor[i + 1, j] = cosine * lower - sine * upper
