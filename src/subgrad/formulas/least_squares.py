"""The prox and the conjugate of a sum of squares, by linear algebra."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from subgrad.arrays import EPS, Array, Values
from subgrad.errors import NotExactError
from subgrad.formulas.curvature import DENSE_SIZE, root
from subgrad.formulas.squares import Squares
from subgrad.formulas.sums import Sum
from subgrad.formulas.support import Indicator
from subgrad.formulas.term import Term
from subgrad.maps import LinearMap
from subgrad.sets import AffineSet


class LeastSquares:
    """A sum with the constant Hessian Mᴴ M."""

    def __init__(self, total: Sum) -> None:
        if total.size > DENSE_SIZE and any(term.map.matrix_free for term in total.terms):
            raise NotExactError(
                "Squares of a large matrix-free operator have no exact prox or conjugate. To "
                "compute the prox at z, minimise step * f + sg.sum_squares(x - z) / 2."
            )
        self.total = total

    @cached_property
    def matrix(self) -> Any:
        return root(self.total.terms, [term.h.curvature[0] for term in self.total.terms])

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The singular values of M that are not 0, and their right singular vectors as rows."""
        matrix = self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix
        _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
        kept = values > EPS * max(matrix.shape) * values[0]
        return values[kept], vectors[kept]

    def prox(self, z: Array, step: Values) -> Array:
        """One Newton step: z - (I + step · Mᴴ M)⁻¹ step · gradient."""
        pull = step * self.total.subgradient(z)
        if sparse.issparse(self.matrix):
            system = sparse.eye_array(z.size) + step * (self.matrix.conj().T @ self.matrix)
            return z - spsolve(system.tocsc(), pull)
        values, vectors = self.spectrum
        along = vectors @ pull
        across = 0.0 if values.size == z.size else pull - vectors.conj().T @ along
        return z - across - vectors.conj().T @ (along / (1 + step * values**2))

    def conjugate(self) -> Sum:
        """‖M⁺ᴴ (u - gradient at 0)‖² / 2 - value at 0, where u - gradient is in the range of Mᴴ."""
        size, real, zero = self.total.size, self.total.real, np.zeros_like(self.total.linear)
        if sparse.issparse(self.matrix) and size > DENSE_SIZE:
            raise NotExactError("The conjugate of squares of a large sparse matrix would be dense.")
        value, gradient = self.total.first_order(zero)
        values, vectors = self.spectrum
        inverse = LinearMap.of(vectors / values[:, None], real)
        terms = [Term(Squares(0.5), inverse, -inverse.apply(gradient))]
        if values.size < size:
            null = np.eye(size) - vectors.conj().T @ vectors
            null = np.linalg.eigh(null)[1][:, values.size :].conj().T
            terms.append(Term.of(Indicator(AffineSet(null, null @ gradient)), size, real))
        dual = Sum(terms, zero, -value)
        dual.proximable = _Dual(self.total)
        return dual


class _Dual:
    """The conjugate of `primal`, whose prox follows from Moreau's identity."""

    def __init__(self, primal: Sum) -> None:
        self.primal = primal

    def prox(self, z: Array, step: Values) -> Array:
        return z - step * self.primal.prox(z / step, 1 / step)

    def conjugate(self) -> Sum:
        return self.primal
