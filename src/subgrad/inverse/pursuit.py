"""Basis pursuit: minimise ‖x‖₁ subject to ‖A x - b‖ ≤ noise.

Its dual is: maximise ⟨y, b⟩ - noise · ‖y‖ subject to ‖Aᴴy‖∞ ≤ 1.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.maps import LinearMap
from subgrad.methods.driver import State, Stop
from subgrad.vectors import inner, length

# A residual, or an entry's part in the fit, below this share of ‖b‖ is rounding error.
NEGLIGIBLE = 1e-13
# Solving for the entries loses a few more digits than fitting b does.
_NEGLIGIBLE_ENTRY = 1e-11
# A residual is out of A's reach once its cosine with every column is this small.
_ORTHOGONAL = 1e-11


@dataclass(frozen=True)
class Pursuit:
    """The problem, and how to judge a pair of points. `tol` is how far x may miss b, relatively."""

    A: LinearMap
    b: Array
    noise: float
    tol: float

    @cached_property
    def size(self) -> float:
        """‖b‖."""
        return length(self.b)

    def origin(self) -> State:
        """The state at x = 0, which is optimal if it is feasible."""
        x = np.zeros(self.A.size, float if self.A.real else complex)
        return self.state(x, self.b, np.zeros_like(self.b), x, nit=0)

    def state(self, x: Array, residual: Array, y: Array, correlations: Array, nit: int) -> State:
        """`residual` is b - A x, and `correlations` is Aᴴy."""
        y = y / max(abs(correlations).max(), 1.0)
        # Where A is nearly singular, y is huge and so is the rounding error of its value.
        cost = (self.noise + 4 * EPS * self.size) * length(y)
        bound, fun = inner(y, self.b) - cost, float(abs(x).sum())
        # Where A is ill-conditioned, a small miss buys a large saving, which y puts a price on.
        violation = self.violation(residual)
        violation *= max(1.0, (self.noise or self.size) * length(y) / (fun or math.inf))
        return State(x, fun, bound, y, violation=violation, nit=nit)

    def violation(self, residual: Array) -> float:
        """How far a residual is over the limit, relative to it or, if it is 0, to ‖b‖."""
        excess = length(residual) - self.noise - NEGLIGIBLE * self.size
        return excess / (self.noise or self.size) if excess > 0 else 0.0

    def matter(self, contributions: Array, residual: Array) -> Array:
        """Which entries of a fit of b stand out from its error; each adds a vector this long."""
        return contributions > _NEGLIGIBLE_ENTRY * self.size + length(residual)

    def refutation(self, residual: Array, column_norms: Array | float) -> Stop | None:
        """The verdict "infeasible", if `residual` is too long and yet the least there is."""
        left = length(residual)
        least = np.all(abs(self.A.adjoint(residual)) <= _ORTHOGONAL * left * column_norms)
        if not least or self.violation(residual) <= self.tol:
            return None
        return Stop(
            "infeasible",
            f"No x fits b that well: the best fit leaves {left / self.size:.3g} of its norm. "
            "Allow more noise.",
        )
