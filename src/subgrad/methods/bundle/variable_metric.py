"""The subproblem in a dense metric that is learned on the way.

Cuts describe the kinks that are near. The metric remembers those that were met before, and the
curvature between them. Each call makes a cautious BFGS update, then one of Shor's space dilations.
H is kept as B Bᵀ, which stays positive and accurate however unequal its axes become.
"""

import math
from typing import TypeAlias

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline, lean_kernel
from subgrad.methods.bundle.active_set import Face, update_factor
from subgrad.methods.bundle.problem import OracleProblem
from subgrad.methods.bundle.rows import Rows, dot
from subgrad.methods.bundle.subproblem import Solution, Subproblem

Pair: TypeAlias = tuple[Array, Array]

# These four were tuned together for few oracle calls, on Lagrangian duals and on curved problems.
# The count is flat around them.
_BFGS_SHARE = 0.5
_DILATION = 0.4
# A kink crossed at a glancing angle would stretch the metric without limit, as would a flat step.
_LEAST_COSINE = 0.6
_LEAST_CURVATURE = 0.4

# A change of subgradient this small beside the step shows that the step stayed on one plane.
_NO_CHANGE = 1e-9
# Sharpening shrinks the longest axes of the rows in use by this factor.
_SHARPENING = 0.03
# The Gram matrix shrinks with each dilation, but its rounding errors do not. Forming it anew costs
# as much as one update for each variable, and the more variables, the slower it shrinks.
_FEWEST_UPDATES_PER_REFRESH = 16


