"""The folds of a cross-validation on Dask: the same as in memory, with the rows left in place."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from subgrad.arrays import Array
from subgrad.distributed.blocks import Block, add
from subgrad.distributed.lockstep import in_lockstep
from subgrad.distributed.partitions import Layout, Membership, Partitions
from subgrad.distributed.summary import Summary
from subgrad.estimators.dispatch import snapshot
from subgrad.estimators.folds import split_rows, summed_losses
from subgrad.linear import Data, Path, Problem, moments
from subgrad.linear.sampling import affordable, stack, uniform

# A scorer needs its rows in one place. It gets this many of a larger test set, drawn at random.
_SCORED_ROWS = 200_000
# A stretch of a path starts cold, which takes the work of about two more values. It has this many.
_STRETCH = 10


class Split(NamedTuple):
    """Each block's training and test rows. With no `train`, they are the other splits' tests."""

    train: Sequence[Membership] | None
    test: Sequence[Membership]


@dataclass(frozen=True)
class DrawnFolds:
    """A `cv` for Dask input that puts each row in a random fold, by a hash of its number.

    Unlike a shuffled `KFold`, it needs no list of the rows. The folds' sizes differ a little.
    """

    n_splits: int = 5
    seed: int = 0

    def fold_of(self, numbers: Array) -> Array:
        """The fold that tests each of the rows with these numbers."""
        return np.floor(self.n_splits * uniform(numbers, stream=2 * self.seed + 2))

    def _members(self, fold: int, first: int, block: Block) -> Array:
        return (self.fold_of(np.arange(first, first + len(block.y))) == fold).view(np.uint8)


@dataclass(frozen=True)
class _Stretches:
    """Of a block's rows with each value of y (None for any), one stretch."""

    spans: dict[float | None, slice]

    def __call__(self, block: Block) -> Array:
        counts = np.zeros(len(block.y), np.uint8)
        for value, span in self.spans.items():
            if span.start < span.stop:
                counts[span if value is None else np.flatnonzero(block.y == value)[span]] = 1
        return counts


@dataclass(frozen=True)
class _Listed:
    counts: Array

    def __call__(self, block: Block) -> Array:
        return self.counts


def _outside(test: Membership, block: Block) -> Array:
    return 1 - test(block)


def split_blocks(cv: Any, data: Data, groups: Any) -> list[Split]:
    """Unshuffled k-fold splits follow from counts. Any other splitter needs y in this process."""
    assert isinstance(data, Partitions)
    layout = data.layout
    if isinstance(cv, DrawnFolds):
        tests = ([partial(cv._members, k, i) for i in layout.firsts] for k in range(cv.n_splits))
        return [Split(None, test) for test in tests]
    splitter = check_cv(cv, np.arange(2), classifier=layout.class_counts is not None)
    if type(splitter) is KFold and not splitter.shuffle:
        return _stretches({None: layout.lengths}, splitter.n_splits)
    if type(splitter) is StratifiedKFold and not splitter.shuffle and layout.class_counts:
        return _stretches(layout.class_counts, splitter.n_splits)
    y = np.concatenate(data.blocks.total(_target))
    groups = None if groups is None else np.asarray(groups)
    splits = split_rows(splitter, None, y, groups, len(y))
    return [Split(_listed(train, layout), _listed(test, layout)) for train, test in splits]


def _stretches(counts_by_value: dict[Any, Array], folds: int) -> list[Split]:
    """Dealing the rows, sorted by value, to the folds in turn gives each stretch its length."""
    spans: dict[Any, Array] = {}
    dealt = 0
    for value, counts in counts_by_value.items():
        count = int(counts.sum())
        sizes = count // folds + ((np.arange(folds) - dealt) % folds < count % folds)
        edges = np.append(0, sizes.cumsum())[:, None] - (counts.cumsum() - counts)
        spans[value], dealt = np.clip(edges, 0, counts), dealt + count
    if dealt < folds:
        raise ValueError(f"Cannot make {folds} folds of {dealt} rows.")
    return [
        Split(
            None,
            [
                _Stretches({v: slice(*edges[k : k + 2, i].tolist()) for v, edges in spans.items()})
                for i in range(len(counts))
            ],
        )
        for k in range(folds)
    ]


def _listed(indices: Array, layout: Layout) -> list[Membership]:
    counts = np.bincount(indices, minlength=layout.lengths.sum())
    counts = counts.astype(np.min_scalar_type(counts.max()))
    return list(map(_Listed, np.split(counts, layout.firsts[1:])))


