"""Solving a ridge system with many columns through its few rows, by Woodbury's identity.

(AᵀA + D)⁻¹ = D⁻¹ - D⁻¹ Aᵀ (I + A D⁻¹ Aᵀ)⁻¹ A D⁻¹, where A is X with weighted, centred rows.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.design import Design

# Forming and factoring the rows' matrix may cost this many products with X and its transpose.
_PRODUCTS = 40
# The result only preconditions, so X D⁻¹ Xᵀ serves again while D is within this of a multiple.
_SIMILAR = 0.5

_row_grams: WeakKeyDictionary[Design, tuple[Array, Array]] = WeakKeyDictionary()


def is_wide(design: Design, columns: float) -> bool:
    """Whether `row_solver` pays, for a system in this many of the design's columns."""
    count, entries = design.shape[0], design.entries
    gram = 2 * entries**2 / design.shape[1] if design.is_sparse else 0.02 * count * entries
    product = 30_000 + entries * (2.0 if design.is_sparse else 0.7)
    return count < columns and gram + 0.02 * count**3 + 10 * count**2 <= _PRODUCTS * product


def row_solver(
    design: Design, weights: Array, inverses: Array, centred: bool
) -> Callable[[Array], Array]:
    """About (Xᵀ diag(weights) X + diag(1 / inverses))⁻¹, with X `centred` under those weights."""
    from scipy.linalg import cho_factor, cho_solve  # slow to import

    scale = inverses.max() or 1.0
    known = _row_grams.get(design)
    if known is None or not np.allclose(known[0], inverses / scale, rtol=_SIMILAR, atol=0):
        known = _row_grams[design] = inverses / scale, design.row_gram(inverses / scale)
    inverses, roots = scale * known[0], np.sqrt(weights)
    ones = roots / np.linalg.norm(roots) if centred else np.zeros_like(roots)

    def centre(vectors: Array) -> Array:
        return vectors - np.multiply.outer(ones, ones @ vectors)

    inner = scale * known[1] * roots * roots[:, None]
    lift = 1 + 1e-13 * inner.trace()  # keeps it positive definite despite rounding
    factor = cho_factor(centre(centre(inner).T) + lift * np.eye(roots.size), check_finite=False)

    def solve(vector: Array) -> Array:
        plain = inverses * vector
        rows = cho_solve(factor, centre(roots * design.product(plain[None])[0]), check_finite=False)
        return plain - inverses * design.correlate((roots * centre(rows))[None])[0]

    return solve
