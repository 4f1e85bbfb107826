"""A cone program over the rows of a model and more variables: what second-order methods see."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from subgrad.arrays import Array, Values
from subgrad.general.matrix import SMALL, Matrix
from subgrad.general.model import Model
from subgrad.vectors import full

# Σ coefficient · symbol, where the symbols are indices: first the model's rows, then variables.
Linear: TypeAlias = Sequence[tuple[Values, Array]]


class Entries(NamedTuple):
    """Rows a that cost the greatest a y - l2 y² / 2 - entropy, over y in [lower, upper].

    So [0, ∞) requires a ≤ 0, and the whole line a = 0. With `entropy`, each finite end adds
    d log d - d for its distance d from y: two give the logistic loss, and one gives exp(a).
    """

    rows: Array
    lower: Values
    upper: Values
    l2: Values = 0.0
    entropy: Values = 0.0


class Cones(NamedTuple):
    """Each of the `heads` is at least the length of the `tails` that bear its label."""

    heads: Array
    tails: Array
    labels: Array


class Norms(NamedTuple):
    """Σ radius · the length of the `rows` with one label."""

    rows: Array
    labels: Array
    radius: Array


class Budgets(NamedTuple):
    """Each of the `limits`, plus what the `rows` with its label would cost as `Entries`, is ≤ 0."""

    limits: Array
    rows: Array
    labels: Array
    lower: Array
    upper: Array
    entropy: Array


class Program:
    """Minimise a linear cost plus what its rows cost. A row holds at most one row of the model.

    Attributes:
        exponentials: Triples of rows (a, b, c) with b exp(a / b) ≤ c, one triple a line.
        semidefinite: The rows of symmetric matrices, as Clarabel packs them, with their orders.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.height = model, 0
        self.given, self.width = model.matrix.shape
        self.entries: list[Entries] = []
        self.cones: list[Cones] = []
        self.norms: list[Norms] = []
        self.budgets: list[Budgets] = []
        self.exponentials: list[Array] = []
        self.semidefinite: list[tuple[Array, int]] = []
        self._symbols, self._units = self.given, [model.primal_size / model.row_scale]
        self._triplets: list[tuple[Array, Array, Array]] = []
        self._constants: list[Array] = []
        self._costs: list[tuple[Values, Array]] = []

    def fresh(self, units: Values) -> Array:
        """New variables, each about as large as its entry of `units`."""
        units = np.atleast_1d(units)
        self._units.append(np.where(units > 0, units, 1.0))
        self._symbols += units.size
        return np.arange(self._symbols - units.size, self._symbols)

    def unit(self, rows: Array) -> Array:
        """How large these rows of the model are likely to be."""
        return self._units[0][rows]

    def rows(self, terms: Linear, constant: Values = 0.0) -> Array:
        """A new row for each entry of an expression. A single symbol serves them all."""
        count = max((symbols.size for _, symbols in terms), default=np.size(constant))
        count *= all(symbols.size for _, symbols in terms)
        return self.scattered([(np.arange(count), *term) for term in terms], full(constant, count))

    def total(self, terms: Linear, constant: float = 0.0) -> Array:
        """One new row, the sum of all entries."""
        placed = [(np.zeros(symbols.size, int), factor, symbols) for factor, symbols in terms]
        return self.scattered(placed, np.full(1, constant))

    def scattered(self, terms: Sequence[tuple[Array, Values, Array]], constant: Array) -> Array:
        """New rows like `constant`, with each term added at its own places among them."""
        for places, factor, symbols in terms:
            entry = self.height + places, full(symbols, places.size), full(factor, places.size)
            self._triplets.append(entry)
        self._constants.append(constant)
        self.height += constant.size
        return np.arange(self.height - constant.size, self.height)

    def nonpositive(self, rows: Array) -> None:
        self.entries.append(Entries(rows, 0.0, inf))

    def zero(self, rows: Array) -> None:
        self.entries.append(Entries(rows, -inf, inf))

    def charge(self, terms: Linear) -> None:
        """Add these variables to the cost."""
        self._costs += terms

    # What follows is for a program that is complete.

    @cached_property
    def all_entries(self) -> Entries:
        parts = [[full(field, e.rows.size) for field in e] for e in self.entries]
        parts.append([np.zeros(0, int)] * len(Entries._fields))
        rows, *others = (np.concatenate(field) for field in zip(*parts, strict=True))
        return Entries(rows, *(field.astype(float) for field in others))

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array, Array, Array]:
        """Each row's row of the model and its factor, then the triplets of the new variables."""
        rows, symbols, values = (np.concatenate(part) for part in zip(*self._triplets, strict=True))
        given = symbols < self.given
        source, factor = np.zeros(self.height, int), np.zeros(self.height)
        source[rows[given]], factor[rows[given]] = symbols[given], values[given]
        rows, symbols, values = rows[~given], symbols[~given], values[~given]
        return (
            source,
            factor,
            rows,
            symbols - self.given,
            values * self._stretch[symbols - self.given],
        )

    @cached_property
    def _stretch(self) -> Array:
        """Factors that make the new variables as large as the model's."""
        return np.concatenate(self._units)[self.given :] / self.model.primal_size

    @cached_property
    def matrix(self) -> Matrix:
        source, factor, rows, variables, values = self._parts
        given, shape = self.model.matrix, (self.height, self._stretch.size)
        if self.height * (self.width + shape[1]) <= 4 * SMALL and isinstance(
            given.rest, np.ndarray
        ):
            extra = np.zeros(shape)
            np.add.at(extra, (rows, variables), values)
            rest = np.hstack([factor[:, None] * given.rest[source], extra])
        else:
            used = np.flatnonzero(factor)
            pick = sparse.csr_array((factor[used], (used, source[used])), (self.height, self.given))
            extra = sparse.csr_array((values, (rows, variables)), shape=shape)
            rest = sparse.hstack([pick @ sparse.csr_array(given.rest), extra], format="csr")
        return Matrix(rest, given.dense, given.source[source], factor * given.sign[source])

    @cached_property
    def offset(self) -> Array:
        source, factor, *_ = self._parts
        return factor * self.model.offset[source] + np.concatenate(self._constants)

    @cached_property
    def cost(self) -> Array:
        extra = np.zeros(self._stretch.size)
        for factor, symbols in self._costs:
            extra[symbols - self.given] += factor
        return np.concatenate([self.model.cost, extra * self._stretch])

    @cached_property
    def units(self) -> Array:
        """How large each row is likely to be. The rows of one cone share a unit."""
        source, factor, rows, _, values = self._parts
        squares = np.bincount(rows, (values * self.model.primal_size) ** 2, self.height)
        squares = squares + (factor * self._units[0][source]) ** 2 + self.offset**2
        for heads, tails, labels in self.cones:
            total = squares[heads] + np.bincount(labels, squares[tails], heads.size)
            squares[heads] = total / (1 + np.bincount(labels, minlength=heads.size))
            squares[tails] = squares[heads][labels]
        for triples in self.exponentials:
            squares[triples] = 1.0
        for packed, _ in self.semidefinite:
            squares[packed] = squares[packed].mean()
        return np.sqrt(np.where(squares > 0, squares, 1.0))

    def restore(self, z: Array, y: Array) -> tuple[Array, Array]:
        """A primal and a dual point, as those of the model."""
        source, factor, *_ = self._parts
        return z[: self.width], np.bincount(source, factor * y, self.given)
