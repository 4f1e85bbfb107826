"""The sampled Fourier transform of Cartesian MRI."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from subgrad.arrays import Array
from subgrad.operators.base import Operator, as_shape


class Fourier(Operator):
    """x ↦ mask · fftshift(fftn(ifftshift(x))), orthonormal: centred k-space, zero off the mask.

    `mask` has the shape of the image and is true where k-space is sampled.

    >>> (Fourier([False, True, True, False]) @ np.ones(4)).real
    array([0., 0., 2., 0.])
    """

    def __init__(self, mask: ArrayLike) -> None:
        mask = np.asarray(mask)
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise ValueError("mask must hold only true and false, or 0 and 1")
        shape = as_shape(mask.shape)
        super().__init__(shape, shape, complex, 1.0)
        self.mask = mask.astype(bool)
        self.unitary = bool(self.mask.all())
        self._axes = tuple(range(-mask.ndim, 0))

    def apply(self, x: Array) -> Array:
        spectrum = fft.fftn(fft.ifftshift(x, self._axes), axes=self._axes, norm="ortho")
        return self.mask * fft.fftshift(spectrum, self._axes)

    def apply_adjoint(self, y: Array) -> Array:
        spectrum = fft.ifftshift(self.mask * y, self._axes)
        return fft.fftshift(fft.ifftn(spectrum, axes=self._axes, norm="ortho"), self._axes)

    def gram_eigenvalues(self) -> Array:
        """The eigenvalues of FᴴF, as `scipy.fft.fftn` orders them."""
        return fft.ifftshift(self.mask).astype(float)
