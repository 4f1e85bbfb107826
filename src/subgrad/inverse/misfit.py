"""The data term of an inverse problem."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.maps import LinearMap
from subgrad.operators import Operator
from subgrad.vectors import Shape, energy, inner


@dataclass(frozen=True)
class Misfit:
    """‖A x - target‖² / 2, where x is real or complex. Products keep their argument's precision."""

    operator: Operator
    target: Array
    real: bool

    def after(self, first: Operator) -> Misfit:
        """The misfit of first @ x."""
        return Misfit(self.operator @ first, self.target, self.real)

    def apply(self, x: Array) -> Array:
        fitted = self.operator.apply(x)
        return np.asarray(fitted, np.result_type(x, 1j if np.iscomplexobj(fitted) else 1.0))

    def adjoint(self, y: Array) -> Array:
        """Aᴴy, as a direction in which x can move."""
        image = self.operator.apply_adjoint(y)
        if self.real:
            return np.asarray(image.real, y.real.dtype, "C")
        return np.asarray(image, np.result_type(y, 1j), "C")

    def back_projection(self) -> Array:
        """Aᴴ target / ‖A‖²: a first guess at x, which MRI calls zero filling."""
        return self.adjoint(self.target) / self.operator.norm_bound**2

    def best_multiple(self, y: Array, limit: float) -> tuple[float, float]:
        """Where on [0, limit] the dual value -⟨s y, target⟩ - ‖s y‖² / 2 peaks, and how high."""
        slope, curvature = -inner(y, self.target), energy(y)
        scale = min(max(slope / curvature, 0.0), limit) if curvature else 0.0
        return scale, scale * (slope - scale * curvature / 2)

    @property
    def rounding(self) -> float:
        """The value that rounding leaves of a perfect fit."""
        return (100 * EPS) ** 2 * energy(self.target)


class Mapped(Operator):
    """Any term's map, as an operator on one array of `shape`."""

    def __init__(self, A: LinearMap, shape: Shape, norm_bound: float) -> None:
        super().__init__(shape, (A.rows,), complex if A.is_complex else float, norm_bound)
        self.map = A

    def apply(self, x: Array) -> Array:
        return self.map.apply(x.ravel()).copy()

    def apply_adjoint(self, y: Array) -> Array:
        return self.map.adjoint(y).reshape(self.input_shape).copy()
