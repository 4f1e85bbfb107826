"""Dask input to an estimator: checked block by block, and summed up in the same first pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier

from subgrad.arrays import Array
from subgrad.distributed.blocks import Block, Blocks
from subgrad.distributed.lazy import example_row, in_partition
from subgrad.distributed.pairing import Pairing
from subgrad.distributed.partitions import Layout, Partitions
from subgrad.distributed.summary import Summary
from subgrad.estimators import validation
from subgrad.estimators.dispatch import is_dask, snapshot

# Up to this many columns, least squares sums all its moments in the first pass, and needs no other.
_FEW_COLUMNS = 500
# Labels travel, so a target with more than this many in one block is taken for a mistake.
_MOST_LABELS = 10_000


class _Labels(NamedTuple):
    """One block's distinct labels, with the rows, the weight and the first row of each."""

    labels: Array
    counts: Array
    weights: Array
    firsts: Array


class _Survey(NamedTuple):
    """What the first pass learns. Lists have an entry for each block."""

    lengths: list[int]
    labels: list[_Labels]
    entries: int
    nbytes: int
    sparse_blocks: int
    summary: Summary | None


def partitioned_data(model: Any, X: Any, y: Any, sample_weight: Any) -> Partitions:
    """What `LinearModel._data` does in memory, in one pass, or two with class weights."""
    width = validation.check_matrix(model, example_row(X), fitting=True).shape[1]
    intercept = validation.check_flag(model.fit_intercept, "fit_intercept")
    classifies, full = is_classifier(model), model._is_least_squares and width <= _FEW_COLUMNS
    blocks, survey = _first_pass(model, X, y, sample_weight, partial(_survey, classifies, full))
    if not sum(survey.lengths):
        raise ValueError("X has no rows.")
    if (summary := survey.summary) is None:
        raise ValueError(validation.ALL_WEIGHTS_ZERO)
    class_counts = None
    if classifies:
        blocks, summary, class_counts = _encode_classes(model, blocks, survey.labels, summary)
    layout = Layout(
        np.array(survey.lengths), class_counts, survey.entries, survey.sparse_blocks > 0
    )
    blocks = blocks.kept_if_small(survey.nbytes)
    data = Partitions(blocks, layout, summary, intercept=intercept, centre_y=model._centres_y)
    if not np.isfinite(data.spreads).all():
        blocks.total(_check_finite, range(len(blocks)))
    validation.check_finite_columns(np.empty(0), data)
    return data


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """As `sklearn.metrics.r2_score`, in one pass."""
    summarise = partial(_summarise_errors, _predictor(model, X))
    _, summary = _first_pass(model, X, y, sample_weight, summarise)
    if summary is None:
        raise ValueError(validation.ALL_WEIGHTS_ZERO)
    error, variance = summary.about(np.zeros(2)).second[0], summary.second[1]
    return float(1 - error / variance if variance else error == 0)


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """As `sklearn.metrics.accuracy_score`, in one pass."""
    count = partial(_count_hits, _predictor(model, X))
    _, (hits, total) = _first_pass(model, X, y, sample_weight, count)
    if not total:
        raise ValueError(validation.ALL_WEIGHTS_ZERO)
    return float(hits / total)


def pinball_explained(model: Any, constants: Array, X: Any, y: Any, sample_weight: Any) -> float:
    """The mean of `sklearn.metrics.d2_pinball_score`, given the quantiles of y, in one pass."""
    add_up = partial(_pinball_losses, _predictor(model, X), np.array(model.quantile), constants)
    _, (losses, null) = _first_pass(model, X, y, sample_weight, add_up)
    return float(np.mean(1 - np.divide(losses, null, out=np.sign(losses), where=null > 0)))


def _first_pass(
    model: Any, X: Any, y: Any, sample_weight: Any, function: Callable[[Block], Any]
) -> tuple[Blocks, Any]:
    """The checked blocks, and the sum of `function` over them."""
    validation.check_target_is_given(model, y)
    vectors, same_weight = {"y": _as_vector(y, "y")}, None
    if is_dask(sample_weight) or np.ndim(sample_weight):
        vectors["sample_weight"] = _as_vector(sample_weight, "sample_weight")
    elif sample_weight is not None:
        same_weight = validation.check_weights(sample_weight, "sample_weight", 1, "rows")[0]
    pairing, check = Pairing(X, **vectors), partial(_checked, is_classifier(model), same_weight)
    for guess in (True, False):
        chunks = pairing.blocks(guess=guess)
        blocks = chunks.map(partial(_numbered, check), range(len(chunks)))
        mismatches, total = blocks.total(partial(_if_matched, function))
        if not mismatches:
            return blocks, total
    raise ValueError(
        "The chunks of X, y or sample_weight do not have the lengths that Dask states."
    )


def _as_vector(values: Any, name: str) -> Any:
    values = values if is_dask(values) else np.asarray(values)
    if values.ndim == 2 and values.shape[1] == 1:
        return values.iloc[:, 0] if hasattr(values, "iloc") else values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, with one value for each row of X.")
    return values


def _numbered(check: Callable[..., Any], chunks: tuple[Any, ...], index: int) -> Block | None:
    return in_partition(index, check, *chunks)


