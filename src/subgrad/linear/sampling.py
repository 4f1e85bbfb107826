"""A bounded sample of the rows: the same ones however the rows are divided into blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from subgrad.arrays import Array
from subgrad.linear.data import Data, Rows

# A pilot fit on this many rows, and this many for each column, is good to a few percent.
_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 20_000, 20
# A sample that must travel holds at most about this many numbers (256 MB).
_TRAVELLING_ENTRIES = 2**25


def pilot_size(data: Data) -> int:
    """The rows that a rough fit needs."""
    return affordable(data, max(_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * data.shape[1]))


def affordable(data: Data, count: int) -> int:
    """`count` rows, or as many as may be brought into this process."""
    if data.in_memory:
        return count
    return min(count, math.ceil(_TRAVELLING_ENTRIES * data.shape[0] / max(data.entries, 1)))


def sample_rows(data: Data, count: int) -> Rows:
    """About `count` rows, drawn by weight, and reweighted so that sums over them are unbiased."""
    if isinstance(data, Rows) and data.shape[0] <= count:
        return data
    X, y, weights = zip(*data.total(_draw, count, data.shape[0] <= count), strict=True)
    return Rows(
        stack(X),
        np.concatenate(y),
        np.concatenate(weights) * data.total_weight,
        intercept=data.has_intercept,
        centre_y=data.centres_y,
    )


def draws(rows: Rows) -> Array:
    """A number that looks uniform in [0, 1) for each row, and depends only on its number."""
    return uniform(np.arange(rows.first, rows.first + rows.shape[0]))


def uniform(numbers: Array, stream: int = 0) -> Array:
    """The SplitMix64 hash of each number, in [0, 1). Each `stream` gives other values."""
    start = (stream * 0xD1B54A32D192ED03 + 1) % 2**64
    bits = (numbers.astype(np.uint64) + start) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return (bits >> 11) * 2.0**-53


def stack(matrices: Sequence[Any]) -> Any:
    """The rows of one matrix after another; sparse if any of them is."""
    if any(map(scipy.sparse.issparse, matrices)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, matrices)), format="csr")
    return np.concatenate(matrices)


def _draw(rows: Rows, count: int, take_all: bool) -> list[tuple[Any, Array, Array]]:
    chances = 1.0 * (rows.weights > 0) if take_all else np.minimum(count * rows.weights, 1.0)
    chosen = np.flatnonzero(draws(rows) < chances)
    X, y = rows.source
    return [(X[chosen], y[chosen], rows.weights[chosen] / chances[chosen])]
