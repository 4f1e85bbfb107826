"""How a race of the Lasso family is set up, and the usual fields of contenders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.datasets import Source, standardise
from benchmarks.lasso import contenders as c
from benchmarks.lasso.problem import Problem, objective
from benchmarks.workloads import Contender, Race

LONE = [c.SUBGRAD, c.with_lead_in(c.ADELIE), c.with_lead_in(c.GLMNET)]
PATH = [c.SUBGRAD, c.GLMNET, c.ADELIE, c.SKLEARN, c.CELER, c.SKGLM]
TALL_PATH = [c.SUBGRAD, c.SKLEARN, c.ADELIE_GRAM, c.GLMNET]
FIT = [*LONE, c.SKGLM, c.CELER, c.SKLEARN]
GROUP = [c.SUBGRAD, c.ADELIE, c.CELER, c.SKGLM]
L1_LOGISTIC = [*LONE, c.LIBLINEAR, c.SKGLM]
NEWTON = c.logistic_solvers("newton-cholesky", "lbfgs", "newton-cg")
MATRIX_FREE = c.logistic_solvers("newton-cg", "lbfgs")


def race(
    name: str,
    source: Source,
    entrants: Sequence[Contender],
    *,
    path_to: float | None = None,
    at: float | None = None,
    C: float | None = None,
    weighted: bool = False,
    layout: Any = lambda problem: problem,
    **model: Any,
) -> Race:
    """A path down to αmax / `path_to`, or one fit at αmax / `at` or at `C`."""

    def load(folder: Path) -> Problem:
        X, y = source(folder)
        centred = not sp.issparse(X) and np.allclose(X.mean(axis=0), 0)
        problem = Problem(X, y, centred=centred, **model)
        if weighted:
            weights = np.random.default_rng(0).lognormal(size=len(y))
            problem = replace(problem, weights=weights / weights.mean(), centred=False)
        if problem.loss == "squared" and problem.l1_ratio < 1:
            # Only then is glmnet's elastic net the same as everyone else's.
            problem = replace(problem, y=standardise(y))
        if C:
            alphas = np.array([1 / (C * len(y))])
        else:
            alphas = problem.alpha_max() / (
                np.geomspace(1, path_to, 100) if path_to else np.array([at])
            )
        return layout(replace(problem, alphas=alphas))

    return Race(name, load, objective, entrants)


def single_precision(problem: Problem) -> Problem:
    return replace(problem, X=problem.X.astype(np.float32))
