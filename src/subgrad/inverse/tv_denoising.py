"""Minimise ‖x - image‖² / 2 + weight · TV(x).

Every field |p| ≤ weight bounds the optimum from below, by a gap that is a sum of non-negative
terms: ‖x - image + Dᵀp‖² / 2, and the slack weight · TV(x) - ⟨p, D x⟩.
"""

import math
from dataclasses import replace

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.formulas.tv_line import denoise_line
from subgrad.inverse.misfit import Misfit
from subgrad.inverse.pacing import relative_gap, steps_allowed
from subgrad.inverse.precision import cast, fits_single, outgrows_single
from subgrad.inverse.tv_splitting import tv_splitting
from subgrad.inverse.variation import Variation
from subgrad.methods.driver import Settings, State, States
from subgrad.methods.relay import in_turn, relay
from subgrad.operators import Differences, Scaling
from subgrad.vectors import energy

# The strong convexity that the steps assume. It is really 1, but half of that takes fewer steps.
_CONVEXITY = 0.5
# A certificate costs several steps, so it is taken when it is due to succeed, within these limits.
_SHORTEST_ROUND, _LONGEST_ROUND = 10, 100
# A step spreads news by one pixel, so heavy smoothing crawls. If the relative gap is still this
# large after this many steps, splitting wins, although each of its steps costs ten of these.
_CRAWLING_GAP, _CRAWLING_STEPS = 1e-2, 200
# A few times the gap at which single precision stalls.
_SINGLE_GAP = 5e-5
# The kernels vectorise along the last axis, so one shorter than this is exchanged for the longest.
_SHORT_ROW = 32


def tv_denoising(image: Array, weight: float, isotropic: bool, settings: Settings) -> States:
    """States whose `dual` is a field |p| ≤ weight."""
    longest = int(np.argmax(image.shape))
    if image.shape[-1] < min(_SHORT_ROW, image.shape[longest]):
        turned = np.ascontiguousarray(image.swapaxes(longest, -1))
        states = tv_denoising(turned, weight, isotropic, settings)
        return relay(states, lambda state: _swap_axes(state, longest))
    real = not np.iscomplexobj(image)
    if real and image.size == max(image.shape):
        return _exact(image, Variation(image, weight, isotropic))
    misfit = Misfit(Scaling(1.0, image.shape), image, real)
    return in_turn(
        settings,
        lambda settings: relay(_accelerated(image, weight, isotropic, settings), until=_crawls),
        lambda settings: tv_splitting(misfit, weight, isotropic, settings),
    )


def _swap_axes(state: State, axis: int) -> State:
    """The state with `axis` and the last exchanged."""
    order = np.arange(state.x.ndim)
    order[[axis, -1]] = order[[-1, axis]]
    field = state.dual[order].transpose(0, *order + 1)
    return replace(state, x=state.x.transpose(order), dual=field)


def _exact(image: Array, variation: Variation) -> States:
    x, field = denoise_line(image.ravel(), variation.weight)
    variation.field[np.argmax(image.shape)] = field.reshape(image.shape)
    yield _certify(x.reshape(image.shape), image, variation, nit=0)
    return None


def _accelerated(image: Array, weight: float, isotropic: bool, settings: Settings) -> States:
    """Chambolle and Pock's (2011) primal-dual method for a strongly convex term."""
    single = fits_single(image, weight)
    x, ahead, target = (cast(image, single) for _ in range(3))
    variation = Variation(x, weight, isotropic)
    step, squared_norm = 1.0, Differences(image.shape).norm_bound ** 2 or 1.0
    nit = 0
    while True:
        state = _certify(cast(x, single=False), image, variation.in_double(), nit)
        yield state
        if single and outgrows_single(state, _SINGLE_GAP):
            single, variation = False, variation.in_double()
            x, ahead, target = (cast(each, single) for each in (x, ahead, image))
        wanted = _steps_to_go(nit, relative_gap(state), settings.tol)
        for _ in range(steps_allowed(wanted, nit, settings)):
            momentum = 1 / math.sqrt(1 + 2 * _CONVEXITY * step)
            variation.ascend(ahead, 1 / (squared_norm * step))
            variation.descend(x, ahead, target, step / (1 + step), momentum)
            step *= momentum
            nit += 1


def _crawls(state: State) -> bool:
    return (state.nit or 0) >= _CRAWLING_STEPS and relative_gap(state) > _CRAWLING_GAP


def _steps_to_go(nit: int, gap: float, tol: float) -> int:
    """The gap falls about as the cube of the steps taken."""
    expected = nit * ((gap / max(tol, EPS)) ** (1 / 3) - 1)
    return int(max(min(expected, nit, _LONGEST_ROUND), _SHORTEST_ROUND))


def _certify(x: Array, image: Array, variation: Variation, nit: int) -> State:
    penalty, slack = variation.measure(x)
    residual = x - image
    fun = energy(residual) / 2 + penalty
    residual += variation.pull(np.empty_like(x))
    gap = energy(residual) / 2 + slack
    return State(x, fun, fun - gap, variation.field, nit=nit)
