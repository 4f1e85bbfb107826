"""The peers, set to minimise the same objectives. Each runs for a given number of iterations.

They work in single precision, which is faster and just accurate enough. `step` is the primal
step; the dual one is the longest that goes with it.
"""

from typing import Any

import numpy as np
from scipy import fft

from benchmarks.imaging.problems import WAVELET, Noisy, Pursuit, Scan


def skimage_denoise(problem: Noisy, iterations: int) -> np.ndarray:
    from skimage.restoration import denoise_tv_chambolle

    image = problem.image.astype(np.float32)
    return denoise_tv_chambolle(image, problem.weight, eps=0, max_num_iter=iterations)


def pyproximal_denoise(problem: Noisy, iterations: int, step: float, **options: Any) -> np.ndarray:
    import pylops
    import pyproximal
    from pyproximal.optimization.primaldual import PrimalDual

    image = problem.image.astype(np.float32)
    gradient = pylops.Gradient(image.shape, kind="forward", dtype=image.dtype)
    data, penalty = pyproximal.L2(b=image.ravel()), pyproximal.L21(image.ndim, problem.weight)
    steps = step, 1 / (4 * image.ndim * step)
    return PrimalDual(data, penalty, gradient, image.ravel(), *steps, niter=iterations, **options)


def sigpy_denoise(problem: Noisy, iterations: int, callback: Any = None) -> np.ndarray:
    """The accelerated primal-dual method."""
    import sigpy

    image = problem.image.astype(np.float32)
    gradient, x = _gradient(image.shape, image.dtype), image.copy()
    method = sigpy.alg.PrimalDualHybridGradient(
        lambda step, p: _project(p, problem.weight),
        lambda step, v: (v + step * image) / (1 + step),
        gradient.dot,
        gradient.H.dot,
        x,
        np.zeros(gradient.dimsd, image.dtype),
        tau=np.float32(1),
        sigma=np.float32(1 / (4 * image.ndim)),
        gamma_primal=0.5,
        max_iter=iterations,
    )
    return _finish(method, x, callback)


def pyproximal_scan(scan: Scan, iterations: int, step: float = 1.0, **options: Any) -> np.ndarray:
    """FISTA for wavelets. For TV, primal-dual, with the exact prox of the data if there is one."""
    import pylops
    import pyproximal
    from pyproximal.optimization.primal import ProximalGradient
    from pyproximal.optimization.primaldual import PrimalDual

    shape, single = scan.mask.shape, np.complex64
    forward, adjoint, samples = _unshifted(scan)
    A = pylops.FunctionOperator(forward, adjoint, samples.size, scan.mask.size, dtype=single)
    start, options = adjoint(samples), {"niter": iterations, **options}
    if scan.penalty == "wavelet":
        W = pylops.FunctionOperator(*_wavelet(shape), scan.mask.size, dtype=single)
        penalty = pyproximal.Orthogonal(pyproximal.L1(scan.weight), W)
        data = pyproximal.L2(A, samples)
        return ProximalGradient(data, penalty, start, tau=1.0, acceleration="fista", **options)

    class Data(pyproximal.L2):
        def prox(self, x: np.ndarray, tau: float) -> np.ndarray:
            return x - adjoint(tau / (1 + tau) * (forward(x) - samples))

    class Variation(pyproximal.L21):
        def proxdual(self, p: np.ndarray, tau: float) -> np.ndarray:
            return _project(p.reshape(2, -1), scan.weight).ravel()

    data, penalty = Data(A, samples), Variation(2, scan.weight)
    steps = step, 1 / (8 * step)
    return PrimalDual(data, penalty, _gradient(shape, single), start, *steps, **options)


