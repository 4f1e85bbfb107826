"""Choosing `alpha` or `C` by cross-validating a whole path."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from subgrad.arrays import Array
from subgrad.estimators.dispatch import ScoredByR2
from subgrad.estimators.model import LinearModel
from subgrad.estimators.options import Options
from subgrad.estimators.path import RegularizationPath, fresh_model
from subgrad.estimators.regressors import ElasticNet
from subgrad.estimators.search import FoldData, Plan, Rule, Search
from subgrad.estimators.validation import check_count, check_number
from subgrad.threads import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CrossValidated(BaseEstimator, ABC):
    """See `PathCV`."""

    cv: Any
    scoring: Any
    rule: Rule

    @serial_blas
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        fold_data: FoldData | None = None,
    ) -> Self:
        """Score every value on every fold, then fit all rows at the best.

        `groups` labels the rows, for a splitter such as `GroupKFold`. If preprocessing learned
        from the rows, `fold_data(k)` can return X, y and the weights of all of them as split k's
        training rows alone would prepare them, or None where that changes nothing.
        """
        if self.rule not in ("min", "1se"):
            raise ValueError(f'rule must be "min" or "1se", not {self.rule!r}.')
        best, plan = None, Plan(*self._grid(), self.cv, groups, self.scoring, fold_data)
        for model in self._candidates():
            search = Search(model, (X, y, sample_weight), plan, best.splits if best else None)
            if best is None or search.means.max() > best.means.max():
                best = search
        assert best is not None
        return self._adopt(best)

    def predict(self, X: Any) -> Array:
        """The predictions of `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the mean held-out score, with its standard error, against the parameter."""
        from subgrad import plot  # loads Matplotlib

        return plot.cv_curve(self, ax)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    @abstractmethod
    def _candidates(self) -> list[LinearModel]:
        """Unfitted estimators, each of which gets a path."""

    @abstractmethod
    def _grid(self) -> tuple[Any, int, float | None]:
        """The `values`, `n_values` and `ratio` of `regularization_path`."""

    def _adopt(self, search: Search) -> Self:
        model, problems, values = search.model, search.problems, search.values
        self.values_, self.scores_ = values, search.scores
        self.mean_scores_, self.score_errors_ = search.means, search.errors
        self.best_index_ = index = search.choose(self.rule)
        self.best_value_, self.best_score_ = float(values[index]), float(search.means[index])
        path = search.path
        self.path_ = RegularizationPath.of(model, values, path)
        # Solving again from the path's point costs one step, and brings the dual point.
        final = model._solve(problems, values[[index]], (path.coefs[index], path.intercepts[index]))
        model._adopt(problems, replace(final, steps=final.steps + path.steps[index]))
        self.best_estimator_: Any = model.set_params(**model._settled(self.best_value_))
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: v for name, v in vars(model).items() if name.endswith("_")})
        return self


def _estimator_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


@dataclass(eq=False, repr=False)
class PathCV(MetaEstimatorMixin, CrossValidated):
    """Chooses an estimator's `alpha` or `C` by cross-validation, and fits all rows with it.

    Standardising, and whatever else the estimator learns, happens inside each training fold.

    Args:
        estimator: Any of subgrad's estimators.
        cv: A number of folds, or any scikit-learn splitter or list of splits.
        rule: "min" takes the best mean score. "1se" takes the strongest penalty whose mean score
            is within one standard error of that.
        values, n_values, ratio: The values to try, as in `regularization_path`.
        scoring: Any scikit-learn scorer. The default is minus the estimator's own mean loss
            (the squared error for least squares).

    Attributes:
        best_estimator_: The fit to all rows, whose fitted attributes this object shares.
        best_value_, best_index_, best_score_: The choice.
        values_, scores_: The values tried and their scores, by fold. Greater is better.
        mean_scores_, score_errors_: The scores' means and standard errors over the folds.
        path_: The `RegularizationPath` on all rows.

    >>> from subgrad import Lasso
    >>> X = np.random.default_rng(0).normal(size=(60, 5))
    >>> model = PathCV(Lasso(), rule="1se").fit(X, 3 * X[:, 1] + np.sin(np.arange(60)))
    >>> np.flatnonzero(model.coef_)
    array([1])
    """

    estimator: Any
    cv: Any = 5
    rule: Rule = "min"
    _: KW_ONLY
    values: Any = None
    n_values: int = 100
    ratio: float | None = None
    scoring: Any = None

    @_estimator_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        """The scores of `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.decision_function(X)

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """The probabilities of `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    @_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`."""
        check_is_fitted(self)
        return self.best_estimator_.predict_log_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The estimator's own score: R² or accuracy."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def _candidates(self) -> list[LinearModel]:
        return [fresh_model(self.estimator)]

    def _grid(self) -> tuple[Any, int, float | None]:
        return self.values, self.n_values, self.ratio


@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(ScoredByR2, Options, CrossValidated):
    """`PathCV(Lasso(...))` under scikit-learn's names. `Options` lists the other parameters.

    `alphas` is the values to try, or how many, down to `eps` of the largest. Once fitted it has
    `alpha_`, `alphas_` and `mse_path_` (values by folds), beside the attributes of `PathCV`.

    >>> X = np.random.default_rng(0).normal(size=(60, 5))
    >>> LassoCV().fit(X, 3 * X[:, 1]).coef_.round(1)
    array([0., 3., 0., 0., 0.])
    """

    alphas: Any = 100
    eps: float = 1e-3
    cv: Any = 5
    rule: Rule = "min"
    scoring: Any = None
    l1_ratio: Any = 1.0

    def _candidates(self) -> list[LinearModel]:
        options = {field.name: getattr(self, field.name) for field in fields(Options)}
        if np.size(self.l1_ratio) == 0:
            raise ValueError("l1_ratio must be a number or a list of at least one.")
        return [ElasticNet(l1_ratio=r, **options) for r in np.ravel(self.l1_ratio).tolist()]

    def _grid(self) -> tuple[Any, int, float | None]:
        check_number(self.eps, "eps", 0, 1, "(]")
        if self.alphas is None or isinstance(self.alphas, Integral):
            return (
                None,
                check_count(100 if self.alphas is None else self.alphas, "alphas"),
                self.eps,
            )
        return (
            [check_number(a, "Each of alphas", 0) for a in np.ravel(self.alphas).tolist()],
            100,
            self.eps,
        )

    def _adopt(self, search: Search) -> Self:
        super()._adopt(search)
        self.alpha_, self.alphas_ = self.best_value_, self.values_
        self.l1_ratio_ = search.model.l1_ratio
        self.__dict__.pop("mse_path_", None)
        if self.scoring is None:
            self.mse_path_ = -self.scores_.T
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(LassoCV):
    """`LassoCV` with a ridge in the mix. Given a list for `l1_ratio`, it chooses `l1_ratio_` too.

    >>> X = np.random.default_rng(0).normal(size=(60, 5))
    >>> ElasticNetCV(l1_ratio=[0.1, 0.9]).fit(X, 3 * X[:, 1]).l1_ratio_
    0.9
    """

    l1_ratio: Any = 0.5
