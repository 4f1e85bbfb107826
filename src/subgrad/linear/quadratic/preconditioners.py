"""Cheap stand-ins for (Q + D)⁻¹, where D is diagonal, that conjugate gradients then make exact."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.design import Design
from subgrad.linear.losses import Curvature

Solver = Callable[[Array], Array]

# Forming and factoring a matrix may cost this many products with X and its transpose (in ns).
_PRODUCTS = 40
# The result only preconditions, so X D⁻¹ Xᵀ serves again while D is within this of a multiple.
_SIMILAR = 0.5

_row_grams: WeakKeyDictionary[Design, tuple[Array, Array]] = WeakKeyDictionary()


def preconditioner(
    design: Design, curvature: Curvature, has_intercept: bool, inverses: Array
) -> Solver | None:
    """For D = diag(1 / inverses), where `inverses` > 0. None if the diagonal is all that pays."""
    (count, width), entries, (diagonal, shares) = design.shape, design.entries, curvature
    outputs = len(diagonal)
    inverses = inverses.reshape(outputs, width)
    # Many classes are taken one at a time, as if they did not interact.
    weights = curvature.own()
    budget = _PRODUCTS * (30_000 + entries * (2.0 if design.is_sparse else 0.7))

    def price(order: int) -> float:
        gram = (
            2 * entries**2 * order / (count * width) if design.is_sparse else 0.02 * order * entries
        )
        return gram + 0.05 * order**3 + 10 * order**2

    if count * outputs < np.count_nonzero(inverses) and price(count) <= budget:
        centred = has_intercept and shares is None
        solvers = [_by_rows(design, *own, centred) for own in zip(weights, inverses, strict=True)]
        return lambda vector: np.concatenate(
            [solve(part) for solve, part in zip(solvers, np.split(vector, outputs), strict=True)]
        )
    if outputs > 1 and price(width) <= budget:
        return _by_shared_gram(design, weights, inverses, has_intercept)
    return None


def _by_shared_gram(design: Design, weights: Array, inverses: Array, centred: bool) -> Solver:
    """Each class's block of Q as a multiple of their mean, so that one factorisation serves all."""
    shared, roots = weights.mean(axis=0), np.sqrt(inverses.max(axis=0))
    gram, total = design.gram(shared), shared.sum() or 1.0
    if centred:
        sums = design.correlate(shared[None])[0]
        gram -= np.outer(sums, sums) / total
    values, vectors = np.linalg.eigh(gram * roots * roots[:, None])
    basis, free = roots[:, None] * vectors, inverses > 0
    gains = 1 / (1 + np.outer(weights.sum(axis=1) / total, np.maximum(values, 0.0)))
    return lambda vector: (vector.reshape(free.shape) @ basis * gains @ basis.T * free).ravel()


def _by_rows(design: Design, weights: Array, inverses: Array, centred: bool) -> Solver:
    """Woodbury's identity, where A is X with weighted and perhaps `centred` rows:

    (AᵀA + D)⁻¹ = D⁻¹ - D⁻¹ Aᵀ (I + A D⁻¹ Aᵀ)⁻¹ A D⁻¹.
    """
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
