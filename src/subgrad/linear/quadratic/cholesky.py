"""An upper Cholesky factor R, with RᵀR = a block of a Gram matrix, that gains and loses columns.

Every loop runs along a row of R, where it vectorises.
"""

import math

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline

# A column is dependent if less than this part of its squared norm lies outside the others' span.
DEPENDENT = 1e-10
# A smaller pivot than this is rounding error, and may even be negative.
_LEAST_PIVOT = 1e-15


@inline
def add_row(out: Array, amount: float, matrix: Array, row: int, start: int, stop: int) -> None:
    """out[start:stop] += amount · matrix[row, start:stop]."""
    # Unsigned indices spare the loop a test for negative ones.
    for j in range(np.uint64(start), np.uint64(stop)):
        out[j] += amount * matrix[row, j]


@inline
def _solve_transposed(factor: Array, count: int, vector: Array) -> None:
    for i in range(count):
        vector[i] /= factor[i, i]
        add_row(vector, -vector[i], factor, i, i + 1, count)


@inline
def solve_in_place(factor: Array, count: int, vector: Array) -> None:
    """vector ← (RᵀR)⁻¹ vector."""
    _solve_transposed(factor, count, vector)
    for i in range(count - 1, -1, -1):
        known = 0.0
        for j in range(np.uint64(i + 1), np.uint64(count)):
            known += factor[i, j] * vector[j]
        vector[i] = (vector[i] - known) / factor[i, i]


@inline
def append_column(
    factor: Array, count: int, gram: Array, active: Array, new: int, ridge: float, scratch: Array
) -> bool:
    """Write column `count` of R for coordinate `new`, and say whether it is independent."""
    for a in range(count):
        scratch[a] = gram[new, active[a]]
    _solve_transposed(factor, count, scratch)
    pivot = square = gram[new, new] + ridge
    for a in range(count):
        factor[a, count] = scratch[a]
        pivot -= scratch[a] ** 2
    factor[count, count] = math.sqrt(max(pivot, _LEAST_PIVOT * square, 1e-300))
    return pivot > DEPENDENT * square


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
