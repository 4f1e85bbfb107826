"""The rows of a problem (X, y and weights), which engines reach only through sums over them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.design import ColumnStatistics, Design, as_design
from subgrad.linear.losses import Fit, Loss

T = TypeVar("T")


class Point(NamedTuple):
    """One or more models for the centred data: a row of `coefs` and of `intercepts` for each.

    An engine that has the rows at hand may add their `scores`, to save a pass over X, and
    `duals`, if the derivative of the loss does not settle them: an array, or a rule that gives
    those of any block of rows.
    """

    coefs: Array
    intercepts: Array
    scores: Array | None = None
    duals: Array | Callable[[Rows], Array] | None = None


class Data(ABC):
    """Rows whose weights sum to 1. With an intercept, X is centred, and y if the loss allows.

    Attributes:
        entries: How many numbers X stores.
        statistics: The weighted means and standard deviations of the user's columns.
        spreads: Each column's root mean square, after any centring.
        y_offset, y_spread: What y lost by centring, and its root mean square after that.
        total_weight: The sum of the user's weights.
        moments: Σ s a aᵀ over the rows a = (x, y), after centring, if it is known.
        in_memory: Whether the rows are in this process. If not, each `total` is a costly pass.
    """

    shape: tuple[int, int]
    entries: int
    is_sparse: bool
    has_intercept: bool
    centres_y: bool
    statistics: ColumnStatistics
    spreads: Array
    y_offset: float
    y_spread: float
    total_weight: float
    moments: Array | None = None
    in_memory = True

    @property
    @abstractmethod
    def constant_y(self) -> float | None:
        """The user's y, if it is the same in every row with any weight."""

    @abstractmethod
    def total(self, function: Callable[..., T], *arguments: Any) -> T:
        """The sum of `function(rows, *arguments)` over blocks of `Rows`.

        Tuples add by entry, and lists join in the order of the rows.
        """

    def expect(self, function: Callable[..., Any], *arguments: Any) -> None:
        """A hint that this `total` will be asked for, so that it can share the next pass."""
        self.rehearse(self.total, function, *arguments)

    def rehearse(self, action: Callable[..., Any], *arguments: Any) -> None:
        """`expect` the first new `total` that `action(*arguments)` would ask for."""
        return

    def check_gram(self, size: int) -> None:
        """Raise if a Gram matrix of this size is too large for `total`."""
        return

    def costs(self) -> dict[str, Any]:
        """What reaching the rows has cost so far, for `Result.info`."""
        return {}

    @abstractmethod
    def one_against_rest(self, label: int) -> Self:
        """The same rows, with y = 1 where it was `label` and -1 elsewhere."""

    @abstractmethod
    def restrict(self, columns: Array, earlier: Self | None = None) -> Self:
        """The chosen columns. `earlier`, a restriction to the first of them, is used up."""


class Rows(Data):
    """Rows in this process's memory. `source` is X and y as they were given.

    If they are one block of many, `first` is the number of their first row among all.
    """

    first = 0

    def __init__(
        self,
        X: Any,
        y: Array,
        weights: Array | None,
        *,
        intercept: bool,
        centre_y: bool,
        statistics: ColumnStatistics | None = None,
    ) -> None:
        self.source, self.centres_y = (X, y), centre_y
        self.total_weight = float(len(y) if weights is None else weights.sum())
        self.weights = (
            np.full(len(y), 1 / len(y)) if weights is None else weights / self.total_weight
        )
        self.design, self.statistics = as_design(
            X, self.weights, centred=intercept, statistics=statistics
        )
        # `einsum` below, as `@` would leave BLAS's threads spinning on the cores that we need.
        self.has_intercept, self.y_offset = intercept, 0.0
        if intercept and centre_y:
            # Starting from one of the values makes a constant y exactly 0.
            pivot = y[self.weights.argmax()]
            self.y_offset = float(pivot + np.einsum("i,i", self.weights, y - pivot))
        self.y = y - self.y_offset
        self.y_spread = float(np.sqrt(np.einsum("i,i,i", self.weights, self.y, self.y)))
        self._describe_design()

    @property
    def constant_y(self) -> float | None:
        y = self.source[1][self.weights > 0]
        return float(y[0]) if y.min() == y.max() else None

    @classmethod
    def like(cls, data: Data, design: Design, y: Array, weights: Array) -> Rows:
        """Rows that stand in for `data`: centred as it is, and with its statistics."""
        rows = cls.__new__(cls)
        rows.design, rows.y, rows.weights = design, y, weights
        for name in "has_intercept", "statistics", "y_offset", "y_spread", "total_weight":
            setattr(rows, name, getattr(data, name))
        rows._describe_design()
        return rows

    def total(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(self, *arguments)

    def one_against_rest(self, label: int) -> Rows:
        rows = copy.copy(self)
        rows.y, rows.y_spread = np.where(self.y == label, 1.0, -1.0), 1.0
        rows._describe_design()
        return rows

    def for_own_thread(self) -> Rows:
        """The same rows, sharing X but nothing that is written to."""
        rows = copy.copy(self)
        rows.design = copy.copy(self.design)
        rows._describe_design()
        return rows

    def restrict(self, columns: Array, earlier: Rows | None = None) -> Rows:
        rows = copy.copy(self)
        rows.design = self.design.select(columns, earlier.design if earlier else None)
        rows.statistics = ColumnStatistics(*(values[columns] for values in self.statistics))
        rows.moments = None
        rows._describe_design()
        return rows

    def reweighted(self, factors: Array, statistics: ColumnStatistics | None = None) -> Rows:
        """The same rows with each weight times its factor, as in a training fold."""
        return Rows(
            *self.source,
            self.weights * self.total_weight * factors,
            intercept=self.has_intercept,
            centre_y=self.centres_y,
            statistics=statistics,
        )

    def scores(self, point: Point) -> Array:
        """Xw + b, with the shape (points, outputs, rows)."""
        if point.scores is not None:
            return point.scores
        coefs = point.coefs.reshape(point.intercepts.size, self.shape[1])
        scores = self.design.product(coefs).reshape(*point.intercepts.shape, -1)
        scores += point.intercepts[..., None]
        return scores

    def fit(self, loss: Loss, point: Point) -> Fit:
        """The scores, losses and duals at `point`."""

        def evaluate() -> Fit:
            fit, duals = loss.evaluate(self.scores(point), self.y), point.duals
            if duals is None:
                return fit
            return fit._replace(duals=duals(self) if callable(duals) else duals)

        return self.remember("fit", point, evaluate)

    def pulls(self, duals: Array) -> tuple[Array, Array, Array]:
        """Xᵀ S u as flat rows, Σ s u, and Σ s u² for each point."""
        weighted = duals * self.weights
        slopes = self.design.correlate(weighted.reshape(-1, self.shape[0]))
        squares = np.vecdot(weighted, duals).sum(axis=1)
        return slopes.reshape(len(duals), -1), weighted.sum(axis=-1), squares

    def remember(self, slot: str, key: object, compute: Callable[[], T]) -> T:
        """`compute()`, unless the last call for this slot had the very same key."""
        kept = self._memory.get(slot)
        if kept is None or kept[0] is not key:
            self._memory.pop(slot, None)
            del kept  # its memory is free again before the next is taken
            kept = self._memory[slot] = key, compute()
        return kept[1]

    def _describe_design(self) -> None:
        design = self.design
        self.shape, self.entries, self.is_sparse = design.shape, design.entries, design.is_sparse
        self.spreads = design.spreads
        self._memory: dict[str, tuple[object, Any]] = {}
