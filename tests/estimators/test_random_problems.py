"""No bound above the optimum and no false "optimal", whatever is combined with whatever."""

import pytest
from random_problems import check, random_problem
from reference import Reference


@pytest.mark.parametrize("seed", range(80))
def test_certificates_hold(seed):
    check(random_problem(seed))


def test_the_reference_catches_a_false_bound():
    problem = random_problem(2)  # Logistic, so its optimum is not 0.
    fitted = problem.estimator.fit(*problem.data)
    with pytest.raises(AssertionError, match="false bound"):
        Reference(fitted, *problem.data).check(fitted, optimum=0.999 * fitted.result_.fun)
