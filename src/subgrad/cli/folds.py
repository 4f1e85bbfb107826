"""Divide the rows into folds, and prepare them for each fold from its training rows alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from subgrad.arrays import Array
from subgrad.cli.models import Settings
from subgrad.tables.dataset import Dataset
from subgrad.tables.names import quoted
from subgrad.tables.relearning import Relearner

if TYPE_CHECKING:
    from subgrad.tables.streaming import Stream

# The training and the test rows of each fold.
Splits = list[tuple[Array, Array]]
# X, y and the weights.
Rows = tuple[Any, Any, Any]


@dataclass(frozen=True)
class Folds:
    """The folds of a table in memory. `whole` is all its rows, as the final fit takes them."""

    data: Dataset
    settings: Settings
    splits: Splits

    @property
    def cv(self) -> Any:
        return self.splits

    @property
    def whole(self) -> Rows:
        return self.data.X, self.data.y, self.weights()

    @cached_property
    def relearner(self) -> Relearner:
        return Relearner(self.data)

    def weights(self, train: Array | slice = slice(None)) -> Array | None:
        """The weight of every row in memory, with the classes balanced on `train` if asked."""
        y, weights = self.data.y, self.data.weights
        if not self.settings.balanced:
            return weights
        weights = np.ones(len(y)) if weights is None else weights
        return weights * _balancing(np.bincount(y[train], weights[train], y.max() + 1))[y]

    def prepared_for(self, fold: int) -> Rows | None:
        """All rows, as the fold's training rows would prepare them; None if that is `whole`."""
        train = self.splits[fold][0]
        X = self.relearner.matrix(train)
        is_same = X is self.data.X and not self.settings.balanced
        return None if is_same else (X, self.data.y, self.weights(train))

    def trials(self) -> Iterator[tuple[Rows, Any, Array]]:
        """The rows to fit, the X to predict, and which of the rows in memory that X holds."""
        for fold, (train, test) in enumerate(self.splits):
            X, y, weights = self.prepared_for(fold) or self.whole
            yield (X[train], y[train], None if weights is None else weights[train]), X[test], test


class StreamedFolds(Folds):
    """The search draws folds of all the rows. The score is of the sample, which one fit omits."""

    @property
    def cv(self) -> Any:
        from subgrad.estimators.dask_folds import DrawnFolds

        return DrawnFolds(self.settings.folds, self.settings.seed)

    @property
    def whole(self) -> Rows:
        return self._weighed(self._stream).arrays()

    def prepared_for(self, fold: int) -> Rows | None:
        own = self._stream.relearned(partial(_outside_fold, self.cv, fold), self.settings.balanced)
        is_same = own.preprocessing == self._stream.preprocessing and not self.settings.balanced
        return None if is_same else self._weighed(own).arrays()

    def trials(self) -> Iterator[tuple[Rows, Any, Array]]:
        own = self._stream.relearned(self._stream.held_out.spares, self.settings.balanced)
        X, _ = own.preprocessing.transform(own.sample)
        yield self._weighed(own).arrays(hold_out=True), X, np.arange(len(self.data.y))

    @property
    def _stream(self) -> Stream:
        assert self.data.stream
        return self.data.stream

    def _weighed(self, stream: Stream) -> Stream:
        balanced = self.settings.balanced
        return replace(stream, class_weights=_balancing(stream.totals)) if balanced else stream


def make_folds(data: Dataset, settings: Settings) -> Folds:
    """Shuffled folds, fewer if rows are scarce; none if there can or need be none."""
    return (StreamedFolds if data.stream else Folds)(data, settings, _splits(data, settings))


def _outside_fold(cv: Any, fold: int, numbers: Array, places: Array) -> Array:
    return cv.fold_of(places) != fold


def _balancing(totals: Array) -> Array:
    """The factor for each class that gives all the same total weight."""
    return totals.mean() / np.where(totals > 0, totals, totals.mean())


def _splits(data: Dataset, settings: Settings) -> Splits:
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
