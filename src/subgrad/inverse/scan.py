"""A Cartesian scan as the solvers want it: `Fourier @ Coils` without the idle work."""

import numpy as np
from scipy import fft

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.operators import Coils, Fourier, Operator
from subgrad.threads import split

# An FFT costs about as much as streaming its array this many times.
_FFT_WORK = 20


class Scan(Operator):
    """x ↦ the samples that `fourier @ coils` takes, up to a unitary map, one row for each coil.

    That freedom drops the shifts, the unsampled zeros, and the whole transform along any axis
    that is sampled in full, as the readout of a real scanner is. Coils share the cores.
    `precision` is that of the work inside; arguments and results are always double.
    """

    def __init__(self, fourier: Fourier, coils: Coils | None, precision: type = complex) -> None:
        mask = fft.ifftshift(fourier.mask)
        self.fourier, self.coils = fourier, coils
        self._maps = np.ones((1, *mask.shape)) if coils is None else coils.maps
        self._maps = np.ascontiguousarray(self._maps, precision)
        self._axes = [axis for axis in range(mask.ndim) if np.diff(mask, axis=axis).any()]
        self._sampled = np.flatnonzero(mask)
        self._scratch: dict[int, Array] = {}
        samples = (len(self._maps), len(self._sampled))
        super().__init__(mask.shape, samples, complex, 1.0 if coils is None else coils.norm_bound)

    def samples_of(self, kspace: Array) -> Array:
        """Centred k-space, in the terms of this operator's output."""
        images = self.fourier.apply_adjoint(kspace).reshape(self._maps.shape)
        return np.array([self._sample(image) for image in images])

    def apply(self, x: Array) -> Array:
        if x.shape != self.input_shape:
            return np.array([self.apply(one) for one in x])
        samples, x = np.empty(self.output_shape, complex), x.astype(self._maps.dtype, copy=False)

        def measure(start: int, stop: int) -> None:
            image = self._buffer(start)
            for coil in range(start, stop):
                samples[coil] = self._sample(np.multiply(self._maps[coil], x, out=image))

        split(measure, len(self._maps), _FFT_WORK * self._maps.size)
        return samples

    def apply_adjoint(self, y: Array) -> Array:
        if y.shape != self.output_shape:
            return np.array([self.apply_adjoint(one) for one in y])

        def combine(start: int, stop: int) -> Array:
            spectrum, total = self._buffer(start), np.zeros_like(self._maps[0])
            for coil in range(start, stop):
                spectrum.fill(0)
                spectrum.ravel()[self._sampled] = y[coil]
                image = fft.ifftn(spectrum, axes=self._axes, norm="ortho", overwrite_x=True)
                _add_weighted(total.ravel(), self._maps[coil].ravel(), image.ravel())
            return total

        total, *others = split(combine, len(self._maps), _FFT_WORK * self._maps.size)
        for other in others:
            total += other
        return total.astype(complex, copy=False)

    def _sample(self, image: Array) -> Array:
        spectrum = fft.fftn(image, axes=self._axes, norm="ortho", overwrite_x=True)
        return spectrum.take(self._sampled)

    def _buffer(self, owner: int) -> Array:
        """Room for one image, kept because fresh pages cost as much as the FFT that fills them."""
        if owner not in self._scratch:
            self._scratch[owner] = np.empty_like(self._maps[0])
        return self._scratch[owner]


@kernel
def _add_weighted(total: Array, sensitivity: Array, image: Array) -> None:
    for i in range(len(total)):
        total[i] += sensitivity[i].conjugate() * image[i]