def _checked(
    classifies: bool, same_weight: float | None, X: Any, y: Any, weights: Any = None
) -> Block | None:
    """None if the chunks turn out to have different lengths."""
    count = X.shape[0]
    if len(y) != count or (weights is not None and len(weights) != count):
        return None
    if not count:
        return Block(np.empty(X.shape), np.empty(0))
    X = validation.as_matrix(X)
    if hasattr(y, "isna") and y.isna().any():
        raise ValueError(f"y contains NaN at position {np.argmax(y.isna())}.")
    y = np.asarray(y)
    if not classifies or y.dtype.kind in "fc":
        y = validation.finite_vector(y, "y").astype(y.dtype if classifies else float, copy=False)
    if (weights := same_weight if weights is None else weights) is not None:
        weights = validation.check_weights(weights, "sample_weight", count, "rows")
    return Block(X.tocsr() if scipy.sparse.issparse(X) else X, y, weights, weights)


def _if_matched(function: Callable[[Block], Any], block: Block | None) -> tuple[int, Any]:
    return (1, None) if block is None else (0, function(block))


def _survey(classifies: bool, full: bool, block: Block) -> _Survey:
    count, is_sparse = len(block.y), scipy.sparse.issparse(block.X)
    labels = [_tally(block)] if classifies else []
    summary = Summary.of(block._replace(y=np.zeros(count)) if classifies else block, full)
    return _Survey([count], labels, block.entries, block.nbytes, int(is_sparse), summary)


def _tally(block: Block) -> _Labels:
    labels, firsts, codes = np.unique(block.y, return_index=True, return_inverse=True)
    if len(labels) > _MOST_LABELS:
        raise ValueError(
            f"y has over {_MOST_LABELS:,} different values. Is it continuous, and not classes?"
        )
    return _Labels(labels, np.bincount(codes), np.bincount(codes, block.weights), firsts)


def _encode_classes(
    model: Any, blocks: Blocks, tallies: list[_Labels], summary: Summary
) -> tuple[Blocks, Summary, dict[float, Array]]:
    """Blocks with y as the loss reads it, their summary, and `Layout.class_counts`."""
    in_order = np.concatenate([t.labels[t.firsts.argsort()] for t in tallies if len(t.labels)])
    labels, firsts = np.unique(in_order, return_index=True)
    counts, totals = np.zeros((len(tallies), len(labels)), np.int64), np.zeros(len(labels))
    for row, tally in zip(counts, tallies, strict=True):
        if len(tally.labels):
            places = labels.searchsorted(tally.labels)
            row[places] = tally.counts
            totals[places] += tally.weights
    # Two rows stand for each class: scikit-learn warns of a target whose labels are all distinct.
    codes, weighted = (v[::2] for v in model._learn_target(labels.repeat(2), totals.repeat(2)))
    factors = None
    if not np.array_equal(weighted, totals):
        factors = weighted / np.where(totals > 0, totals, 1.0)
    blocks = blocks.map(partial(_encode, labels, codes, factors))
    if factors is not None:
        summary = blocks.total(partial(Summary.of, full=False))
    else:
        mean = (totals / totals.sum()) @ codes
        centre = np.append(summary.centre[:-1], mean)
        second = np.append(summary.second[:-1], totals @ (codes - mean) ** 2)
        summary = replace(summary, centre=centre, second=second)
    return blocks, summary, {codes[k]: counts[:, k] for k in firsts.argsort()}


def _encode(labels: Array, codes: Array, factors: Array | None, block: Block) -> Block:
    if not len(block.y):
        return block
    places, weights = labels.searchsorted(block.y), block.weights
    if factors is not None:
        weights = factors[places] * (1.0 if weights is None else weights)
    return block._replace(y=codes[places], weights=weights)


def _check_finite(block: Block, index: int) -> None:
    in_partition(index, validation.check_finite_matrix, block.X)


def _predictor(model: Any, X: Any) -> Callable[[Any], Array]:
    """`predict` for the blocks of X, whose columns have lost the names that are checked here."""
    model = getattr(model, "best_estimator_", model)
    model.predict(example_row(X))
    return snapshot(model, "feature_names_in_").predict


def _summarise_errors(predict: Callable[[Any], Array], block: Block) -> Summary | None:
    errors = predict(block.X) - block.y if len(block.y) else block.y
    return Summary.of(block._replace(X=errors[:, None]), full=False)


def _pinball_losses(
    predict: Callable[[Any], Array], quantiles: Array, constants: Array, block: Block
) -> Array:
    """For each quantile, the total loss of the predictions, and then of the `constants`."""
    totals = np.zeros((2, len(quantiles)))
    if len(block.y):
        weights = np.ones(len(block.y)) if block.weights is None else block.weights
        for total, scores in zip(totals, (predict(block.X), constants), strict=True):
            residuals = block.y[:, None] - scores
            total += weights @ (residuals * (quantiles - (residuals < 0)))
    return totals


def _count_hits(predict: Callable[[Any], Array], block: Block) -> tuple[float, float]:
    hits = predict(block.X) == block.y if len(block.y) else block.y
    weights = np.ones(len(hits)) if block.weights is None else block.weights
    return float(weights @ hits), weights.sum()
