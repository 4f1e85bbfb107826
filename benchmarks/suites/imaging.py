"""Denoising, MRI and basis pursuit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.imaging import peers
from benchmarks.imaging import problems as p
from benchmarks.workloads import Contender, Measurement, Race, Suite, decades, ours

NOTES = """
Denoising and MRI are races to 1e-4, which is also their default `tol`; basis pursuit is a race to
1e-6. Noisy images lie in [0, 1] before noise of deviation 0.1. MRI uses the default weight and, for
eight coils, maps estimated beforehand.

The imaging peers stop on an iteration count, so each gets the least count that suffices (to within
15%) and a step that was tuned to the problem. They run in single precision. Their own MRI recipes
minimise other objectives, so they get SigPy's and PyProximal's solvers with lean operators: SciPy's
FFT on both cores, no shifts, and for one coil the exact prox of the data. In basis pursuit, a
relative miss of the constraint counts twice against ‖x‖₁.

| Data | Credit |
|---|---|
| camera, 512 × 512 | Lav Varshney, CC0 |
| brain, 256 × 256 | Lustig, Donoho and Pauly (2007) |
| eight coils, cropped to 224 × 160, an eighth of k-space | SigPy's MRI tutorial |
"""


def counts(least: int) -> list[int]:
    """Iteration counts, 15% apart, from one that is known to be too few."""
    return [round(least * 1.15**k) for k in range(16)]


def imaging(solve: Callable[..., np.ndarray]) -> Contender:
    return ours(
        solve, tolerances=[0.3, 0.1, 0.03, 1e-2, 1e-3, 5e-4, 3e-4, 1e-4, 1e-6], default=1e-4
    )


def denoise(problem: p.Noisy, tol: float) -> np.ndarray:
    import subgrad as sg

    return sg.imaging.denoise_tv(*problem, tol=tol).x


def reconstruct(scan: p.Scan, tol: float) -> np.ndarray:
    import subgrad as sg

    return sg.imaging.reconstruct_mri(*scan[:4], weight=scan.weight, tol=tol).x


def pursue(problem: p.Pursuit, tol: float) -> np.ndarray:
    import subgrad as sg

    return sg.basis_pursuit(problem.operator(), problem.b, problem.noise, tol=tol).x


def denoising(
    name: str, clean: Callable[[], np.ndarray], weight: float, least: int, step: float
) -> Race:
    contenders = [
        imaging(denoise),
        Contender("SigPy", peers.sigpy_denoise, counts(least)),
        Contender(
            "PyProximal",
            peers.pyproximal_denoise,
            counts(least * 3 // 2),
            settings=[{"step": step}],
        ),
        Contender("scikit-image", peers.skimage_denoise, counts(least * 8)[::2]),
    ]
    return Race(
        name, lambda _: p.noisy(clean(), weight), p.denoising_objective, contenders, accuracy=1e-4
    )


def mri(name: str, load: Callable[[Path], p.Scan], least: int, **steps: float) -> Race:
    """`steps` names the peers that take part, each with its step."""
    solvers = {"SigPy": peers.sigpy_scan, "PyProximal": peers.pyproximal_scan}
    rivals = [
        Contender(peer, solvers[peer], counts(least), settings=[{"step": step}])
        for peer, step in steps.items()
    ]
    return Race(name, load, p.scan_objective, [imaging(reconstruct), *rivals], accuracy=1e-4)


def pursuit(name: str, *shape: int, by_lp: bool = False, **options: Any) -> Race:
    contenders = [
        ours(pursue, tolerances=decades(1, 8)),
        Contender("spgl1", peers.spgl1_pursuit, decades(3, 9)),
    ]
    if by_lp:
        methods = [{"method": "highs-ipm"}, {"method": "highs-ds"}]
        contenders.append(
            Contender("HiGHS", peers.highs_pursuit, settings=methods, package="scipy")
        )
    return Race(name, lambda _: p.pursuit(*shape, **options), p.pursuit_objective, contenders)


def gain_over_zero_filling(data: Path) -> float:
    import subgrad as sg

    kspace, image = p.one_coil(data, "tv").kspace, p.brain(data)
    guesses = sg.imaging.zero_filled(kspace), abs(sg.imaging.reconstruct_mri(kspace).x)
    before, after = (np.linalg.norm(guess - image) for guess in guesses)
    return 20 * np.log10(before / after)


SUITE = Suite(
    "Imaging and compressed sensing",
    NOTES,
    [
        denoising("TV denoising, camera", p.camera, 0.1, least=90, step=0.03),
        denoising("TV denoising, 64³", partial(p.nested_balls, 64), 0.1, least=70, step=0.06),
        mri(
            "TV MRI, brain, a tenth",
            partial(p.one_coil, penalty="tv"),
            165,
            PyProximal=14,
            SigPy=15,
        ),
        mri(
            "Wavelet MRI, brain, a tenth",
            partial(p.one_coil, penalty="wavelet"),
            170,
            SigPy=1,
            PyProximal=1,
        ),
        mri("TV MRI, eight coils", partial(p.eight_coils, penalty="tv"), 45, SigPy=1.7),
        mri(
            "Wavelet MRI, eight coils",
            partial(p.eight_coils, penalty="wavelet"),
            18,
            SigPy=1,
            PyProximal=1,
        ),
        pursuit("Basis pursuit, 500 × 2000, 50 spikes", 500, 2000, 50),
        pursuit("Basis pursuit, 2000 × 8000, 250 spikes", 2000, 8000, 250),
        pursuit("Basis pursuit, 500 × 2000, 50 spikes, 2% noise", 500, 2000, 50, noise=0.02),
        pursuit("Basis pursuit, 200 × 800, 58 spikes (the threshold)", 200, 800, 58, by_lp=True),
        pursuit("Basis pursuit, 8192 of a DCT's 32,768, 800 spikes", 8192, 32768, 800, dct=True),
        pursuit("Basis pursuit, the same DCT, 2% noise", 8192, 32768, 800, noise=0.02, dct=True),
        Measurement(
            "Gain over zero filling, brain, a tenth", gain_over_zero_filling, "dB", at_least=3
        ),
    ],
)
