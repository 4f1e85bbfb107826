"""Parquet files made ready for an estimator, with only a few batches in memory at a time.

One pass draws a sample, on which each column's role is judged as for any table. A second counts
what must be exact: means, levels, classes and rows. X and y are then lazy Dask arrays.
"""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from subgrad.arrays import Array
from subgrad.distributed.blocks import Blocks
from subgrad.tables.dataset import Dataset, prepare, usable_rows
from subgrad.tables.features import (
    EMPTY_LEVEL,
    Category,
    Feature,
    Number,
    count_spellings,
    merge_spellings,
)
from subgrad.tables.learning import Selection, describe_empty_level
from subgrad.tables.names import Names, counted
from subgrad.tables.parquet import Batch
from subgrad.tables.preprocessing import Preprocessing
from subgrad.tables.sample import Draw, Sample
from subgrad.tables.table import Table
from subgrad.tables.target import Target

# The sample has at most this many rows and cells.
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2**22

# Chooses rows, given their numbers in the table and their places among the usable ones.
Picks = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Stream:
    """All the usable rows. `lengths` counts them by batch, and `totals` weighs them by class.

    `held_out` picks the `sample` that the `Dataset` has in memory, to score a model on. `varying`
    names the features of which other rows might teach another mean or reference level.
    """

    batches: list[Batch]
    target: Target
    preprocessing: Preprocessing
    lengths: list[int]
    totals: Array
    spreads: Array
    held_out: Draw
    sample: Table
    varying: set[str]
    class_weights: Array | None = None

    def relearned(self, picks: Picks, with_totals: bool) -> Stream:
        """The same rows and columns, with the means, references and totals of the picked rows."""
        features = [f for f in self.preprocessing.features if f.name in self.varying]
        if not (features or with_totals):
            return self
        needed = {self.target.name, self.target.weights or self.target.name, *self.varying}
        blocks = Blocks({}, [batch.only(needed) for batch in self.batches])
        firsts = np.cumsum([0, *self.lengths[:-1]]).tolist()
        counts = blocks.total(partial(_count, self.target, features, picks=picks), firsts)
        new = {f.name: _relearn(f, own) for f, own in zip(features, counts.columns, strict=True)}
        preprocessing = Preprocessing([new.get(f.name, f) for f in self.preprocessing.features])
        return replace(self, preprocessing=preprocessing, totals=counts.totals)

    def arrays(self, *, hold_out: bool = False) -> tuple[da.Array, da.Array, da.Array]:
        """X, y and the weights, which are 0 for the held-out rows if asked."""
        read = partial(
            _encode,
            self.target,
            self.preprocessing,
            self.class_weights,
            self.held_out if hold_out else None,
        )
        name, width = uuid.uuid4().hex, len(self.preprocessing.feature_names)
        keys = [(f"read-{name}", i) for i in range(len(self.batches))]
        reads = {key: Task(key, read, batch) for key, batch in zip(keys, self.batches, strict=True)}

        def array(part: int, *columns: tuple[int]) -> da.Array:
            own = [(f"part{part}-{name}", i, *[0] * len(columns)) for i in range(len(keys))]
            graph = {k: Task(k, getitem, TaskRef(r), part) for k, r in zip(own, keys, strict=True)}
            return da.Array(reads | graph, own[0][0], (tuple(self.lengths), *columns), float)

        return array(0, (width,)), array(1), array(2)


class _Counts(NamedTuple):
    """`columns` has for each feature its spellings, or Σ 1, Σ d and Σ d² for d = value - fill."""

    lengths: list[int]
    totals: Array
    left_out: Counter[str]
    columns: tuple[Any, ...]