class VariableMetric(Subproblem):
    """Memory and time per call grow as the square of the size. Bounds are rows like any other."""

    def __init__(self, problem: OracleProblem, centre: Array, terms: int) -> None:
        self._root, self._updates = np.eye(problem.size), 0
        super().__init__(problem, centre, terms, problem.bounds_and_inequalities)

    def learn(self, trial: Array, change: Array) -> None:
        if self.problem.has_bounds:  # A variable that stayed on its bound has shown nothing.
            change = change * (trial != self.centre)
        scaled_change = change.dot(self._root)
        plane = self._direction, self._root.dot(scaled_change)
        along = self.normals.dot(plane[0]), self.normals.dot(plane[1])
        _update(self._root, self.rows.face, plane, (self._scaled_direction, scaled_change), along)
        self._updates += 1
        if self._updates % max(_FEWEST_UPDATES_PER_REFRESH, self.problem.size // 2) == 0:
            self.refresh_gram()

    def sharpen(self) -> None:
        """Dilate the space across the kinks in use. The cuts hold the step there anyway."""
        root, used = self._root, self.weights.nonzero()[0]
        weighted = self.weights[used, None] * self.rows.normals[used] @ root
        _, lengths, axes = np.linalg.svd(weighted, full_matrices=False)
        longest = _SHARPENING * lengths[0]
        lengths, axes = lengths[lengths > longest], axes[lengths > longest]
        root += (root @ axes.T * (longest / lengths - 1)) @ axes
        self.refresh_gram()

    def _times_metric(self, normal: Array) -> Array:
        return self._root.dot(normal.dot(self._root))

    def _scaled_normals(self) -> Array:
        return self.normals @ self._root

    def _solve_for_rows(self, t: float) -> Solution:
        consistent, error, subgradient = self._minimize(t)
        scaled = self._scaled_direction = -subgradient.dot(self._root)
        self._direction = self._root.dot(scaled)
        x, decrease = self.centre + t * self._direction, error + t * float(scaled.dot(scaled))
        return Solution(x, subgradient, error, decrease, consistent)

    def _settle_on_bounds(self, x: Array) -> None:
        _settle_on_bounds(self.rows, *self.problem.finite_bounds, x)


@lean_kernel
def _settle_on_bounds(rows: Rows, variables: Array, ends: Array, sides: Array, x: Array) -> None:
    """Meet the active bounds exactly, and those that rounding has broken."""
    for row in range(rows.counts[0]):
        bound = rows.sources[row]
        if 0 <= bound < len(ends) and rows.face.weights[row] > 0:
            x[variables[bound]] = ends[bound]
    for bound in range(len(ends)):
        if not sides[bound] * (x[variables[bound]] - ends[bound]) <= 0:
            x[variables[bound]] = ends[bound]


@lean_kernel
def _update(root: Array, face: Face, plane: Pair, scaled: Pair, along: Pair) -> None:
    """Update B, and the Gram matrix with it, for a step s that changed the subgradient by y.

    `plane` is s and Hy; `scaled` is B⁻¹ times them, and `along` is the normals times them.
    """
    ss, sy, yy = dot(scaled[0], scaled[0]), dot(scaled[0], scaled[1]), dot(scaled[1], scaled[1])
    if not 0 < _NO_CHANGE * ss < yy < math.inf:
        return
    # With s and y of unit length in the metric, H gains [s Hy] C [s Hy]ᵀ for C = [[p, q], [q, r]].
    s_length, y_length = math.sqrt(ss), math.sqrt(yy)
    cosine = sy / s_length / y_length
    curvature = max(cosine, _LEAST_COSINE, _LEAST_CURVATURE * s_length / y_length)
    q = -_BFGS_SHARE / curvature
    p = -q * (s_length / y_length + 1 / curvature)
    a, b = p * cosine + q, 1 + q * cosine  # After the BFGS update, Hy is a s + b Hy.
    shrink = _DILATION / (a * cosine + b)
    p, q, r = p - shrink * a * a, q - shrink * a * b, -shrink * b * b
    # The dilation keeps the volume, so that the length of the step is left to t.
    scale = math.exp(-math.log(1 - _DILATION) / len(root))

    units = 1 / s_length, 1 / y_length
    core = _for_root(p, q, r, cosine)
    _add_rank_two(root, plane, scaled, core, units, math.sqrt(scale))
    _add_rank_two(face.gram, along, along, (p, q, r), units, scale)

    # The Cholesky factor takes the eigenvectors of C one at a time, the rising one first.
    angle, column = math.atan2(2 * q, p - r) / 2, face.scratch[1]
    for turn in range(2):
        u, v = math.cos(angle + turn * math.pi / 2), math.sin(angle + turn * math.pi / 2)
        for i in range(len(along[0])):
            column[i] = u * along[0][i] * units[0] + v * along[1][i] * units[1]
        update_factor(face, column, p * u * u + 2 * q * u * v + r * v * v, scale if turn else 1.0)


@inline
def _for_root(p: float, q: float, r: float, cosine: float) -> tuple[float, float, float]:
    """The D with (I + U D Uᵀ)² = I + U C Uᵀ, for two unit columns U at this cosine."""
    # D = (I + √A)⁻¹ C for A = I + C UᵀU, and a 2 × 2 root is (A + √det A) / √(tr A + 2 √det A).
    a, b, c, d = 1 + p + q * cosine, p * cosine + q, q + r * cosine, 1 + r + q * cosine
    root_det = math.sqrt(a * d - b * c)
    root_trace = math.sqrt(a + d + 2 * root_det)
    a, d = a + root_det + root_trace, d + root_det + root_trace
    factor = root_trace / (a * d - b * c)
    return factor * (d * p - b * q), factor * (d * q - b * r), factor * (a * r - c * q)


@inline
def _add_rank_two(
    matrix: Array,
    left: Pair,
    right: Pair,
    core: tuple[float, float, float],
    units: tuple[float, float],
    scale: float,
) -> None:
    """matrix ← scale (matrix + left core rightᵀ) in its leading block; columns come in `units`."""
    for i in range(len(left[0])):
        u, v = left[0][i] * units[0], left[1][i] * units[1]
        first, second = (
            (core[0] * u + core[1] * v) * units[0],
            (core[1] * u + core[2] * v) * units[1],
        )
        for j in range(len(left[0])):
            matrix[i, j] = scale * (matrix[i, j] + first * right[0][j] + second * right[1][j])
