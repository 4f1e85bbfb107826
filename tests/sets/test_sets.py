import numpy as np
import pytest
from numpy.testing import assert_allclose

import subgrad as sg
from subgrad.sets import AffineSet, Ball, Box, ConvexHull, Halfspace, L1Ball, Simplex

random = np.random.default_rng(0)
M = random.normal(size=(3, 5))
SETS = {
    "box": Box([0, -1, None], [1, -1, 2]),
    "ball": Ball(2, center=[1, 0, -1]),
    "l1 ball": L1Ball(2),
    "simplex": Simplex(3, total=2),
    "halfspace": Halfspace([1, -2, 0.5], 1),
    "affine": AffineSet([[1, 1, 1], [2, 2, 2]], [1, 2]),
    "hull": ConvexHull(M.T),
    "sum": Simplex(3) + 2 * Box(0, [1, 0, 0]) + [1, 2, 3],
    "rounded": ConvexHull(M.T) + Ball(0.5),
    "zonotope": M @ Box(-1, 1),
    "ellipsoid": M @ Ball(),
}


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("name", SETS)
def test_projection_support_and_membership_agree(name, scale):
    region = scale * SETS[name]
    points = scale * random.normal(size=(6, 3)) * np.logspace(0, 2.5, 6)[:, None]
    members = np.array([region.project(z) for z in points])
    for z, nearest in zip(points, members, strict=True):
        way = z - nearest
        assert nearest in region
        assert np.all((members - nearest) @ way <= 1e-7 * (z @ z))
        if np.linalg.norm(way) > 1e-6 * scale:
            assert nearest + 1e-4 * way not in region
            assert region.support(way) == pytest.approx(way @ nearest, abs=1e-7 * (z @ z))


def test_sets_print_as_on_paper():
    shown = [
        Box(-1, 1),
        Box(None, 0),
        Box(2, 2),
        Ball(),
        Box(0, 1) + Box(1, 2),
        2 * Ball() + Ball(),
    ]
    assert list(map(str, shown)) == [
        "[-1, 1]",
        "(-inf, 0]",
        "{2}",
        "ball(radius=1)",
        "[1, 3]",
        "ball(radius=3)",
    ]


def test_shapes_are_kept_and_checked():
    assert_allclose(Box([0, 1, 2], 3).project(np.zeros((2, 3))), [[0, 1, 2]] * 2)
    assert_allclose((Box(-1, 1) + Ball(0.5)).project([3, 0, 1]), [1.5, 0, 1])
    assert Ball(2, center=1).interval() == (-1, 3)
    with pytest.raises(ValueError, match="shape"):
        Simplex(3).project([1, 2])
    with pytest.raises(ValueError, match="one dimension"):
        Simplex(3).interval()


def test_normal_cones():
    assert [2, 2, 1] in Simplex().normal_cone([0.5, 0.5, 0])
    assert [2, 2, 3] not in Simplex().normal_cone([0.5, 0.5, 0])
    assert Ball().normal_cone([2, 0]).is_empty


@pytest.mark.parametrize(
    "make",
    [
        lambda: Box(1, 0),
        lambda: Ball(-1),
        lambda: AffineSet([[1, 1], [1, 1]], [0, 1]),
        lambda: ConvexHull([]),
    ],
)
def test_empty_sets_are_refused(make):
    with pytest.raises(ValueError, match=r"empty|at least"):
        make()


@pytest.mark.parametrize("isotropic", [True, False])
@pytest.mark.parametrize("unit", [1.0, 1e-6])
def test_the_steepest_descent_of_a_large_total_variation(isotropic, unit):
    image = np.kron(np.random.default_rng(0).normal(size=(2, 2)), np.ones((20, 20)))
    x = sg.Variable(image.shape)
    f = unit * (
        sg.total_variation(x, isotropic=isotropic) + sg.indicator(sg.sets.Box(image.min()), x)
    )
    slopes = f.subdifferential(image)
    least = slopes.least_norm()
    assert least in slopes
    assert slopes.support(-least + 1e-9 * unit) == pytest.approx(-np.sum(least**2), rel=1e-5)