class DaskFolds:
    """See `Folds`. One pass sums up every fold, which for least squares is all that is needed."""

    def __init__(self, problem: Problem, splits: list[Split], value_count: int) -> None:
        assert isinstance(problem.data, Partitions)
        self._data, self._splits = problem.data, splits
        self._at_once = self._data.fits_at_once(problem.penalty.size)
        full = moments.pays_off(problem, value_count)
        if full:
            self._data.check_gram(self._data.shape[1])
        sets = [split.test for split in splits] + [split.train for split in splits if split.train]
        summaries = self._data.blocks.total(partial(_summarise, full), *sets)
        self._tests, self._trains = summaries[: len(splits)], summaries[len(splits) :]
        if full and not self._trains and self._data.moments is None:
            self._data.learn_moments(reduce(add, self._tests))

    def __len__(self) -> int:
        return len(self._splits)

    def each(self, task: Callable[[int], None], count: int) -> None:
        """Call `task` on each number below `count`. The calls share their passes."""
        in_lockstep([partial(task, k) for k in range(count)], self._at_once)

    def path(
        self, solve: Callable[[list[Problem], Array], Path], problems: list[Problem], values: Array
    ) -> Path:
        """`solve(problems, values)`, in stretches that share their passes."""
        count = min(self._at_once // (len(self) + 1), len(values) // _STRETCH)
        if count < 2 or problems[0].data.moments is not None:
            return solve(problems, values)
        stretches = [
            partial(solve, [replace(p, data=copy.copy(p.data)) for p in problems], own)
            for own in np.array_split(values, count)
        ]
        return Path.end_to_end(in_lockstep(stretches, count))

    def training(self, fold: int) -> Partitions:
        """The rows to fit, with column statistics of their own."""
        train, test = self._splits[fold]
        if train is None:
            train = [partial(_outside, membership) for membership in test]
            summary = reduce(add, self._tests[:fold] + self._tests[fold + 1 :])
        else:
            summary = self._trains[fold]
        if summary is None:
            raise ValueError(f"Training fold {fold} has no rows with any weight.")
        return self._data.reweighted(train, summary)

    def held_out_weight(self, fold: int) -> float:
        """The total weight of a test set."""
        return 0.0 if self._tests[fold] is None else self._tests[fold].weight

    def held_out_losses(
        self, fold: int, path: Path, losses: Callable[[Array, Array], Array]
    ) -> Array:
        """The mean of `losses(scores, y)` on a test set, at each point of `path`."""
        summary = self._tests[fold]
        if summary.is_full:
            return summary.mean_squares(path.coefs[:, 0], path.intercepts[:, 0])
        total = self._data.blocks.total(partial(_sum_losses, path, losses), self._splits[fold].test)
        return total / summary.weight

    def held_out_rows(self, fold: int, model: Any, given: tuple[Any, ...]) -> tuple[Any, ...]:
        """A copy of `model`, and X, y and sample weights of the test set or of a sample of it."""
        data = self._data
        count = data.shape[0] * self.held_out_weight(fold) / data.total_weight
        draw = partial(_draw, affordable(data, _SCORED_ROWS) / count)
        parts = data.blocks.total(draw, self._splits[fold].test, data.layout.firsts)
        X, y, weights = zip(*parts, strict=True)
        target = np.concatenate(y)
        if data.layout.class_counts is not None:
            target = model.classes_[np.maximum(target, 0).astype(np.intp)]
        weighted = None if given[2] is None else np.concatenate(weights)
        return snapshot(model, "feature_names_in_"), stack(X), target, weighted


def _target(block: Block) -> list[Array]:
    return [block.y]


def _summarise(full: bool, block: Block, *sets: Membership) -> tuple[Summary | None, ...]:
    return tuple(Summary.of(block, full, membership(block)) for membership in sets)


def _sum_losses(
    path: Path, losses: Callable[[Array, Array], Array], block: Block, test: Membership
) -> Array | None:
    sums = (
        summed_losses(path, losses, X, y, weights, np.flatnonzero(weights))
        for _, X, y, weights in block.pieces(test(block))
    )
    return reduce(add, sums, None)


def _draw(share: float, block: Block, test: Membership, first: int) -> list[tuple[Any, ...]]:
    rows = np.arange(len(block.y)).repeat(test(block))
    rows = rows[uniform(first + rows) < share]
    weights = None if block.sample_weight is None else block.sample_weight[rows]
    return [(block.X[rows], block.y[rows], weights)] if len(rows) else []
