"""The interior-point variables of the kinks, whose duals lie in boxes.

A kink's residual is `above - below`, both positive. On the central path
above · (upper - dual) = below · (dual - lower) = μ.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel

# The rows of a state. A move has the first three, and the headroom moves against the dual.
_ABOVE, _BELOW, _FOOTROOM, _HEADROOM = range(4)
# A step beyond its limit leaves each variable this part of what a step to 0 would have left.
_KEPT = 0.5


class Move(NamedTuple):
    """A Newton direction, and the longest steps along it that stay inside."""

    changes: Array
    primal_limit: float
    dual_limit: float

    @property
    def dual_changes(self) -> Array:
        """The direction of the duals."""
        return self.changes[_FOOTROOM]


class Boxes:
    """Starts on the central path for the given residuals."""

    def __init__(self, residuals: Array, widths: Array, mu: float) -> None:
        self._state = _centred(residuals, widths, mu)
        self.count = 2 * residuals.size

    @property
    def residuals(self) -> Array:
        """Target less value."""
        return self._state[_ABOVE] - self._state[_BELOW]

    @property
    def rooms(self) -> Array:
        """How far each dual is from its lower end, and from its upper end."""
        return self._state[_FOOTROOM:]

    def linearise(self) -> tuple[Array, float]:
        """Each dual's change for a unit change in its residual, and the sum of all the μ."""
        self._stiffness, self._inverses, gap = _linearise(self._state)
        return self._stiffness, gap

    def aim(self, mu: float, predictor: Move) -> Array:
        """The residuals that a step to μ works off, allowing for the predictor's second order."""
        return _aim(self._state, self._inverses, predictor.changes, mu)

    def move(self, aim: Array, value_changes: Array, mu: float, predictor: Move | None) -> Move:
        """The direction that goes with a change in the kinks' values."""
        second_order = np.zeros((3, aim.size)) if predictor is None else predictor.changes
        arguments = self._state, self._stiffness, self._inverses, second_order
        return Move(*_move(*arguments, aim, value_changes, mu))

    def gap_after(self, move: Move, primal_step: float, dual_step: float) -> float:
        """The sum of all the μ after a step."""
        return _gap_after(self._state, move.changes, primal_step, dual_step)

    def advance(self, move: Move, primal_step: float, dual_step: float, duals: Array) -> Array:
        """Take a step, which may be beyond its limits, and return the new `duals`."""
        primal_floor = _KEPT * (1 - primal_step) * (primal_step > move.primal_limit)
        dual_floor = _KEPT * (1 - dual_step) * (dual_step > move.dual_limit)
        steps = primal_step, dual_step, primal_floor, dual_floor
        return _advance(self._state, move.changes, duals, *steps)


@kernel
def _centred(residuals: Array, widths: Array, mu: float) -> Array:
    state = np.empty((4, residuals.size))
    for k in range(residuals.size):
        size, blur = abs(residuals[k]), mu / widths[k]
        smaller = blur + 2 * blur * blur / (size + math.sqrt(size * size + 4 * blur * blur))
        above, below = smaller + max(residuals[k], 0.0), smaller + max(-residuals[k], 0.0)
        state[_ABOVE, k], state[_BELOW, k] = above, below
        state[_FOOTROOM, k], state[_HEADROOM, k] = mu / below, mu / above
    return state


@kernel
def _linearise(state: Array) -> tuple[Array, Array, float]:
    above, below, foot, head = state[0], state[1], state[2], state[3]
    stiffness, inverses, gap = np.empty(above.size), np.empty((2, above.size)), 0.0
    for k in range(above.size):
        inverses[0, k], inverses[1, k] = 1 / head[k], 1 / foot[k]
    for k in range(above.size):
        stiffness[k] = 1 / (above[k] * inverses[0, k] + below[k] * inverses[1, k])
        gap += above[k] * head[k] + below[k] * foot[k]
    return stiffness, inverses, gap


@kernel
def _aim(state: Array, inverses: Array, predictor: Array, mu: float) -> Array:
    aim = np.empty(state.shape[1])
    for k in range(aim.size):
        dual_change = predictor[_FOOTROOM, k]
        above = (mu + dual_change * predictor[_ABOVE, k]) * inverses[0, k] - state[_ABOVE, k]
        below = (mu - dual_change * predictor[_BELOW, k]) * inverses[1, k] - state[_BELOW, k]
        aim[k] = below - above
    return aim


@kernel
def _move(
    state: Array,
    stiffness: Array,
    inverses: Array,
    predictor: Array,
    aim: Array,
    value_changes: Array,
    mu: float,
) -> tuple[Array, float, float]:
    above, below, foot, head = state[0], state[1], state[2], state[3]
    changes = np.empty((3, aim.size))
    to_above, to_below, to_dual = changes[0], changes[1], changes[2]
    for k in range(aim.size):
        to_dual[k] = stiffness[k] * (aim[k] - value_changes[k])
    for k in range(aim.size):
        wanted = mu + predictor[_FOOTROOM, k] * predictor[_ABOVE, k]
        to_above[k] = (wanted + above[k] * to_dual[k]) * inverses[0, k] - above[k]
    for k in range(aim.size):
        wanted = mu - predictor[_FOOTROOM, k] * predictor[_BELOW, k]
        to_below[k] = (wanted - below[k] * to_dual[k]) * inverses[1, k] - below[k]
    primal = dual = 2.0
    for k in range(aim.size):
        # The limits seldom fall, so these tests cost less than dividing every time.
        if min(above[k] + primal * to_above[k], below[k] + primal * to_below[k]) < 0:
            primal = 1 / max(-to_above[k] / above[k], -to_below[k] / below[k])
        if min(foot[k] + dual * to_dual[k], head[k] - dual * to_dual[k]) < 0:
            dual = 1 / max(-to_dual[k] / foot[k], to_dual[k] / head[k])
    return changes, primal, dual


@kernel
def _gap_after(state: Array, changes: Array, primal_step: float, dual_step: float) -> float:
    gap = 0.0
    for k in range(state.shape[1]):
        above = state[_ABOVE, k] + primal_step * changes[_ABOVE, k]
        below = state[_BELOW, k] + primal_step * changes[_BELOW, k]
        shift = dual_step * changes[_FOOTROOM, k]
        gap += above * (state[_HEADROOM, k] - shift) + below * (state[_FOOTROOM, k] + shift)
    return gap


@kernel
def _advance(
    state: Array,
    changes: Array,
    duals: Array,
    primal_step: float,
    dual_step: float,
    primal_floor: float,
    dual_floor: float,
) -> Array:
    above, below, foot, head = state[0], state[1], state[2], state[3]
    for k in range(duals.size):
        new_above = above[k] + primal_step * changes[_ABOVE, k]
        new_below = below[k] + primal_step * changes[_BELOW, k]
        # Raising both leaves the residual as it is.
        lift = max(primal_floor * above[k] - new_above, primal_floor * below[k] - new_below, 0.0)
        above[k] = max(new_above + lift, primal_floor * above[k])
        below[k] = max(new_below + lift, primal_floor * below[k])
    moved = np.empty(duals.size)
    for k in range(duals.size):
        shift = max(dual_step * changes[_FOOTROOM, k], (dual_floor - 1) * foot[k])
        shift = min(shift, (1 - dual_floor) * head[k])
        foot[k], head[k], moved[k] = foot[k] + shift, head[k] - shift, duals[k] + shift
    return moved
