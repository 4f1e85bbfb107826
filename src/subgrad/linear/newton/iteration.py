"""Minimise the loss's quadratic model plus the penalty, then search along the step."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

from subgrad.arrays import EPS, Array
from subgrad.linear.newton.recession import Trend
from subgrad.linear.subproblem import Outcome, Solved

# Rows where the loss is straight get this part of a safe curvature: at first, and at least.
_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-10
# A step on a fresh model multiplies the gap by about this. One that does worse has wasted a part
# of its time, and once the waste adds up to the price of a model, a new one is bought.
_FRESH_REDUCTION = 0.01
# A model that costs less than this part of a step is never kept.
_CHEAP = 0.15
# From this gap, a step that is expected to be the last is left for the certificate to judge. Each
# such step is expected to do this much worse than the one before, and none better than this.
_NEAR, _AGEING, _LEAST_REDUCTION = 0.03, 1.3, 1e-3
# Armijo's rule: a step must bring this part of the decrease that its slope promises.
_SUFFICIENT_DECREASE = 1e-4
_MAX_SHORTENINGS = 60
# After this many steps the caller certifies, and so notices a stall and shows progress.
_MAX_STEPS = 40


class Pace(NamedTuple):
    """What one solve hands to the next.

    `waste` is the steps lost on the current model, and `reduction` what the next may do to the gap.
    """

    damping: float = _FIRST_DAMPING
    waste: float = math.inf
    reduction: float = 1.0


class Standing(NamedTuple):
    """The mean loss, and the seeming gap over the objective.

    `imbalance` is the intercepts' largest slope, and `terms` is Σ |coefficient| · spread.
    """

    loss: float
    gap: float
    imbalance: float
    dual_norm: float
    terms: float

    @property
    def distance(self) -> float:
        """The relative gap, counting what the intercepts lack."""
        return self.gap + self.imbalance / self.dual_norm if self.imbalance else self.gap


class Walker(Protocol):
    """A current point, a quadratic model, and the step that the model proposes."""

    def start(self, coefs: Array, intercepts: Array, damping: float) -> None:
        """Go to a point, where a model with this `damping` may be wanted."""

    def solved(self, strength: float) -> Solved:
        """The current point."""

    def standing(self, strength: float) -> Standing:
        """Of the current point."""

    def model_price(self) -> float:
        """How many steps a new model costs."""

    def remodel(self, damping: float) -> None:
        """Make the model of the current point."""

    def propose(self, strength: float, accuracy: float, gap: float) -> float:
        """Minimise model + penalty. Returns the decrease that the step's slope promises."""

    def leap(self, strength: float) -> Solved | None:
        """The end of the step, with the loss and slopes of its start; None if it must be seen."""

    def attempt(self, strength: float, length: float, damping: float) -> float:
        """How much the objective rises over this part of the step. `damping` would come next."""

    def accept(self, strength: float) -> Trend:
        """Move to the last attempt."""


def descend(
    walker: Walker, strength: float, accuracy: float, budget: int, pace: Pace, wary: bool
) -> tuple[Outcome, Pace]:
    """Go on from the walker's point. Also returns the pace for the next solve.

    If `wary`, the seeming gap is not trusted: each step has a fresh model and is tested, and the
    last one must have promised little.
    """
    damping, waste, reduction = pace
    now, steps, recedes = walker.standing(strength), 0, False
    while steps < min(budget, _MAX_STEPS):
        steps += 1
        if wary or max(waste, _CHEAP) >= walker.model_price():
            walker.remodel(damping)
            waste = 0.0
        gap, loss = now.distance, now.loss
        noise = 8 * EPS * (loss + now.terms * now.dual_norm)
        promised = max(walker.propose(strength, accuracy, gap), 0.0)
        seems_last = gap <= _NEAR and gap * min(_AGEING * reduction, 1.0) <= accuracy
        trusted = budget > 1 and not wary and math.isfinite(promised)
        if seems_last and trusted and (end := walker.leap(strength)):
            return Outcome(end, steps), Pace(damping, waste, _AGEING * reduction)
        length, damping = _search(walker, strength, promised, noise, damping)
        waste = waste if length == 1 else math.inf
        if length == 0:
            break
        trend = walker.accept(strength)
        now, recedes = walker.standing(strength), recedes or trend is Trend.RECEDING
        reduction = now.distance / gap if gap > 0 else 0.0
        if reduction > _FRESH_REDUCTION:
            waste += 1 - math.log(min(reduction, 1.0)) / math.log(_FRESH_REDUCTION)
        reduction = max(reduction, _LEAST_REDUCTION)
        at_rounding = now.distance >= gap and abs(now.loss - loss) <= noise
        solved = now.distance <= accuracy and (recedes or trend is not Trend.DRIFTING)
        solved &= not wary or _FRESH_REDUCTION * promised <= accuracy * loss
        if solved or at_rounding or (recedes and now.loss <= accuracy):
            break
    return Outcome(walker.solved(strength), steps, recedes), Pace(damping, waste, reduction)


def _search(
    walker: Walker, strength: float, promised: float, noise: float, damping: float
) -> tuple[float, float]:
    """Backtrack. Returns the length, or 0 if none helps, and the next model's damping."""
    length = 1.0
    for _ in range(_MAX_SHORTENINGS):
        factor = 0.1 if length == 1 else 1 / math.sqrt(length)
        next_damping = min(max(factor * damping, _LEAST_DAMPING), 1.0)
        increase = walker.attempt(strength, length, next_damping)
        if increase <= noise - _SUFFICIENT_DECREASE * length * promised:
            return length, next_damping
        # The minimum of the parabola through what is known, within safe limits.
        best = 0.5 * length * promised / (increase + length * promised)
        length *= min(best, 0.5) if best > 0.1 else 0.1
    return 0.0, damping
