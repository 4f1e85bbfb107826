"""A fitted model with its preprocessing, and the JSON file that holds it."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import subgrad
from subgrad.arrays import Array, Values
from subgrad.files import atomic_path
from subgrad.tables import limits
from subgrad.tables.features import KINDS, Category, Feature, Indexed, Number
from subgrad.tables.preprocessing import Preprocessing
from subgrad.tables.reading import read_table
from subgrad.tables.table import Request, Table

FORMAT, VERSION = "subgrad-model", 1


@dataclass(frozen=True, eq=False)
class TableModel:
    """A linear model of a table's columns, as `subgrad fit --out` saves it.

    `predict` and `predict_proba` take a file's path, a Polars or pandas DataFrame, or a dict of
    columns. They match columns by name and return one row for each row given.

    Attributes:
        name: The model's name on the command line, such as "lasso".
        target: The column that it predicts.
        preprocessing: How columns become features; it has their `feature_names`.
        coef: Coefficients in the original units: one row, or one for each class or quantile.
        intercept: One for each row of `coef`.
        classes: The labels, for a classifier. With two, a positive score means the second.
        quantiles: The quantiles, for a quantile regression.
        has_probabilities: Whether the scores are log-odds.
        training: A record of the fit: parameters, objective, proved gap and status.
    """

    name: str
    target: str
    preprocessing: Preprocessing
    coef: Array
    intercept: Array
    classes: list[Any] | None = None
    quantiles: list[float] | None = None
    has_probabilities: bool = False
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def outputs(self) -> list[str]:
        """A name for each row of `coef`, if there are several."""
        return list(map(str, self.classes or self.quantiles or [])) if len(self.coef) > 1 else []

    @property
    def central(self) -> int:
        """The row of `coef` whose quantile is nearest the median."""
        return int(np.abs(np.array(self.quantiles or [0.5]) - 0.5).argmin())

    def request(self) -> Request:
        """What the model knows about any file that it can read."""
        features = self.preprocessing.features
        as_text = tuple(feature.name for feature in features if isinstance(feature, Category))
        return Request(
            expected=tuple(feature.name for feature in features),
            as_text=as_text,
            points_may_group=self.training.get("decimal") == ",",
            keeps_empty_rows=True,
        )

    def predict(self, data: Any) -> Array:
        """The predicted numbers or labels; one column for each quantile if there are several."""
        return self.decide(self._scores_of(data))

    def predict_proba(self, data: Any) -> Array:
        """The probability of each of `classes`."""
        if not self.has_probabilities:
            raise ValueError(f"A model of the kind '{self.name}' gives no probabilities.")
        return self.probabilities(self._scores_of(data))

    def scores(self, matrix: Values) -> Array:
        """Xw + b for a design matrix, with one column for each row of `coef`."""
        return matrix @ self.coef.T + self.intercept

    def decide(self, scores: Array) -> Array:
        """The predictions that follow from scores."""
        single = len(self.coef) == 1
        if self.classes is None:
            return scores[:, 0] if single else scores
        return np.array(self.classes)[
            (scores[:, 0] > 0).astype(int) if single else scores.argmax(1)
        ]

    def probabilities(self, scores: Array) -> Array:
        """The probabilities that follow from scores."""
        from scipy.special import softmax

        return softmax(np.c_[np.zeros(len(scores)), scores] if len(self.coef) == 1 else scores, 1)

    def _scores_of(self, data: Any) -> Array:
        if isinstance(data, str | os.PathLike):
            table = read_table(data, self.request())
        else:
            table = Table.from_frame(pl.DataFrame(data))
        return self.scores(self.preprocessing.transform(table)[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, completely or not at all."""
        document = {
            "format": FORMAT,
            "version": VERSION,
            "written_by": f"subgrad {subgrad.__version__}",
            "model": self.name,
            "target": self.target,
            "classes": self.classes,
            "quantiles": self.quantiles,
            "has_probabilities": self.has_probabilities,
            "training": self.training,
            "features": [{"kind": f.kind, **asdict(f)} for f in self.preprocessing.features],
            "intercept": self.intercept.tolist(),
            "coefficients": self.coef.tolist(),
        }
        with atomic_path(path) as draft:
            draft.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", "ascii")


def load_model(path: str | os.PathLike[str]) -> TableModel:
    """Read a file that `subgrad fit --out` wrote. It is plain data: loading runs no code."""
    with Path(path).open("rb") as stream:
        data = limits.read_just_past(stream, limits.MAX_MODEL_BYTES)
    limits.require_at_most(len(data), limits.MAX_MODEL_BYTES, "bytes", str(path))
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a complete model file, as `subgrad fit --out` writes it.")
    if document.get("version") != VERSION:
        found = f"{path} is a model file of version {document.get('version')}"
        raise ValueError(f"{found}, and this subgrad reads version {VERSION}. Upgrade subgrad.")
    try:
        return _from_document(document)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}.") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None


def _from_document(document: dict[str, Any]) -> TableModel:
    model = TableModel(
        name=document["model"],
        target=document["target"],
        preprocessing=Preprocessing([_feature(**entry) for entry in document["features"]]),
        coef=np.array(document["coefficients"], dtype=float),
        intercept=np.array(document["intercept"], dtype=float),
        classes=document["classes"],
        quantiles=document["quantiles"] and list(map(float, document["quantiles"])),
        has_probabilities=document["has_probabilities"],
        training=dict(document["training"]),
    )
    if (model.classes is not None or model.has_probabilities) and not _are_labels(model.classes):
        raise ValueError("its classes are not two or more different labels")
    rows = 1 if len(model.classes or []) == 2 else len(model.classes or model.quantiles or [0])
    width = len(model.preprocessing.feature_names)
    if model.coef.shape != (rows, width) or model.intercept.shape != (rows,) or not width:
        raise ValueError("its coefficients do not match its features")
    if not (np.isfinite(model.coef).all() and np.isfinite(model.intercept).all()):
        raise ValueError("a coefficient is not a finite number")
    return model


def _are_labels(classes: object) -> bool:
    return (
        isinstance(classes, list)
        and all(isinstance(label, str | int | float) for label in classes)
        and len(set(classes)) == len(classes) > 1
    )


def _feature(kind: str, **fields: Any) -> Feature:
    if kind not in KINDS:
        raise ValueError(f"it has a feature of the unknown kind {kind!r}")
    feature = KINDS[kind](**fields)
    match feature:
        case Number(str(), int() | float() as fill) if np.isfinite(fill):
            return feature
        case Category(str(), [_, _, *_] as levels) if all(isinstance(x, str) for x in levels):
            return feature
        case Indexed(str(), list(indices)) if indices == sorted({int(i) for i in indices}):
            return feature
    raise ValueError(f"the feature {feature.name!r} is not well formed")
