"""Reconstruction of undersampled Cartesian MRI."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

import subgrad as sg
from subgrad.arrays import Array
from subgrad.functions.affine import OwnVariable
from subgrad.imaging.acquisition import Acquisition
from subgrad.imaging.calibration import coil_maps, noise_weight
from subgrad.operators import Coils, Wavelet
from subgrad.result import Result
from subgrad.threads import serial_blas
from subgrad.vectors import number

Penalty = Literal["tv", "wavelet"]


# One threaded dot product would leave BLAS spinning on the cores that the FFTs need.
@serial_blas
def reconstruct_mri(
    kspace: ArrayLike,
    mask: ArrayLike | None = None,
    maps: ArrayLike | None = None,
    penalty: Penalty = "tv",
    *,
    weight: float | None = None,
    wavelet: str = "db4",
    tol: float = 1e-4,
    **options: Any,
) -> Result:
    """Minimise ‖mask · (F (maps · x) - kspace)‖² / 2 + weight · penalty(x) over complex images.

    F is the centred, orthonormal Fourier transform. `result.x` is the image, and
    `result.info["weight"]` the weight that was used.

    Args:
        kspace: Centred. With three axes or more, the first counts coils.
        mask: True where k-space was sampled; by default, wherever it is not zero.
        maps: The coils' sensitivities, shaped like `kspace`. For several coils, the default is
            `estimate_maps`.
        penalty: "tv" for isotropic total variation, "wavelet" for ‖W x‖₁.
        weight: By default `default_weight`, with which the data's units do not matter.
        wavelet: The name of W, as for `subgrad.operators.Wavelet`.
        tol: The relative gap to prove.
        **options: `x0`, `max_iter`, `callback`, `record` and `progress`, as for `minimize`.

    >>> image = np.pad(np.ones((12, 12)), 10)
    >>> kspace = sg.operators.Fourier(sg.imaging.variable_density_mask((32, 32), 0.25)) @ image
    >>> result = reconstruct_mri(kspace, weight=1e-3)
    >>> result.status, bool(abs(result.x - image).max() < 0.02)
    ('optimal', True)
    """
    scan = Acquisition.of(kspace, mask, maps)
    _check_penalty(penalty)
    if weight is None:
        weight = _default_weight(scan, penalty)
    weight = number(weight, "weight")
    kspace, fourier, coils = scan
    if coils is None and len(kspace) > 1 and kspace.any():
        coils = Coils(coil_maps(kspace, fourier.mask))

    x = OwnVariable(fourier.input_shape, complex=True)
    residual = fourier @ x - kspace[0] if coils is None else (fourier @ coils) @ x - kspace
    prior = sg.total_variation(x) if penalty == "tv" else sg.norm1(Wavelet(x.shape, wavelet) @ x)
    result = sg.minimize(0.5 * sg.sum_squares(residual) + weight * prior, tol=tol, **options)
    return replace(result, info=result.info | {"weight": weight})


def default_weight(
    kspace: ArrayLike,
    mask: ArrayLike | None = None,
    maps: ArrayLike | None = None,
    penalty: Penalty = "tv",
) -> float:
    """The weight that `reconstruct_mri` would choose, to scale up for a smoother image or down.

    It is a fixed multiple of the median modulus of the outermost tenth of the samples, which
    measures the noise, times the greatest sensitivity of the maps.
    """
    _check_penalty(penalty)
    return _default_weight(Acquisition.of(kspace, mask, maps), penalty)


def estimate_maps(kspace: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Coil sensitivities from the fully sampled centre of k-space, with Σ |maps|² = 1.

    Each is a coil's image from that centre alone, over the root sum of squares of them all.
    """
    scan = Acquisition.of(kspace, mask, None)
    return coil_maps(scan.kspace, scan.fourier.mask)


def zero_filled(kspace: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """The modulus of the image with missing samples taken as zero, in root sum of squares."""
    scan = Acquisition.of(kspace, mask, None)
    return np.linalg.norm(scan.fourier.apply_adjoint(scan.kspace), axis=0)


def _check_penalty(penalty: str) -> None:
    if penalty not in ("tv", "wavelet"):
        raise ValueError(f"penalty must be 'tv' or 'wavelet'; got {penalty!r}.")


def _default_weight(scan: Acquisition, penalty: str) -> float:
    if not scan.kspace.any():
        return 1.0  # The image is zero under any weight.
    gain = 1.0 if scan.coils is None else scan.coils.norm_bound
    return gain * noise_weight(scan.kspace, scan.fourier.mask, penalty)
