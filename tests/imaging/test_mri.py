import cvxpy as cp
import numpy as np
import pytest
import pywt.data
from imaging_reference import Reference, blocks, centred_fft, matrix_of, noise, total_variation
from numpy.testing import assert_allclose, assert_array_equal

import subgrad as sg
from subgrad import threads
from subgrad.imaging import (
    default_weight,
    estimate_maps,
    reconstruct_mri,
    variable_density_mask,
    zero_filled,
)
from subgrad.operators import Coils, Differences, Fourier, Wavelet


def small_scan(seed, shape, coils, sampling="random"):
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < 0.5
    mask[tuple(length // 2 for length in shape)] = sampling != "no centre"
    if sampling == "lines":
        mask[:] = mask[:, shape[1] // 2, None]
    maps = 1 + 0.5 * noise(rng, (coils, *shape), True) if coils > 1 else np.ones((1, *shape))
    if sampling == "cropped maps":
        maps[:, :2] = 0
    return mask * centred_fft(maps * blocks(rng, shape, True), len(shape)), mask, maps


def reference(kspace, mask, maps, penalty, weight, real=False):
    x = cp.Variable(mask.size, complex=not real)
    A = matrix_of(lambda u: centred_fft(maps * u, mask.ndim)[:, mask], mask.shape)
    if penalty == "tv":
        prior = total_variation(x, mask.shape)
    else:
        prior = cp.norm1(matrix_of(Wavelet(mask.shape, "haar").dot, mask.shape) @ x)
    return Reference(x, cp.sum_squares(A @ x - kspace[:, mask].ravel()) / 2 + weight * prior)


@pytest.mark.parametrize("penalty", ["tv", "wavelet"])
@pytest.mark.parametrize(
    ("shape", "coils", "sampling", "weight"),
    [
        ((7, 8), 1, "random", 0.05),
        ((7, 5), 1, "no centre", 0.05),
        ((8, 5), 1, "lines", 0.002),
        ((6, 6), 1, "random", 100.0),
        ((3, 4, 5), 1, "random", 0.1),
        ((6, 7), 3, "random", 0.1),
        ((7, 6), 2, "lines", 0.02),
        ((6, 7), 3, "cropped maps", 0.1),
    ],
)
def test_agrees_with_cvxpy_and_bounds_hold_on_early_stops(penalty, shape, coils, sampling, weight):
    kspace, mask, maps = small_scan(0, shape, coils, sampling)
    judge = reference(kspace, mask, maps, penalty, weight)
    arguments = kspace, mask, maps if coils > 1 else None, penalty
    options = {"weight": weight, "wavelet": "haar"}
    judge.check(reconstruct_mri(*arguments, **options, tol=1e-6), tol=1e-6)
    for steps in (0, 1, 25):
        early = reconstruct_mri(*arguments, **options, max_iter=steps)
        judge.check(early)
        assert early.nit <= steps


@pytest.mark.parametrize(
    ("penalty", "method"), [("tv", "total_variation"), ("wavelet", "shrinkage")]
)
@pytest.mark.parametrize("real", [False, True])
def test_the_model_as_an_expression(penalty, method, real):
    kspace, mask, maps = small_scan(1, (6, 7), 2)
    x = sg.Variable(mask.shape, complex=not real)
    prior = sg.total_variation(x) if penalty == "tv" else sg.norm1(Wavelet(x.shape, "haar") @ x)
    unsampled = 0.1 * ~mask
    f = 0.4 * prior + sg.sum_squares(2 * (kspace + unsampled - Fourier(mask) @ (Coils(maps) @ x)))
    result = sg.minimize(f)
    optimum = reference(kspace, mask, maps, penalty, 0.05, real).optimum
    optimum = 8 * (optimum + np.sum(unsampled**2))
    assert (result.method, result.status) == (method, "optimal")
    assert result.fun == pytest.approx(f(result.x)) == pytest.approx(optimum, rel=2e-6)
    assert result.lower_bound <= optimum * (1 + 1e-8)


@pytest.mark.parametrize("penalty", ["tv", "l1"])
@pytest.mark.parametrize("stack", ["differences", "slices"])
def test_a_fourier_mask_on_a_stack_of_images(stack, penalty):
    rng = np.random.default_rng(9)
    inner = Differences((3, 4)) if stack == "differences" else Coils(noise(rng, (2, 2, 3, 4), True))
    A = Fourier(rng.random((3, 4)) < 0.7) @ inner
    b, shape = noise(rng, A.output_shape, True), A.input_shape
    x, z = sg.Variable(shape, complex=True), cp.Variable(A.shape[1], complex=True)
    ours, theirs = (
        (sg.total_variation(x), total_variation(z, shape))
        if penalty == "tv"
        else (sg.norm1(x), cp.norm1(z))
    )
    judge = Reference(z, cp.sum_squares(matrix_of(A.dot, shape) @ z - b.ravel()) + 0.3 * theirs)
    judge.check(sg.minimize(sg.sum_squares(A @ x - b) + 0.3 * ours), tol=1e-6)


@pytest.mark.parametrize("penalty", ["tv", "wavelet"])
def test_x0_is_iterate_zero_and_a_warm_start(penalty):
    scan = *small_scan(5, (8, 9), 2), penalty
    options = {"weight": 0.05, "wavelet": "haar", "record": True}
    cold = reconstruct_mri(*scan, **options)
    for x0 in (np.full((8, 9), 1e20), cold.x):
        result = reconstruct_mri(*scan, **options, x0=x0)
        assert_array_equal(result.history.x[0], x0)
        assert result.status == "optimal"
        assert result.lower_bound <= cold.fun == pytest.approx(result.fun, rel=1e-4)
    assert result.nit < cold.nit
    assert_array_equal(reconstruct_mri(*scan, **options, x0=cold.x, max_iter=0).x, cold.x)


def test_a_very_weak_penalty_is_finished():
    kspace, mask, maps = small_scan(7, (6, 7), 2)
    judge = reference(1e3 * kspace, mask, maps, "tv", 1e-3)
    judge.check(reconstruct_mri(1e3 * kspace, mask, maps, weight=1e-3), tol=1e-4)


def test_no_penalty_is_least_squares():
    kspace, mask, maps = small_scan(6, (6, 5), 3)
    result = reconstruct_mri(kspace, mask, maps, weight=0)
    assert result.success
    assert_allclose(Fourier(mask) @ Coils(maps) @ result.x, kspace, atol=1e-8)


def test_total_variation_under_any_large_operator():
    rng = np.random.default_rng(2)
    image, seen = np.add.outer(np.arange(64) // 32, np.zeros(64)), rng.random((64, 64)) < 0.5
    x = sg.Variable(image.shape)
    f = sg.sum_squares(x - image, weights=seen) + 0.05 * sg.total_variation(x)
    result = sg.minimize(f, tol=1e-4)
    assert (result.method, result.status) == ("total_variation", "optimal")
    assert result.fun == pytest.approx(f(result.x))
    assert result.lower_bound <= f(image)
    assert abs(result.x - image)[seen].max() < 0.1


def photograph():
    return np.pad(pywt.data.camera()[:416, :416].reshape(52, 8, 52, 8).mean(axis=(1, 3)), 6)


def ring_of_coils(count, shape):
    rows, columns = np.indices(shape) / shape[0] - 0.5
    offsets = rows + 1j * columns - np.exp(2j * np.pi * np.arange(count) / count)[:, None, None]
    return 1 / offsets / np.linalg.norm(1 / offsets, axis=0)


@pytest.mark.parametrize("coils", [1, 6])
def test_defaults_beat_zero_filling_in_any_units(coils):
    image, mask = photograph(), variable_density_mask((64, 64), 0.25)
    kspace = mask * centred_fft(image * (ring_of_coils(coils, mask.shape) if coils > 1 else 1), 2)
    result = reconstruct_mri(kspace)
    assert result.status == "optimal"
    assert np.linalg.norm(abs(result.x) - image) < 0.7 * np.linalg.norm(zero_filled(kspace) - image)
    for unit in (1e-40, 1e7):
        scaled = reconstruct_mri(unit * kspace)
        assert scaled.info["weight"] / unit == pytest.approx(default_weight(kspace))
        assert_allclose(scaled.x / unit, result.x, atol=0.5)


def test_estimated_maps_suit_an_object_that_fills_the_field_of_view():
    image, mask = photograph()[6:-6, 7:-6], variable_density_mask((52, 51), 0.3)
    maps = ring_of_coils(4, mask.shape)
    kspace = mask * centred_fft(maps * image, 2)
    estimated, given = (reconstruct_mri(kspace, mask, each, tol=1e-2).x for each in (None, maps))
    assert np.linalg.norm(abs(estimated) - image) < 1.2 * np.linalg.norm(abs(given) - image)


def test_the_units_of_the_maps_do_not_matter(monkeypatch):
    kspace, mask, maps = small_scan(3, (8, 9), 3)
    expected = reconstruct_mri(kspace, mask, maps).x
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)
    assert_allclose(1000 * reconstruct_mri(kspace, mask, 1000 * maps).x, expected, atol=1e-3)


def test_estimated_maps_point_the_right_way():
    maps, mask = ring_of_coils(4, (64, 64)), variable_density_mask((64, 64), 0.3)
    estimate = estimate_maps(centred_fft(maps * photograph(), 2), mask)
    assert np.median(abs(np.sum(estimate.conj() * maps, axis=0))) > 0.999


def test_masks_as_people_store_them():
    kspace, mask, _ = small_scan(4, (8, 6), 1, "lines")
    expected = reconstruct_mri(kspace[0]).x
    for stored in (mask.astype(np.uint8), mask[None] * 1.0, mask[:, :1]):
        assert_allclose(reconstruct_mri(np.where(mask, kspace, np.nan), stored).x, expected)


@pytest.mark.parametrize("penalty", ["tv", "wavelet"])
@pytest.mark.parametrize("mask", [None, np.ones((5, 6))])
def test_no_signal(mask, penalty):
    result = reconstruct_mri(np.zeros((2, 5, 6)), mask, penalty=penalty)
    assert result.status == "optimal"
    assert not result.x.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.full((4, 4), np.nan),), "NaN"),
        ((np.ones((4, 4)), np.ones((4, 5))), "mask has shape"),
        ((np.ones((4, 4)), np.ones(4)), "which axis"),
        ((np.ones((4, 4)), np.zeros((4, 4))), "nothing"),
        ((np.ones((4, 4)), np.full((4, 4), 0.5)), "0 and 1"),
        ((np.ones((2, 4, 4)), np.arange(32).reshape(2, 4, 4) > 5), "counts coils"),
        ((np.ones((2, 4, 4)), None, np.ones((3, 4, 4))), "maps has shape"),
        ((np.ones((2, 8, 8)), np.eye(8)), "give the maps"),
        ((np.ones((70, 70, 4)),), "coil axis"),
        ((np.tri(9)[:, :, None] * np.ones(4),), "sampled differently"),
        ((np.ones((3, 8, 8, 2)),), "imaginary"),
        ((np.full((4, 4), 1e-170),), "Rescale"),
        ((np.fft.fft2(photograph()),), "not centred"),
        ((np.ones((4, 4)), None, None, "l1"), "penalty"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        reconstruct_mri(*arguments)


@pytest.mark.parametrize("shape", [(50,), (31, 40), (40, 1), (9, 10, 11), (1, 1)])
@pytest.mark.parametrize("fraction", [0.001, 0.3, 1])
def test_the_mask_has_its_share_and_its_centre(shape, fraction):
    mask = variable_density_mask(shape, fraction)
    assert mask.sum() == max(round(fraction * mask.size), 1)
    assert mask[tuple(length // 2 for length in shape)]


def test_the_mask_is_seeded_and_thins_outwards():
    first, again, other = (variable_density_mask((99, 99), 0.2, seed=s) for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert first[30:70, 30:70].mean() > 4 * first[:20].mean() > 0


def test_coils_that_barely_see_a_large_mean():
    rng = np.random.default_rng(8)
    mask = rng.random((12, 10)) < 0.4
    mask[6, 5] = False
    maps = ring_of_coils(2, mask.shape)
    kspace = mask * centred_fft(maps * (blocks(rng, mask.shape, True) + 100), 2)
    judge = reference(kspace, mask, maps, "tv", 0.005)
    judge.check(reconstruct_mri(kspace, mask, maps, weight=0.005), tol=1e-4)
