"""Coil sensitivities: how each receiver of an MRI scanner sees the image."""

import numpy as np
from numpy.typing import ArrayLike

from subgrad.arrays import Array
from subgrad.operators.base import Operator, as_shape, inexact


class Coils(Operator):
    """x ↦ maps · x: one weighted copy of the image for each coil, coil axis first.

    `Fourier(mask) @ Coils(maps)` is the model of a scan with several coils.

    Attributes:
        power: Σ |maps|² over the coils, which is the diagonal of SᴴS.

    >>> Coils([[1.0, 0.5], [0.0, 2.0]]) @ np.array([2.0, 4.0])
    array([[2., 2.],
           [0., 8.]])
    """

    def __init__(self, maps: ArrayLike) -> None:
        maps = inexact(maps)
        if maps.ndim < 2:
            raise ValueError(f"maps needs a coil axis and then an image's, got shape {maps.shape}")
        if not np.isfinite(maps).all():
            raise ValueError("maps holds NaN or infinity")
        shape = as_shape(maps.shape)
        self.maps = maps.astype(np.result_type(maps, float))
        self.power = np.asarray(sum(coil.real**2 + coil.imag**2 for coil in self.maps))
        super().__init__(shape[1:], shape, self.maps.dtype, float(np.sqrt(self.power.max())))

    def apply(self, x: Array) -> Array:
        return self.maps * np.expand_dims(x, -self.maps.ndim)

    def apply_adjoint(self, y: Array) -> Array:
        return np.sum(self.maps.conj() * y, axis=-self.maps.ndim)
