"""An exact minimiser of a quadratic plus a separable penalty: the active-set method.

Active coordinates lie between kinks, where the objective is a plain quadratic. Take its Newton
step as far as the first kink; drop what comes to rest there; after a whole step, admit the
worst violators. The Cholesky factor is updated, and carries over to the next call. It only
preconditions conjugate gradients with exact line search, so an old ridge or a floored pivot
costs steps and never accuracy.
"""

import math

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline, lean_kernel
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.cholesky import (
    CLEAR_PIVOT,
    add_row,
    append_column,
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


class ActiveSet:
    """The active coordinates of a growing Gram matrix, and the factor of their block."""

    def __init__(self) -> None:
        self._factor, self._active = np.empty((0, 0)), np.empty(0, np.int64)
        self._count, self._ridge_strength = 0, math.nan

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
        self._reserve(len(gram))
        if self._count == 0 or self._is_stale(penalty, strength):
            self._refactor(gram, penalty, strength, coefs)
        total = 0.0
        while True:
            self._count, finished, decrease = _descend(
                gram,
                penalty.box,
                strength,
                coefs,
                slopes,
                self._factor,
                self._active,
                self._count,
                self._ridge_strength,
                precision.accuracy,
                precision.noise,
                np.zeros((6, coefs.size)),
                np.zeros((2, coefs.size), bool),
            )
            total += decrease
            if finished or not decrease > EPS * total:
                return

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
        block = gram[active][:, active]
        block[np.diag_indices_from(block)] += strength * penalty.box.l2[active]
        try:
            factor = np.linalg.cholesky(block, upper=True)
        except np.linalg.LinAlgError:
            return  # the kernel sorts out dependent columns, one at a time
        if np.all(factor.diagonal() ** 2 > CLEAR_PIVOT * block.diagonal()):
            self._count = count = active.size
            self._factor[:count, :count], self._active[:count] = factor, active


@inline
def _next_kink(box: ElasticBox, coef: float, direction: float) -> float:
    if direction > 0:
        return min(box.upper, 0.0) if box.l1 > 0 and coef < 0 else box.upper
    return max(box.lower, 0.0) if box.l1 > 0 and coef > 0 else box.lower


@lean_kernel
def _descend(
    gram: Array,
    box: ElasticBox,
    strength: float,
    coefs: Array,
    slopes: Array,
    factor: Array,
    active: Array,
    count: int,
    ridge_strength: float,
    accuracy: float,
    noise: float,
    numbers: Array,
    flags: Array,
) -> tuple[int, bool, float]:
    """Returns the number of active coordinates, whether it finished, and the decrease."""
    size = coefs.size
    is_active, on_kink = flags[0], flags[1]
    residuals, roots, urgency = numbers[0], numbers[1], numbers[2]
    newton, direction, image = numbers[3], numbers[4], numbers[5]
    for j in range(size):
        roots[j] = math.sqrt(max(gram[j, j], 0.0))
    for a in range(count):
        is_active[active[a]] = True

    decrease, work, previous_fit = 0.0, 0.0, 0.0
    rounding = noise  # of a slope, over its root; it grows with each step
    refinements, starting, settled = 0, True, False
    while work < _WORK_PER_CALL:
        # How far each slope is from the penalty's subdifferential, in units of its tolerance.
        worst_active = 0.0
        for j in range(size):
            left, right = box.at(j).times(strength).slopes(coefs[j])
            residuals[j], on_kink[j] = slopes[j] - clip(slopes[j], left, right), left < right
            tolerance = rounding * roots[j] + accuracy * abs(slopes[j])
            urgency[j] = abs(residuals[j]) / tolerance if residuals[j] != 0 else 0.0
            if is_active[j]:
                worst_active = max(worst_active, urgency[j])

        # Admit: at the start whatever is between kinks, later the worst violators.
        before, quota = count, 5 + count // 20
        admitting = settled or (worst_active <= 1 and not starting)
        for attempt in range(size if starting or admitting else 0):
            j = attempt
            if admitting:
                best = 0.0
                for other in range(size):
                    violates = urgency[other] > 1 and not is_active[other]
                    if violates and abs(residuals[other]) > best * roots[other]:
                        j, best = other, abs(residuals[other]) / roots[other]
                if best == 0 or (attempt >= quota and count > before):
                    break
            elif is_active[j] or on_kink[j]:
                continue
            mix_size = append_column(
                factor, count, gram, active, j, ridge_strength * box.l2[j], newton
            )
            work += count * count / 2
            # One dependent column may enter: its step runs along a null direction to a kink.
            forced = mix_size > 0 and admitting and count == before
            if forced:
                by_loss, by_both = slopes[j], residuals[j]
                for a in range(count):
                    by_loss -= newton[a] * slopes[active[a]]
                    by_both -= newton[a] * residuals[active[a]]
                doubt = min(abs(by_loss), _DEPENDENT_MARGIN * rounding * mix_size)
                forced = abs(by_both) > 2 * doubt + rounding * mix_size
            if forced or mix_size == 0:
                active[count], is_active[j] = j, True
                count += 1
            if forced:
                break
            urgency[j] = 0.0
        if admitting and count == before and (worst_active <= 1 or refinements >= _MAX_REFINEMENTS):
            return count, True, decrease
        if starting:
            starting = False
            continue

        # Solve, dropping coordinates on a kink until the rest all leave theirs the right way.
        for a in range(count):
            newton[a] = residuals[active[a]]
        solved = False
        while True:
            changed = False
            for a in range(count - 1, -1, -1):
                j = active[a]
                if on_kink[j] and not newton[a] * residuals[j] > 0:
                    delete_column(factor, count, active, a)
                    work += count * (count - a)
                    count, is_active[j], changed = count - 1, False, True
            if solved and not changed:
                break
            for a in range(count):
                newton[a] = residuals[active[a]]
            solve_in_place(factor, count, newton)
            solved = True

        fit, entered = 0.0, False
        for a in range(count):
            fit += newton[a] * residuals[active[a]]
            entered |= on_kink[active[a]]
        same_face = settled and count == before and not entered
        momentum = fit / previous_fit if same_face and previous_fit > 0 else 0.0
        for j in range(size):
            image[j] = 0.0
        for a in range(count):
            j = active[a]
            direction[j] = newton[a] + momentum * direction[j]
            add_row(image, direction[j], gram, j, 0, size)
        work += (count + 50) * (count + size) + 10_000

        descent = curvature = reach = 0.0
        limit, blocking = math.inf, -1
        for j in active[:count]:
            descent += residuals[j] * direction[j]
            curvature += direction[j] * (image[j] + strength * box.l2[j] * direction[j])
            reach += roots[j] * abs(direction[j])
            if direction[j] != 0:
                kink = _next_kink(box.at(j).times(strength), coefs[j], direction[j])
                if (kink - coefs[j]) / direction[j] < limit:
                    limit, blocking = (kink - coefs[j]) / direction[j], j
        curvature = max(curvature, -4 * curvature, EPS * reach**2)  # below 0 it is all error
        step = min(descent / curvature, limit) if descent > 0 else 0.0
        for j in active[:count]:
            kink = _next_kink(box.at(j).times(strength), coefs[j], direction[j])
            moved = coefs[j] + step * direction[j]
            reached = (j == blocking and step == limit) or (kink - moved) * direction[j] < 0
            coefs[j] = kink if reached else moved
        for j in range(size):
            slopes[j] -= step * image[j]
        rounding += EPS * step * reach
        decrease += step * (descent - 0.5 * step * curvature)
        settled, previous_fit = step < limit or step == 0, fit if step > 0 else 0.0
        refinements = 0 if entered else refinements + settled
    return count, False, decrease
