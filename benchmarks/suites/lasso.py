"""Lasso, elastic net, group Lasso, Huber and logistic regression."""

from pathlib import Path

import numpy as np

from benchmarks.datasets import made_up, sparse, standardise, table
from benchmarks.lasso import contenders as c
from benchmarks.lasso.problem import Problem
from benchmarks.lasso.races import (
    FIT,
    GROUP,
    L1_LOGISTIC,
    MATRIX_FREE,
    NEWTON,
    PATH,
    TALL_PATH,
    race,
    single_precision,
)
from benchmarks.workloads import Suite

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


def ten_digits(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return standardise(X), y.astype(float)


GOLUB, WHEAT, COLON, RIBOFLAVIN = (
    table(f"wide_{name}") for name in ("golub", "wheat", "colon", "riboflavin")
)
NEWS, POLARITY, A9A = sparse("news20"), sparse("polarity"), sparse("a9a", text=False)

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
