"""A lower bound on ‖A x - b‖² / 2 + weight · TV(x), from a dual point that is nearly feasible.

The dual is: maximise -⟨y, b⟩ - ‖y‖² / 2 over Aᴴy + Dᵀp = 0 and |p| ≤ weight. A Poisson solve
restores the equation, and scaling y and p together then restores the inequality.
"""

import numpy as np
from scipy import fft

from subgrad.arrays import EPS, Array
from subgrad.inverse.misfit import Misfit
from subgrad.inverse.variation import Variation
from subgrad.operators import Differences
from subgrad.vectors import energy

# Later reflections gain little, because they push on neighbours that are at their bounds too.
_REFLECTIONS = 4


class DualRepair:
    """Makes estimates of y and p feasible. `variation` is the penalty."""

    def __init__(self, misfit: Misfit, variation: Variation) -> None:
        self.misfit, self.variation = misfit, variation
        self.differences = Differences(misfit.operator.input_shape)
        eigenvalues = self.differences.gram_eigenvalues()
        eigenvalues.flat[0] = np.inf
        self.inverse_eigenvalues = 1 / eigenvalues
        self.flat_response = misfit.apply(np.ones(eigenvalues.shape))
        # If A cannot see the mean, the response is only rounding error.
        noise = (100 * EPS * misfit.operator.norm_bound) ** 2 * eigenvalues.size
        self.flat_energy = energy(self.flat_response)
        if self.flat_energy <= noise:
            self.flat_energy = np.inf

    def flat_fit(self) -> tuple[Array, Array]:
        """The best constant image, and its residual."""
        level = self._level(self.misfit.target)
        x = np.full(self.differences.input_shape, level)
        return x, level * self.flat_response - self.misfit.target

    def balance(self, y: Array, estimate: Variation) -> tuple[Array, Array]:
        """Near y and the field of `estimate`, a pair with Aᴴy + Dᵀp = 0."""
        y = y - self._level(y) * self.flat_response  # Dᵀp sums to zero, so Aᴴy must.
        imbalance = self.misfit.adjoint(y)
        imbalance += estimate.pull(np.empty_like(imbalance))
        correction = self._least_field(imbalance)
        return y, np.subtract(estimate.field, correction, out=correction)

    def trim(self, field: Array) -> Array:
        """A field with the same Dᵀp that exceeds the weight less.

        One pixel over the limit would scale down all the rest. Its excess is led around it.
        """
        field = field.copy()
        for _ in range(_REFLECTIONS):
            excess = self.variation.excess(field)
            excess -= self._least_field(self.differences.apply_adjoint(excess))
            excess *= 2
            field -= excess
        return field

    def bound(self, y: Array, field: Array) -> tuple[float, Array]:
        """The dual value at the best feasible multiple of a balanced pair, and its field."""
        scale, value = self.misfit.best_multiple(y, self.variation.fitting_scale(field))
        return value, scale * field

    def _level(self, y: Array) -> complex:
        """The constant image that explains most of y."""
        level = np.sum(self.flat_response.conj() * y) / self.flat_energy
        return float(level.real) if self.misfit.real else complex(level)

    def _least_field(self, pull: Array) -> Array:
        """The least p with Dᵀp = `pull`, which sums to zero and is overwritten."""
        spectrum = fft.dctn(pull, overwrite_x=True)
        spectrum *= self.inverse_eigenvalues
        return self.differences.apply(fft.idctn(spectrum, overwrite_x=True))
