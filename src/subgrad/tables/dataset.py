"""A table made ready for an estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.tables.learning import Selection, learn_preprocessing
from subgrad.tables.libsvm import LABEL
from subgrad.tables.names import counted, listed, quoted
from subgrad.tables.preprocessing import Preprocessing, count_replaced
from subgrad.tables.table import Table
from subgrad.tables.target import Target, learn_target

if TYPE_CHECKING:
    from subgrad.tables.streaming import Stream


@dataclass(frozen=True)
class Dataset:
    """`X`, `y` and `weights` for the rows that can be used, and the account of how they were made.

    Attributes:
        y: Numbers, or positions among the target's classes.
        empty: By feature, the rows of `X` in which a mean stands for an empty cell.
        rows: Each used row's number in the file.
        target_holds: Why the task is regression or classification, such as "has 3 labels".
        left_out: The columns that are no features, each with its reason.
        decimal: The file's decimal mark, if it showed one.
        stream: All the rows, if they are too many for memory. `X` is then only a sample.
    """

    X: Values
    y: Array
    weights: Array | None
    target: Target
    preprocessing: Preprocessing
    empty: dict[str, Array]
    source: str
    rows: Array
    rows_read: int
    target_holds: str
    left_out: dict[str, str]
    notes: list[str]
    decimal: str | None = "."
    stream: Stream | None = None

    @property
    def rows_used(self) -> int:
        return sum(self.stream.lengths) if self.stream else len(self.y)

    @property
    def total_weight(self) -> float:
        if self.stream:
            return float(self.stream.totals.sum())
        return len(self.y) if self.weights is None else float(self.weights.sum())


def prepare(
    table: Table,
    target: str | None,
    weights: str | None,
    classify: bool | None,
    selection: Selection,
) -> Dataset:
    """Learn the target and the preprocessing from a table, and apply both to it."""
    if target is None and table.indexed is None:
        choices = listed(table.frame.columns)
        raise ValueError(f"Name the column to predict with --target: one of {choices}.")
    name = table.names.find(target or LABEL)
    weights = None if weights is None else table.names.find(weights)
    if name == weights:
        raise ValueError(f"{quoted(name)} cannot be both the target and the weights.")
    if len(table) < 2:
        raise ValueError(
            f"{table.source} has {counted(len(table), 'row')}; a fit needs two or more."
        )
    as_text = table.indexed is None and name in table.names.find_all(selection.categorical)
    learned, holds = learn_target(table, name, weights, classify, as_text)
    y, row_weights, usable, faults = usable_rows(table, learned)
    notes = list(table.notes) + [
        f"Left out {counted(len(rows), 'row')} {reason} (the first is row {rows[0]})."
        for reason, rows in faults.items()
    ]
    if usable.sum() < 2:
        raise ValueError(f"{table.source} has fewer than two rows with a target and a weight.")

    reserved = [name] if weights is None else [name, weights]
    preprocessing, findings = learn_preprocessing(table, selection, reserved, usable)
    training = table.filter(usable)
    X, replaced = preprocessing.transform(training)
    return Dataset(
        X=X,
        y=y[usable] if learned.classes is None else y[usable].astype(np.intp),
        weights=None if row_weights is None else row_weights[usable],
        target=learned,
        preprocessing=preprocessing,
        empty=replaced,
        source=table.source,
        rows=training.rows,
        rows_read=len(table),
        target_holds=holds,
        left_out=findings.left_out,
        notes=[*notes, *preprocessing.describe(count_replaced(replaced)), *findings.notes],
        decimal=table.decimal,
    )


def usable_rows(
    table: Table, target: Target
) -> tuple[Array, Array | None, Array, dict[str, Array]]:
    """y, the weights, which rows have both, and by reason the numbers of those that do not."""
    y, weights = target.values(table), target.row_weights(table)
    faults = {f"with no {quoted(target.name)}": np.isnan(y)}
    if target.weights is not None and weights is not None:
        faults[f"with an empty or zero {quoted(target.weights)}"] = ~(weights > 0)
    usable, left_out = np.ones(len(table), dtype=bool), {}
    for reason, faulty in faults.items():
        if (faulty & usable).any():
            left_out[reason] = table.rows[faulty & usable]
        usable &= ~faulty
    return y, weights, usable, left_out
