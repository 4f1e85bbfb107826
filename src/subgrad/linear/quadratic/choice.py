"""Which form of the quadratic model is cheaper. Prices are rough nanoseconds on two cores."""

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


def gram_price(data: Data, width: int) -> float:
    """Of one weighted Gram matrix of `width` typical columns."""
    count, entries = data.shape[0], data.entries * width / max(data.shape[1], 1)
    if data.is_sparse:
        return 0.4 * entries**2 / count + 5 * entries + 8 * width**2
    return (0.016 * width + 0.5) * entries


def prefers_gram(data: Data, penalty: Penalty, width: int, sweeps: float) -> bool:
    """Whether to form the matrix of `width` columns, if the other way takes `sweeps` sweeps."""
    outputs, size = penalty.outputs, penalty.outputs * width
    if (
        size <= _SMALL_GRAM and not (data.is_sparse and data.entries > _LARGE_SPARSE)
    ) or not data.in_memory:
        data.check_gram(size)
        return True
    if size > LARGEST_GRAM:
        return False
    entries = outputs * data.entries * width / data.shape[1]
    sweep = _SWEEP_OVERHEAD + entries * (1.3 if data.is_sparse else 0.14) + 30 * size
    price = max(outputs * (outputs - 1) / 2, 1) * gram_price(data, width)
    if penalty.is_smooth:
        sweep += entries * (1.2 if data.is_sparse else 0.7 / outputs)  # two passes over X itself
        price += 0.01 * size**3
    elif penalty.groups is None:
        rank = size if penalty.has_ridge else min(size, outputs * data.shape[0])
        price += 0.04 * size * rank**2
    else:
        # Groups need sweeps on the matrix too, until a factorisation is cheaper than more of them.
        price += min(sweeps * (_SWEEP_OVERHEAD + 0.15 * size**2), 3.0 * size**3 + 1e6)
    return price <= sweeps * sweep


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
