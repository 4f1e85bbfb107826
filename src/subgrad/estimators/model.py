"""The one model behind every estimator: a loss of Xw + b plus a penalty on w."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from subgrad import linear
from subgrad.arrays import Array
from subgrad.estimators import validation
from subgrad.estimators.dispatch import is_dask, lazy_on_dask
from subgrad.estimators.options import Options, build_penalty
from subgrad.linear import Data, Loss, Path, Problem, Rows
from subgrad.result import Result
from subgrad.threads import each

# Beyond this many entries one fit can use every core, and memory is dearer.
_SIDE_BY_SIDE = 20_000_000
# Below this many, a fit is mostly Python, which threads would only take turns at.
_WORTH_THREADS = 50_000


def fits_side_by_side(data: Data) -> bool:
    """Whether several fits to this data should each have a thread."""
    return data.in_memory and data.entries <= _SIDE_BY_SIDE


class LinearModel(Options, BaseEstimator, ABC):
    """Fitting, for any loss. See `Options` for the penalty.

    Attributes:
        coef_, intercept_: w and b.
        dual_gap_: The proved most by which the objective exceeds its minimum.
        n_iter_: The steps taken.
        result_: A `Result` in the units of the estimator's objective. Its `x` is `coef_`, and its
            `dual` has each row's weighted dual variable. On Dask there is no `dual`, and `info`
            has the `passes` over the data and the `bytes_moved`.
    """

    l1_ratio: float
    # The parameter that a path varies, and whether y is centred with X.
    _parameter: ClassVar[str]
    _centres_y: ClassVar[bool] = False
    # Whether the loss is known to be squared before any data is seen.
    _is_least_squares: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the objective until its gap is proved to be within `tol`."""
        values, before = self._check_values([getattr(self, self._parameter)]), self.__dict__.copy()
        try:
            problems = self._problems(self._data(X, y, sample_weight))
            start = self._previous_fit(problems) if self.warm_start else None
            return self._adopt(problems, self._solve(problems, values, start))
        except BaseException:
            self.__dict__ = before  # not the new classes and names with the old coefficients
            raise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _check_values(self, values: Any) -> Array:
        """Values of the path's parameter, as an array."""

    @abstractmethod
    def _strengths(self, values: Array, data: Data) -> tuple[Array, Array]:
        """The engine's strength for each value, and the factor from its objective to ours."""

    @abstractmethod
    def _values(self, strengths: Array, data: Data) -> Array:
        """The inverse of `_strengths`."""

    @abstractmethod
    def _learn_target(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """y as the loss reads it, and the rows' weights in the objective."""

    @abstractmethod
    def _loss(self, data: Data) -> Loss:
        """The loss, which may be tuned to the data."""

    @abstractmethod
    def _shaped(self, coefs: Array, intercepts: Array) -> tuple[Array, Any]:
        """Arrays of the shapes (..., outputs, columns) and (..., outputs), as users see them."""

    def _data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if is_dask(X):
            from subgrad.estimators.dask_input import partitioned_data

            return partitioned_data(self, X, y, sample_weight)
        X = validation.check_matrix(self, X, fitting=True)
        y = validation.check_target(self, y, X.shape[0])
        y, weights = self._learn_target(y, validation.check_sample_weight(sample_weight, len(y)))
        intercept = validation.check_flag(self.fit_intercept, "fit_intercept")
        data = Rows(X, y, weights, intercept=intercept, centre_y=self._centres_y)
        validation.check_finite_columns(X, data)
        return data

    def _problems(self, data: Data) -> list[Problem]:
        """One problem, or several whose outputs stand side by side and whose objectives add."""
        return [self._problem(data, self._loss(data))]

    def _problem(self, data: Data, loss: Loss) -> Problem:
        return Problem(data, loss, build_penalty(self, self.l1_ratio, data, loss.outputs))

    def _solve(
        self, problems: list[Problem], values: Array, start: tuple[Array, Array] | None = None
    ) -> Path:
        """The path in this estimator's units, from a `start` with a row for each output."""
        tol = validation.check_number(self.tol, "tol", 0)
        max_steps = self.max_iter
        if max_steps is not None:
            validation.check_count(max_steps, "max_iter")
        strengths, factors = self._strengths(values, problems[0].data)
        paths: dict[int, Path] = {}
        data = problems[0].data
        at_once = len(problems) > 1 and data.entries >= _WORTH_THREADS and fits_side_by_side(data)

        def solve(index: int) -> None:
            problem = problems[index]
            if at_once and isinstance(problem.data, Rows):
                problem = replace(problem, data=problem.data.for_own_thread())
            own = slice(index * problem.loss.outputs, (index + 1) * problem.loss.outputs)
            point = start and linear.warm_start(problem, start[0][own], start[1][own])
            paths[index] = linear.solve_path(problem, strengths, point, tol, max_steps)

        each(solve, len(problems), at_once)
        path = Path.side_by_side([paths[index] for index in range(len(problems))])
        duals = None if path.duals is None else factors[0] * path.duals
        path = replace(
            path, objectives=factors * path.objectives, gaps=factors * path.gaps, duals=duals
        )
        self._warn_unless_optimal(path, values)
        return path

    def _warn_unless_optimal(self, path: Path, values: Array) -> None:
        missed = [i for i, status in enumerate(path.statuses) if status != "optimal"]
        if missed:
            i, others = missed[0], f" and {len(missed) - 1} more" if len(missed) > 1 else ""
            gap = path.gaps[i] / path.objectives[i] if path.gaps[i] else 0.0
            warnings.warn(
                f"{type(self).__name__} at {self._parameter}={values[i]:g}{others} ended with a"
                f" relative gap of {gap:.2g} (tol={self.tol:g}). "
                + linear.MESSAGES[path.statuses[i]],
                ConvergenceWarning,
                stacklevel=4,
            )

    def _adopt(self, problems: list[Problem], path: Path, index: int = 0) -> Self:
        """Become the fit at one place on a path."""
        self.coef_, self.intercept_ = self._shaped(path.coefs[index], path.intercepts[index])
        self.n_iter_ = int(path.steps[index])
        objective, status, duals = float(path.objectives[index]), path.statuses[index], path.duals
        self.result_ = Result(
            x=self.coef_,
            fun=objective,
            lower_bound=objective - float(path.gaps[index]),
            dual=None if duals is None else duals[0] if len(duals) == 1 else duals.T,
            status=status,
            message=linear.MESSAGES[status],
            method=path.method,
            nit=self.n_iter_,
            info=problems[0].data.costs(),
        )
        self.dual_gap_ = self.result_.gap
        return self

    def _settled(self, value: float) -> dict[str, Any]:
        """The parameters with which `fit` would repeat the fit adopted from a path at `value`."""
        return {self._parameter: value}

    def _previous_fit(self, problems: list[Problem]) -> tuple[Array, Array] | None:
        shape = sum(problem.loss.outputs for problem in problems), problems[0].data.shape[1]
        coefs = np.atleast_2d(getattr(self, "coef_", ()))
        return (coefs, np.atleast_1d(self.intercept_)) if coefs.shape == shape else None

    @lazy_on_dask
    def _scores(self, X: Any) -> Array:
        """Xw + b, with a column for each output if there are several."""
        check_is_fitted(self, "coef_")
        X = validation.check_matrix(self, X, fitting=False)
        scores = linear.predict(X, np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_))
        if not np.isfinite(scores).all():
            validation.check_finite_matrix(X)
        return scores[0] if len(scores) == 1 else scores.T

    def _held_out_losses(self, loss: Loss, scores: Array, y: Array) -> Array:
        """What cross-validation averages by default, for each point and row."""
        return loss.evaluate(scores, y).losses * (2 if loss.is_quadratic else 1)
