import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import subgrad as sg

random = np.random.default_rng(0)


def test_large_problems_are_diagnosed_by_products_alone():
    scales, x = random.uniform(1, 10, 50_000), sg.Variable(50_000)
    scales[:2] = 0.5, 12
    found = sg.diagnose(sg.sum_squares(aslinearoperator(sparse.diags_array(scales)) @ x) / 2)
    assert (found.mu, found.L) == pytest.approx((0.25, 144), rel=1e-6)
    assert found.standardized_condition_number is None


def test_standardising_is_predicted():
    X = random.normal(size=(200, 4)) * [1, 10, 100, 1] + [5, 0, 300, 1]
    x, standard = sg.Variable(5), (X - X.mean(0)) / X.std(0)
    found = sg.diagnose(sg.sum_squares(X @ x[:-1] + x[-1]) + sg.norm1(x))
    assert found.standardized_condition_number == pytest.approx(np.linalg.cond(standard) ** 2)
    assert "Standardising" in str(found)


def test_without_strong_convexity_no_count_is_promised():
    A, x = random.normal(size=(20, 3)), sg.Variable(3)
    found = sg.diagnose(sg.logistic(A @ x))
    assert (found.mu, found.L, found.steps()) == (
        0,
        pytest.approx(np.linalg.norm(A, 2) ** 2 / 4),
        np.inf,
    )
    assert sg.diagnose(sg.sum_squares(A[:, [0, 1, 1]] @ x)).condition_number == np.inf
    with pytest.raises(ValueError, match="smooth"):
        sg.diagnose(sg.norm1(x))