def prepare_stream(
    batches: list[Batch],
    source: str,
    target: str | None,
    weights: str | None,
    classify: bool | None,
    selection: Selection,
    *,
    held_out_share: float,
    seed: int,
) -> Dataset:
    """Like `prepare`. The result holds a sample to score on, and all the rows in its `stream`."""
    count, names = sum(map(len, batches)), batches[0].columns
    draw = Draw(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(names)) / max(count, 1), seed)
    # Without a target, `prepare` refuses and lists the choices.
    name = Names(names, "column", source).find(target) if target else names[0]
    sample = Blocks({}, batches if target else batches[:1]).total(
        partial(Sample.of, source, name, draw)
    )
    table = sample.table
    guess = prepare(table, target, weights, classify, selection)

    needed = {name, guess.target.weights or name, *guess.preprocessing.sources}
    batches = [batch.only(needed) for batch in batches]
    counts = Blocks({}, batches).total(partial(_count, guess.target, guess.preprocessing.features))
    used = sum(counts.lengths)
    notes = [f"Left out {counted(n, 'row')} {reason}." for reason, n in counts.left_out.items()]
    features, spreads, varying = [], [], set()
    for guessed, column in zip(guess.preprocessing.features, counts.columns, strict=True):
        feature, own_spreads, own_notes = _settle(guessed, column, used)
        features.append(feature)
        spreads += own_spreads
        notes += own_notes
        if isinstance(feature, Category) or column[0] < used:
            varying.add(feature.name)
    preprocessing = Preprocessing(features)

    held_out = replace(draw, share=min(draw.share, held_out_share))
    kept = held_out.picks(guess.rows)
    scored = table.filter(np.isin(table.rows, guess.rows[kept]))
    X, empty = preprocessing.transform(scored)
    return replace(
        guess,
        X=X,
        empty=empty,
        y=guess.y[kept],
        weights=None if guess.weights is None else guess.weights[kept],
        rows=scored.rows,
        preprocessing=preprocessing,
        rows_read=count,
        notes=notes,
        stream=Stream(
            batches,
            guess.target,
            preprocessing,
            counts.lengths,
            counts.totals,
            np.array(spreads),
            held_out,
            scored,
            varying,
        ),
    )


def _count(
    target: Target,
    features: list[Feature],
    batch: Batch,
    first: int = 0,
    picks: Picks | None = None,
) -> _Counts:
    table = batch.read()
    y, weights, usable, faults = usable_rows(table, target)
    if picks:
        rows = np.flatnonzero(usable)
        usable[rows] = picks(batch.first + 1 + rows, first + np.arange(len(rows)))
    table, columns = table.filter(usable), list[Any]()
    for feature in features:
        if isinstance(feature, Number):
            values = feature.read(table, feature.name) - feature.fill
            values = values[~np.isnan(values)]
            columns.append(np.array([len(values), values.sum(), values @ values]))
        else:
            columns.append(count_spellings(table.columns[feature.name]))
    classes = (y[usable] * bool(target.classes)).astype(np.intp)
    weights = None if weights is None else weights[usable]
    totals = np.bincount(classes, weights, len(target.classes or [0]))
    left_out = Counter({reason: len(rows) for reason, rows in faults.items()})
    return _Counts([len(table)], totals, left_out, tuple(columns))


def _settle(guess: Feature, column: Any, used: int) -> tuple[Feature, list[float], list[str]]:
    """The feature that all the rows give, the spread of each of its columns, and notes."""
    if isinstance(guess, Number):
        filled, first, second = column
        number = replace(guess, fill=float(guess.fill + first / filled))
        notes = Preprocessing([number]).describe(+Counter({number.name: used - int(filled)}))
        return number, [np.sqrt(max(second - first**2 / filled, 0.0) / used)], notes
    counts = merge_spellings(column)
    category = Category.of(guess.name, counts)
    shares = np.array([counts[level] for level in category.levels[1:]]) / used
    notes = describe_empty_level(guess.name, counts[EMPTY_LEVEL])
    return category, np.sqrt(shares * (1 - shares)).tolist(), notes


def _relearn(feature: Feature, column: Any) -> Feature:
    """With the mean or the reference level that the counted rows give, and no column moved."""
    if isinstance(feature, Number):
        filled, first, _ = column
        return replace(feature, fill=float(feature.fill + first / max(filled, 1)))
    assert isinstance(feature, Category)
    levels, place = list(feature.levels), feature.place_of_most_common(merge_spellings(column))
    levels[0], levels[place] = levels[place], levels[0]
    return replace(feature, levels=levels)


def _encode(
    target: Target,
    preprocessing: Preprocessing,
    class_weights: Array | None,
    held_out: Draw | None,
    batch: Batch,
) -> tuple[Any, Array, Array]:
    table = batch.read()
    y, weights, usable, _ = usable_rows(table, target)
    y, weights = y[usable], np.ones(usable.sum()) if weights is None else weights[usable]
    if target.classes is not None:
        y = y.astype(np.intp)
    if class_weights is not None:
        weights = weights * class_weights[y]
    if held_out is not None:
        weights = weights * ~held_out.picks(batch.first + 1 + np.flatnonzero(usable))
    return preprocessing.transform(table.filter(usable))[0], y, weights
