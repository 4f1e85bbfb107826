"""Steps in single precision, at twice the speed, for as long as that costs no progress.

No certificate rests on them: points are judged in double precision.
"""

import math
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.inverse.pacing import relative_gap
from subgrad.methods.driver import Settings, State
from subgrad.vectors import energy

# A run this long may be held up sooner, by a large mean for instance.
_MOST_STEPS = 500
# A weight below this share of the image's values would be lost in their rounding.
_LEAST_WEIGHT = 1e-5
# The squares of numbers within this range, and of their differences, fit in a float32.
_RANGE = 1e10
# The progress line, and whoever presses Ctrl-C, get a state this often.
_SILENT_ROUNDS = 4


def fits_single(x: Array, weight: float, norm: float = 1.0) -> bool:
    """Whether a problem can start in single precision, from x and the norm of its operator."""
    typical = math.sqrt(energy(x) / x.size)
    in_range = all(1 / _RANGE < size < _RANGE for size in (typical, weight, norm**2))
    return in_range and weight > _LEAST_WEIGHT * typical * norm**2


def outgrows_single(state: State, least_gap: float) -> bool:
    """Whether it is time for double precision: below `least_gap`, rounding holds the gap up."""
    return relative_gap(state) < least_gap or (state.nit or 0) >= _MOST_STEPS


def needs_proof(estimate: State, settings: Settings, round_number: int) -> bool:
    """Whether a state in single precision may be the last, or someone is waiting to see one."""
    last = relative_gap(estimate) <= settings.tol or estimate.nit == settings.max_iter
    return last or settings.watched or (round_number + 1) % _SILENT_ROUNDS == 0


def cast(values: Array, single: bool) -> Array:
    """A copy in single or double precision, real or complex as it was."""
    kinds: tuple[Any, Any] = (
        (np.complex64, complex) if np.iscomplexobj(values) else (np.float32, float)
    )
    return values.astype(kinds[not single], "C")
