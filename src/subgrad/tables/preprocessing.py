"""Apply learned preprocessing to a batch of rows. Nothing here depends on the other batches."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse

from subgrad.arrays import Array, Values
from subgrad.tables.features import Category, Feature, Indexed, Number
from subgrad.tables.names import counted, quoted
from subgrad.tables.table import Table

# Up to this many matrix columns per table column, faster products are worth the stored zeros.
_DENSE_GROWTH = 4


@dataclass(frozen=True)
class Preprocessing:
    """The features of a model, in the order of its coefficients."""

    features: list[Feature]

    @cached_property
    def feature_names(self) -> list[str]:
        """One name for each column of the design matrix."""
        return [name for feature in self.features for name in feature.feature_names]

    @cached_property
    def sources(self) -> list[str]:
        """For each column of the design matrix, the table's column that it comes from."""
        return [
            name if isinstance(feature, Indexed) else feature.name
            for feature in self.features
            for name in feature.feature_names
        ]

    @property
    def is_sparse(self) -> bool:
        """Whether `transform` returns a sparse matrix, as it does for many levels."""
        many_levels = len(self.feature_names) > _DENSE_GROWTH * len(self.features)
        return many_levels or any(isinstance(feature, Indexed) for feature in self.features)

    @cached_property
    def spans(self) -> list[slice]:
        """For each feature, its columns of the design matrix."""
        edges = accumulate((len(feature.feature_names) for feature in self.features), initial=0)
        return [slice(*pair) for pair in pairwise(edges)]

    def transform(self, table: Table) -> tuple[Values, dict[str, Array]]:
        """The design matrix, and by feature where cells were empty or unseen, if any were."""
        replaced: dict[str, Array] = {}
        columns = self._find_columns(table)

        def block(feature: Feature) -> Values:
            values, places = feature.encode(table, columns.get(feature.name, ""))
            if len(places):
                replaced[feature.name] = places
            return values[:, None] if isinstance(feature, Number) else values

        if self.is_sparse:
            blocks = [sparse.csc_array(block(feature)) for feature in self.features]
            return sparse.hstack(blocks, format="csc"), replaced
        matrix: Array = np.empty((len(table), len(self.feature_names)), order="F")
        for feature, span in zip(self.features, self.spans, strict=True):
            if not isinstance(values := block(feature), np.ndarray):
                values.toarray(out=matrix[:, span])
            else:
                matrix[:, span] = values
        return matrix, replaced

    def describe(self, replaced: Counter[str]) -> list[str]:
        """What `count_replaced` found, in words."""
        notes = []
        for feature in (feature for feature in self.features if feature.name in replaced):
            count, name = replaced[feature.name], quoted(feature.name)
            if isinstance(feature, Number):
                mean = f"the training mean, {feature.fill:.6g}"
                notes.append(f"{name}: {counted(count, 'empty cell')} took {mean}.")
            elif isinstance(feature, Category):
                reference = f"the most common one, {quoted(feature.levels[0])}"
                notes.append(
                    f"{name}: {counted(count, 'row')} with an unseen level took {reference}."
                )
            else:
                notes.append(f"Ignored {counted(count, 'value')} in columns that the model lacks.")
        return notes

    def _find_columns(self, table: Table) -> dict[str, str]:
        """Each feature's column in this table, which may spell its name otherwise."""
        names = (feature.name for feature in self.features if not isinstance(feature, Indexed))
        columns = {
            name: name if name in table.columns else table.names.find(name) for name in names
        }
        for name, column in columns.items():
            if name != column and column in columns:
                raise ValueError(f"{table.source} has {quoted(column)} but no {quoted(name)}.")
        return columns


def count_replaced(replaced: dict[str, Array]) -> Counter[str]:
    """How many cells of each feature `transform` replaced. Such counts add up over batches."""
    return Counter({name: len(places) for name, places in replaced.items()})
