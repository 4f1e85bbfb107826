"""Build the estimator that the options describe, cross-validate it and fit it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.sparsefuncs import mean_variance_axis

import subgrad
from subgrad.arrays import Array
from subgrad.cli.condensing import CondensedFolds, pays_to_condense
from subgrad.cli.folds import make_folds
from subgrad.cli.models import ModelKind, Settings
from subgrad.cli.scoring import HeldOut, Score
from subgrad.result import Result
from subgrad.tables.dataset import Dataset
from subgrad.tables.model import TableModel
from subgrad.tables.names import Names, quoted

# Strengths to try. Least squares gets them almost free; for other losses each costs a fit, and the
# score barely moves between neighbours of the coarser grid.
_SQUARED_VALUES, _OTHER_VALUES = 100, 30
# NumPy copies what it takes the spread of, and a block of this size stays in cache.
_CELLS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Analysis:
    """All that `subgrad fit` found. `search` is the `PathCV`, if one was run."""

    data: Dataset
    settings: Settings
    kind: ModelKind
    estimator: Any
    search: Any | None
    held_out: HeldOut | None

    @property
    def result(self) -> Result:
        return self.estimator.result_

    @property
    def strength(self) -> float:
        """The fit's alpha or C."""
        return float(getattr(self.estimator, self.kind.strength))

    @property
    def folds(self) -> int:
        return len(self.held_out.folds.splits) if self.held_out else 0

    @property
    def scores(self) -> list[Score]:
        return self.held_out.scores if self.held_out else []

    @property
    def proof(self) -> dict[str, Any]:
        """The certificate as JSON, which has no infinity."""
        result = self.result
        figures = {"objective": result.fun, "lower_bound": result.lower_bound, "gap": result.gap}
        finite = {name: float(x) if np.isfinite(x) else None for name, x in figures.items()}
        return {**finite, "status": result.status}

    @cached_property
    def model(self) -> TableModel:
        return TableModel(
            name=self.kind.name,
            target=self.data.target.name,
            preprocessing=self.data.preprocessing,
            coef=np.atleast_2d(self.estimator.coef_) + 0.0,  # No -0.0.
            intercept=np.atleast_1d(self.estimator.intercept_) + 0.0,
            classes=self.data.target.classes,
            quantiles=getattr(self.estimator, "quantile", None),
            has_probabilities=self.kind.loss == "logistic",
            training={
                "rows": self.data.rows_used,
                self.kind.strength: self.strength,
                "standardize": self.settings.standardize,
                "decimal": self.data.decimal,
                **self.proof,
            },
        )

    @cached_property
    def spreads(self) -> Array:
        """Each feature's standard deviation."""
        if self.data.stream:
            return self.data.stream.spreads
        if sparse.issparse(X := self.data.X):
            return np.sqrt(mean_variance_axis(X, axis=0)[1])
        blocks = np.array_split(X, min(X.size // _CELLS_AT_ONCE + 1, X.shape[1]), axis=1)
        return np.concatenate([block.std(axis=0) for block in blocks])

    @cached_property
    def effects(self) -> Array:
        """The coefficients per standard deviation of their features, and so comparable."""
        return self.model.coef * self.spreads


def analyse(data: Dataset, settings: Settings, with_path: bool) -> Analysis:
    """Fit the model. `with_path` asks for the path and CV curve even if the strength is given."""
    kind = settings.model_for(data.target.classes is not None)
    if kind.classifies:
        _require_every_class(data)
    folds = make_folds(data, settings)
    estimator, search, fitted, fold_scores = _estimator(kind, settings, data), None, None, None
    given = getattr(estimator, kind.strength) if settings.strength_is_given else None
    condensed = (
        CondensedFolds(folds) if kind.loss == "squared" and pays_to_condense(folds) else None
    )

    def cross_validate(values: list[float] | None) -> Any:
        rows = condensed or folds
        return subgrad.PathCV(
            estimator,
            cv=rows.cv,
            rule="1se" if settings.one_se else "min",
            values=values,
            n_values=_SQUARED_VALUES if kind.loss == "squared" else _OTHER_VALUES,
        ).fit(*rows.whole, fold_data=rows.prepared_for)

    if given is None:
        search = cross_validate(None)
        estimator.set_params(**{kind.strength: search.best_value_})
        fold_scores = search.scores_[:, search.best_index_]
        # The best estimator also holds what it learned from all the rows, such as Huber's delta.
        fitted = None if condensed else search.best_estimator_
    elif folds.splits and with_path:
        search = cross_validate(None)
    elif condensed:
        fold_scores = cross_validate([given]).scores_[:, 0]
    if fitted is None:  # The model and its proof always come from the real rows.
        fitted = clone(estimator).fit(*folds.whole)
    fold_scores = None if data.stream else fold_scores  # The baseline is scored on the sample.
    held_out = HeldOut(estimator, folds, kind.loss, fold_scores) if folds.splits else None
    return Analysis(data, settings, kind, fitted, search, held_out)


def _require_every_class(data: Dataset) -> None:
    assert data.target.classes is not None
    count = len(data.target.classes)
    totals = data.stream.totals if data.stream else np.bincount(data.y, data.weights, count)
    if not totals.all():
        label = quoted(str(data.target.classes[totals.argmin()]))
        raise ValueError(f"Every row of the class {label} has an empty or zero weight.")


def _estimator(kind: ModelKind, settings: Settings, data: Dataset) -> Any:
    sources = data.preprocessing.sources
    names = Names(dict.fromkeys(sources), "feature column", "The model")
    parameters: dict[str, Any] = {
        kind.strength: _strength(kind, settings, data),
        "l1_ratio": settings.l1_ratio,
        "quantile": list(settings.quantiles or [0.5]) if kind.loss == "pinball" else None,
        "delta": settings.delta,
        "epsilon": settings.epsilon,
        "positive": settings.positive,
        "standardize": settings.standardize,
        "fit_intercept": settings.intercept,
        "tol": settings.tol,
        "max_iter": settings.max_iter,
    }
    if kind.grouped or settings.groups:
        parameters["groups"] = _groups(sources, [names.find_all([g]) for g in settings.groups])
    if settings.unpenalised:
        free = names.find_all(settings.unpenalised)
        parameters["penalty_weights"] = np.where(np.isin(sources, free), 0.0, 1.0)
    given = {name: value for name, value in parameters.items() if value is not None}
    return getattr(subgrad, kind.estimator)(**kind.parameters | given)


def _strength(kind: ModelKind, settings: Settings, data: Dataset) -> float | None:
    """The model's own parameter. The objectives agree when C = 1 / (alpha × total weight)."""
    own, other = (
        (settings.alpha, settings.C) if kind.strength == "alpha" else (settings.C, settings.alpha)
    )
    if other is None:
        return own
    if other == 0:
        raise ValueError(f"{kind.title} needs a penalty; for a weak one, give a large -C.")
    return 1 / (other * data.total_weight)


def _groups(sources: list[str], joined: list[list[str]]) -> Array:
    """One group for each column of the table, or for each set of columns that the user joined."""
    leaders: dict[str, str] = {}
    for members in joined:
        for name in members:
            if name in leaders:
                raise ValueError(f"{quoted(name)} is in more than one --group.")
            leaders[name] = members[0]
    return np.unique([leaders.get(name, name) for name in sources], return_inverse=True)[1]
