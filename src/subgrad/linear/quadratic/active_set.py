"""An exact minimiser of a quadratic plus a separable penalty: the active-set method.

Active coordinates lie between kinks, where the objective is a plain quadratic. Take its Newton
step as far as the first kink; drop what comes to rest there; after a whole step, admit the
worst violators. The Cholesky factor is updated, and carries over to the next call. It only
preconditions conjugate gradients with exact line search, so an old ridge or a floored pivot
costs steps and never accuracy.
"""

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline, lean_kernel
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.cholesky import (
    CLEAR_PIVOT,
    append_column,
    combine_rows,
    delete_column,
    solve_in_place,
)
from subgrad.linear.quadratic.model import Precision
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip

# From this size LAPACK factors faster than appending does, and a factor with an old ridge is
# worth keeping until the strength has drifted by the factor below.
_LARGE_FACTOR, _RIDGE_DRIFT = 96, 1.6
# The kernel returns after about this many multiplications, so that Ctrl-C is heard.
_WORK_PER_CALL = 1e9
# Steps on one face: more would only chase rounding errors.
_MAX_REFINEMENTS = 12
# The loss is flat along a null direction. A slope that says otherwise is believed, as a sign that
# the column is only nearly dependent, from this many rounding errors up.
_DEPENDENT_MARGIN = 2000.0

_UNRECORDED = np.empty((2, 0, 0))


class ActiveSet:
    """The active coordinates of a growing Gram matrix, and the factor of their block."""

    def __init__(self) -> None:
        self._factor, self._active = np.empty((0, 0)), np.empty(0, np.int64)
        self._count, self._ridge_strength = 0, math.nan
        self._vectors: tuple[Array, ...] = tuple(np.zeros((6, 0)))

    def minimise(
        self,
        gram: Array,
        penalty: Penalty,
        strength: float,
        coefs: Array,
        slopes: Array,
        precision: Precision,
    ) -> None:
        """See `QuadraticModel.minimise`. `gram` may have spare rows and columns."""
        face, total = self._face(gram, penalty, strength, coefs, slopes), 0.0
        while True:
            finished, decrease = self._descend(face, np.array([strength]), precision, _UNRECORDED)
            total += decrease
            if finished or not decrease > EPS * total:
                return

    def trace(
        self,
        gram: Array,
        penalty: Penalty,
        strengths: Array,
        coefs: Array,
        slopes: Array,
        precision: Precision,
    ) -> Array:
        """`minimise` at each strength in turn, in one call. Returns the coefs, and the slopes."""
        record = np.empty((2, strengths.size, coefs.size))
        face = self._face(gram, penalty, strengths[0], coefs.copy(), slopes.copy())
        self._descend(face, strengths, precision, record)
        return record

    def forget(self) -> None:
        """Drop the factor, as the matrix has changed."""
        self._count = 0

    def _face(
        self, gram: Array, penalty: Penalty, strength: float, coefs: Array, slopes: Array
    ) -> "_Face":
        self._reserve(len(gram))
        if self._count == 0 or self._is_stale(penalty, strength):
            self._refactor(gram, penalty, strength, coefs)
        if self._vectors[0].size != coefs.size:
            self._vectors = tuple(np.zeros((6, coefs.size)))
        return _Face(
            strength, gram, penalty.box, coefs, slopes, self._factor, self._active, *self._vectors
        )

    def _descend(
        self, face: "_Face", strengths: Array, precision: Precision, record: Array
    ) -> tuple[bool, float]:
        limits = precision.accuracy, precision.noise
        self._count, finished, decrease = _descend_through(
            face, strengths, record, self._count, self._ridge_strength, *limits
        )
        return finished, decrease

    def _reserve(self, size: int) -> None:
        if size > len(self._active):
            kept, factor = self._count, np.empty((size, size))
            factor[:kept, :kept] = self._factor[:kept, :kept]
            self._factor, self._active = factor, np.resize(self._active, size)

    def _is_stale(self, penalty: Penalty, strength: float) -> bool:
        if not penalty.has_ridge:
            return False
        drift = _RIDGE_DRIFT if self._count >= _LARGE_FACTOR else 1.0
        return not self._ridge_strength / drift <= strength <= self._ridge_strength * drift

    def _refactor(self, gram: Array, penalty: Penalty, strength: float, coefs: Array) -> None:
        self._count, self._ridge_strength = 0, strength
        if coefs.size < _LARGE_FACTOR:
            return
        active = np.flatnonzero(
            penalty.gradient(coefs, strength)[1] & (gram.diagonal()[: coefs.size] > 0)
        )
        if active.size < _LARGE_FACTOR:
            return
        whole = active.size == len(gram)
        block = gram.copy() if whole else gram.take(active, axis=0).take(active, axis=1)
        block[np.diag_indices_from(block)] += strength * penalty.box.l2[active]
        try:
            factor = np.linalg.cholesky(block, upper=True)
        except np.linalg.LinAlgError:
            return  # the kernel sorts out dependent columns, one at a time
        if np.all(factor.diagonal() ** 2 > CLEAR_PIVOT * block.diagonal()):
            self._count = count = active.size
            self._factor[:count, :count], self._active[:count] = factor, active


