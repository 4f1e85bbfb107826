"""Who enters which race, and with what settings."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.lasso import solvers
from benchmarks.lasso.problem import Problem
from benchmarks.r import in_r
from benchmarks.workloads import Contender, Measured, decades, ours

_THREADS = [{"threads": 1}, {"threads": 2}]
_LEAD_INS = [{"lead_in": 0}, {"lead_in": 8}]  # Path solvers may reach a lone alpha sooner by steps.
_GLMNET = """
    glmnet(X, y, family, alpha = l1_ratio, standardize = FALSE, weights = weights,
           lower.limits = if (positive) 0 else -Inf,
           lambda = c(alphas[1] * 1.5^rev(seq_len(lead_in)), alphas),
           control = list(thresh = tol, maxit = 1e7, fdev = 0, devmax = 1))"""
_GLMNET_ANSWER = """
    if (family == "multinomial") sapply(coef(fit), function(class) class[, lead_in + 1])
    else as.matrix(coef(fit))[, seq_along(fit$lambda) > lead_in, drop = FALSE]"""
_CV_GLMNET = f"""
    cv.glmnet(X, y, lambda = alphas, standardize = FALSE,
              foldid = sort(rep_len(1:{solvers.FOLDS}, length(y))),
              control = list(thresh = tol, maxit = 1e7, fdev = 0, devmax = 1))$glmnet.fit"""


def _r_variables(problem: Problem) -> dict:
    family = {"squared": "gaussian", "logistic": "binomial"}.get(problem.loss, problem.loss)
    data = {"X": problem.X, "y": problem.y, "alphas": problem.alphas}
    data |= {name: getattr(problem, name) for name in ("weights", "positive")}
    return data | {"l1_ratio": problem.l1_ratio, "family": family, "lead_in": 0}


def _glmnet(code: str) -> Contender:
    options = {"package": "glmnet", "variables": _r_variables, "answer": _GLMNET_ANSWER}
    return in_r("glmnet", code, decades(4, 15), **options)


def _witnessed(
    cross_validate: Callable, path: Callable, problem: Problem, tol: float, **tuning: Any
) -> Measured:
    """Time a cross-validation. Its folds stay hidden, so the path at the same `tol` is judged."""
    processor, clock = time.process_time(), time.perf_counter()
    cross_validate(problem, tol, **tuning)
    seconds, processor = time.perf_counter() - clock, time.process_time() - processor
    return Measured(path(problem, tol), seconds, processor)


def _cross_validating(contender: Contender, cross_validate: Callable) -> Contender:
    solve = partial(_witnessed, cross_validate, contender.solve)
    return replace(contender, solve=solve, tunings=[{}] if contender.ours else _THREADS)


_peer = partial(Contender, prepare=Problem.by_columns)

SUBGRAD = ours(solvers.subgrad)
GLMNET = _glmnet(_GLMNET)
ADELIE = _peer("adelie", solvers.adelie, decades(4, 15), python="ADELIE", tunings=_THREADS)
ADELIE_GRAM = _peer("adelie (Gram)", solvers.adelie_gram, decades(4, 15), python="ADELIE")
SKLEARN = _peer("scikit-learn", solvers.scikit_learn, decades(1, 10))
RIDGE = Contender(
    "scikit-learn",
    solvers.scikit_learn_ridge,
    decades(2, 8),
    settings=[{"solver": name} for name in ("cholesky", "sparse_cg", "lsqr")],
)
CELER = _peer("celer", solvers.celer, decades(1, 10))
SKGLM = _peer("skglm", solvers.skglm, decades(1, 10), startup=45.0)
LIBLINEAR = Contender(
    "LIBLINEAR",
    solvers.scikit_learn_logistic,
    decades(2, 8),
    settings=[{"solver": "liblinear", "intercept_scaling": scale} for scale in (10, 100, 1000)],
    package="scikit-learn",
)


def logistic_solvers(*names: str) -> Contender:
    """scikit-learn's `LogisticRegression` with the best of the named solvers."""
    settings = [{"solver": name} for name in names]
    return Contender(
        "scikit-learn", solvers.scikit_learn_logistic, decades(3, 9), settings=settings
    )


def with_lead_in(contender: Contender) -> Contender:
    return replace(contender, settings=_LEAD_INS)


def in_float32(contender: Contender) -> Contender:
    prepare = partial(Problem.by_columns, dtype="float32")
    return replace(contender, name=f"{contender.name} (float32)", prepare=prepare)


CROSS_VALIDATORS = [
    _cross_validating(SUBGRAD, solvers.subgrad_cv),
    _glmnet(_CV_GLMNET),
    _cross_validating(ADELIE, solvers.adelie_cv),
    _cross_validating(SKLEARN, solvers.scikit_learn_cv),
    _cross_validating(CELER, solvers.celer_cv),
]
