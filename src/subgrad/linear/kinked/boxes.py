"""The interior-point variables of the kinks, whose duals lie in boxes.

A kink's residual is `above - below`, both positive. On the central path
above · (upper - dual) = below · (dual - lower) = μ.
"""

from __future__ import annotations

import math

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import lean_kernel
from subgrad.linear.kinked.kinks import Kinks

# The rows of the table. First the variables: the rooms would give a dual only to within the
# rounding error of its range, so it is kept as well.
_ABOVE, _BELOW, _FOOTROOM, _HEADROOM, _DUAL, _LOWER, _UPPER = range(7)
# Then the linearisation, the right side, and the latest direction.
_PER_HEADROOM, _PER_FOOTROOM, _STIFFNESS, _AIM, _PULL = range(7, 12)
_WANTED_ABOVE, _WANTED_BELOW, _TO_ABOVE, _TO_BELOW, _TO_DUAL, _ROWS = range(12, 18)
# A step beyond its limit leaves each variable this part of what a step to 0 would have left.
_KEPT = 0.5


class Boxes:
    """Starts on the central path for the given residuals. Its arrays change in place.

    Attributes:
        stiffness: Each dual's change for a unit change in its residual.
        aim: The residuals that the next direction works off, and `pulls` those times `stiffness`.
    """

    def __init__(self, kinks: Kinks, residuals: Array, mu: float) -> None:
        self._table = table = np.empty((_ROWS, residuals.size))
        table[_LOWER], table[_UPPER] = kinks.lower, kinks.upper
        _centre(table, residuals, mu)
        self.count = 2 * residuals.size
        self.duals, self.stiffness = table[_DUAL], table[_STIFFNESS]
        self.aim, self.pulls = table[_AIM], table[_PULL]

    @property
    def residuals(self) -> Array:
        """Target less value."""
        return self._table[_ABOVE] - self._table[_BELOW]

    @property
    def rooms(self) -> Array:
        """How far each dual is from its nearer end."""
        return np.minimum(self._table[_FOOTROOM], self._table[_HEADROOM])

    def linearise(self) -> tuple[float, float]:
        """Aim at μ = 0. Returns the sum of the kinks' terms, and of all the μ."""
        return _linearise(self._table)

    def aim_at(self, mu: float, trust: float) -> None:
        """Aim at μ, allowing for this part of the second-order error of the latest direction."""
        _aim_at(self._table, mu, trust)

    def direct(self, value_changes: Array) -> tuple[float, float]:
        """Find the direction for a change in the values. Returns the longest primal, dual steps."""
        return _direct(self._table, value_changes)

    def gap_after(self, primal_step: float, dual_step: float) -> float:
        """The sum of all the μ after a step."""
        return _gap_after(self._table, primal_step, dual_step)

    def advance(self, steps: tuple[float, float], limits: tuple[float, float]) -> None:
        """Take a primal and a dual step, which may be beyond their limits."""
        _advance(self._table, *steps, *limits)


@lean_kernel
def _centre(table: Array, residuals: Array, mu: float) -> None:
    for k in range(residuals.size):
        size, blur = abs(residuals[k]), mu / (table[_UPPER, k] - table[_LOWER, k])
        smaller = blur + 2 * blur * blur / (size + math.sqrt(size * size + 4 * blur * blur))
        above, below = smaller + max(residuals[k], 0.0), smaller + max(-residuals[k], 0.0)
        table[_ABOVE, k], table[_BELOW, k] = above, below
        table[_FOOTROOM, k], table[_HEADROOM, k] = mu / below, mu / above
        table[_DUAL, k] = table[_LOWER, k] + mu / below


# Each loop below writes few arrays, so that the compiler can prove it safe to vectorise.


@lean_kernel
def _linearise(table: Array) -> tuple[float, float]:
    above, below, foot, head = table[_ABOVE], table[_BELOW], table[_FOOTROOM], table[_HEADROOM]
    per_head, per_foot, stiffness = table[_PER_HEADROOM], table[_PER_FOOTROOM], table[_STIFFNESS]
    lower, upper, aim, pull = table[_LOWER], table[_UPPER], table[_AIM], table[_PULL]
    for k in range(above.size):
        per_head[k], per_foot[k] = 1 / head[k], 1 / foot[k]
    for k in range(above.size):
        stiffness[k] = 1 / (above[k] * per_head[k] + below[k] * per_foot[k])
    for k in range(above.size):
        aim[k], pull[k] = above[k] - below[k], stiffness[k] * (above[k] - below[k])
    for row in _WANTED_ABOVE, _WANTED_BELOW:
        for k in range(above.size):
            table[row, k] = 0.0
    total = gap = 0.0
    for k in range(above.size):
        total += aim[k] * (upper[k] if aim[k] > 0 else lower[k])
        gap += above[k] * head[k] + below[k] * foot[k]
    return total, gap


