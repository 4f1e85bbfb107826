"""The ends of the spectrum of a symmetric operator that is known only by its products."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from subgrad.arrays import EPS, Array
from subgrad.vectors import inner, length

# Lanczos needs about √κ steps to find the smallest eigenvalue.
_MOST_STEPS = 3000


class Ends(NamedTuple):
    """Estimates from inside the spectrum, and whether the lower one has settled."""

    smallest: float
    largest: float
    settled: bool


def largest_eigenvalue(
    product: Callable[[Array], Array], size: int, real: bool, tol: float = 1e-10
) -> float:
    """The largest eigenvalue of a positive semidefinite operator, to a relative `tol`."""
    return lanczos(product, size, real, tol, both=False).largest


def lanczos(
    product: Callable[[Array], Array], size: int, real: bool, tol: float, both: bool = True
) -> Ends:
    """The three-term recurrence, in three vectors of memory, from a seeded start.

    ARPACK, which restarts, is far slower to the smallest eigenvalue and fails on null vectors.
    """
    start = np.random.default_rng(0).standard_normal(size if real else 2 * size)
    vector, previous = start.view(float if real else complex) / length(start), np.zeros(size)
    diagonal, beside = [], [0.0]
    ends, check_at = Ends(np.inf, 0.0, False), 8
    for step in range(1, _MOST_STEPS + 1):
        image = product(vector) - beside[-1] * previous
        diagonal.append(inner(vector, image))
        image = image - diagonal[-1] * vector
        beside.append(length(image))
        exhausted = beside[-1] <= size * EPS * max(diagonal)
        if exhausted or step in (check_at, _MOST_STEPS):
            low, *_, high = np.repeat(eigh_tridiagonal(diagonal, beside[1:-1], True), 2)
            settled = exhausted or ends.smallest - low <= tol * low + 64 * EPS * high
            done = high - ends.largest <= tol * high and (settled or not both)
            ends, check_at = Ends(max(float(low), 0.0), float(high), settled), step + 8 + step // 4
            if done or exhausted:
                break
        previous, vector = vector, image / beside[-1]
    return ends
