"""When the splitting methods stop to take stock, and how they then adjust their step."""

import itertools
from collections.abc import Iterator

from subgrad.methods.driver import Settings, State

# A step changes by this power of the imbalance that it should remove: whole corrections ring.
_DAMPING = 1 / 3
# It changes at most threefold at first, and by a summable amount after about this many rounds,
# which keeps the convergence proof of a fixed step.
_FREE_ROUNDS = 50


def relative_gap(state: State) -> float:
    """The state's own gap, over its value."""
    return (state.fun - state.lower_bound) / (state.fun or 1.0)


def steps_allowed(wanted: int, taken: int, settings: Settings) -> int:
    """`wanted` steps, or fewer if they would overrun `max_iter`."""
    return wanted if settings.max_iter is None else min(wanted, settings.max_iter - taken)


def rounds(length: int, settings: Settings) -> Iterator[tuple[int, int]]:
    """The steps to take in each round, and their total by its end."""
    for taken in itertools.count(0, length):
        steps = steps_allowed(length, taken, settings)
        yield steps, taken + steps


def rebalance(wants_more: float, wants_less: float, round_number: float) -> float:
    """A factor for a step, from the error that a larger one reduces and the one that it raises."""
    if not (wants_more > 0 or wants_less > 0):
        return 1.0
    limit = 1 + 2 / (1 + (round_number / _FREE_ROUNDS) ** 2)
    factor = (max(wants_more, 0.0) / wants_less) ** _DAMPING if wants_less > 0 else limit
    return float(min(max(factor, 1 / limit), limit))
