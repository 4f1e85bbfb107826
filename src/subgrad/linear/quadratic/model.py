"""What every quadratic model offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.penalty import Penalty

# The most sweeps between looks, and iterations of conjugate gradients, which lose more by stopping.
SWEEP_BUDGET, SMOOTH_BUDGET = 120, 1000


class Precision(NamedTuple):
    """How well to minimise a model. A solver uses the measure that suits it.

    Attributes:
        reduction: The factor by which an iterative solver should shrink its steps.
        accuracy: The relative error in each slope that an exact solver may leave.
        noise: The rounding error of a slope, over the spread of its column.
        budget: The sweeps after which the caller wants to look again.
        needs_slopes: Whether the caller will read the slopes afterwards.
    """

    reduction: float
    accuracy: float
    noise: float
    budget: int = SWEEP_BUDGET
    needs_slopes: bool = True

    @classmethod
    def towards(cls, accuracy: float, gap: float, noise: float, penalty: Penalty) -> Precision:
        """For bringing a relative `gap` down to `accuracy`, with a little to spare."""
        # Without kinks the gap falls as the square of the slopes' error.
        reduction = (0.5 * accuracy / gap) ** (0.5 if penalty.is_smooth else 1) if gap > 0 else 1.0
        return cls(min(max(reduction, 1e-7), 0.3), accuracy, noise)


class Tracker(Protocol):
    """A record that follows Qδ while δ changes one coordinate at a time. `state` is linear in δ."""

    @property
    def state(self) -> Array:
        """All that changes."""

    def image(self, coordinate: int) -> float:
        """(Qδ)[coordinate]."""

    def move(self, coordinate: int, amount: float) -> None:
        """δ[coordinate] += amount."""

    def bending(self, trial: Self, coefs: Array, moved: Array) -> float:
        """dᵀ Q (δ + d / 2), where `trial` has followed the step d from `coefs` to `moved`."""


class QuadraticModel(ABC):
    """δ ↦ δᵀ Q δ / 2 - slopes · δ, where Q is Xᵀ H X with the intercepts minimised out.

    Attributes:
        matrix: Q, if it is formed.
        diagonal: The diagonal of Q: exact for sweeps, and before them good enough to scale by.
        sweeps: The sweeps of coordinate descent spent on it so far, or their equivalent.
    """

    matrix: Array | None = None
    diagonal: Array
    sweeps = 0

    def is_exact(self, penalty: Penalty, strength: float) -> bool:
        """Whether one call of `minimise` ends at the minimiser, wherever it starts."""
        return False

    @abstractmethod
    def minimise(
        self, penalty: Penalty, strength: float, coefs: Array, slopes: Array, precision: Precision
    ) -> None:
        """Move `coefs` towards the minimiser of model + penalty, and keep `slopes` in step."""

    @abstractmethod
    def eliminate_intercepts(self, slopes: Array, intercept_slopes: Array) -> Array:
        """The slopes after the intercepts have taken their best step."""

    @abstractmethod
    def intercept_step(self, change: Array, intercept_slopes: Array) -> Array:
        """The intercepts' best step, given the coefficients' `change`."""

    @abstractmethod
    def product(self, change: Array) -> Array:
        """Q change."""

    def preconditioner(self, inverses: Array) -> Callable[[Array], Array] | None:
        """About (Q + diag(1 / inverses))⁻¹ where `inverses` > 0, if that can be had cheaply."""
        return None

    def follow(self, change: Array, slopes: Array) -> None:
        """slopes -= Q change, perhaps only to single precision."""
        slopes -= self.product(change)

    @abstractmethod
    def tracker(self) -> Any:
        """A `Tracker` at δ = 0."""


def pseudo_inverse(matrices: Array) -> Array:
    """Of the intercepts' curvature, which is singular when all classes can shift together."""
    if matrices.shape[-1] == 1:
        return 1 / np.where(matrices > 1e-300, matrices, np.inf)
    # Scaling first keeps a rare class, whose curvature is tiny, apart from the null direction.
    diagonals = np.diagonal(matrices, axis1=-2, axis2=-1)
    scales = 1 / np.sqrt(np.where(diagonals > 1e-300, diagonals, np.inf))
    both = scales[..., :, None] * scales[..., None, :]
    return np.linalg.pinv(matrices * both, 1e-13, hermitian=True) * both
