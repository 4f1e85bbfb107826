"""Build the estimator that the options describe, cross-validate it and fit it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.sparsefuncs import mean_variance_axis

import subgrad
from subgrad.arrays import Array
from subgrad.cli.models import ModelKind, Settings
from subgrad.cli.scoring import HeldOut, Score, Splits
from subgrad.result import Result
from subgrad.tables.dataset import Dataset
from subgrad.tables.model import TableModel
from subgrad.tables.names import Names, quoted

# Strengths to try. Least squares gets them almost free; for other losses each costs a fit, and the
# score barely moves between neighbours of the coarser grid.
_SQUARED_VALUES, _OTHER_VALUES = 100, 30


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
        return len(self.held_out.splits) if self.held_out else 0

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
        return np.array([column.std() for column in X.T])  # All at once would copy X.

    @property
    def effects(self) -> Array:
        """The coefficients per standard deviation of their features, and so comparable."""
        return self.model.coef * self.spreads


def analyse(data: Dataset, settings: Settings, with_path: bool) -> Analysis:
    """Fit the model. `with_path` asks for the path and CV curve even if the strength is given."""
    kind = settings.model_for(data.target.classes is not None)
    if kind.classifies:
        data = _weigh_classes(data, settings.balanced)
    splits = _splits(data, settings)
    rows, cv = _rows_and_folds(data, settings, splits)
    estimator, search, fold_scores = _estimator(kind, settings, data), None, None
    if splits and (with_path or not settings.strength_is_given):
        search = subgrad.PathCV(
            estimator,
            cv=cv,
            rule="1se" if settings.one_se else "min",
            n_values=_SQUARED_VALUES if kind.loss == "squared" else _OTHER_VALUES,
        ).fit(*rows)
    if search and not settings.strength_is_given:
        estimator, fold_scores = search.best_estimator_, search.scores_[:, search.best_index_]
    else:
        estimator.fit(*rows)
    fold_scores = None if data.stream else fold_scores  # The baseline is scored on the sample.
    held_out = HeldOut(estimator, data, splits, kind.loss, fold_scores) if splits else None
    return Analysis(data, settings, kind, estimator, search, held_out)


def _rows_and_folds(data: Dataset, settings: Settings, splits: Splits) -> tuple[Any, Any]:
    """X, y and the weights to fit, and the folds of those rows."""
    if data.stream is None:
        return (data.X, data.y, data.weights), splits
    from subgrad.estimators.dask_folds import DrawnFolds

    return data.stream.arrays(), DrawnFolds(settings.folds, settings.seed)


def _weigh_classes(data: Dataset, balanced: bool) -> Dataset:
    assert data.target.classes is not None
    stream = data.stream
    totals = (
        stream.totals if stream else np.bincount(data.y, data.weights, len(data.target.classes))
    )
    if not totals.all():
        label = quoted(str(data.target.classes[totals.argmin()]))
        raise ValueError(f"Every row of the class {label} has an empty or zero weight.")
    if not balanced:
        return data
    by_class = totals.mean() / totals
    weights = by_class[data.y] * (1.0 if data.weights is None else data.weights)
    return replace(data, weights=weights, stream=stream and replace(stream, class_weights=by_class))


def _splits(data: Dataset, settings: Settings) -> Splits:
    """Shuffled folds, fewer if rows are scarce; none if there can or need be none."""
    if not settings.folds:
        return []
    if data.target.classes is None or data.stream:
        splitter, most = KFold, len(data.y) if len(data.y) > 2 else 0
        problem = f"{data.source} has too few rows to cross-validate."
    else:
        counts = np.bincount(data.y)
        splitter, most = StratifiedKFold, int(counts.max()) if counts.min() > 1 else 0
        row, label = (
            data.rows[np.argmax(data.y == counts.argmin())],
            data.target.classes[counts.argmin()],
        )
        problem = (
            f"{data.source}, row {row}, column {quoted(data.target.name)}: {quoted(str(label))} "
            "is the only row of its class, which cannot be cross-validated. Is it a slip?"
        )
    if most:
        folds = splitter(min(settings.folds, most), shuffle=True, random_state=settings.seed)
        return list(folds.split(data.y, data.y))
    if settings.strength_is_given:
        return []
    raise ValueError(f"{problem} To fit the table as it is, give --alpha or -C.")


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
