"""Denoising, MRI and basis pursuit problems, with their objectives in plain NumPy."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pywt
from scipy import fft
from scipy.sparse.linalg import LinearOperator

WAVELET = {"wavelet": "db4", "mode": "periodization", "level": 5}
# With periodic borders, the "boundary effects" of a deep transform are harmless.
warnings.filterwarnings("ignore", "Level value of", module="pywt")


class Noisy(NamedTuple):
    image: np.ndarray
    weight: float


class Scan(NamedTuple):
    """`kspace` and `maps` have a coil axis; one coil has no maps."""

    kspace: np.ndarray
    mask: np.ndarray
    maps: np.ndarray | None
    penalty: str
    weight: float


class Pursuit(NamedTuple):
    """`A` is a matrix, or the rows of the DCT of `size` points that are sampled."""

    A: np.ndarray
    size: int
    b: np.ndarray
    noise: float

    def operator(self) -> Any:
        if self.A.ndim == 2:
            return self.A

        def spread(y: np.ndarray) -> np.ndarray:
            spectrum = np.zeros(self.size)
            spectrum[self.A] = y.ravel()
            return fft.idct(spectrum, norm="ortho")

        def sample(x: np.ndarray) -> np.ndarray:
            return fft.dct(x.ravel(), norm="ortho")[self.A]

        return LinearOperator((len(self.A), self.size), sample, spread, dtype=float)


def noisy(clean: np.ndarray, weight: float) -> Noisy:
    return Noisy(clean + 0.1 * np.random.default_rng(0).normal(size=clean.shape), weight)


def camera() -> np.ndarray:
    return pywt.data.camera() / 255


def nested_balls(side: int) -> np.ndarray:
    radii = np.linalg.norm(np.indices((side,) * 3) / side - 0.45, axis=0)
    return np.floor(8 * radii) % 3 / 2


def centred_fft(x: np.ndarray) -> np.ndarray:
    return fft.fftshift(fft.fft2(fft.ifftshift(x, (-2, -1)), norm="ortho"), (-2, -1))


def brain(data: Path) -> np.ndarray:
    image = np.load(data / "mri" / "brain_256.npz")["image"].astype(float)
    return image / image.max()


def one_coil(data: Path, penalty: str) -> Scan:
    from subgrad.imaging import default_weight, variable_density_mask

    mask = variable_density_mask((256, 256), 0.1)
    kspace = mask * centred_fft(brain(data))[None]
    return Scan(kspace, mask, None, penalty, default_weight(kspace, mask, penalty=penalty))


def eight_coils(data: Path, penalty: str) -> Scan:
    """Cropped to 224 x 160, where everyone's wavelet transform is the same."""
    from subgrad.imaging import default_weight, estimate_maps

    scan, crop = np.load(data / "mri" / "brain_8coil_poisson.npz"), np.s_[..., 3:227, 10:170]
    kspace, mask = scan["kspace"][crop].astype(complex), scan["mask"][crop]
    weight = default_weight(kspace, mask, penalty=penalty)
    return Scan(kspace, mask, estimate_maps(kspace, mask), penalty, weight)


def pursuit(rows: int, size: int, used: int, noise: float = 0.0, dct: bool = False) -> Pursuit:
    """`noise` is relative to the norm of the clean measurements."""
    rng = np.random.default_rng(0)
    A = rng.choice(size, rows, replace=False) if dct else rng.normal(size=(rows, size)) / rows**0.5
    x, error = np.zeros(size), rng.normal(size=rows)
    x[rng.choice(size, used, replace=False)] = rng.normal(size=used)
    b = Pursuit(A, size, error, 0.0).operator() @ x
    noise *= float(np.linalg.norm(b))
    return Pursuit(A, size, b + noise * error / np.linalg.norm(error), noise)


def total_variation(x: np.ndarray) -> float:
    steps = [np.diff(x, axis=axis, append=x.take([-1], axis)) for axis in range(x.ndim)]
    return np.linalg.norm(steps, axis=0).sum()


def denoising_objective(problem: Noisy, x: np.ndarray) -> float:
    x = x.astype(float).reshape(problem.image.shape)
    return np.sum((x - problem.image) ** 2) / 2 + problem.weight * total_variation(x)


def scan_objective(scan: Scan, x: np.ndarray) -> float:
    x = x.astype(complex).reshape(scan.mask.shape)
    residual = scan.mask * centred_fft(x if scan.maps is None else scan.maps * x) - scan.kspace
    if scan.penalty == "tv":
        penalty = total_variation(x)
    else:
        penalty = abs(pywt.coeffs_to_array(pywt.wavedec2(x, **WAVELET))[0]).sum()
    return np.sum(abs(residual) ** 2) / 2 + scan.weight * penalty


def pursuit_objective(problem: Pursuit, x: np.ndarray) -> float:
    """‖x‖₁, plus the share of it by which x misses the constraint, twice so that missing loses."""
    excess = max(np.linalg.norm(problem.operator() @ x - problem.b) - problem.noise, 0.0)
    return abs(x).sum() * (1 + 2 * excess / np.linalg.norm(problem.b))
