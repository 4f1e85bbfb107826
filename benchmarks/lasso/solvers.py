"""Each library's quickest public way to solve a `Problem`: (coefficients, intercepts).

A library is imported where it is used, since no one environment holds them all.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.lasso.problem import HUBER_DELTA, Problem

FOLDS = 5
_ENOUGH = 1_000_000  # Iterations: only the tolerance or the time limit may stop a peer.


def subgrad(problem: Problem, tol: float) -> tuple:
    import subgrad as sg

    alpha, options, values = problem.alphas[0], {"tol": tol}, problem.alphas
    options["positive"] = problem.positive
    if problem.loss in ("logistic", "multinomial"):
        values = problem.Cs
        model = sg.LogisticRegression(C=values[0], l1_ratio=problem.l1_ratio, **options)
    elif problem.loss == "huber":
        model = sg.HuberRegression(delta=HUBER_DELTA, alpha=alpha, **options)
    elif problem.group_size > 1:
        groups = np.arange(problem.X.shape[1]) // problem.group_size
        model = sg.GroupLasso(
            alpha=alpha, groups=groups, group_ratio=problem.group_ratio, **options
        )
    else:
        model = sg.ElasticNet(alpha=alpha, l1_ratio=problem.l1_ratio, **options)
    if len(values) == 1:
        return _fit(model, problem)
    path = sg.regularization_path(
        model, problem.X, problem.y, values, sample_weight=problem.weights
    )
    return path.coefs.reshape(len(values), -1), path.intercepts


def subgrad_cv(problem: Problem, tol: float) -> None:
    import subgrad as sg

    sg.LassoCV(alphas=problem.alphas, cv=FOLDS, tol=tol).fit(problem.X, problem.y)


def adelie(problem: Problem, tol: float, lead_in: int = 0, threads: int = 1) -> tuple:
    import adelie as ad

    X, y, alphas = problem.X, problem.y, problem.alphas
    logistic = problem.loss == "logistic"
    family, y = (ad.glm.binomial, (y > 0).astype(X.dtype)) if logistic else (ad.glm.gaussian, y)
    state = ad.grpnet(
        ad.matrix.sparse(X, n_threads=threads) if sp.issparse(X) else X,
        family(y, weights=problem.weights),
        groups=np.arange(0, X.shape[1], problem.group_size),
        alpha=problem.l1_ratio,
        lmda_path=np.r_[alphas[0] * 1.5 ** np.arange(lead_in, 0, -1), alphas].astype(X.dtype),
        **_adelie_options(tol, threads),
    )
    return state.betas[lead_in:], state.intercepts[lead_in:]


def adelie_gram(problem: Problem, tol: float) -> tuple:
    import adelie as ad

    def path(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        state = ad.gaussian_cov(
            (X.T @ X).T / len(y),
            X.T @ y / len(y),
            alpha=problem.l1_ratio,
            lmda_path=problem.alphas,
            tol=tol,
            rdev_tol=0,
            max_iters=_ENOUGH,
            early_exit=False,
            progress_bar=False,
        )
        return state.betas.toarray().T

    return _centred(path, problem)


def adelie_cv(problem: Problem, tol: float, threads: int = 1) -> None:
    import adelie as ad

    ratio, glm = problem.alphas[-1] / problem.alphas[0], ad.glm.gaussian(problem.y)
    options = _adelie_options(tol, threads)
    ad.cv_grpnet(problem.X, glm, min_ratio=ratio, n_folds=FOLDS, seed=0, **options)


def _adelie_options(tol: float, threads: int) -> dict:
    accuracy = {"tol": tol, "irls_tol": tol, "max_iters": _ENOUGH, "adev_tol": 1.0}
    return accuracy | {"n_threads": threads, "early_exit": False, "progress_bar": False}


def scikit_learn(problem: Problem, tol: float) -> tuple:
    from sklearn.linear_model import ElasticNet, enet_path

    gram = not sp.issparse(problem.X) and problem.X.shape[0] > 20 * problem.X.shape[1]
    options = {"l1_ratio": problem.l1_ratio, "tol": tol, "max_iter": _ENOUGH, "precompute": gram}
    options["positive"] = problem.positive
    if len(problem.alphas) == 1:
        return _fit(ElasticNet(problem.alphas[0], **options), problem)
    options |= {"alphas": problem.alphas, "copy_X": False}
    return _centred(lambda X, y: enet_path(X, y, **options)[1], problem)


def scikit_learn_ridge(problem: Problem, tol: float, solver: str) -> tuple:
    from sklearn.linear_model import Ridge

    return _fit(Ridge(problem.alphas[0] * len(problem.y), tol=tol, solver=solver), problem)


def scikit_learn_cv(problem: Problem, tol: float, threads: int = 1) -> None:
    from sklearn.linear_model import LassoCV

    _fit(
        LassoCV(alphas=problem.alphas, cv=FOLDS, tol=tol, max_iter=_ENOUGH, n_jobs=threads), problem
    )


def scikit_learn_logistic(problem: Problem, tol: float, **setting: Any) -> tuple:
    from sklearn.linear_model import LogisticRegression

    options = {"l1_ratio": problem.l1_ratio, "tol": tol, "max_iter": _ENOUGH, "random_state": 0}
    model = LogisticRegression(warm_start=True, **options, **setting)
    return _fit_each(model, "C", problem.Cs, problem)


def celer(problem: Problem, tol: float) -> tuple:
    import celer

    size, alphas = problem.group_size, problem.alphas * problem.group_size**0.5
    options = {"tol": tol, "max_iter": 1000, "prune": True, "l1_ratio": problem.l1_ratio}
    options["positive"] = problem.positive
    if len(alphas) == 1 and size == 1:
        return _fit(celer.ElasticNet(alphas[0], **options), problem)
    options |= {"pb": "grouplasso", "groups": size} if size > 1 else {"pb": "lasso"}
    return _centred(lambda X, y: celer.celer_path(X, y, alphas=alphas, **options)[1], problem)


def celer_cv(problem: Problem, tol: float, threads: int = 1) -> None:
    """The folds' paths alone: celer's own `LassoCV` does not run with scikit-learn 1.9."""
    from sklearn.model_selection import KFold

    def path(split: tuple) -> tuple:
        X, y = np.asfortranarray(problem.X[split[0]]), problem.y[split[0]]
        return celer(replace(problem, X=X, y=y, centred=False), tol)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(path, KFold(FOLDS).split(problem.y)))


def skglm(problem: Problem, tol: float) -> tuple:
    import skglm

    size, alphas = problem.group_size, problem.alphas * problem.group_size**0.5
    options = {"tol": tol, "max_iter": 1000}
    if problem.loss == "huber":
        parts = skglm.datafits.Huber(HUBER_DELTA), skglm.penalties.L1(alphas[0])
        solver = skglm.solvers.AndersonCD(**options)
        return _fit(skglm.GeneralizedLinearEstimator(*parts, solver), problem)
    if problem.group_ratio < 1:
        return _centred(lambda X, y: _skglm_sparse_groups(problem, X, y, options), problem)
    if problem.loss == "logistic":
        model = skglm.SparseLogisticRegression(l1_ratio=problem.l1_ratio, **options)
    elif size > 1:
        model = skglm.GroupLasso(size, **options)
    else:
        model = skglm.ElasticNet(l1_ratio=problem.l1_ratio, positive=problem.positive, **options)
        if len(alphas) > 1:
            coefs = model.path(problem.X, problem.y, alphas)[1]
            return coefs[:-1].T, coefs[-1]
    return _fit_each(model.set_params(warm_start=True), "alpha", alphas, problem)


def _skglm_sparse_groups(problem: Problem, X: Any, y: Any, options: dict) -> np.ndarray:
    from skglm import datafits, penalties, solvers, utils

    size, ratio, width = problem.group_size, problem.group_ratio, X.shape[1]
    members, starts = utils.data.grp_converter(size, width)
    weights = np.full(width // size, ratio * size**0.5), np.full(width, 1 - ratio)
    solver = solvers.GroupBCD(ws_strategy="fixpoint", **options)
    datafit, coefs = datafits.QuadraticGroup(starts, members), [np.zeros(width)]
    for alpha in problem.alphas:
        penalty = penalties.WeightedL1GroupL2(alpha, *weights, starts, members)
        coefs.append(solver.solve(X, y, datafit, penalty, coefs[-1].copy(), X @ coefs[-1])[0])
    return np.transpose(coefs[1:])


def _fit(model: Any, problem: Problem) -> tuple:
    weights = {} if problem.weights is None else {"sample_weight": problem.weights}
    model.fit(problem.X, problem.y, **weights)
    return model.coef_.copy(), np.copy(model.intercept_)


def _fit_each(model: Any, name: str, values: np.ndarray, problem: Problem) -> tuple:
    fits = [_fit(model.set_params(**{name: value}), problem) for value in values]
    return tuple(np.vstack(part) for part in zip(*fits, strict=True))


def _centred(path: Callable, problem: Problem) -> tuple:
    """Add the intercept to a path function that has none."""
    X, y = problem.X, problem.y
    means = np.zeros(X.shape[1]) if problem.centred else X.mean(axis=0)
    coefs = path(X if problem.centred else X - means, y - y.mean()).T
    return coefs, y.mean() - coefs @ means
