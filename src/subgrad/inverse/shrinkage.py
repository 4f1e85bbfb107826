"""Minimise ‖A x - b‖² / 2 + weight · ‖x‖₁, from products with A and Aᴴ alone.

The method is Chambolle and Pock's (2011), over-relaxed, with the longest steps that it allows:

    x⁺ = soft threshold of x - τ Aᴴy
    y⁺ = (y + σ (A (2 x⁺ - x) - b)) / (1 + σ),   where σ τ ‖A‖² = 1

If A has orthonormal rows, as a Fourier mask does, this is Douglas-Rachford splitting.
"""

import math

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.inverse.misfit import Misfit, energy
from subgrad.inverse.pacing import RELAXATION, rebalance, relative_gap, rounds
from subgrad.inverse.variation import square
from subgrad.methods.driver import Settings, State, States

# A certificate needs no product of its own; this many steps let a change of τ take effect.
_ROUND = 10
# The first threshold, as a share of the typical entry.
_FIRST_THRESHOLD = 0.25
# A larger τ makes y feasible sooner, and a smaller one fits x to the data sooner.
_MISMATCH_WORTH = 3.0


def sparse_least_squares(misfit: Misfit, weight: float, settings: Settings) -> States:
    """States whose `dual` is a y with ‖Aᴴy‖∞ ≤ weight."""

    def certify(x: Array, residual: Array, y: Array, pull: Array, nit: int) -> State:
        fun = energy(residual) / 2 + weight * abs(x).sum()
        scale, bound = misfit.best_multiple(y, weight / max(abs(pull).max(), weight))
        return State(x, fun, bound, scale * y, misfit.rounding, nit=nit)

    b, squared_norm = misfit.target, misfit.operator.norm_bound**2
    pull = misfit.adjoint(-b)
    state = certify(np.zeros_like(pull), -b, -b, pull, nit=0)
    yield state

    # A x - b and Aᴴy are relaxed along with x and y, which saves a pair of products.
    x = pull / -squared_norm
    residual, y, pull = misfit.apply(x) - b, np.zeros_like(b), np.zeros_like(x)
    step = _FIRST_THRESHOLD * (math.sqrt(energy(x) / x.size) or 1.0) / weight
    for number, (steps, nit) in enumerate(rounds(_ROUND, settings)):
        new_x, dual_step = np.empty_like(x), 1 / (step * squared_norm)
        # The last step is exact, because the certificate uses its products.
        for A in [misfit.good_enough(relative_gap(state), weight)] * (steps - 1) + [misfit]:
            shrink(x.ravel(), pull.ravel(), step, weight, new_x.ravel())
            new_residual = A.apply(new_x) - b
            new_y = (y + dual_step * (2 * new_residual - residual)) / (1 + dual_step)
            latest = new_x, new_residual, new_y, A.adjoint(new_y)
            for old, new in zip((x, residual, y, pull), latest, strict=True):
                _relax(old.ravel(), new.ravel(), RELAXATION)

        state = certify(*latest, nit)
        yield state
        # This part of the gap is quadratic in the error and the rest is linear, hence the root.
        mismatch = energy(new_residual - new_y) / 2
        worth = _MISMATCH_WORTH * math.sqrt(mismatch) * math.sqrt(state.fun)
        step *= rebalance(state.fun - state.lower_bound - mismatch, worth, number)
    return None


@kernel
def shrink(x: Array, pull: Array, step: float, weight: float, out: Array) -> None:
    """out = x - step · pull, with each modulus lowered by step · weight or to zero."""
    threshold = step * weight
    for i in range(len(x)):
        value = x[i] - step * pull[i]
        out[i] = value * (1 - threshold / max(math.sqrt(square(value)), threshold))


@kernel
def _relax(old: Array, new: Array, factor: float) -> None:
    for i in range(len(old)):
        old[i] += factor * (new[i] - old[i])