def sigpy_scan(
    scan: Scan, iterations: int, step: float = 1.0, share: float = 0.25, callback: Any = None
) -> np.ndarray:
    """FISTA for wavelets. For TV, primal-dual, where the data has `share` of the dual step."""
    import sigpy

    shape = scan.mask.shape
    forward, adjoint, samples = _unshifted(scan)
    x = adjoint(samples)
    if scan.penalty == "wavelet":
        analyse, synthesise = _wavelet(shape)
        method = sigpy.alg.GradientMethod(
            lambda v: adjoint(forward(v) - samples),
            x,
            1.0,
            lambda step, v: synthesise(sigpy.soft_thresh(step * scan.weight, analyse(v))),
            accelerate=True,
            max_iter=iterations,
        )
        return _finish(method, x, callback)

    gradient, count = _gradient(shape, x.dtype), samples.size
    data_step = share / step
    dual_steps = np.repeat(np.float32([data_step, (1 - share) / (8 * step)]), [count, 2 * x.size])

    def dual_prox(_: Any, u: np.ndarray) -> np.ndarray:
        y = (u[:count] - data_step * samples) / (1 + data_step)
        return np.concatenate([y, _project(u[count:].reshape(2, -1), scan.weight).ravel()])

    method = sigpy.alg.PrimalDualHybridGradient(
        dual_prox,
        lambda step, v: v,
        lambda v: np.concatenate([forward(v), gradient.matvec(v)]),
        lambda u: adjoint(u[:count]) + gradient.rmatvec(u[count:]),
        x,
        np.zeros(dual_steps.size, x.dtype),
        step,
        dual_steps,
        max_iter=iterations,
    )
    return _finish(method, x, callback)


def spgl1_pursuit(problem: Pursuit, tol: float) -> np.ndarray:
    import spgl1

    limits = {"opt_tol": tol, "bp_tol": tol, "ls_tol": tol, "iter_lim": 10_000}
    return spgl1.spgl1(problem.operator(), problem.b, sigma=problem.noise, **limits)[0]


def highs_pursuit(problem: Pursuit, tol: None, method: str) -> np.ndarray:
    from scipy.optimize import linprog

    both = np.hstack([problem.A, -problem.A])
    parts = linprog(np.ones(both.shape[1]), A_eq=both, b_eq=problem.b, method=method).x
    return parts[: problem.size] - parts[problem.size :]


def _unshifted(scan: Scan) -> tuple[Any, Any, np.ndarray]:
    """The scan's operator and samples, on flat vectors, with the shifts taken out of the loop."""
    shape, sampled = scan.mask.shape, np.flatnonzero(fft.ifftshift(scan.mask))
    maps = None if scan.maps is None else scan.maps.astype(np.complex64)
    conjugates = None if maps is None else maps.conj()

    def sample(images: np.ndarray) -> np.ndarray:
        spectra = fft.fft2(images, norm="ortho", workers=-1)
        return spectra.reshape(len(images), -1).take(sampled, axis=1).ravel()

    def forward(x: np.ndarray) -> np.ndarray:
        image = x.reshape(1, *shape)
        return sample(image if maps is None else maps * image)

    def adjoint(y: np.ndarray) -> np.ndarray:
        spectra = np.zeros((len(scan.kspace), scan.mask.size), np.complex64)
        spectra[:, sampled] = y.reshape(len(spectra), -1)
        images = fft.ifft2(spectra.reshape(-1, *shape), norm="ortho", overwrite_x=True, workers=-1)
        return (images if maps is None else (conjugates * images).sum(axis=0)).ravel()

    axes = (-2, -1)
    images = fft.fftshift(fft.ifft2(fft.ifftshift(scan.kspace, axes), norm="ortho"), axes)
    return forward, adjoint, sample(images).astype(np.complex64)


def _wavelet(shape: tuple[int, ...]) -> tuple[Any, Any]:
    import pywt

    _, bands = pywt.coeffs_to_array(pywt.wavedec2(np.zeros(shape), **WAVELET))

    def analyse(x: np.ndarray) -> np.ndarray:
        return pywt.coeffs_to_array(pywt.wavedec2(x.reshape(shape), **WAVELET))[0].ravel()

    def synthesise(c: np.ndarray) -> np.ndarray:
        coefficients = pywt.array_to_coeffs(c.reshape(shape), bands, "wavedec2")
        return pywt.waverec2(coefficients, WAVELET["wavelet"], WAVELET["mode"]).ravel()

    return analyse, synthesise


def _gradient(shape: tuple[int, ...], dtype: Any) -> Any:
    import pylops

    return pylops.Gradient(shape, kind="forward", dtype=dtype)


def _project(field: np.ndarray, weight: float) -> np.ndarray:
    return field * (weight / np.maximum(np.sqrt((abs(field) ** 2).sum(axis=0)), weight))


def _finish(method: Any, x: np.ndarray, callback: Any) -> np.ndarray:
    for _ in range(method.max_iter):
        method.update()
        if callback:
            callback(x)
    return x
