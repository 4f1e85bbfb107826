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
# Each coil has at least this share of the samples; rounding may have made zeros of some.
_SHARED = 0.75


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
        if kspace.dtype.kind != "c" and kspace.ndim > 2 and given[-1] == 2:
            raise ValueError(
                f"kspace is real and of shape {given}. If its last axis holds real and imaginary "
                "parts, pass kspace[..., 0] + 1j * kspace[..., 1]."
            )
        kspace = kspace[None] if kspace.ndim < 3 else kspace
        if maps is None and len(kspace) > max(_MANY_COILS, given[-1]):
            raise ValueError(
                f"kspace of shape {given} would have {len(kspace)} coils. Put the coil axis "
                "first; for a volume from one coil, pass kspace[None]."
            )
        fourier = Fourier(_infer_mask(kspace) if mask is None else _fit_mask(mask, kspace.shape))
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


def _infer_mask(kspace: Array) -> Array:
    """Where any coil has a sample. Coils that work should have much the same ones."""
    mask = np.asarray(kspace.any(axis=0))
    counts = [np.count_nonzero(coil) for coil in kspace]
    if mask.any() and np.mean([count for count in counts if count]) < _SHARED * mask.sum():
        raise ValueError(
            f"kspace of shape {kspace.shape} is sampled differently along its first axis, which "
            "counts coils. Put the coil axis first, or give the mask; for a volume from one "
            "coil, pass kspace[None]."
        )
    return mask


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
