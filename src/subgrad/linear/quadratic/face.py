"""Newton's step on the face of the coordinates that are between kinks."""

from functools import partial

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.groups import group_sums, spread_over_members
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.model import QuadraticModel

# Conjugate gradients stop here, and are tried after as many sweeps, which cost about the same.
_MAX_ITERATIONS = 100
# A factorisation of order k takes as long as k over this many sweeps.
_FACTOR_SPEEDUP = 12
# Keeps the system positive definite when the face has dependent columns.
_RIDGE = 1e-12
# With a ridge, most eigenvalues are the ridge's own. Scaling by the whole diagonal would scatter
# them; this part of it still tames columns in wild units.
_DIAGONAL_SHARE = 0.01
# A preconditioner cancels, unless the ridge is at least this part of the diagonal.
_CANCELLING = 1e-9


def newton_price(model: QuadraticModel, coefs: Array) -> float:
    """About how many sweeps `newton_direction` costs."""
    return _MAX_ITERATIONS if model.matrix is None else np.count_nonzero(coefs) / _FACTOR_SPEEDUP


def newton_direction(
    model: QuadraticModel,
    penalty: Penalty,
    strength: float,
    coefs: Array,
    slopes: Array,
    reduction: float,
    budget: int = _MAX_ITERATIONS,
) -> Array:
    """The step to the minimum of the second-order model of model + penalty on the face."""
    gradient, smooth = penalty.gradient(coefs, strength)
    stiffness, groups, diagonal = penalty.stiffness(coefs), penalty.groups, model.diagonal
    ridge = strength * (penalty.box.l2 + stiffness) + _RIDGE * diagonal
    smooth &= (ridge > 0) & ((diagonal > 0) | (coefs != 0))  # constant columns stay at 0
    residual = np.where(smooth, slopes - gradient, 0.0)
    # A group's norm is straight along the group's own direction: its Hessian is ridge - a aᵀ.
    radial = stiffness * coefs
    if groups is not None:
        norms = spread_over_members(groups, group_sums(groups, radial * coefs))
        radial *= np.sqrt(strength / np.where(norms > 0, norms, 1.0))

    if model.matrix is not None:
        face, direction = np.flatnonzero(smooth), np.zeros(coefs.size)
        hessian = model.matrix[face][:, face] + np.diag(ridge[face])
        if penalty.labels is not None:
            labels = penalty.labels[face]
            hessian -= np.outer(radial[face], radial[face]) * (labels[:, None] == labels)
        scales = 1 / np.sqrt(diagonal[face] + ridge[face])
        scaled = hessian * scales * scales[:, None] + _RIDGE * np.eye(face.size)
        direction[face] = scales * np.linalg.solve(scaled, scales * residual[face])
        return direction

    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    def multiply(change: Array) -> Array:
        model.sweeps += 1
        image = model.product(change) + ridge * change
        if groups is not None:
            image -= radial * spread_over_members(groups, group_sums(groups, radial * change))
        return smooth * image

    def inverses(share: float) -> Array:
        return smooth / np.where(smooth, ridge + share * diagonal, 1.0)

    # CG judges its residual in the units that it is given, so the system is scaled first.
    scales, solver = np.sqrt(inverses(_DIAGONAL_SHARE)), model.preconditioner(inverses(_CANCELLING))
    units = smooth / np.where(smooth, scales, 1.0)
    operator = partial(LinearOperator, (coefs.size,) * 2, dtype=np.float64)
    system = operator(lambda x: scales * multiply(scales * x))
    preconditioner = solver and operator(lambda x: units * solver(units * x))
    solution, _ = cg(system, scales * residual, rtol=reduction, maxiter=budget, M=preconditioner)
    return scales * solution
