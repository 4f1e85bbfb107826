"""Lasso, elastic net, group Lasso, Huber and logistic regression."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.datasets import Source, made_up, sparse, standardise, table
from benchmarks.lasso import contenders as c
from benchmarks.lasso.problem import Problem, objective
from benchmarks.workloads import Contender, Race, Suite

NOTES = """
αmax is the weakest penalty that keeps every coefficient at zero. A path has 100 values, evenly
spaced on a log scale from there, and every fit has an unpenalised intercept. Dense data is
standardised unless it is called raw. A shape stands for made-up data whose neighbouring columns
are correlated at 0.6, or as given. Text is log-count TF-IDF with unit rows. subgrad gets X by rows
(C order or CSR) unless the workload says otherwise; each peer gets the layout that it prefers.

Peers use their path functions, with no standardising and no early exit. glmnet and adelie reach a
lone α directly or by a short path, adelie with one thread or two; LIBLINEAR tries an
`intercept_scaling` of 10, 100 and 1000. Cross-validation has 5 folds and runs at the tolerance at
which the contender's path on all rows is accurate enough. In the L1 logistic race on news20,
adelie's reweighting does not settle at this α, though it does at 1.5 α.

| Data | Shape | Credit |
|---|---|---|
| golub | 72 × 7129 | Golub et al. (1999) |
| colon | 62 × 2000 | Alon et al. (1999) |
| riboflavin | 71 × 4088 | Bühlmann, Kalisch and Meier (2014) |
| wheat | 599 × 1279 | CIMMYT, through the R package BGLR |
| news20 | 18,846 × 58,406, sparse | Ken Lang's 20 Newsgroups |
| polarity | 8530 × 23,959, sparse | Pang and Lee (2005) |
| adult, a9a | 30,162 × 81; 32,561 × 123, sparse | Becker and Kohavi, UCI; Platt, in LIBSVM |
| diamonds | 53,940 × 23 | Wickham, the R package ggplot2 |
"""


def race(
    name: str,
    source: Source,
    entrants: Sequence[Contender],
    *,
    path_to: float | None = None,
    at: float | None = None,
    C: float | None = None,
    layout: Any = lambda problem: problem,
    **model: Any,
) -> Race:
    """A path down to αmax / `path_to`, or one fit at αmax / `at` or at `C`."""

    def load(folder: Path) -> Problem:
        X, y = source(folder)
        centred = not sp.issparse(X) and np.allclose(X.mean(axis=0), 0)
        problem = Problem(X, y, centred=centred, **model)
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


def ten_digits(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return standardise(X), y.astype(float)


GOLUB, WHEAT, COLON, RIBOFLAVIN = (
    table(f"wide_{name}") for name in ("golub", "wheat", "colon", "riboflavin")
)
NEWS, POLARITY, A9A = sparse("news20"), sparse("polarity"), sparse("a9a", text=False)

LONE = [c.SUBGRAD, c.with_lead_in(c.ADELIE), c.with_lead_in(c.GLMNET)]
PATH = [c.SUBGRAD, c.GLMNET, c.ADELIE, c.SKLEARN, c.CELER, c.SKGLM]
TALL_PATH = [c.SUBGRAD, c.SKLEARN, c.ADELIE_GRAM, c.GLMNET]
FIT = [*LONE, c.SKGLM, c.CELER, c.SKLEARN]
GROUP = [c.SUBGRAD, c.ADELIE, c.CELER, c.SKGLM]
L1_LOGISTIC = [*LONE, c.LIBLINEAR, c.SKGLM]
NEWTON = c.logistic_solvers("newton-cholesky", "lbfgs", "newton-cg")
MATRIX_FREE = c.logistic_solvers("newton-cg", "lbfgs")

# fmt: off
SUITE = Suite("Lasso family", NOTES, [
    race("Lasso path to αmax/100, golub", GOLUB, PATH, path_to=100),
    race("Lasso path to αmax/20, wheat", WHEAT, PATH, path_to=20),
    race("Lasso path to αmax/100, 500 × 20,000", made_up(500, 20_000), PATH, path_to=100),
    race("Lasso path to αmax/100, riboflavin", RIBOFLAVIN, PATH, path_to=100),
    race("Lasso path to αmax/100, colon", COLON, PATH, path_to=100),
    race("LassoCV to αmax/100, golub", GOLUB, c.CROSS_VALIDATORS, path_to=100),
    race("LassoCV to αmax/20, wheat", WHEAT, c.CROSS_VALIDATORS, path_to=20),
    race("LassoCV to αmax/100, riboflavin", RIBOFLAVIN, c.CROSS_VALIDATORS, path_to=100),
    race("Lasso path to αmax/1000, 50,000 × 400, correlation 0.9",
         made_up(50_000, 400, correlation=0.9), TALL_PATH, path_to=1000),
    race("Lasso path to αmax/1000, diamonds", table("tall_diamonds"), TALL_PATH, path_to=1000),
    race("Lasso path to αmax/20, polarity", POLARITY, [*PATH[:3], c.SKGLM], path_to=20),
    race("Lasso at αmax/10, 100 × 10", made_up(100, 10), FIT, at=10),
    race("Lasso at αmax/50, 1000 × 20,000", made_up(1000, 20_000), FIT, at=50),
    race("Lasso at αmax/20, 2000 × 4000, Fortran order", made_up(2000, 4000), FIT, at=20,
         layout=Problem.by_columns),
    race("Lasso at αmax/20, 2000 × 4000, float32", made_up(2000, 4000),
         [*FIT, *map(c.in_float32, [c.ADELIE, c.SKLEARN, c.CELER])], at=20,
         layout=single_precision),
    race("Lasso at αmax/100, news20", NEWS, FIT, at=100),
    race("Lasso at αmax/30, polarity, CSC", POLARITY, FIT, at=30, layout=Problem.by_columns),
    race("Elastic net path to αmax/100, l1_ratio 0.5, riboflavin", RIBOFLAVIN, PATH,
         path_to=100, l1_ratio=0.5),
    race("Group Lasso path to αmax/50, 500 × 10,000, groups of 5", made_up(500, 10_000, block=5),
         GROUP, path_to=50, group_size=5),
    race("Group Lasso path to αmax/20, colon, groups of 10", COLON, GROUP, path_to=20,
         group_size=10),
    race("L1 Huber at αmax/20, 1000 × 5000", made_up(1000, 5000, target="heavy"),
         [c.SUBGRAD, c.SKGLM], at=20, loss="huber"),
    race("L1 logistic at αmax/50, 2000 × 5000", made_up(2000, 5000, target="binary"),
         L1_LOGISTIC, at=50, loss="logistic"),
    race("L1 logistic at αmax/100, news20", NEWS, L1_LOGISTIC, at=100, loss="logistic"),
    race("L1 logistic at αmax/100, a9a", A9A, L1_LOGISTIC, at=100, loss="logistic"),
    race("L1 logistic path to αmax/100, golub", GOLUB, [*PATH[:3], c.SKGLM], path_to=100,
         loss="logistic"),
    race("L2 logistic at C=1, adult", table("tall_adult"),
         [c.SUBGRAD, NEWTON, c.LIBLINEAR, c.GLMNET], C=1, loss="logistic", l1_ratio=0),
    race("L2 logistic at C=10, news20", NEWS, [c.SUBGRAD, MATRIX_FREE, c.LIBLINEAR, c.GLMNET],
         C=10, loss="logistic", l1_ratio=0),
    race("L2 multinomial at C=1, scikit-learn's digits", ten_digits, [c.SUBGRAD, NEWTON, c.GLMNET],
         C=1, loss="multinomial", l1_ratio=0),
    race("L1 multinomial at αmax/50, scikit-learn's digits", ten_digits,
         [c.SUBGRAD, c.with_lead_in(c.GLMNET), c.logistic_solvers("saga")], at=50,
         loss="multinomial"),
])
# fmt: on
