"""A table made ready for an estimator."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.tables.learning import Selection, learn_preprocessing
from subgrad.tables.libsvm import LABEL
from subgrad.tables.names import counted, listed, quoted
from subgrad.tables.preprocessing import Preprocessing
from subgrad.tables.table import Table
from subgrad.tables.target import Target, learn_target


@dataclass(frozen=True)
class Dataset:
    """`X`, `y` and `weights` for the rows that can be used, and the account of how they were made.

    Attributes:
        y: Numbers, or positions among the target's classes.
        rows: Each used row's number in the file.
        target_holds: Why the task is regression or classification, such as "has 3 labels".
        left_out: The columns that are no features, each with its reason.
    """

    X: Values
    y: Array
    weights: Array | None
    target: Target
    preprocessing: Preprocessing
    source: str
    rows: Array
    rows_read: int
    target_holds: str
    left_out: dict[str, str]
    notes: list[str]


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
    y, row_weights = learned.values(table), learned.row_weights(table)

    notes, usable = list(table.notes), np.ones(len(table), dtype=bool)
    faults = {f"with no {quoted(name)}": np.isnan(y)}
    if weights is not None and row_weights is not None:
        faults[f"with an empty or zero {quoted(weights)}"] = ~(row_weights > 0)
    for reason, faulty in faults.items():
        if count := int((faulty & usable).sum()):
            first = table.rows[np.argmax(faulty & usable)]
            notes.append(f"Left out {counted(count, 'row')} {reason} (the first is row {first}).")
        usable &= ~faulty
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
        source=table.source,
        rows=training.rows,
        rows_read=len(table),
        target_holds=holds,
        left_out=findings.left_out,
        notes=[*notes, *preprocessing.describe(replaced), *findings.notes],
    )
