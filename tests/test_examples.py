import runpy
from pathlib import Path

import pytest
from scipy.optimize import linprog

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_set_covering_reaches_the_linear_programme():
    ran = runpy.run_path(EXAMPLES / "set_covering.py")
    found, costs, covers = ran["found"], ran["costs"], ran["covers"]
    optimum = linprog(costs, -covers, [-1] * ran["rows"], bounds=(0, 1)).fun
    assert (found.bound, costs @ found.x) == pytest.approx((optimum, optimum), rel=1e-5)
    assert (covers @ found.x).min() > 1 - 1e-4
    assert (covers @ ran["cover"]).min() >= 1


def test_held_karp_is_met_by_an_average_of_trees_with_the_degrees_of_a_tour():
    ran = runpy.run_path(EXAMPLES / "held_karp.py")
    found = ran["found"]
    assert found.x.sum(axis=0) == pytest.approx(2, abs=1e-4)
    assert (found.x * ran["distances"]).sum() / 2 == pytest.approx(found.bound, rel=1e-5)


def test_pytorch_oracle():
    pytest.importorskip("torch")
    assert runpy.run_path(EXAMPLES / "pytorch_oracle.py")["result"].status == "optimal"
