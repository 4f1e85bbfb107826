"""The models that `subgrad fit` offers, and the options that shape them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from subgrad.tables.names import Names, quoted

Loss = Literal["squared", "absolute", "pinball", "logistic", "hinge"]


@dataclass(frozen=True)
class ModelKind:
    """A name on the command line: the estimator behind it, and the loss it is judged by."""

    name: str
    title: str
    estimator: str
    loss: Loss
    strength: Literal["alpha", "C"] = "alpha"
    parameters: dict[str, Any] = field(default_factory=dict)
    grouped: bool = False

    @property
    def classifies(self) -> bool:
        return self.loss in ("logistic", "hinge")


# Each fold lists all the rows, and is fitted along the whole path.
_MAX_FOLDS = 1000
_L1 = {"l1_ratio": 1.0}
MODELS = {
    kind.name: kind
    for kind in [
        ModelKind("lasso", "Lasso", "Lasso", "squared"),
        ModelKind("elastic-net", "Elastic net", "ElasticNet", "squared"),
        ModelKind("ridge", "Ridge regression", "ElasticNet", "squared", "alpha", {"l1_ratio": 0.0}),
        ModelKind("group-lasso", "Group Lasso", "GroupLasso", "squared", grouped=True),
        ModelKind("huber", "Huber regression", "HuberRegression", "absolute"),
        ModelKind("quantile", "Quantile regression", "QuantileRegressor", "pinball"),
        ModelKind("svr", "Support vector regression", "LinearSVR", "absolute", "C"),
        ModelKind("logistic", "Logistic regression", "LogisticRegression", "logistic", "C"),
        ModelKind(
            "sparse-logistic",
            "Sparse logistic regression",
            "LogisticRegression",
            "logistic",
            "C",
            _L1,
        ),
        ModelKind(
            "group-logistic",
            "Group logistic regression",
            "LogisticRegression",
            "logistic",
            "C",
            _L1,
            True,
        ),
        ModelKind("svm", "Support vector machine", "LinearSVC", "hinge", "C"),
    ]
}
_ALIASES = {"enet": "elastic-net", "group": "group-lasso", "median": "quantile", "svc": "svm"}
# Each of these options belongs to one model, and so implies it.
_OWN_OPTIONS = {"quantiles": "quantile", "delta": "huber", "epsilon": "svr"}


def find_model(typed: str) -> ModelKind:
    """The model of this name. An estimator's name will do, with or without hyphens."""
    spellings = {kind.estimator.lower(): kind.name for kind in reversed(MODELS.values())}
    spellings |= _ALIASES | {name.replace("-", ""): name for name in MODELS}
    name = spellings.get("".join(filter(str.isalnum, typed.lower())))
    return MODELS[name or Names(MODELS, "model", "subgrad").find(typed)]


@dataclass(frozen=True)
class Settings:
    """The options of `subgrad fit` that concern the model; None leaves the choice to us."""

    model: str | None = None
    alpha: float | None = None
    C: float | None = None
    l1_ratio: float | None = None
    quantiles: Sequence[float] = ()
    delta: float | None = None
    epsilon: float | None = None
    groups: Sequence[str] = ()
    unpenalised: Sequence[str] = ()
    positive: bool = False
    balanced: bool = False
    standardize: bool = True
    intercept: bool = True
    folds: int = 5
    seed: int = 0
    one_se: bool = False
    tol: float = 1e-6
    max_iter: int | None = None

    def __post_init__(self) -> None:
        """Refuse a wrong option before a large file is read."""
        for name in ("alpha", "C", "l1_ratio", "delta", "epsilon", "tol"):
            value, option = getattr(self, name), f"--{name.replace('_', '-')}"
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{option} must be finite and not negative, not {value:g}.")
            if value == 0 and name in ("C", "delta"):
                raise ValueError(f"{option} must be greater than 0.")
        if not all(0 < quantile < 1 for quantile in self.quantiles):
            raise ValueError("--quantile must lie between 0 and 1, as in 0.9.")
        if self.alpha is not None and self.C is not None:
            raise ValueError("Give --alpha or -C, not both: each sets the penalty's strength.")
        if self.folds == 1 or (self.folds == 0 and not self.strength_is_given):
            raise ValueError("--folds must be 2 or more; with --alpha or -C, 0 skips the score.")
        if self.folds > _MAX_FOLDS:
            raise ValueError(f"--folds can be at most {_MAX_FOLDS:,}.")
        kind = self.named_model
        for option, owner in _OWN_OPTIONS.items():
            if kind and kind.name != owner and getattr(self, option) not in (None, ()):
                option = f"--{option.removesuffix('s')}"
                raise ValueError(f"{option} is for --model {owner}, not {quoted(kind.name)}.")
        if kind and self.balanced and not kind.classifies:
            raise ValueError(f"--balanced is for classification, not {quoted(kind.name)}.")

    @property
    def strength_is_given(self) -> bool:
        return self.alpha is not None or self.C is not None

    @property
    def named_model(self) -> ModelKind | None:
        """The model that the options name or imply, whatever the target."""
        if self.model is not None:
            return find_model(self.model)
        implied = (
            m for option, m in _OWN_OPTIONS.items() if getattr(self, option) not in (None, ())
        )
        return MODELS.get(next(implied, ""))

    @property
    def classify(self) -> bool | None:
        """Whether the options ask for classification; None leaves it to the target."""
        if kind := self.named_model:
            return kind.classifies
        return True if self.balanced or self.C is not None else None

    def model_for(self, has_classes: bool) -> ModelKind:
        """The named model, or else the sparse one that suits the target."""
        if has_classes:
            return (
                self.named_model or MODELS["group-logistic" if self.groups else "sparse-logistic"]
            )
        plain = "lasso" if self.l1_ratio is None else "elastic-net"
        return self.named_model or MODELS["group-lasso" if self.groups else plain]
