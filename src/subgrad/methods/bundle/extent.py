"""How far from the start can a feasible point lie? A finite answer turns cuts into proofs."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.formulas import Indicator, Term
from subgrad.methods.bundle.problem import Linear, OracleProblem
from subgrad.vectors import TOLERANCE, length

# Singular values are only computed up to this many columns, where they take about a second.
_MOST_COLUMNS = 2000


def term_radius(term: Term, start: Array) -> float:
    """For the constraint that A x + b lies in a set."""
    if not isinstance(term.h, Indicator) or term.map.rows < start.size:
        return math.inf
    if term.gain is not None:
        gain = math.sqrt(np.min(term.gain))
    else:
        gain = 0.0 if term.map.matrix_free else _least_gain(term.map.explicit())
    return term.h.set.reach(term.argument(start)) / gain if gain else math.inf


def polyhedron_radius(problem: OracleProblem) -> float:
    """For the bounds and the linear constraints together: G x ≤ h and E x = e.

    The polyhedron is bounded if some y ≥ 1 and z have Gᵀy + Eᵀz = 0, which limits the sum of the
    slacks, and if the slacks determine x. A linear programme proposes y and z; they are checked.
    """
    if not (problem.inequalities or problem.equalities):
        return math.inf
    from scipy.optimize import linprog

    nothing = Linear(sparse.csr_array((0, problem.size)), np.empty(0))
    sides, planes = problem.bounds_and_inequalities or nothing, problem.equalities or nothing
    matrix, count = sparse.vstack([sides.matrix, planes.matrix], format="csr"), sides.levels.size
    if matrix.shape[0] <= problem.size:
        return math.inf
    all_bounded = np.all(np.isfinite(problem.lower) | np.isfinite(problem.upper))
    if not (gain := 1.0 if all_bounded else _least_gain(matrix)):
        return math.inf
    is_side = np.arange(matrix.shape[0]) < count
    ends = np.column_stack([np.where(is_side, 1.0, -np.inf), np.full(is_side.size, np.inf)])
    found = linprog(is_side * 1.0, A_eq=matrix.T, b_eq=np.zeros(problem.size), bounds=ends)
    if not found.success:
        return math.inf
    weights = np.maximum(found.x, ends[:, 0])
    gain -= length(matrix.T @ weights)
    slacks = np.concatenate([sides.levels, planes.levels]) - matrix @ problem.start
    return (float(abs(weights) @ abs(slacks)) + length(slacks)) / gain if gain > 0 else math.inf


def _least_gain(matrix: Any) -> float:
    """A lower bound on ‖A x‖ / ‖x‖."""
    if matrix.shape[1] > _MOST_COLUMNS:
        return 0.0
    gram = matrix.conj().T @ matrix
    squares = np.linalg.eigvalsh(gram.toarray() if sparse.issparse(gram) else gram)
    return math.sqrt(max(squares[0] - TOLERANCE * squares[-1], 0.0))