class _Face(NamedTuple):
    """The problem and the kernel's vectors. All but `newton` are by coordinate.

    Attributes:
        roots: The square roots of the Gram matrix's diagonal.
        residuals: How far each slope is from the penalty's subdifferential.
        urgency: For a coordinate that should be admitted, its residual over its root; else 0.
        image: The Gram matrix times `direction`.
    """

    strength: float
    gram: Array
    box: ElasticBox
    coefs: Array
    slopes: Array
    factor: Array
    active: Array
    roots: Array
    residuals: Array
    urgency: Array
    newton: Array
    direction: Array
    image: Array


@lean_kernel
def _descend_through(
    face: _Face,
    strengths: Array,
    record: Array,
    count: int,
    ridge_strength: float,
    accuracy: float,
    noise: float,
) -> tuple[int, bool, float]:
    """`_descend` at each strength, noting the coefficients and slopes if `record` has room."""
    finished, decrease = True, 0.0
    for i in range(strengths.size):
        here = _Face(strengths[i], *face[1:])
        count, finished, decrease = _descend(here, count, ridge_strength, accuracy, noise)
        for j in range(record.shape[2]):
            record[0, i, j], record[1, i, j] = face.coefs[j], face.slopes[j]
    return count, finished, decrease


@inline
def _descend(
    face: _Face, count: int, ridge_strength: float, accuracy: float, noise: float
) -> tuple[int, bool, float]:
    """Returns the number of active coordinates, whether it finished, and the decrease."""
    size = face.coefs.size
    for j in range(size):
        face.roots[j] = math.sqrt(max(face.gram[j, j], 0.0))
        face.urgency[j] = not _is_on_kink(face, j)
    for j in face.active[:count]:
        face.urgency[j] = 0.0
    for j in range(size):
        if face.urgency[j] and _append(face, count, j, ridge_strength) == 0:
            count += 1

    decrease, work, previous_fit = 0.0, 0.0, 0.0
    rounding = noise  # of a slope, over its root; it grows with each step
    refinements, settled = 0, False
    while work < _WORK_PER_CALL:
        solved, before = _measure(face, count, accuracy, rounding), count
        if settled or solved:
            count = _admit(face, count, ridge_strength, rounding)
            if count == before and (solved or refinements >= _MAX_REFINEMENTS):
                return count, True, decrease
        count, entered = _solve(face, count)
        fit = 0.0
        for a in range(count):
            fit += face.newton[a] * face.residuals[face.active[a]]
        same_face = settled and count == before and not entered and previous_fit > 0
        for a, j in enumerate(face.active[:count]):
            momentum = fit / previous_fit * face.direction[j] if same_face else 0.0
            face.direction[j] = face.newton[a] + momentum
        gained, travelled, settled = _step(face, count)
        decrease, rounding = decrease + gained, rounding + EPS * travelled
        previous_fit = fit if travelled > 0 else 0.0
        refinements = 0 if entered else refinements + settled
        work += (count + 50) * (count * (2 + abs(count - before)) + size) + 10_000
    return count, False, decrease


@inline
def _is_on_kink(face: _Face, j: int) -> bool:
    left, right = face.box.at(j).times(face.strength).slopes(face.coefs[j])
    return left < right


@inline
def _append(face: _Face, count: int, j: int, ridge_strength: float) -> float:
    """Write coordinate j after the first `count`, and return as `append_column` does."""
    face.active[count], ridge = j, ridge_strength * face.box.l2[j]
    return append_column(face.factor, count, face.gram, face.active, j, ridge, face.newton)


