"""A smooth loss of Xw + b plus a penalty, and the function that judges every answer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

HUBER_DELTA = 1.35


@dataclass(frozen=True)
class Problem:
    """mean loss + alpha (l1_ratio Σ √size ‖w_g‖ + (1 - l1_ratio) ‖w‖² / 2), for each of `alphas`.

    Groups are runs of `group_size` columns; below a `group_ratio` of 1, ‖w‖₁ takes the rest of
    their weight. Any `weights` have a mean of 1. `centred` tells peers that they need not centre X.
    """

    X: Any
    y: np.ndarray
    loss: str = "squared"
    l1_ratio: float = 1.0
    group_size: int = 1
    group_ratio: float = 1.0
    positive: bool = False
    weights: np.ndarray | None = None
    centred: bool = False
    alphas: Any = None

    @property
    def Cs(self) -> np.ndarray:
        return 1 / (len(self.y) * self.alphas)

    def alpha_max(self) -> float:
        """The least alpha at which w = 0 is optimal, without weights or bounds."""
        if self.loss == "multinomial":
            target = self.y[:, None] == np.unique(self.y)
        elif self.loss == "huber":
            target = np.clip(self.y - np.median(self.y), -HUBER_DELTA, HUBER_DELTA)
        else:
            target = self.y > 0 if self.loss == "logistic" else self.y
        slopes = (self.X.T @ (target - target.mean(axis=0))).reshape(-1, self.group_size)
        return np.sqrt(np.mean(slopes**2, axis=1).max()) / len(self.y) / (self.l1_ratio or 1)

    def by_columns(self, dtype: type = np.float64) -> "Problem":
        """The same problem with X in Fortran order or CSC."""
        X = self.X.tocsc() if sp.issparse(self.X) else np.asfortranarray(self.X)
        return replace(self, X=X.astype(dtype, copy=False), y=self.y.astype(dtype))


def objective(problem: Problem, answer: Any) -> np.ndarray:
    """One value for each alpha.

    An answer is (coefficients, intercepts) with a row for each alpha, or for each class of a
    multinomial fit; or it is glmnet's matrix, which has the intercepts on top of its columns.
    """
    X, y, l1_ratio = problem.X, problem.y, problem.l1_ratio
    W, b = answer if isinstance(answer, tuple) else (answer[1:].T, answer[0])
    W = np.array(W.toarray() if sp.issparse(W) else W, dtype=float, ndmin=2)
    used = W.any(axis=0)
    z = (X[:, used] @ W[:, used].T + np.ravel(b)).T
    norms = np.linalg.norm(W.reshape(len(W), -1, problem.group_size), axis=2).sum(axis=1)
    kinks = problem.group_ratio * problem.group_size**0.5 * norms
    kinks += (1 - problem.group_ratio) * np.abs(W).sum(axis=1)
    penalty = l1_ratio * kinks + (1 - l1_ratio) * (W**2).sum(axis=1) / 2
    match problem.loss:
        case "multinomial":
            losses = logsumexp(z, axis=0) - z[y.astype(int), np.arange(len(y))]
            return losses.mean() + problem.alphas * penalty.sum()
        case "logistic":
            losses = np.logaddexp(0, -y * z)
        case "huber":
            slope = np.clip(y - z, -HUBER_DELTA, HUBER_DELTA)
            losses = slope * (y - z) - slope**2 / 2
        case _:
            losses = (y - z) ** 2 / 2
    if len(W) != len(problem.alphas) or (
        problem.positive and W.min() < 0
    ):  # It gave up or cheated.
        return np.full(len(problem.alphas), np.inf)
    return np.average(losses, axis=1, weights=problem.weights) + problem.alphas * penalty
