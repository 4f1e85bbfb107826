"""The proximal step size t, set from how well the model foretold each trial."""

import math
from collections import deque

# Interpolation along one line is not to be trusted further than this factor.
_MOST_CHANGE = 10.0
# So many serious steps in a row show that the steps are timid.
_STREAK = 3
# A step that gains this share of its prediction has met no kink yet.
_STRAIGHT = 0.9
# Tuned with the metric's constants. In more dimensions than this a null step is more often a
# missing cut than a long step, so the shrinking is gentler.
_SHRINKING = 2.3
_FEW_VARIABLES, _GENTLER = 20, 0.75
_BASE_SHARE = 0.3
# Calls over which progress is judged, and the slowest rate that is taken to go on.
_WINDOW, _SLOWEST_RATE = 30, 0.9
# Steps that aim at less than what seems to remain are lengthened by this factor.
_NUDGE = 1.2


class StepControl:
    """Kiwiel's interpolation after serious steps, and gradual shrinking after null steps.

    The arguments after a step are relative to the predicted decrease, so no scale of x or f enters.
    """

    def __init__(self, t: float, variables: int) -> None:
        self.t = t
        self.scaled = False  # Whether the first guess has been brought to the function's scale.
        self._streak = 0
        self._values: deque[float] = deque(maxlen=2 * _WINDOW + 1)
        self._rate = _SHRINKING * min(_FEW_VARIABLES / variables, 1.0) ** _GENTLER

    def after_serious_step(self, gain: float) -> None:
        """`gain` is the decrease that was had."""
        self._streak += 1
        self.t *= max(_interpolated(gain), 2.0 if self._streak >= _STREAK else 1.0)
        self.scaled |= gain < _STRAIGHT

    def after_null_step(self, gain: float, cut_error: float, model_error: float) -> None:
        """The errors are those at the centre of the new cut and of the aggregate.

        The step was too long if the function rose, and the new cut says little about the centre.
        The more so if the cuts, and not the proximal term, had set its length.
        """
        self._streak = 0
        if not self.scaled and cut_error > 0.5:
            self.t *= _interpolated(gain)
            return
        too_long = math.sqrt(_unit(-gain) * _unit(cut_error))
        share = _BASE_SHARE + (1 - _BASE_SHARE) * _unit(model_error)
        self.t *= math.exp(-self._rate * too_long * share)

    def against_crawling(self, value: float, decrease: float) -> None:
        """Lengthen steps that are small beside the fall still to come, by Aitken's estimate.

        In a long valley full of kinks every single step looks right, however short it is.
        """
        values = self._values
        values.append(value)
        if len(values) == values.maxlen and (recent := values[_WINDOW] - value) > 0:
            rate = min(recent / max(values[0] - values[_WINDOW], recent), _SLOWEST_RATE)
            if decrease < recent * rate / (1 - rate):
                self.t *= _NUDGE


def _interpolated(gain: float) -> float:
    """Where a parabola with the model's slope is least, as a multiple of the step."""
    return max(1 / max(2 * (1 - gain), 1 / _MOST_CHANGE), 1 / _MOST_CHANGE)


def _unit(value: float) -> float:
    return min(max(value, 0.0), 1.0)