@inline
def _measure(face: _Face, count: int, accuracy: float, rounding: float) -> bool:
    """Set the residuals and urgencies, and say whether the active coordinates are solved."""
    for j in range(face.coefs.size):
        left, right = face.box.at(j).times(face.strength).slopes(face.coefs[j])
        slope = face.slopes[j]
        residual = face.residuals[j] = slope - clip(slope, left, right)
        matters = abs(residual) > rounding * face.roots[j] + accuracy * abs(slope)
        face.urgency[j] = abs(residual) / face.roots[j] if matters else 0.0
    solved = True
    for j in face.active[:count]:
        solved &= face.urgency[j] == 0
        face.urgency[j] = 0.0
    return solved


@inline
def _admit(face: _Face, count: int, ridge_strength: float, rounding: float) -> int:
    """Append the worst violators, and return the new count."""
    before, quota, urgency = count, 5 + count // 20, face.urgency
    while quota > 0 or count == before:
        j, worst = 0, 0.0
        for other in range(urgency.size):
            if urgency[other] > worst:
                j, worst = other, urgency[other]
        if worst == 0:
            break
        urgency[j], quota = 0.0, quota - 1
        mix_size = _append(face, count, j, ridge_strength)
        if mix_size == 0:
            count += 1
        elif count == before:
            # One dependent column may enter alone: its step runs along a null direction to a kink.
            by_loss, by_both = face.slopes[j], face.residuals[j]
            for a in range(count):
                by_loss -= face.newton[a] * face.slopes[face.active[a]]
                by_both -= face.newton[a] * face.residuals[face.active[a]]
            doubt = min(abs(by_loss), _DEPENDENT_MARGIN * rounding * mix_size)
            if abs(by_both) > 2 * doubt + rounding * mix_size:
                return count + 1
    return count


@inline
def _solve(face: _Face, count: int) -> tuple[int, bool]:
    """Newton's step, after dropping coordinates on a kink until the rest leave theirs rightly.

    Returns the new count, and whether any coordinate is leaving a kink.
    """
    newton, residuals, active, solved = face.newton, face.residuals, face.active, False
    while True:
        before, entered = count, False
        for a in range(count - 1, -1, -1):
            if _is_on_kink(face, active[a]):
                if (newton[a] if solved else residuals[active[a]]) * residuals[active[a]] > 0:
                    entered = True
                else:
                    delete_column(face.factor, count, active, a)
                    count -= 1
        if solved and count == before:
            return count, entered
        for a in range(count):
            newton[a] = residuals[active[a]]
        solve_in_place(face.factor, count, newton)
        solved = True


@inline
def _next_kink(face: _Face, j: int) -> float:
    box, coef = face.box.at(j).times(face.strength), face.coefs[j]
    if face.direction[j] > 0:
        return min(box.upper, 0.0) if box.l1 > 0 and coef < 0 else box.upper
    return max(box.lower, 0.0) if box.l1 > 0 and coef > 0 else box.lower


@inline
def _step(face: _Face, count: int) -> tuple[float, float, bool]:
    """Go along `direction` to the minimum or the first kink.

    Returns the decrease, the distance in roots, and whether no kink was in the way.
    """
    coefs, direction, image, active = face.coefs, face.direction, face.image, face.active[:count]
    combine_rows(image, direction, face.gram, active)
    descent = curvature = reach = 0.0
    limit, blocking = math.inf, -1
    for j in active:
        descent += face.residuals[j] * direction[j]
        curvature += direction[j] * (image[j] + face.strength * face.box.l2[j] * direction[j])
        reach += face.roots[j] * abs(direction[j])
        room = (_next_kink(face, j) - coefs[j]) / direction[j] if direction[j] != 0 else math.inf
        if room < limit:
            limit, blocking = room, j
    curvature = max(curvature, -4 * curvature, EPS * reach**2)  # below 0 it is all error
    step = min(descent / curvature, limit) if descent > 0 else 0.0
    for j in active:
        kink, moved = _next_kink(face, j), coefs[j] + step * direction[j]
        reached = (j == blocking and step == limit) or (kink - moved) * direction[j] < 0
        coefs[j] = kink if reached else moved
    for j in range(coefs.size):
        face.slopes[j] -= step * image[j]
    return step * (descent - 0.5 * step * curvature), step * reach, step < limit or step == 0
