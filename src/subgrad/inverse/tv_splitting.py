"""Minimise ‖A x - b‖² / 2 + weight · TV(x) by splitting, with every linear solve a transform.

This is Douglas-Rachford splitting (ADMM) in its primal-dual form, with the penalty ρ:

    x⁺ = argmin ‖A x⁺ - b‖² / 2 + ⟨Dᵀp, x⁺⟩ + ρ ‖D (x⁺ - x)‖² / 2
    p⁺ = the projection of p + ρ D (2 x⁺ - x) on |p| ≤ weight

The first line may use any larger metric. That is how a Fourier mask, which is diagonal only
with periodic borders, meets differences that stop at the border.
"""

import math

import numpy as np
from scipy import fft

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.general import RELAXATION
from subgrad.inverse.misfit import Misfit
from subgrad.inverse.pacing import rebalance, rounds
from subgrad.inverse.precision import cast, fits_single, outgrows_single
from subgrad.inverse.scan import Scan
from subgrad.inverse.tv_bound import DualRepair
from subgrad.inverse.variation import Variation
from subgrad.methods.driver import Settings, State, States
from subgrad.operators import Differences, Scaling
from subgrad.vectors import energy

# At first, differences under a third of the typical one are shrunk to nothing.
_FIRST_PENALTY = 3.0
# ρ falls to this share of that and no further: a gap that it cannot close would drive it to zero,
# and leave x swinging wherever the data does not hold it.
_LEAST_PENALTY = 0.1
# Trimming the dual field costs most of a round, and gains up to a factor of this on the gap.
_TRIMMING_REACH = 6.0
# The first step of the data's dual variable; it suits about tenfold undersampling.
_FIRST_DATA_STEP = 0.1
# A step on TV alone costs a fraction of one through all coils, and only such steps make progress
# where no coil sees. More of them would be wasted on a subproblem that is about to change.
_INNER_STEPS = 4
# A run that is still going after this many of those gives them up for steps that surely converge.
_BOLD_STEPS = 2000
# A few times the gap at which single precision stalls.
_SINGLE_GAP = 2e-4


def tv_splitting(
    misfit: Misfit, weight: float, isotropic: bool, settings: Settings, start: Array | None = None
) -> States:
    """States whose `dual` is a field |p| ≤ weight with Dᵀp in the range of Aᴴ."""
    x = misfit.back_projection() if start is None else start
    exact = Variation(x, weight, isotropic)
    repair = DualRepair(misfit, exact)
    # Under a heavy weight the answer is flat, which iterates would only approach.
    flat, residual = repair.flat_fit()
    bound, field = repair.bound(*repair.balance(residual, exact))
    yield State(flat, energy(residual) / 2, bound, field, misfit.rounding, nit=0)

    single = fits_single(x, weight, misfit.operator.norm_bound)
    y = 0 * misfit.target if start is None else misfit.apply(x) - misfit.target
    first = cast(x, single)
    iteration = _iteration(misfit, Variation(first, weight, isotropic), first, y)
    typical_difference = math.sqrt(energy(Differences(x.shape).apply(x)) / x.size)
    penalty = first_penalty = _FIRST_PENALTY * weight / (typical_difference or 1.0)
    least, greatest, cautious = math.inf, bound, False
    for number, (steps, nit) in enumerate(rounds(iteration.round_length, settings)):
        # A plain last step leaves p inside its bounds.
        for relax in [RELAXATION] * (steps - 1) + [1.0]:
            iteration.step(float(penalty), relax)

        x, y = (cast(part, single=False) for part in iteration.settle(number))
        exact = iteration.variation.in_double()
        value, slack = exact.measure(x)
        fun = energy(misfit.apply(x) - misfit.target) / 2 + value
        y, balanced = repair.balance(y, exact)
        bound, field = repair.bound(y, balanced)
        # A larger ρ closes the slack, which says how good x is, and a smaller one the rest.
        factor = rebalance(iteration.slack_worth * slack, fun - bound - slack, number)
        penalty *= factor**iteration.pace
        penalty = max(penalty, _LEAST_PENALTY * first_penalty)
        if slack < settings.tol * fun < fun - bound < _TRIMMING_REACH * settings.tol * fun:
            bound, field = repair.bound(y, repair.trim(balanced))
        state = State(x, fun, bound, field, misfit.rounding, nit=nit)
        yield state
        if single and outgrows_single(state, _SINGLE_GAP):
            single, iteration = False, _iteration(misfit, exact, x, y)
        # A step back by more than the whole proved gap is no ripple.
        swings = fun - least > least - greatest
        least, greatest = min(least, fun), max(greatest, bound)
        cautious |= swings or nit >= _BOLD_STEPS
        if isinstance(iteration, _Nested):
            iteration.cautious = cautious
            if swings:
                iteration.damp(number)
    return None


def _iteration(misfit: Misfit, variation: Variation, x: Array, y: Array) -> "_Diagonal | _Nested":
    """The iteration that suits A, from x and y, in the precision of x."""
    A = misfit.operator
    uniform = np.full(x.shape, A.norm_bound**2)
    if isinstance(A, Scaling):
        return _Diagonal(misfit, variation, x, uniform, periodic=False)
    if isinstance(A, Scan) and A.coils is not None:
        return _Nested(misfit, variation, x, y, A.coils.power)
    if isinstance(A, Scan) and not misfit.real:
        return _Diagonal(misfit, variation, x, A.fourier.gram_eigenvalues(), periodic=True)
    return _Nested(misfit, variation, x, y, uniform)


