"""k-space, its mask and its coil maps, checked against each other and put in one form."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subgrad.arrays import Array
from subgrad.imaging.sampling import radius
from subgrad.operators import Coils, Fourier
from subgrad.vectors import numbers

# More coils than this, and than the last axis is long, means that the coil axis is not first.
_MANY_COILS = 64
# Along shorter axes, the edge of k-space is too near its centre to tell them apart.
_TELLING_LENGTH = 16


class Acquisition(NamedTuple):
    """`kspace` has a coil axis, and is zero off `fourier.mask`."""

    kspace: Array
    fourier: Fourier
    coils: Coils | None

    @classmethod
    def of(cls, kspace: ArrayLike, mask: ArrayLike | None, maps: ArrayLike | None) -> "Acquisition":
        """See `reconstruct_mri`."""
        kspace = np.asarray(kspace)
        given = kspace.shape
        if kspace.ndim == 0 or kspace.size == 0 or kspace.dtype.kind not in "iufc":
            raise ValueError(f"kspace must be an array of numbers; got {kspace.dtype}, {given}.")
        kspace = kspace[None] if kspace.ndim < 3 else kspace
        if maps is None and len(kspace) > max(_MANY_COILS, given[-1]):
            raise ValueError(
                f"kspace of shape {given} would have {len(kspace)} coils. Put the coil axis "
                "first; for a volume from one coil, pass kspace[None]."
            )
        fourier = Fourier(kspace.any(axis=0) if mask is None else _fit_mask(mask, kspace.shape))
        if mask is not None and not fourier.mask.any():
            raise ValueError("mask samples nothing.")
        kspace = numbers(np.where(fourier.mask, kspace, 0j), "kspace")
        _check_centred(kspace)
        if maps is None:
            return cls(kspace, fourier, None)
        maps = numbers(maps, "maps")
        if maps.shape not in (given, kspace.shape):
            raise ValueError(f"maps has shape {maps.shape}, but kspace has {given}.")
        if not maps.any():
            raise ValueError("maps is zero everywhere.")
        return cls(kspace, fourier, Coils(maps.reshape(kspace.shape)))


def _fit_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    mask = np.asarray(mask)
    try:
        per_coil = np.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(f"mask has shape {mask.shape}, but the image has {shape[1:]}.") from None
    if mask.ndim < len(shape) - 1:
        raise ValueError(
            f"mask has shape {mask.shape}, but the image has {shape[1:]}. For whole lines, say "
            "which axis they cross, as in mask[:, None] or mask[None, :]."
        )
    if not np.array_equal(per_coil, np.broadcast_to(per_coil[0], shape), equal_nan=True):
        raise ValueError(
            "mask differs along the first axis of kspace, which counts coils. For a volume from "
            "one coil, pass kspace[None]."
        )
    return per_coil[0]


def _check_centred(kspace: Array) -> None:
    """No scan has most of its energy at the very edge, unless it lacks its `fftshift`."""
    power = np.asarray(sum(coil.real**2 + coil.imag**2 for coil in kspace))
    for axis, length in enumerate(power.shape):
        edge = radius((length,)) > 1 - 2 / _TELLING_LENGTH
        if length >= _TELLING_LENGTH and power.compress(edge, axis).sum() > 0.9 * power.sum():
            raise ValueError(
                "kspace is not centred: nearly all of its energy is at the edge. Apply "
                "numpy.fft.fftshift over the image's axes, to the mask too."
            )
