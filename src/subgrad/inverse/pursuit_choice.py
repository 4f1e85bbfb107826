"""Which method solves a basis pursuit problem, and in which coordinates."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, norm

from subgrad.arrays import Array
from subgrad.inverse.pursuit import Pursuit
from subgrad.inverse.pursuit_path import pursuit_path
from subgrad.inverse.pursuit_shrinkage import pursuit_shrinkage
from subgrad.maps import LinearMap
from subgrad.methods.driver import Settings, State, States
from subgrad.methods.relay import in_turn, relay

# The path takes cubic time in the support: up to a minute at this size.
_LARGEST_SUPPORT = 3000
# The entries that may be spent on columns probed from an operator: about 500 MB with spares.
_MOST_PROBED = 20_000_000
# Shrinkage that needs more steps than this is near the threshold, or ill-conditioned.
_PATIENCE = 1000
# Equations are rescaled if their norms differ by more than this factor.
_UNEVEN_ROWS = 4.0
# Weaker directions of A are dropped when its rows are made orthonormal; they carry few digits.
_WEAKEST_DIRECTION = 1e-9


def pursue(A: LinearMap, b: Array, noise: float, settings: Settings) -> States:
    """Minimise ‖x‖₁ subject to ‖A x - b‖ ≤ noise."""
    if A.real and (A.is_complex or np.iscomplexobj(b)):
        states = pursue(_in_real_pairs(A), b.astype(complex).view(float), noise, settings)
        return (yield from relay(states, lambda s: replace(s, dual=s.dual.view(complex))))

    problem = Pursuit(A, b.astype(float if A.real else complex), noise, settings.tol)
    yield problem.origin()
    if problem.size <= noise:
        return None
    matrix = None if A.matrix_free else A.explicit()
    if matrix is None or noise:
        return (yield from _solve(problem, matrix, settings))

    # Equations may be recombined at will, which ‖A x - b‖ ≤ noise does not allow.
    def evened(settings: Settings) -> States:
        scales = _row_scales(matrix)
        if scales.max() <= _UNEVEN_ROWS * scales.min():
            return _solve(problem, matrix, settings)
        return _recombined(problem, sparse.diags_array(scales), matrix, settings)

    def whitened(settings: Settings) -> States:
        left, values, _ = np.linalg.svd(matrix, full_matrices=False)
        kept = values > _WEAKEST_DIRECTION * values[0]
        return _recombined(problem, (left[:, kept] / values[kept]).conj().T, matrix, settings)

    if sparse.issparse(matrix):
        return (yield from evened(settings))
    return (yield from in_turn(settings, lambda s: relay(evened(s), until=_is_slow), whitened))


def _solve(problem: Pursuit, matrix: Any, settings: Settings) -> States:
    """Real problems end on the path, unless its dense algebra would not fit."""
    A = problem.A

    def follow_path(settings: Settings) -> States:
        if matrix is None:
            probe = sparse.eye_array(A.size, format="csr")
            return pursuit_path(
                problem, lambda js: np.array([A.apply(probe[[j]].toarray()[0]) for j in js])
            )
        columns = matrix.T.tocsr() if sparse.issparse(matrix) else matrix.T
        return pursuit_path(problem, lambda indices: columns[indices])

    def suits_path(state: State) -> bool:
        support = int(np.count_nonzero(state.x))
        affordable = matrix is not None or support * A.rows <= _MOST_PROBED
        return _is_slow(state) and support <= _LARGEST_SUPPORT and affordable

    if not A.real:
        return pursuit_shrinkage(problem, settings)
    if isinstance(matrix, np.ndarray) or (
        matrix is not None and min(matrix.shape) <= _LARGEST_SUPPORT
    ):
        return follow_path(settings)
    return in_turn(
        settings, lambda s: relay(pursuit_shrinkage(problem, s), until=suits_path), follow_path
    )


def _is_slow(state: State) -> bool:
    return (state.nit or 0) >= _PATIENCE


def _recombined(problem: Pursuit, mixing: Any, matrix: Any, settings: Settings) -> States:
    """Solve mixing @ A x = mixing @ b, and judge each state by the original equations too."""
    A, mixed = problem.A, mixing @ matrix
    other = replace(problem, A=LinearMap.of(mixed, A.real), b=mixing @ problem.b)

    def judged(state: State) -> State:
        x, y = state.x, mixing.conj().T @ state.dual
        original = problem.state(x, problem.b - A.apply(x), y, A.adjoint(y), state.nit or 0)
        return replace(original, violation=max(original.violation, state.violation))

    return relay(_solve(other, mixed, settings), judged)


def _row_scales(matrix: Any) -> Array:
    """1 over the norm of each row; a zero row counts as the longest."""
    if sparse.issparse(matrix):
        norms = norm(matrix, axis=1)
    else:
        norms = np.sqrt(np.vecdot(matrix, matrix).real)
    return 1 / np.where(norms > 0, norms, norms.max() or 1.0)


def _in_real_pairs(A: LinearMap) -> LinearMap:
    """A map of real x, with the real and imaginary part of each row as rows of their own."""
    operator = LinearOperator(
        (2 * A.rows, A.size),
        matvec=lambda x: A.apply(x).astype(complex).view(float),
        rmatvec=lambda y: A.adjoint(np.ascontiguousarray(y).view(complex)),
        dtype=float,
    )
    return LinearMap.of(operator)
