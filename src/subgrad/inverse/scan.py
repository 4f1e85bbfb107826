"""A Cartesian scan as the solvers want it: `Fourier @ Coils` without the idle work."""

import numpy as np
from scipy import fft

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.operators import Coils, Fourier, Operator
from subgrad.threads import split, split_sum

# An FFT costs about as much as streaming its array this many times.
_FFT_WORK = 20


class Scan(Operator):
    """x ↦ the samples that `fourier @ coils` takes, up to a unitary map, one row for each coil.

    That freedom drops the shifts, the unsampled zeros, and the whole transform along any axis
    that is sampled in full, as the readout of a real scanner is. Coils share the cores.
    """

    def __init__(self, fourier: Fourier, coils: Coils | None) -> None:
        mask = fft.ifftshift(fourier.mask)
        self.fourier, self.coils = fourier, coils
        self._maps = np.ones((1, *mask.shape)) if coils is None else coils.maps
        self._axes = [axis for axis in range(mask.ndim) if np.diff(mask, axis=axis).any()]
        self._sampled = np.flatnonzero(mask)
        self._by_precision: dict[np.dtype, tuple[Array, Array]] = {}
        samples = (len(self._maps), len(self._sampled))
        super().__init__(mask.shape, samples, complex, 1.0 if coils is None else coils.norm_bound)

    def samples_of(self, kspace: Array) -> Array:
        """Centred k-space, coil axis first, in the terms of this operator's output."""
        shape = self.input_shape
        if whole := [axis + 1 for axis in range(len(shape)) if axis not in self._axes]:
            lines = fft.ifftn(fft.ifftshift(kspace, whole), axes=whole, norm="ortho")
            kspace = fft.fftshift(lines, whole)
        # Along the other axes, one shift moves each sample and the other turns its phase.
        index, turns = list(np.unravel_index(self._sampled, shape)), np.zeros(len(self._sampled))
        for axis in self._axes:
            length, half = shape[axis], shape[axis] // 2
            turns += index[axis] * half % length / length
            index[axis] = (index[axis] + half) % length
        places = np.ravel_multi_index(index, shape)
        return kspace.reshape(len(kspace), -1).take(places, axis=1) * np.exp(-2j * np.pi * turns)

    def apply(self, x: Array) -> Array:
        if x.shape != self.input_shape:
            return np.array([self.apply(one) for one in x])
        maps, room = self._in_precision_of(x)
        samples, pixels = np.empty(self.output_shape, maps.dtype), np.asarray(x, maps.dtype).ravel()

        # Each thread makes few, long calls: passing the GIL back and forth is slow.
        def measure(start: int, stop: int) -> None:
            images = np.multiply(maps[start:stop], pixels, out=room[start:stop])
            spectra = self._transform(images)
            spectra.take(self._sampled, axis=1, out=samples[start:stop], mode="clip")

        split(measure, len(maps), _FFT_WORK * maps.size)
        return samples

    def apply_adjoint(self, y: Array) -> Array:
        if y.shape != self.output_shape:
            return np.array([self.apply_adjoint(one) for one in y])
        maps, room = self._in_precision_of(y)
        # Conjugating the few samples and the one image spares conjugating every map.
        samples = np.ascontiguousarray(y.conj(), maps.dtype)

        def combine(start: int, stop: int) -> Array:
            _spread(samples[start:stop], self._sampled, room[start:stop])
            images = self._transform(room[start:stop])
            images *= maps[start:stop]
            return images.sum(axis=0)

        image = split_sum(combine, len(maps), _FFT_WORK * maps.size)
        return np.conjugate(image, out=image).reshape(self.input_shape)

    def _transform(self, rows: Array) -> Array:
        stack, axes = rows.reshape(-1, *self.input_shape), [axis + 1 for axis in self._axes]
        return fft.fftn(stack, axes=axes, norm="ortho", overwrite_x=True).reshape(rows.shape)

    def _in_precision_of(self, values: Array) -> tuple[Array, Array]:
        """The maps as rows, and room to work: fresh pages would cost as much as the FFT."""
        dtype = np.result_type(values, 1j)
        if dtype not in self._by_precision:
            maps = np.ascontiguousarray(self._maps, dtype).reshape(len(self._maps), -1)
            self._by_precision[dtype] = maps, np.empty_like(maps)
        return self._by_precision[dtype]


@kernel
def _spread(samples: Array, places: Array, spectra: Array) -> None:
    for coil in range(len(spectra)):
        for i in range(spectra.shape[1]):
            spectra[coil, i] = 0
        for i in range(len(places)):
            spectra[coil, places[i]] = samples[coil, i]
