"""The column to predict, and the weights of the rows."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from subgrad.arrays import Array
from subgrad.tables import cells, roles
from subgrad.tables.features import EMPTY_LEVEL, Category, count_levels
from subgrad.tables.names import alphabetical, loosely, quoted
from subgrad.tables.table import Table

# Past this many classes the target is a measurement or an identifier, named by mistake.
MAX_CLASSES = 200
# Whole numbers are taken for class codes if they are this few, each with this many rows on average.
_FEW_CODES, _ROWS_PER_CODE = 10, 5
_CLASS_NAME = re.compile(r"(.* )?(class|label|category|type|species|group|digit|cluster)")


@dataclass(frozen=True)
class Target:
    """A column of numbers, or of labels if there are `classes`; `weights` names another column."""

    name: str
    classes: list[str] | list[float] | None = None
    weights: str | None = None

    def values(self, table: Table) -> Array:
        """The numbers, or each row's position among the classes; NaN where the cell is empty."""
        if self.classes and isinstance(self.classes[0], str):
            codes = Category(self.name, list(map(str, self.classes))).codes(table, self.name)
            return np.where(codes < 0, np.nan, codes)
        advice = "Correct it or empty it; if the target holds classes, pass it to --categorical."
        values = cells.numbers(table, self.name, advice)
        if self.classes is None:
            return values
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.classes, values))

    def could_be_either(self, y: Array) -> bool:
        """Whether the values, as `values` returned them, could be classes or quantities."""
        if self.classes is not None:
            return not isinstance(self.classes[0], str)
        return roles.is_whole(y) and len(np.unique(y)) <= min(_FEW_CODES, len(y) / 2)

    def row_weights(self, table: Table) -> Array | None:
        """The weights, NaN where the cell is empty."""
        if self.weights is None:
            return None
        weights = cells.numbers(table, self.weights)
        table.refuse(self.weights, weights < 0, "is negative, which a weight cannot be.")
        return weights


def learn_target(
    table: Table, name: str, weights: str | None, classify: bool | None, as_text: bool = False
) -> tuple[Target, str]:
    """The target and what it holds, in words. With `classify=None`, the values decide the task."""
    content = roles.content(table, name)
    if content in ("empty", "other") or (content == "date" and not as_text):
        held = {"empty": "has no values", "date": "holds dates", "other": "holds no plain values"}
        raise ValueError(f"The target {quoted(name)} {held[content]}.")
    column = table.columns[name]
    is_boolean = not column.dtype.is_numeric() and cells.is_boolean(
        cells.filled_text(column.unique())
    )
    if content == "text" and classify is False:
        cells.numbers(table, name, "For classes, choose --model logistic or svm.")
    if (as_text or content == "text" or is_boolean) and classify is not False:
        labels = sorted(count_levels(column).keys() - {EMPTY_LEVEL}, key=alphabetical)
        _check_classes(name, len(labels))
        return Target(name, labels, weights), f"has {len(labels)} labels"
    values = Target(name).values(table)
    distinct = pl.Series(values).drop_nans().unique().sort().to_numpy()
    if len(distinct) < 2:
        raise ValueError(f"The target {quoted(name)} never varies, so there is nothing to predict.")
    if classify is None:
        classify = _are_class_codes(name, distinct, len(values))
    if not classify:
        return Target(name, None, weights), "holds numbers"
    _check_classes(name, len(distinct))
    if len(distinct) > 2:
        fraction = ~np.isnan(values) & (values != np.round(values))
        table.refuse(name, fraction, "is no class. For a measurement, choose --model lasso.")
    classes = [int(value) if value.is_integer() else value for value in distinct.tolist()]
    return Target(name, classes, weights), f"takes only {len(classes)} values"


def _are_class_codes(name: str, distinct: Array, rows: int) -> bool:
    if len(distinct) == 2:
        return rows > 2
    if not roles.is_whole(distinct) or rows < _ROWS_PER_CODE * len(distinct):
        return False
    numbered = distinct[0] in (-1, 0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    if _CLASS_NAME.fullmatch(loosely(name)):
        return len(distinct) <= (MAX_CLASSES if numbered else _FEW_CODES)
    return bool(numbered) and len(distinct) <= _FEW_CODES


def _check_classes(name: str, count: int) -> None:
    if count < 2:
        raise ValueError(f"The target {quoted(name)} has one class only; at least two are needed.")
    if count > MAX_CLASSES:
        limit = f"classification takes at most {MAX_CLASSES}"
        raise ValueError(f"The target {quoted(name)} has {count:,} different values; {limit}.")
