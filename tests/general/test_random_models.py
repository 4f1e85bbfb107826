"""Seeded models against CVXPY. The benchmark of general models runs 200 of them."""

import pytest
from random_models import RandomModel


@pytest.mark.parametrize("seed", range(20))
def test_defaults_agree_with_cvxpy(seed):
    model = RandomModel(seed)
    result = model.solve()
    model.check(result, model.optimum())
    assert result.status == "optimal"


@pytest.mark.parametrize("method", ["interior_point", "admm", "primal_dual"])
@pytest.mark.parametrize("layout", ["dense", "sparse", "operator"])
@pytest.mark.parametrize("complex", [False, True])
def test_every_method_on_every_kind_of_map(method, layout, complex):
    model = RandomModel(100 + len(method) + len(layout), layout, complex, most_variables=10)
    model.check(model.solve(method=method), model.optimum())


@pytest.mark.parametrize("method", ["admm", "primal_dual"])
@pytest.mark.parametrize("seed", range(4))
def test_splitting_gets_there_without_a_finish(method, seed):
    model = RandomModel(seed)
    result = model.solve(method=method, finish=False)
    model.check(result, model.optimum())
    assert result.info["methods"] == [method]


@pytest.mark.parametrize("method", ["interior_point", "admm", "primal_dual"])
def test_early_stops_claim_no_more_than_is_true(method):
    bounds = 0
    for seed in range(30, 34):
        model = RandomModel(seed)
        optimum = model.optimum()
        for steps in (0, 1, 4, 25):
            result = model.solve(method=method, max_iter=steps)
            assert result.nit <= steps
            assert result.lower_bound <= optimum + 1e-7 * abs(optimum)
            bounds += result.lower_bound > optimum - abs(optimum) / 2
            if result.success:
                model.check(result, optimum)
    assert bounds >= 2
