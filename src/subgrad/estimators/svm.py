"""Linear support vector machines. The intercept is not penalised."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from subgrad import linear
from subgrad.arrays import Array
from subgrad.estimators.classifiers import Classifier, ScaledByC
from subgrad.estimators.regressors import Regressor
from subgrad.estimators.validation import check_number
from subgrad.linear import Data, Loss, Path, Problem


class SupportVectorMachine(ScaledByC):
    """A model that only the rows with a non-zero dual variable have a say in.

    Attributes:
        support_: The numbers of those rows. They can be most of X, so the model keeps no copy.
        dual_coef_: Their duals, with a row for each row of `coef_`. Under the default penalty,
            `coef_` is `dual_coef_ @ X[support_]`.
    """

    loss: str

    def _is_squared(self, plain: str) -> bool:
        if not isinstance(self.loss, str) or self.loss not in (plain, f"squared_{plain}"):
            raise ValueError(f'loss must be "{plain}" or "squared_{plain}", not {self.loss!r}.')
        return self.loss != plain

    def _adopt(self, problems: list[Problem], path: Path, index: int = 0) -> Self:
        for name in "support_", "dual_coef_":
            self.__dict__.pop(name, None)
        if path.duals is not None:
            self.support_ = np.flatnonzero(path.duals.any(axis=0))
            self.dual_coef_ = path.duals[:, self.support_]
        return super()._adopt(problems, path, index)


@dataclass(eq=False, repr=False)
class LinearSVC(SupportVectorMachine, Classifier):
    """Minimises C Σ s max(0, 1 - yz) + ‖w‖² / 2, or with `loss="squared_hinge"` its squares.

    With more than two classes, each is fitted against the rest and `coef_` has a row for each.
    The support vectors are `X[support_]`, and `dual_coef_` has their duals. `l1_ratio` mixes in a
    penalty that selects columns, and `Options` lists the other parameters.

    >>> model = LinearSVC(C=10).fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.coef_.round(9), model.intercept_.round(9), model.support_
    (array([[1.]]), array([-2.]), array([1, 2]))
    """

    C: float = 1.0
    loss: str = "hinge"
    _: KW_ONLY
    l1_ratio: float = 0.0
    class_weight: Any = None

    def _loss(self, data: Data) -> Loss:
        return linear.hinge_loss(squared=self._is_squared("hinge"))

    def _problems(self, data: Data) -> list[Problem]:
        (problem,), count = super()._problems(data), len(self.classes_)
        if count == 2:
            return [problem]
        return [
            Problem(data.one_against_rest(k), problem.loss, problem.penalty) for k in range(count)
        ]

    def _held_out_losses(self, loss: Loss, scores: Array, y: Array) -> Array:
        predicted = np.where(scores[:, 0] > 0, 1, -1) if scores.shape[1] == 1 else scores.argmax(1)
        return (predicted != y).astype(np.float64)


@dataclass(eq=False, repr=False)
class LinearSVR(SupportVectorMachine, Regressor):
    """Minimises C Σ s max(0, |r| - epsilon) + ‖w‖² / 2, for the residuals r = y - Xw - b.

    `loss="squared_epsilon_insensitive"` squares each row's loss. The support vectors and the other
    parameters are as in `LinearSVC`.

    >>> LinearSVR(C=10, epsilon=1).fit([[0], [1], [2]], [0, 3, 6]).coef_.round(9)
    array([2.])
    """

    C: float = 1.0
    epsilon: float = 0.0
    _: KW_ONLY
    loss: str = "epsilon_insensitive"
    l1_ratio: float = 0.0

    def _loss(self, data: Data) -> Loss:
        epsilon = check_number(self.epsilon, "epsilon", 0, math.inf)
        return linear.tube_loss(epsilon, squared=self._is_squared("epsilon_insensitive"))