class _Diagonal:
    """The iteration when AᴴA has the eigenvalues `curvature` in the basis of the FFT or DCT."""

    round_length = 20  # A certificate costs about eight steps.
    slack_worth = 15.0  # Reaches the proof in the fewest steps, on brains and phantoms alike.
    pace = 1.0

    def __init__(
        self, misfit: Misfit, variation: Variation, x: Array, curvature: Array, periodic: bool
    ) -> None:
        self.misfit, self.variation = misfit, variation
        self.forward, self.inverse = (fft.fftn, fft.ifftn) if periodic else (fft.dctn, fft.idctn)
        roughness = Differences(x.shape, periodic).gram_eigenvalues()
        roughness.flat[0] = curvature.flat[0] == 0  # Nothing moves a mean that is not sampled.
        self.eigenvalues = np.array([curvature.ravel(), roughness.ravel()], x.real.dtype)
        self.data = self.forward(misfit.adjoint(misfit.target)).astype(x.dtype).ravel()
        self.spectrum, self.work = self.forward(x), np.empty_like(x)

    def step(self, penalty: float, relax: float) -> None:
        work = self.forward(self.variation.pull(self.work), overwrite_x=True)
        numbers = np.array([penalty, relax], self.eigenvalues.dtype)
        _advance(work.ravel(), self.spectrum.ravel(), self.data, *self.eigenvalues, *numbers)
        self.variation.ascend(self.inverse(work, overwrite_x=True), penalty, relax)

    def settle(self, round_number: int) -> tuple[Array, Array]:
        """x, and the y for which Aᴴy best cancels Dᵀp."""
        response = self.misfit.apply(self.variation.pull(self.work))
        return self.inverse(self.spectrum), -response / self.misfit.operator.norm_bound**2


@kernel
def _advance(
    pull: Array,
    point: Array,
    data: Array,
    curvature: Array,
    roughness: Array,
    penalty: float,
    relax: float,
) -> None:
    """Move the spectrum of x, and replace that of Dᵀp with that of 2 x⁺ - x."""
    for i in range(len(pull)):
        descent = data[i] - curvature[i] * point[i] - pull[i]
        move = descent * (np.float32(1) / (curvature[i] + penalty * roughness[i]))
        pull[i] = point[i] + move + move
        point[i] += relax * move


class _Nested:
    """The iteration for any A with AᴴA ≤ diag(power). The misfit gets a dual y, with step σ:

        x⁺ = argmin weight · TV(x⁺) + ⟨Aᴴy, x⁺⟩ + σ Σ power |x⁺ - x|² / 2
        y⁺ = (y + σ (A (2 x⁺ - x) - b)) / (1 + σ)

    The first line is a denoising problem. It gets a few steps, which go on from the last ones.
    That can fail to converge if they lag far behind. A `cautious` iteration takes one step and
    does not relax, which makes it Chambolle and Pock's method in the metric σ max(power) + ρ DᵀD.
    """

    round_length = 10  # A certificate costs about one step.
    slack_worth = 100.0  # Higher than above, since ρ has no hold on the error in y.
    pace = 1.7  # The power of each change of a step. Runs are short, so the balance must come soon.
    cautious = False

    def __init__(
        self, misfit: Misfit, variation: Variation, x: Array, y: Array, power: Array
    ) -> None:
        self.misfit, self.variation, self.power = misfit, variation, power.astype(x.real.dtype)
        self.roughness = Differences(x.shape).gram_eigenvalues().astype(x.real.dtype)
        self.x, self.denoised, self.work = x.copy(), x.copy(), np.empty_like(x)
        self.y, self.b = (cast(each, x.real.dtype == np.float32) for each in (y, misfit.target))
        self.data_step = _FIRST_DATA_STEP
        self.settled = x, self.y.copy()

    def step(self, penalty: float, relax: float) -> None:
        inner_steps, relax = (1, 1.0) if self.cautious else (_INNER_STEPS, relax)
        self._denoise(penalty, inner_steps)
        ahead = np.subtract(self.denoised, self.x, out=self.work)
        self.x += relax * ahead
        ahead += self.denoised
        share = relax * self.data_step / (1 + self.data_step)
        self.y += share * (self.misfit.apply(ahead) - self.b - self.y)

    def settle(self, round_number: int) -> tuple[Array, Array]:
        """x and y. σ tends to the ratio of how far they have moved."""
        (old_x, old_y), self.settled = self.settled, (self.x.copy(), self.y.copy())
        moved_x = math.sqrt(energy(self.x - old_x)) * self.misfit.operator.norm_bound
        moved_y = math.sqrt(energy(self.y - old_y))
        self.data_step *= rebalance(moved_y, self.data_step * moved_x, round_number) ** self.pace
        return self.settled

    def damp(self, round_number: int) -> None:
        """Raise σ, the rate at which swings die down. While they last, `settle` lets it drift."""
        self.data_step *= rebalance(1.0, 0.0, round_number) ** self.pace

    def _denoise(self, penalty: float, steps: int) -> None:
        curvature = self.data_step * self.power
        inverse_metric = -2 / (curvature.max() + penalty * self.roughness)
        linear = self.misfit.adjoint(self.y)
        linear -= curvature * self.x
        for relax in [RELAXATION] * (steps - 1) + [1.0]:
            gradient = self.variation.pull(self.work)
            gradient += linear
            gradient += curvature * self.denoised
            spectrum = fft.dctn(gradient, overwrite_x=True)
            spectrum *= inverse_metric
            twice_move = fft.idctn(spectrum, overwrite_x=True)
            self.variation.ascend(self.denoised + twice_move, penalty, relax)
            twice_move *= relax / 2
            self.denoised += twice_move
