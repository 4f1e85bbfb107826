"""Sending Dask input its own way, without importing Dask for anyone else."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn.base import ClassifierMixin, RegressorMixin

F = TypeVar("F", bound=Callable[..., Any])


def is_dask(value: Any) -> bool:
    """Whether it is one of Dask's collections."""
    return type(value).__module__.startswith("dask.")


def snapshot(model: Any, *without: str) -> Any:
    """A copy to send to workers: a later fit does not change it, and it has no dual variables."""
    model = copy.copy(model)
    for name in ("result_", "support_", "dual_coef_", *without):
        vars(model).pop(name, None)
    return model


def lazy_on_dask(method: F) -> F:
    """Let a method that maps rows to rows take a Dask X, and return a Dask array."""

    @wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        from subgrad.distributed.lazy import map_rows

        return map_rows(getattr(snapshot(self), method.__name__), X)

    return cast(F, dispatch)


class ScoredByR2(RegressorMixin):
    """scikit-learn's regressor, whose `score` also takes Dask input."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: 1 less the weighted squared error over the weighted variance of y."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        from subgrad.estimators.dask_input import r_squared

        return r_squared(self, X, y, sample_weight)


class ScoredByAccuracy(ClassifierMixin):
    """scikit-learn's classifier, whose `score` also takes Dask input."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of the rows that are predicted rightly."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        from subgrad.estimators.dask_input import accuracy

        return accuracy(self, X, y, sample_weight)