@lean_kernel
def _aim_at(table: Array, mu: float, trust: float) -> None:
    for side, sign in enumerate((trust, -trust)):
        wanted, change = table[_WANTED_ABOVE + side], table[_TO_ABOVE + side]
        to_dual, per_room = table[_TO_DUAL], table[_PER_HEADROOM + side]
        for k in range(wanted.size):
            wanted[k] = (mu + sign * to_dual[k] * change[k]) * per_room[k]
    aim, pull, stiffness = table[_AIM], table[_PULL], table[_STIFFNESS]
    wanted_above, wanted_below = table[_WANTED_ABOVE], table[_WANTED_BELOW]
    for k in range(aim.size):
        aim[k] += wanted_below[k] - wanted_above[k]
    for k in range(aim.size):
        pull[k] = stiffness[k] * aim[k]


@lean_kernel
def _direct(table: Array, value_changes: Array) -> tuple[float, float]:
    to_dual, aim, stiffness = table[_TO_DUAL], table[_AIM], table[_STIFFNESS]
    for k in range(aim.size):
        to_dual[k] = stiffness[k] * (aim[k] - value_changes[k])
    for side, sign in enumerate((1.0, -1.0)):
        now, wanted = table[_ABOVE + side], table[_WANTED_ABOVE + side]
        change, per_room = table[_TO_ABOVE + side], table[_PER_HEADROOM + side]
        for k in range(aim.size):
            change[k] = wanted[k] + now[k] * (sign * to_dual[k] * per_room[k] - 1)
    above, below, foot, head = table[_ABOVE], table[_BELOW], table[_FOOTROOM], table[_HEADROOM]
    to_above, to_below, primal, dual = table[_TO_ABOVE], table[_TO_BELOW], 2.0, 2.0
    for k in range(aim.size):
        # The limits seldom fall, so these tests cost less than dividing every time.
        if min(above[k] + primal * to_above[k], below[k] + primal * to_below[k]) < 0:
            primal = 1 / max(-to_above[k] / above[k], -to_below[k] / below[k])
        if min(foot[k] + dual * to_dual[k], head[k] - dual * to_dual[k]) < 0:
            dual = 1 / max(-to_dual[k] / foot[k], to_dual[k] / head[k])
    return primal, dual


@lean_kernel
def _gap_after(table: Array, primal_step: float, dual_step: float) -> float:
    gap = 0.0
    for k in range(table.shape[1]):
        above = table[_ABOVE, k] + primal_step * table[_TO_ABOVE, k]
        below = table[_BELOW, k] + primal_step * table[_TO_BELOW, k]
        shift = dual_step * table[_TO_DUAL, k]
        gap += above * (table[_HEADROOM, k] - shift) + below * (table[_FOOTROOM, k] + shift)
    return gap


@lean_kernel
def _advance(
    table: Array, primal_step: float, dual_step: float, primal_limit: float, dual_limit: float
) -> None:
    above, below, foot, head = table[_ABOVE], table[_BELOW], table[_FOOTROOM], table[_HEADROOM]
    to_above, to_below, to_dual = table[_TO_ABOVE], table[_TO_BELOW], table[_TO_DUAL]
    floor = _KEPT * (1 - primal_step) * (primal_step > primal_limit)
    for k in range(above.size):
        new_above = above[k] + primal_step * to_above[k]
        new_below = below[k] + primal_step * to_below[k]
        # Raising both leaves the residual as it is.
        lift = max(floor * above[k] - new_above, floor * below[k] - new_below, 0.0)
        above[k] = max(new_above + lift, floor * above[k])
        below[k] = max(new_below + lift, floor * below[k])
    reach, duals = 1 - _KEPT * (1 - dual_step) * (dual_step > dual_limit), table[_DUAL]
    for k in range(above.size):
        shift = min(max(dual_step * to_dual[k], -reach * foot[k]), reach * head[k])
        foot[k], head[k], duals[k] = foot[k] + shift, head[k] - shift, duals[k] + shift
