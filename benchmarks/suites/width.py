"""The Lasso family's options and awkward inputs, from tiny to ten times the usual size."""

from dataclasses import replace
from functools import partial

from benchmarks.datasets import made_up, one_hot, sparse, table
from benchmarks.lasso import contenders as c
from benchmarks.lasso.problem import Problem
from benchmarks.lasso.races import (
    FIT,
    L1_LOGISTIC,
    LONE,
    MATRIX_FREE,
    NEWTON,
    PATH,
    race,
    single_precision,
)
from benchmarks.workloads import Suite

NOTES = """
Data, peers and settings are as for the Lasso family. Weights are log-normal. A data frame goes to
subgrad and scikit-learn as it is. One-hot columns code categories of 3000, 200 and 12 levels.
"""


def as_frame(problem: Problem) -> Problem:
    import pandas as pd

    return replace(problem, X=pd.DataFrame(problem.X).add_prefix("x"))


ON_FRAME = [replace(contender, prepare=as_frame) for contender in (c.SUBGRAD, c.SKLEARN)]
RIDGE = [c.SUBGRAD, c.RIDGE]
binary = partial(made_up, target="binary")
l1_logistic = partial(race, loss="logistic")
l2_logistic = partial(race, loss="logistic", C=1, l1_ratio=0)
l2_multinomial = partial(l2_logistic, loss="multinomial")

# fmt: off
SUITE = Suite("Lasso family: options and awkward inputs", NOTES, [
    race("Lasso at αmax/20, 300 × 40", made_up(300, 40), FIT, at=20),
    race("Lasso at αmax/20, 500 × 30 data frame", made_up(500, 30), ON_FRAME, at=20),
    race("Lasso at αmax/20, 200,000 × 60 data frame", made_up(200_000, 60), ON_FRAME, at=20),
    race("Lasso path to αmax/1000, 200 × 15", made_up(200, 15), PATH[:4], path_to=1000),
    race("Weighted Lasso at αmax/30, 3000 × 1500", made_up(3000, 1500), [*LONE, c.SKLEARN], at=30,
         weighted=True),
    race("Weighted Lasso path to αmax/300, 30,000 × 150", made_up(30_000, 150), PATH[:3],
         path_to=300, weighted=True),
    race("Positive Lasso at αmax/40, 800 × 6000", made_up(800, 6000),
         [c.SUBGRAD, LONE[2], *FIT[3:]], at=40, positive=True),
    race("Lasso at αmax/10,000, 300 × 900", made_up(300, 900), FIT, at=10_000),
    race("Lasso at αmax/100,000, 20,000 × 300", made_up(20_000, 300), FIT, at=100_000),
    race("Lasso at αmax/300, polarity", sparse("polarity"), FIT, at=300),
    race("Lasso path to αmax/100, 400 × 4000, correlation 0.99",
         made_up(400, 4000, correlation=0.99), PATH[:3], path_to=100),
    race("Lasso path to αmax/1000, 100,000 one-hot rows", one_hot(100_000, (3000, 200, 12)),
         PATH[:3], path_to=1000),
    race("Elastic net at αmax/100, l1_ratio 0.1, 600 × 5000", made_up(600, 5000), FIT, at=100,
         l1_ratio=0.1),
    race("Ridge at αmax/10, 5000 × 1000", made_up(5000, 1000), RIDGE, at=10, l1_ratio=0),
    race("Ridge at αmax/10, 300 × 10,000", made_up(300, 10_000), RIDGE, at=10, l1_ratio=0),
    race("Sparse-group path to αmax/20, 300 × 2400, groups of 8", made_up(300, 2400, block=8),
         [c.SUBGRAD, c.SKGLM], path_to=20, group_size=8, group_ratio=0.5),
    race("Group Lasso at αmax/30, 5000 × 600, groups of 6", made_up(5000, 600, block=6),
         [c.SUBGRAD, LONE[1], c.SKGLM], at=30, group_size=6),
    race("L1 Huber at αmax/100, 100,000 × 40", made_up(100_000, 40, target="heavy"),
         [c.SUBGRAD, c.SKGLM], at=100, loss="huber"),
    l2_logistic("L2 logistic at C=1, 200 × 10", binary(200, 10), [c.SUBGRAD, NEWTON, c.LIBLINEAR]),
    l2_logistic("L2 logistic at C=1, 5000 × 300", binary(5000, 300), [c.SUBGRAD, NEWTON]),
    l2_logistic("L2 logistic at C=1, 5000 × 300, correlation 0.99",
                binary(5000, 300, correlation=0.99), [c.SUBGRAD, NEWTON]),
    l2_logistic("L2 logistic at C=1, 1,000,000 × 30, float32", binary(1_000_000, 30),
                [c.SUBGRAD, NEWTON], layout=single_precision),
    l1_logistic("L1 logistic at αmax/20, 200 × 30", binary(200, 30), L1_LOGISTIC, at=20),
    l1_logistic("L1 logistic path to αmax/100, 1000 × 100", binary(1000, 100), PATH[:3],
                path_to=100),
    l1_logistic("L1 logistic path to αmax/100, adult", table("tall_adult"), PATH[:3], path_to=100),
    l1_logistic("L1 logistic path to αmax/30, polarity", sparse("polarity"), PATH[:3], path_to=30),
    l2_multinomial("L2 multinomial at C=1, 150 × 4, 3 classes", made_up(150, 4, target=3),
                   [c.SUBGRAD, NEWTON]),
    l2_multinomial("L2 multinomial at C=1, 20,000 × 100, 10 classes",
                   made_up(20_000, 100, target=10), [c.SUBGRAD, MATRIX_FREE]),
    l2_multinomial("L2 multinomial at C=1, news20, 20 classes", sparse("news20", target="label"),
                   [c.SUBGRAD, MATRIX_FREE]),
    race("L1 multinomial at αmax/20, 300 × 2000, 4 classes", made_up(300, 2000, target=4),
         [c.SUBGRAD, c.with_lead_in(c.GLMNET)], at=20, loss="multinomial"),
])
# fmt: on
