"""Block coordinate descent on a quadratic model, with two ways to jump ahead.

Every few sweeps, Anderson extrapolation proposes a point. When sweeps crawl, a Newton step on
the coordinates that are between kinks proposes another. A proposal stands if it is lower.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.linear.groups import Groups, group_argmin
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.face import newton_direction, newton_price
from subgrad.linear.quadratic.model import QuadraticModel
from subgrad.maths.elastic_box import ElasticBox

# Sweeps between extrapolations. The first visits every block, the others only those that moved.
_WINDOW = 6
# Up to this size a group's Lipschitz constant is bounded exactly; beyond, by this many power steps.
_PROBES = 12
# A Newton step that overshoots is quartered at most this many times.
_MAX_SHORTENINGS = 12


class Tracker(Protocol):
    """A record that follows Qδ while δ changes one coordinate at a time. `state` is linear in δ."""

    state: Array

    def image(self, coordinate: int) -> float:
        """(Qδ)[coordinate]."""

    def move(self, coordinate: int, amount: float) -> None:
        """δ[coordinate] += amount."""


class Sweeper:
    """Coordinate descent on one model and penalty, at any strength."""

    def __init__(self, model: QuadraticModel, penalty: Penalty) -> None:
        self._penalty = penalty
        self._curvatures = model.diagonal
        # A block is a coordinate j, or a group g written as ~g.
        self._blocks = np.flatnonzero((penalty.radii == 0) & (model.diagonal > 0))
        if (groups := penalty.groups) is not None:
            self._curvatures = _block_curvatures(model.tracker(), groups, model.diagonal)
            self._blocks = np.append(self._blocks, ~np.arange(groups.starts.size - 1))
        self._random = np.random.default_rng(0)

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
        penalty, tracker, start = self._penalty, model.tracker(), coefs.copy()

        def accepts(proposal: Array) -> bool:
            change, trial = proposal - coefs, model.tracker()
            _follow(trial, change)
            curved = (
                model.bilinear(tracker, change, trial) + model.bilinear(trial, change, trial) / 2
            )
            if not curved - slopes @ change + strength * penalty.increase(coefs, proposal) < 0:
                return False
            coefs[:] = proposal
            tracker.state[:] += trial.state
            return True

        history, target = np.empty((_WINDOW, coefs.size)), -(reduction**2)
        last_newton, deadline, converged = model.sweeps, model.sweeps + budget, False
        while model.sweeps < deadline:
            order = self._random.permutation(self._blocks)
            arguments = penalty.box, penalty.groups, self._curvatures, order, strength
            sweeps, target, converged = _sweep(tracker, *arguments, coefs, slopes, history, target)
            model.sweeps += sweeps
            if converged:
                break
            accepts(penalty.advance(coefs, _anderson_step(history, self._curvatures)))
            if model.sweeps - last_newton >= newton_price(model, coefs):
                current = slopes - model.product(coefs - start)
                change = newton_direction(model, penalty, strength, coefs, current, 0.01)
                for _ in range(_MAX_SHORTENINGS):
                    if accepts(penalty.advance(coefs, change)):
                        break
                    change /= 4
                last_newton = model.sweeps
        slopes -= model.product(coefs - start)
        return converged


def _anderson_step(history: Array, curvatures: Array) -> Array:
    """From the last iterate to the affine mix of iterates whose mix of steps is shortest."""
    steps = history[1:] - history[:-1]
    overlaps = (steps * curvatures) @ steps.T
    overlaps.flat[:: len(overlaps) + 1] += 1e-10 * overlaps.trace() + 1e-300
    mix = np.linalg.solve(overlaps / overlaps.trace(), np.ones(len(overlaps)))
    return (mix / mix.sum()) @ (history[1:] - history[-1])


@kernel
def _follow(tracker: Tracker, change: Array) -> None:
    for j in range(change.size):
        if change[j] != 0:
            tracker.move(j, change[j])


@kernel
def _sweep(
    tracker: Tracker,
    box: ElasticBox,
    groups: Groups | None,
    curvatures: Array,
    order: Array,
    strength: float,
    coefs: Array,
    slopes: Array,
    history: Array,
    target: float,
) -> tuple[int, float, bool]:
    """Sweep once for each row of `history`, or until the squared length of a sweep is on target.

    A negative target is relative to the first sweep. Returns the sweeps, the absolute target,
    and whether it was met.
    """
    pulls, count = np.empty(coefs.size), order.size
    for sweep in range(len(history)):
        length, kept = 0.0, 0
        for block in order[:count]:
            before = length
            if block >= 0:
                old, curvature = coefs[block], curvatures[block]
                pull = slopes[block] - tracker.image(block) + curvature * old
                coefs[block] = box.at(block).times(strength).argmin(pull, curvature)
                if coefs[block] != old:
                    tracker.move(block, coefs[block] - old)
                    length += curvature * (coefs[block] - old) ** 2
            elif groups is not None:
                members = groups.group(~block)
                for j in members:
                    history[sweep, j] = coefs[j]
                    pulls[j] = slopes[j] - tracker.image(j) + curvatures[j] * coefs[j]
                group_argmin(box, groups.radii, members, strength, pulls, curvatures, coefs)
                for j in members:
                    if coefs[j] != history[sweep, j]:
                        tracker.move(j, coefs[j] - history[sweep, j])
                        length += curvatures[j] * (coefs[j] - history[sweep, j]) ** 2
            if length > before or sweep > 0:
                order[kept] = block
                kept += 1
        count = kept
        for j in range(coefs.size):
            history[sweep, j] = coefs[j]
        if target < 0:
            target *= -length
        if not length > target:
            return sweep + 1, target, True
    return len(history), target, False


@kernel
def _block_curvatures(tracker: Tracker, groups: Groups, diagonal: Array) -> Array:
    """The diagonal, raised in each group by the top eigenvalue of the group's correlations."""
    curvatures, probe, image = diagonal.copy(), np.empty(diagonal.size), np.empty(diagonal.size)
    for g in range(groups.starts.size - 1):
        members = groups.group(g)
        small, top = members.size <= _PROBES, 1.0
        for j in members:
            image[j] = math.sin(1.0 + j * j)
        for k in range(min(members.size, _PROBES)):
            # A small group is probed with each unit vector, for Gershgorin's bound.
            for j in members:
                entry = 1.0 * (j == members[k]) if small else image[j]
                probe[j] = entry / math.sqrt(diagonal[j]) if diagonal[j] > 0 else 0.0
                if probe[j] != 0:
                    tracker.move(j, probe[j])
            absolute = squares = 0.0
            for j in members:
                image[j] = tracker.image(j) / math.sqrt(diagonal[j]) if diagonal[j] > 0 else 0.0
                absolute += abs(image[j])
                squares += image[j] ** 2
            for j in members:
                image[j] /= math.sqrt(squares) + 1e-300
            tracker.state.fill(0.0)
            top = max(top, absolute) if small else max(1.1 * math.sqrt(squares), 1.0)
        for j in members:
            curvatures[j] = max(top * diagonal[j], 1e-300)
    return curvatures
