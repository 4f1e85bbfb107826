"""A second try for a fit whose unpenalised columns are nearly dependent, as raw powers are.

A Gram matrix squares the little by which such columns differ, and loses it. Their span is all that
matters, so they are swapped for an orthonormal basis of it.
"""

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.certificate import certify
from subgrad.linear.data import Point, Rows
from subgrad.linear.iterate import Iterate
from subgrad.linear.problem import Problem
from subgrad.linear.smooth import iterate_smooth
from subgrad.result import proves_optimal

# As parts of the largest singular value: what a Gram matrix resolves poorly, and what would take
# coefficients so large that rounding spoiled the scores.
_WEAK, _NULL = 1e-5, 1e-11
# A relative gap that a second try would not improve on.
_CLOSE = 1e-9


def retry(problem: Problem, strength: float, failed: Iterate, tol: float, budget: int) -> Iterate:
    """A better iterate than the `failed` one, if whitening finds it within `budget` steps."""
    rows, penalty, loss = problem.data, problem.penalty, problem.loss
    free = (penalty.is_free | (strength == 0)) & (problem.spreads > 0)
    free &= np.isinf(penalty.box.lower) & np.isinf(penalty.box.upper)
    columns = np.flatnonzero(free.reshape(loss.outputs, -1).all(axis=0))
    worthwhile = budget > 0 and columns.size > 1 and failed.gap > _CLOSE * failed.objective
    if not (worthwhile and isinstance(rows, Rows)) or rows.is_sparse:
        return failed
    lines = rows.design.transposed()
    if (whitened := _whiten(lines[columns], rows.spreads[columns], rows.weights)) is None:
        return failed
    lines[columns], back = whitened
    table = Rows(lines.T, rows.y, rows.weights, intercept=rows.has_intercept, centre_y=False)
    easier = Problem(table, loss, penalty)
    strengths = np.array([strength])
    *_, found = iterate_smooth(easier, strengths, easier.starting_point(), tol / 10, budget)

    coefs = found.coefs.reshape(loss.outputs, -1).copy()
    coefs[:, columns] = coefs[:, columns] @ back
    duals = found.certificate.dual.on(table, loss)[[found.row]]
    point = Point(coefs.reshape(1, -1), found.intercepts[None], duals=duals)
    proof = certify(problem, point, strengths)
    # The scores are now small sums of huge terms.
    doubt = loss.rounding(EPS * np.abs(point.coefs) @ problem.spreads, proof.losses)
    proof = proof._replace(gaps=np.minimum(proof.gaps + doubt, proof.objectives))
    optimal = proves_optimal(proof.objectives, proof.gaps, tol, proof.rounding)[0]
    if not (optimal or proof.objectives[0] < failed.objective):
        return failed
    status = "stalled" if found.status == "optimal" and not optimal else found.status
    return Iterate(failed.place, proof, 0, failed.steps + found.steps, status)


def _whiten(lines: Array, spreads: Array, weights: Array) -> tuple[Array, Array] | None:
    """As many lines, orthonormal or 0, and `back` with new ≈ back @ old; None if none is weak."""
    roots = np.sqrt(weights)
    turn, sizes, basis = np.linalg.svd(lines / spreads[:, None] * roots, full_matrices=False)
    rank = np.count_nonzero(sizes > _NULL * sizes[0])
    if sizes[rank - 1] > _WEAK * sizes[0]:
        return None
    new, back = np.zeros_like(lines), np.zeros((len(lines), len(lines)))
    np.divide(basis[:rank], roots, out=new[:rank], where=roots > 0)
    back[:rank] = turn.T[:rank] / sizes[:rank, None] / spreads
    return new, back
