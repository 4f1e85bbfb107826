"""The subproblem in the Euclidean metric, in memory linear in the number of variables.

Bounds are too many to be rows here. Given the weights, the step is a clipped multiple of their
combination, so the dual is piecewise quadratic. Newton's method solves it a piece at a time, each
with the Gram matrix of the variables that are not clipped.
"""

import numpy as np

from subgrad.arrays import Array
from subgrad.methods.bundle.active_set import minimize_weights
from subgrad.methods.bundle.problem import OracleProblem
from subgrad.methods.bundle.subproblem import CONTRADICTION, InfeasibleError, Solution, Subproblem

# Clipped variables keep a trace of curvature, so that every piece has a least point.
_TRACE = 1e-10
# Warm starts need two or three pieces. Stopping early leaves the aggregate valid.
_MOST_PIECES = 30
# The line search only has to reach a better piece.
_BISECTIONS = 40


class Euclidean(Subproblem):
    """The Gram matrix weighs a free variable by 1, and a clipped one by a trace."""

    def __init__(self, problem: OracleProblem, centre: Array, terms: int) -> None:
        self._freedom = np.ones(problem.size)
        super().__init__(problem, centre, terms, problem.inequalities)

    def _times_metric(self, normal: Array) -> Array:
        return self._freedom * normal

    def _scaled_normals(self) -> Array:
        return self.normals * np.sqrt(self._freedom)

    def _solve_for_rows(self, t: float) -> Solution:
        if not self.problem.has_bounds:
            consistent, error, subgradient = self._minimize(t)
            x = self.centre - t * subgradient
        else:
            errors = self._errors()
            consistent, combination = self._solve_by_pieces(t, errors / t)
            self._check_feasible(errors)
            x = self.problem.clip(unclipped := self.centre - t * combination)
            step = x - self.centre
            subgradient = np.where(x == unclipped, combination, step / -t)
            # What the clipping changed is a normal of the bounds, with an error of its own.
            error = float(self.weights @ errors + (subgradient - combination) @ step)
        decrease = error + t * float(subgradient @ subgradient)
        return Solution(x, subgradient, error, decrease, consistent)

    def _solve_by_pieces(self, t: float, linear: Array) -> tuple[bool, Array]:
        """Find the weights. Return whether the constraints agreed, and the combination."""
        weights, normals = self.weights, self.normals
        least, most = (self.centre - self.problem.upper) / t, (self.centre - self.problem.lower) / t
        combination = weights @ normals
        for _ in range(_MOST_PIECES):
            clipped = combination.clip(least, most)
            self._set_free(free := clipped == combination)
            start = weights.copy()
            held = normals @ (clipped - self._freedom * combination)
            consistent = minimize_weights(self.rows.face, linear + held)
            target = weights @ normals
            if np.array_equal(target.clip(least, most), np.where(free, target, clipped)):
                return consistent, target
            shift = target - combination
            share = _line_minimum(combination, shift, least, most, (weights - start) @ linear)
            weights[:] = start + share * (weights - start)
            self.rows.face.forget_factor()
            combination += share * shift
        return consistent, combination

    def _set_free(self, free: Array) -> None:
        freedom, size = self._freedom, self.size
        changed = np.flatnonzero(free != (freedom == 1))
        change = np.where(free[changed], 1 - _TRACE, _TRACE - 1)
        freedom[changed] = np.where(free[changed], 1.0, _TRACE)
        if 2 * changed.size > np.count_nonzero(free):  # Subtracting so much would cancel.
            self.refresh_gram()
        elif changed.size:
            columns = self.rows.normals[:size, changed]
            self.rows.face.gram[:size, :size] += (columns * change) @ columns.T
            self.rows.face.forget_factor()

    def _check_feasible(self, errors: Array) -> None:
        """Raise if the weighted sum of the constraints cannot be met within the bounds."""
        used = np.flatnonzero((self.kinds < 0) & (self.weights != 0))
        if used.size:
            normal = self.weights[used] @ self.rows.normals[used]
            corner = np.where(normal > 0, self.problem.lower, self.problem.upper)
            rises = normal * np.where(normal == 0, 0.0, corner - self.centre)
            slack = self.weights[used] @ errors[used]
            size = abs(rises).sum() + abs(normal) @ abs(self.centre) + abs(slack)
            if rises.sum() - slack > CONTRADICTION * size:
                raise InfeasibleError


def _line_minimum(start: Array, shift: Array, least: Array, most: Array, offset: float) -> float:
    """The share of `shift`, up to 1, at which the dual stops falling."""

    def slope(share: float) -> float:
        return float(shift @ (start + share * shift).clip(least, most)) + offset

    low, high = 0.0, 1.0
    if slope(high) <= 0:
        return high
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if slope(middle) < 0 else (low, middle)
        if high - low < 0.01 * high:
            break
    return high
