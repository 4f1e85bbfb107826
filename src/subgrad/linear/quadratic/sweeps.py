"""Block coordinate descent on a quadratic model, with two ways to jump ahead.

Every few sweeps, Anderson extrapolation proposes a point. When sweeps crawl, a Newton step on
the coordinates that are between kinks proposes another. A proposal stands if it is lower.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import lean_kernel
from subgrad.linear.groups import Groups
from subgrad.linear.penalty import Penalty, penalty_increase, stop_at_kinks
from subgrad.linear.quadratic.cholesky import append_column, solve_in_place
from subgrad.linear.quadratic.face import newton_direction, newton_price
from subgrad.linear.quadratic.group_step import GroupBlocks, measure_blocks, step_group
from subgrad.linear.quadratic.model import QuadraticModel, Tracker
from subgrad.maths.elastic_box import ElasticBox

# Sweeps between extrapolations. The first visits every block, the others only those that moved.
_WINDOW = 7
_STEPS = np.arange(_WINDOW - 1)
# A Newton step that overshoots is quartered at most this many times.
_MAX_SHORTENINGS = 12
_MAX_NEWTON_STEPS = 50
# A drift is followed for this many sweeps' worth, one leap after another while they help.
_LEAPS = 8, 24, 72, 216, 648
# Trackers may round in single precision, so slopes are taken afresh after this much reduction.
_FINEST_REDUCTION = 1e-4


class _Descent(NamedTuple):
    """The state of one minimisation. `slopes` are those at its start, where δ = 0."""

    box: ElasticBox
    strength: float
    coefs: Array
    slopes: Array
    diagonal: Array
    proposal: Array


class Sweeper:
    """Coordinate descent on one model and penalty, at any strength."""

    def __init__(self, model: QuadraticModel, penalty: Penalty) -> None:
        self._penalty = penalty
        # A block is a coordinate j, or a group g written as ~g.
        self._order = np.flatnonzero((penalty.radii == 0) & (model.diagonal > 0))
        self._blocks = None
        if (groups := penalty.groups) is not None:
            self._blocks = measure_blocks(model, groups)
            self._order = np.append(self._order, ~np.arange(groups.starts.size - 1))
        self._random = np.random.default_rng(0)
        self._history, self._overlaps = (
            np.empty((_WINDOW, penalty.size)),
            np.empty((3, _WINDOW, _WINDOW)),
        )

    def minimise(
        self,
        model: QuadraticModel,
        strength: float,
        coefs: Array,
        slopes: Array,
        reduction: float,
        budget: int,
    ) -> bool:
        """See `QuadraticModel.minimise`. Says whether `budget` sweeps were enough."""
        penalty, groups, start = self._penalty, self._penalty.groups, coefs.copy()
        tracker, trial = model.tracker(), model.tracker()
        descent = _Descent(
            penalty.box, strength, coefs, slopes, model.diagonal, np.empty(coefs.size)
        )
        target = -(max(reduction, _FINEST_REDUCTION) ** 2)
        last_newton, deadline, converged = model.sweeps, model.sweeps + budget, False
        while model.sweeps < deadline:
            self._random.shuffle(self._order)
            sweeps, target, converged = _sweep(
                tracker, descent, self._blocks, self._order, self._history, target
            )
            model.sweeps += sweeps
            if converged:
                break
            _extrapolate(self._history, model.diagonal, self._overlaps, _STEPS, descent.proposal)
            if not _try_proposal(tracker, trial, descent, groups):
                # Steps that hardly shrink are a drift, as between nearly equal columns: follow it.
                drift = self._history[-1] - self._history[-2]
                for leap in _LEAPS:
                    np.add(coefs, leap * drift, out=descent.proposal)
                    if not _try_proposal(tracker, trial, descent, groups):
                        break
            if model.sweeps - last_newton >= (price := newton_price(model, coefs)):
                # Like the active-set method, go on at once from a step that a kink cut short.
                for _ in range(1 + int(min(model.sweeps / (price + 1), _MAX_NEWTON_STEPS))):
                    current = slopes - model.product(coefs - start)
                    change = newton_direction(model, penalty, strength, coefs, current, 0.01)
                    if not _search(tracker, trial, descent, penalty, change):
                        break
                last_newton = model.sweeps
        follow(tracker, start[:0], slopes)
        return converged


def _search(
    tracker: Tracker, trial: Tracker, descent: _Descent, penalty: Penalty, change: Array
) -> bool:
    """Take what lowers the objective of `change`, and say whether that met a kink."""
    first_kink, length = penalty.first_kink(descent.coefs, change), 1.0
    for shortening in range(_MAX_SHORTENINGS):
        np.add(descent.coefs, length * change, out=descent.proposal)
        if _try_proposal(tracker, trial, descent, penalty.groups):
            return length >= first_kink
        length = first_kink if length > first_kink and shortening > 1 else length / 4
    return False


@lean_kernel
def follow(tracker: Tracker, change: Array, slopes: Array) -> None:
    """Add `change`, which may be empty, to the tracker's δ, and take Qδ from `slopes`."""
    for j in range(change.size):
        if change[j] != 0:
            tracker.move(j, change[j])
    for j in range(slopes.size):
        slopes[j] -= tracker.image(j)


