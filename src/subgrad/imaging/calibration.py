"""What a scan says about itself: the coils' sensitivities, and a suitable penalty weight."""

import numpy as np
from scipy import fft

from subgrad.arrays import Array
from subgrad.imaging.sampling import CALIBRATION_SIDE, centre, radius
from subgrad.operators import Fourier

# With fewer central points along an axis, maps could not even tell one side from the other.
_FEWEST_CALIBRATION_POINTS = 3
# The outermost samples hold noise, and detail too fine to recover.
_OUTER_SHARE = 0.1
# Weights, as multiples of the typical outer sample, that restored a brain scan best from a tenth
# to a third of k-space, without noise and with much.
_WEIGHT_PER_NOISE = {"tv": 0.2, "wavelet": 0.4}
# Noiseless data needs a penalty too, to fill the gaps: this share of the image's typical value.
_LEAST_WEIGHT = 2e-3


def coil_maps(kspace: Array, mask: Array) -> Array:
    """Blurred coil images, from the fully sampled centre, over their root sum of squares."""
    sides = _calibration_sides(mask)
    if any(s < min(n, _FEWEST_CALIBRATION_POINTS) for s, n in zip(sides, mask.shape, strict=True)):
        raise ValueError(
            "cannot estimate coil maps, because the fully sampled centre of k-space is only "
            f"{' x '.join(map(str, sides))} points; give the maps"
        )
    blurred = kspace[:, *centre(mask.shape, sides)]
    for length, side in zip(mask.shape, sides, strict=True):
        blurred = np.tensordot(blurred, _blur(length, side), axes=(1, 1))
    return blurred / np.maximum(np.linalg.norm(blurred, axis=0), np.finfo(float).tiny)


def noise_weight(kspace: Array, mask: Array, penalty: str) -> float:
    """The default weight, for maps of unit norm. It is proportional to the data."""
    magnitudes, radii = abs(kspace[..., mask]), radius(mask.shape)[mask]
    noise = np.median(magnitudes[..., radii >= np.quantile(radii, 1 - _OUTER_SHARE)])
    typical = np.linalg.norm(magnitudes) / np.sqrt(mask.size)
    return float(max(_WEIGHT_PER_NOISE[penalty] * noise, _LEAST_WEIGHT * typical))


def _blur(length: int, side: int) -> Array:
    """The matrix from the central `side` samples of a line to a blurred image of it.

    An inverse FFT would blur each end into the other, where the coils see quite differently. So
    take the smoothest sum of cosines that has these samples, whose ends are free to differ.
    """
    (block,) = centre((length,), [side])
    waves = Fourier(np.ones(length)).apply_adjoint(np.eye(length)[block])
    cosines, order = fft.dct(waves, norm="ortho").T, np.arange(length)[:, None]
    likely = cosines / (1 + order**2)
    amplitudes = likely @ np.linalg.inv(cosines.conj().T @ likely)
    # A Hann window keeps the image from ringing.
    window = np.cos(np.pi / 2 * np.minimum(order / (side + 1), 1)) ** 2
    return fft.idct(window * amplitudes, norm="ortho", axis=0)


def _calibration_sides(mask: Array) -> list[int]:
    """Grow a central block, an axis at a time, while it is fully sampled."""
    sides = [1] * mask.ndim
    for _ in range(CALIBRATION_SIDE - 1):
        for axis, length in enumerate(mask.shape):
            wider = [side + (i == axis) for i, side in enumerate(sides)]
            if wider[axis] <= length and mask[centre(mask.shape, wider)].all():
                sides = wider
    return sides
