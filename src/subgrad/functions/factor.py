"""Write a quadratic form as a sum of squares, which also shows that it is convex."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.linalg import splu

from subgrad.arrays import Array
from subgrad.errors import NotConvexError
from subgrad.threads import serial_blas
from subgrad.vectors import ROUNDING, numbers

# Once the diagonal is 1, a covariance computed in floating point is semidefinite to this much.
_INDEFINITE = 1e-10
_NOT_CONVEX = "quad_form is not convex unless Q is positive semidefinite, and this Q is not."


def square_root(Q: Any, size: int) -> tuple[Any, Array]:
    """R and w ≥ 0 such that eᴴ Q e = Σ w |R e|². R is None if Q is diagonal."""
    if hasattr(Q, "matvec"):
        raise TypeError("Q must be dense or sparse. For Q = Rᴴ R, write sg.sum_squares(R @ e).")
    if sparse.issparse(Q):
        Q = sparse.csr_array(Q)
        Q = Q.astype(numbers(Q.data, "Q").dtype)
    else:
        Q = np.atleast_2d(numbers(Q, "Q"))
    if Q.shape != (size, size):
        raise ValueError(f"Q has shape {Q.shape}, but the expression needs {(size, size)}.")
    Q = (Q + Q.conj().T) / 2
    diagonal, row_counts = Q.diagonal().real, (Q != 0).sum(axis=1)
    if np.any((diagonal <= 0) & (row_counts > 0)):
        raise NotConvexError(_NOT_CONVEX)
    if row_counts.max() <= 1:
        return None, diagonal
    # Powers of two even out the diagonal without rounding anything.
    scale = np.exp2(np.round(np.log2(diagonal + (diagonal == 0)) / 2))
    if sparse.issparse(Q):
        factor, weights = _sparse_root((Q / scale / scale[:, None]).tocsr())
        return factor @ sparse.diags_array(scale), weights
    Q /= scale
    Q /= scale[:, None]
    factor = _dense_root(Q)
    factor *= scale
    return factor, np.ones(len(factor))


@serial_blas
def _dense_root(Q: Array) -> Array:
    """Cholesky's method with pivoting, which stops at the rank."""
    (pivoted_cholesky,) = get_lapack_funcs(["pstrf"], [Q])
    lower, pivots, rank, _ = pivoted_cholesky(Q.T, lower=True)
    factor = np.triu(lower.T[:rank]).take(np.argsort(pivots), axis=1)
    if rank < len(Q) and np.abs(factor.conj().T @ factor - Q).max() > _INDEFINITE:
        raise NotConvexError(_NOT_CONVEX)
    return factor


def _sparse_root(Q: Any) -> tuple[Any, Array]:
    """L D Lᴴ, from an elimination that pivots on the diagonal only."""
    # A shift as small as rounding keeps the pivots of a singular Q off 0.
    shifted = Q + 16 * ROUNDING * sparse.eye_array(Q.shape[0])
    try:
        lu = splu(shifted.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        raise NotConvexError(_NOT_CONVEX) from None
    pivots = lu.U.diagonal().real
    if pivots.min() < -_INDEFINITE or not np.array_equal(lu.perm_r, lu.perm_c):
        raise NotConvexError(_NOT_CONVEX)
    return sparse.csc_array(lu.L.conj().T)[:, lu.perm_c], np.maximum(pivots, 0.0)