@lean_kernel
def _sweep(
    tracker: Tracker,
    descent: _Descent,
    blocks: GroupBlocks | None,
    order: Array,
    history: Array,
    target: float,
) -> tuple[int, float, bool]:
    """Sweep once for each row of `history`, or until the squared length of a sweep is on target.

    A negative target is relative to the first sweep. Returns the sweeps, the absolute target,
    and whether it was met.
    """
    box, strength, coefs, slopes, diagonal, _ = descent
    count = order.size
    for sweep in range(len(history)):
        length, kept = 0.0, 0
        for place in range(count):
            block, moved = order[place], 0.0
            if block >= 0:
                old, curvature = coefs[block], diagonal[block]
                pull = slopes[block] - tracker.image(block) + curvature * old
                coefs[block] = box.at(block).times(strength).argmin(pull, curvature)
                if coefs[block] != old:
                    tracker.move(block, coefs[block] - old)
                    moved = curvature * (coefs[block] - old) ** 2
            elif blocks is not None:
                moved = step_group(tracker, box, blocks, ~block, strength, coefs, slopes)
            length += moved
            if moved > 0 or sweep > 0:
                order[place], order[kept] = order[kept], block
                kept += 1
        count = kept
        for j in range(coefs.size):
            history[sweep, j] = coefs[j]
        if target < 0:
            target *= -length
        if not length > target:
            return sweep + 1, target, True
    return len(history), target, False


@lean_kernel
def _extrapolate(history: Array, diagonal: Array, scratch: Array, steps: Array, out: Array) -> None:
    """The affine mix of the iterates whose mix of the `steps` between them is shortest."""
    overlaps, factor, mix = scratch[0], scratch[1], scratch[2, 0]
    for a in steps:
        for b in range(a + 1):
            total = 0.0
            for j in range(out.size):
                one, other = history[a + 1, j] - history[a, j], history[b + 1, j] - history[b, j]
                total += diagonal[j] * one * other
            overlaps[a, b] = total
        append_column(factor, a, overlaps, steps, a, 1e-10 * overlaps[a, a], mix)
    for a in steps:
        mix[a] = 1.0
    solve_in_place(factor, steps.size, mix)
    total = 0.0
    for a in steps:
        total += mix[a]
    for j in range(out.size):
        out[j] = history[-1, j]
    for a in steps:
        for j in range(out.size):
            out[j] += mix[a] / total * (history[a + 1, j] - history[-1, j])


@lean_kernel
def _try_proposal(
    tracker: Tracker, trial: Tracker, descent: _Descent, groups: Groups | None
) -> bool:
    """Move to the proposal, stopped at any kinks on the way, if that is lower."""
    box, strength, coefs, slopes, _, proposal = descent
    stop_at_kinks(box, groups, coefs, proposal)
    increase = strength * penalty_increase(box, groups, coefs, proposal)
    for i in range(trial.state.size):
        trial.state[i] = 0.0
    for j in range(coefs.size):
        if proposal[j] != coefs[j]:
            trial.move(j, proposal[j] - coefs[j])
            increase -= slopes[j] * (proposal[j] - coefs[j])
    if not increase + tracker.bending(trial, coefs, proposal) < 0:
        return False
    for i in range(trial.state.size):
        tracker.state[i] += trial.state[i]
    for j in range(coefs.size):
        coefs[j] = proposal[j]
    return True
