"""Which form of the quadratic model is cheaper. Prices are rough nanoseconds on two cores."""

import math
from collections.abc import Callable

from subgrad.arrays import Array
from subgrad.linear.data import Data, Rows
from subgrad.linear.losses import Curvature
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.columns import ColumnModel
from subgrad.linear.quadratic.gram import GramModel
from subgrad.linear.quadratic.model import QuadraticModel

# The matrix and its factor then take 1 GB.
LARGEST_GRAM = 8000
# Up to this size the matrix costs next to nothing, and is exact.
_SMALL_GRAM = 64
# ... unless sparse columns with this many entries must first be turned into rows.
_LARGE_SPARSE = 100_000
# What a window of sweeps costs in Python, for each sweep.
_SWEEP_OVERHEAD = 6000
# ... and one of Newton's steps.
_STEP_OVERHEAD = 200_000


def gram_price(data: Data, width: int) -> float:
    """Of one weighted Gram matrix of `width` typical columns."""
    count, entries = data.shape[0], data.entries * width / max(data.shape[1], 1)
    if data.is_sparse:
        return 0.4 * entries**2 / count + 5 * entries + 8 * width**2
    return (0.016 * width + 0.5) * entries


def gram_price_in_steps(data: Data, penalty: Penalty) -> float:
    """How many of Newton's steps, on a matrix that is at hand, take as long as forming another."""
    if not data.in_memory:
        return 0.0  # it comes with the pass
    outputs, (count, width) = penalty.outputs, data.shape
    products = data.entries * (2.4 * outputs if data.is_sparse else 0.3 * outputs**0.5)
    step = _STEP_OVERHEAD + products + 8 * count * outputs + 0.015 * penalty.size**3
    return class_pairs(outputs) * gram_price(data, width) / step


def class_pairs(outputs: int) -> float:
    """The Gram matrices in one Hessian."""
    return max(outputs * (outputs - 1) / 2, 1)


def gram_price_in_sweeps(data: Data, penalty: Penalty, width: int, uses: float = 1.0) -> float:
    """How many sweeps over `width` columns cost as much as each of the `uses` of their matrix."""
    outputs, size = penalty.outputs, penalty.outputs * width
    small = size <= _SMALL_GRAM and not (data.is_sparse and data.entries > _LARGE_SPARSE)
    if small or not data.in_memory:
        data.check_gram(size)
        return 0.0
    if size > LARGEST_GRAM:
        return math.inf
    entries = outputs * data.entries * width / data.shape[1]
    sweep = _SWEEP_OVERHEAD + entries * (1.3 if data.is_sparse else 0.14) + 30 * size
    price = class_pairs(outputs) * gram_price(data, width) / uses
    if penalty.is_smooth:
        sweep += entries * (1.2 if data.is_sparse else 0.7 / outputs)  # two passes over X itself
        return (price + min(uses, 2) * (0.012 * size + 10) * size**2) / sweep
    if penalty.groups is None:
        rank = size if penalty.has_ridge else min(size, outputs * data.shape[0])
        return (price + 0.04 * size * rank**2) / sweep
    # Groups need sweeps on the matrix too, until a factorisation is cheaper than more of them.
    saving = sweep - _SWEEP_OVERHEAD - 0.15 * size**2
    return min(price / saving if saving > 0 else math.inf, (price + 3.0 * size**3 + 1e6) / sweep)


def quadratic_model(
    data: Data,
    curvature: Callable[[Rows], Curvature],
    as_gram: bool,
    columns: Array | None = None,
) -> QuadraticModel:
    """The model with each row's `curvature`, on all columns or the chosen ones."""
    if as_gram or not isinstance(data, Rows):
        return GramModel.of(data, curvature, columns)
    design = data.design if columns is None else data.design.select(columns)
    weighted = curvature(data).weighted(data.weights)
    return ColumnModel(design, weighted, data.has_intercept, data.y_spread or 1.0)
