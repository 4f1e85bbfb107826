"""Where first-order steps crawl or stall, an interior-point method goes on from their answer."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from math import inf

import numpy as np

from subgrad.arrays import Array
from subgrad.general.handover import carry_on
from subgrad.methods.driver import Settings, State, States, drive
from subgrad.methods.relay import relay
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.threads import serial_blas

# Well-conditioned problems take a few hundred steps.
_PATIENCE = 2000
# A finish may cost this many times the steps so far: without one, they may never arrive.
_FINISH_WORTH = 10
# A product with this many entries takes several times as long as waking a thread.
_THREADED_ENTRIES = 5e5


def drive_or_hand_over(
    states: States,
    name: str,
    problem: Problem,
    settings: Settings,
    output: Callable[[Array], Array],
) -> Result:
    """Run `states`, until they succeed or it is time for a finish that the problem can afford."""

    def can_finish(nit: int) -> bool:
        from subgrad.general.plan import plan_of

        plan = plan_of(problem)
        return plan.finish_cost <= _FINISH_WORTH * max(nit, _PATIENCE) * plan.splitting_cost

    def is_overdue(state: State) -> bool:
        return bool(settings.tol and state.nit and state.nit >= _PATIENCE and can_finish(state.nit))

    # Idle BLAS threads spin, and take a core from the next FFT. Only a large matrix repays them.
    blocks = (block.matrix for term in problem.whole.terms for block in term.map.blocks)
    large = any(isinstance(A, np.ndarray) and A.size > _THREADED_ENTRIES for A in blocks)
    with nullcontext() if large else serial_blas:
        first = drive(relay(states, until=is_overdue), name, settings, output=output)
    if first.status == "infeasible":
        return replace(first, fun=inf, lower_bound=-inf, dual=None)
    if first.status != "stalled" or not settings.tol or not can_finish(first.nit):
        return first
    return carry_on(first, replace(problem, x0=np.ravel(first.x)), settings, "interior_point")
