"""Σ Aᴴ W A over a list of terms: Hessians, and the constants μ and L that bound them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import EPS, Array
from subgrad.formulas.term import Term
from subgrad.maps import stack
from subgrad.spectrum import largest_eigenvalue
from subgrad.vectors import full

# Up to this many variables, a dense eigendecomposition takes about a second.
DENSE_SIZE = 2000
# Past this many, a few dozen products find the largest eigenvalue sooner than one Gram matrix.
_LANCZOS_SIZE = 100


def gram(terms: Sequence[Term], weights: Sequence[Any], size: int) -> Array:
    """Σ Aᴴ W A as a dense matrix. Each W is a number, a diagonal, a matrix or an operator."""
    total = np.zeros((size, size))
    for term, weight in zip(terms, weights, strict=True):
        if np.ndim(weight) == 2:
            matrix = term.map.dense()
            part = matrix.conj().T @ (weight @ matrix)
        else:
            matrix = term.map.times(np.sqrt(weight)).explicit()
            part = matrix.conj().T @ matrix
        part = part.toarray() if sparse.issparse(part) else part
        total = total + (part.real if term.map.real else part)
    return total


def root(terms: Sequence[Term], weights: Sequence[Any]) -> Any:
    """M with Mᴴ M = Σ Aᴴ W A, for diagonal W. If x is real, so is M."""
    maps = [term.map.times(np.sqrt(w)) for term, w in zip(terms, weights, strict=True)]
    matrix = stack(maps).explicit()
    if maps[0].real and np.iscomplexobj(matrix):
        join = sparse.vstack if sparse.issparse(matrix) else np.vstack
        return join([matrix.real, matrix.imag])
    return matrix


def product(terms: Sequence[Term], weights: Sequence[Any]) -> Callable[[Array], Array]:
    """v ↦ Σ Aᴴ W A v."""

    def multiply(v: Array) -> Array:
        total = np.zeros_like(v)
        for term, weight in zip(terms, weights, strict=True):
            z = term.map.apply(v)
            total = total + term.map.adjoint(weight @ z if np.ndim(weight) == 2 else weight * z)
        return total

    return multiply


def diagonal(terms: Sequence[Term], weights: Sequence[Any], size: int) -> Array:
    """The diagonal of Σ Aᴴ W A, for diagonal W."""
    total = np.zeros(size)
    for term, weight in zip(terms, weights, strict=True):
        weight, pick = full(weight, term.map.rows), term.map.selection
        if pick:
            total += np.bincount(pick.indices(size), weight * np.abs(pick.scale) ** 2, size)
        else:
            total += (abs(term.map.explicit()) ** 2).T @ weight
    return total


def largest(terms: Sequence[Term], weights: Sequence[Any], size: int) -> float:
    """The largest eigenvalue of Σ Aᴴ W A."""
    if all(term.map.selection for term in terms):
        return float(diagonal(terms, weights, size).max())
    if size <= _LANCZOS_SIZE and not any(term.map.matrix_free for term in terms):
        return float(np.linalg.eigvalsh(gram(terms, weights, size))[-1])
    return largest_eigenvalue(product(terms, weights), size, terms[0].map.real)


def ceiling(terms: Sequence[Term], size: int) -> float:
    """L: no Hessian of the sum has a larger eigenvalue."""
    weights = [term.h.curvature[1] for term in terms]
    return inf if any(np.any(w == inf) for w in weights) else largest(terms, weights, size)


def floor(terms: Sequence[Term], size: int, dense_size: int = DENSE_SIZE) -> float:
    """μ: no Hessian of the sum has a smaller eigenvalue. Past `dense_size`, only ridges count."""
    curved = [term for term in terms if np.any(term.h.curvature[0]) and not term.map.matrix_free]
    ridges = [term for term in curved if term.map.selection]
    least = float(diagonal(ridges, [term.h.curvature[0] for term in ridges], size).min())
    if len(ridges) == len(curved) or size > dense_size:
        return least
    spectrum = np.linalg.eigvalsh(gram(curved, [term.h.curvature[0] for term in curved], size))
    # Less its rounding error, the eigenvalue can go into a proof.
    return max(least, float(spectrum[0] - (4 + size) * EPS * spectrum[-1]))
