import cvxpy as cp
import numpy as np
import pytest
from imaging_reference import Reference, blocks, total_variation
from numpy.testing import assert_allclose, assert_array_equal

import subgrad as sg
from subgrad import threads
from subgrad.imaging import denoise_tv
from subgrad.operators import Differences


def reference(image, weight, isotropic=True):
    x = cp.Variable(image.size, complex=np.iscomplexobj(image))
    penalty = total_variation(x, image.shape, isotropic)
    return Reference(x, cp.sum_squares(x - image.ravel()) / 2 + weight * penalty)


@pytest.mark.parametrize(
    ("shape", "is_complex", "isotropic", "weight"),
    [
        ((9, 11), False, True, 0.3),
        ((9, 11), False, False, 0.3),
        ((7, 6), True, True, 1.0),
        ((4, 5, 6), False, True, 0.1),
        ((5, 1, 4), True, False, 0.2),
        ((20,), True, True, 0.5),
        ((1, 30), False, True, 0.5),
        ((8, 8), False, True, 1e-5),
    ],
)
def test_agrees_with_cvxpy_and_bounds_hold_on_early_stops(shape, is_complex, isotropic, weight):
    image = blocks(np.random.default_rng(0), shape, is_complex)
    judge = reference(image, weight, isotropic)
    judge.check(denoise_tv(image, weight, isotropic=isotropic, tol=1e-6), tol=1e-6)
    for steps in (0, 1, 13):
        early = denoise_tv(image, weight, isotropic=isotropic, max_iter=steps)
        judge.check(early)
        assert early.nit <= steps


@pytest.mark.parametrize("seed", range(40))
def test_a_signal_meets_the_optimality_conditions_exactly(seed):
    rng = np.random.default_rng(seed)
    signal = blocks(rng, (rng.integers(1, 400),)).round(rng.integers(0, 4))
    weight = 10 ** rng.uniform(-3, 2)
    result = denoise_tv(signal, weight)
    sums, jumps = np.cumsum(result.x - signal), np.diff(result.x)
    assert abs(sums[-1]) < 1e-10
    assert np.all(abs(sums) <= weight + 1e-10)
    assert_allclose(sums[:-1][abs(jumps) > 1e-12], weight * np.sign(jumps[abs(jumps) > 1e-12]))
    assert result.status == "optimal"
    assert result.gap <= 1e-12 * result.fun


@pytest.mark.parametrize("shape", [(20, 30), (9, 5, 3), (40, 1)])
def test_the_dual_field_proves_the_bound(shape):
    image = blocks(np.random.default_rng(1), shape)
    result = denoise_tv(image, 0.4)
    pull = Differences(image.shape).H @ result.dual
    assert np.linalg.norm(result.dual, axis=0).max() <= 0.4 * (1 + 1e-14)
    assert np.vdot(pull, image) - np.vdot(pull, pull) / 2 == pytest.approx(result.lower_bound)


@pytest.mark.parametrize("weight", [8, 1e9])
def test_heavy_smoothing_takes_few_steps(weight):
    image = np.add.outer(np.arange(150) // 75, np.zeros(120))
    result = denoise_tv(image, weight)
    assert result.status == "optimal"
    assert result.nit < 600
    assert_allclose(result.x[0], min(weight / 75, 0.5), atol=2e-3)


@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e8)])
def test_units_and_offsets_do_not_matter(unit, offset):
    image = blocks(np.random.default_rng(2), (12, 15))
    plain, moved = denoise_tv(image, 0.3), denoise_tv(unit * image + offset, unit * 0.3)
    assert moved.status == "optimal"
    assert_allclose((moved.x - offset) / unit, plain.x, atol=1e-6)


def test_any_layout_gives_the_same_answer_and_is_left_alone():
    pixels = np.random.default_rng(3).integers(0, 255, (14, 20), np.uint8)
    expected = denoise_tv(pixels.astype(float), 20).x
    frozen = np.asfortranarray(pixels, float)
    frozen.flags.writeable = False
    for image in (pixels, frozen, pixels.tolist(), pixels.astype(np.float32)):
        assert_allclose(denoise_tv(image, 20).x, expected, atol=1e-9)


def test_threads_give_the_same_answer(monkeypatch):
    image = blocks(np.random.default_rng(4), (5, 7, 9))
    expected = denoise_tv(image, 0.2, max_iter=10).x
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)
    assert_array_equal(denoise_tv(image, 0.2, max_iter=10).x, expected)


@pytest.mark.parametrize(
    ("image", "weight"), [(np.full((4, 5), 0.1), 1), ([[3.0]], 1), ([2j], 1), (np.eye(3), 0)]
)
def test_nothing_to_smooth(image, weight):
    result = denoise_tv(image, weight)
    assert result.status == "optimal"
    assert_allclose(result.x, image, atol=1e-15)


def test_the_model_written_another_way_takes_the_same_path():
    image = blocks(np.random.default_rng(5), (10, 12))
    x = sg.Variable(image.shape)
    f = 3 * sg.total_variation(2 * x) + 2.5 * sg.sum_squares(2 * image - 2 * x) + 7
    result, expected = sg.minimize(f, tol=1e-6), denoise_tv(image, 0.3, tol=1e-6)
    assert result.method == sg.explain(f).method == expected.method == "total_variation"
    assert result.fun == pytest.approx(f(result.x))
    assert result.lower_bound <= 20 * expected.fun + 7 <= result.fun * (1 + 1e-6)


def test_x0_is_iterate_zero():
    image = blocks(np.random.default_rng(6), (20, 4))
    result = denoise_tv(image, 0.3, x0=image.round(), record=True)
    assert_array_equal(result.history.x[0], image.round())
    assert_array_equal(result.x, denoise_tv(image, 0.3).x)


@pytest.mark.parametrize(
    ("image", "weight", "message"),
    [([1, np.nan], 1, "NaN"), ([1, 2], -1, "weight"), ([], 1, "entries"), (3.0, 1, "entries")],
)
def test_mistakes_are_named(image, weight, message):
    with pytest.raises(ValueError, match=message):
        denoise_tv(image, weight)
