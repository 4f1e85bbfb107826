"""The matrix of a model, whose rows are dense, sparse or known only by products."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dgemv

from subgrad.arrays import Array
from subgrad.maps import LinearMap

# Up to this many entries, a dense product takes less time than a call into scipy.sparse.
SMALL = 50_000
# Random products that estimate the lengths of an operator's columns, to about a fifth.
_PROBES = 16
# The logarithms of those estimates scatter by 0.36 when all columns are equally long.
_SCATTER_OF_EQUALS = 0.5
# Equilibration is within a few percent of its limit after this many sweeps.
_SWEEPS = 6


class Hidden(NamedTuple):
    """Rows that are known only by products: z ↦ map(column_scale · z)."""

    rows: slice
    map: LinearMap
    column_scale: Array
    column_squares: Array

    @classmethod
    def probed(cls, rows: slice, map: LinearMap) -> Hidden:
        rng = np.random.default_rng(0)
        probes = (map.adjoint(rng.choice([-1.0, 1.0], map.rows)) for _ in range(_PROBES))
        squares = np.asarray(sum(probe**2 for probe in probes)) / _PROBES
        used = squares > 0
        if used.any() and np.log(squares[used]).std() < _SCATTER_OF_EQUALS:
            squares[used] = squares[used].mean()
        return cls(rows, map, np.ones(map.size), squares)


@dataclass(frozen=True, eq=False)
class Matrix:
    """K = sign · dense[source] + rest + hidden.

    Attributes:
        rest: A CSR array of K's shape. A small K is all here, as a dense array.
        dense: Dense rows, on the leading columns. Each is stored once, however often it is used.
        source: The dense row that each row of K uses.
        sign: Its factor, or 0.
    """

    rest: Any
    dense: Array
    source: Array
    sign: Array
    hidden: tuple[Hidden, ...] = ()

    @classmethod
    def of(cls, matrix: Array) -> Matrix:
        """A dense matrix."""
        rows = len(matrix)
        if matrix.size <= SMALL:
            return cls(matrix, np.zeros((0, 0)), np.zeros(rows, int), np.zeros(rows))
        empty = sparse.csr_array(matrix.shape)
        return cls(empty, np.ascontiguousarray(matrix), np.arange(rows), np.ones(rows))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rest.shape

    @property
    def entries(self) -> int:
        """The numbers that a product reads."""
        return self.dense.size + self.rest.size

    def apply(self, z: Array) -> Array:
        """K z."""
        product = self.rest @ z
        if self.dense.size:
            # SciPy's BLAS also factorises, and NumPy's idle threads would compete with it.
            product += self.sign * dgemv(1.0, self.dense.T, z, trans=1)[self.source]
        for part in self.hidden:
            product[part.rows] += part.map.apply(part.column_scale * z)
        return product

    def adjoint(self, y: Array) -> Array:
        """Kᵀ y."""
        product = self._transposed @ y
        if self.dense.size:
            gathered = np.bincount(self.source, self.sign * y, len(self.dense))
            product[: self.dense.shape[1]] += dgemv(1.0, self.dense.T, gathered)
        for part in self.hidden:
            product += part.column_scale * part.map.adjoint(y[part.rows])
        return product

    def column_squares(self, weights: Array) -> Array:
        """The diagonal of Kᵀ diag(weights) K; an estimate, where rows are hidden."""
        total = self._squared.adjoint(weights)
        for part in self.hidden:
            total += weights[part.rows].mean() * part.column_squares
        return total

    def row_squares(self, weights: Array) -> Array:
        """The diagonal of K diag(weights) Kᵀ, likewise."""
        total = self._squared.apply(weights)
        for part in self.hidden:
            total[part.rows] += part.column_squares @ weights / part.map.rows
        return total

    @cached_property
    def column_counts(self) -> Array:
        """About how many entries each column has."""
        counts = np.asarray((self.rest != 0).sum(axis=0), float)
        return counts + np.count_nonzero(self.sign) + sum(part.map.rows for part in self.hidden)

    @cached_property
    def row_counts(self) -> Array:
        """How many entries each row has in `rest`."""
        is_sparse = sparse.issparse(self.rest)
        return np.diff(self.rest.indptr) if is_sparse else np.count_nonzero(self.rest, axis=1)

    @cached_property
    def lone_rows(self) -> Array:
        """Which rows have a single entry, as a mask."""
        lone = (self.row_counts == 1) & (self.sign == 0)
        for part in self.hidden:
            lone[part.rows] = False
        return lone

    def lone_entries(self, rows: slice) -> tuple[Array, Array] | None:
        """The columns and values of these rows, if each has a single entry."""
        if not self.lone_rows[rows].all():
            return None
        chosen = self.rest[rows]
        if sparse.issparse(chosen):
            return chosen.indices, chosen.data
        return np.nonzero(chosen)[1], chosen[chosen != 0]

    def scaled(self, columns: Array) -> Matrix:
        """K diag(columns)."""
        hidden = tuple(
            Hidden(rows, map, scale * columns, squares * columns**2)
            for rows, map, scale, squares in self.hidden
        )
        rest = self.rest * columns
        return replace(
            self,
            rest=rest.tocsr() if sparse.issparse(rest) else rest,
            dense=self.dense * columns[: self.dense.shape[1]],
            hidden=hidden,
        )

    def dense_rows(self, rows: Any = slice(None)) -> Array:
        """K[rows] as a new dense array."""
        chosen = self.rest[rows]
        chosen = chosen.toarray() if sparse.issparse(chosen) else chosen.copy()
        if self.dense.size:
            chosen[:, : self.dense.shape[1]] += (
                self.sign[rows, None] * self.dense[self.source[rows]]
            )
        return chosen

    def triplets(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of K's entries."""
        if not sparse.issparse(self.rest):
            rows, columns = np.nonzero(self.rest)
            return rows, columns, self.rest[rows, columns]
        dense = sparse.csr_array(self.dense)
        dense.resize((len(self.dense), self.shape[1]))
        return sparse.find(self.rest + self.spread @ dense if dense.nnz else self.rest)

    @cached_property
    def spread(self) -> Any:
        """The sparse P for which K = P dense + rest."""
        used = np.flatnonzero(self.sign)
        shape = (self.shape[0], len(self.dense))
        return sparse.csr_array((self.sign[used], (used, self.source[used])), shape=shape)

    @cached_property
    def _transposed(self) -> Any:
        return self.rest.T

    @cached_property
    def _squared(self) -> Matrix:
        return Matrix(self.rest**2, self.dense**2, self.source, self.sign**2)


def equilibrate(matrix: Matrix, ties: Array, prior: Array) -> tuple[Array, Array]:
    """Row and column factors that give the columns length 1, and the rows about equal lengths.

    Rows with the same label in `ties` keep the ratios that they have in `prior`.
    """
    # A row with one entry fits any scale of its column, so it has no say in the first.
    squares = matrix.column_squares(prior**2 * ~matrix.lone_rows)
    columns = _reciprocal(np.where(squares > 0, squares, matrix.column_squares(prior**2)))
    rows = prior**2
    for _ in range(_SWEEPS):
        squares = rows * matrix.row_squares(columns)
        tied = np.bincount(ties, squares) * _reciprocal(np.bincount(ties, squares > 0))
        rows = rows * _reciprocal(tied)[ties]
        columns = _reciprocal(matrix.column_squares(rows))
    # Powers of two change no digit.
    return np.sqrt(rows), np.exp2(np.round(np.log2(columns) / 2))


def scale_rows(factors: Array, matrix: Any) -> Any:
    """diag(factors) @ matrix, for a dense or a CSR array."""
    if not sparse.issparse(matrix):
        return factors[:, None] * matrix
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _reciprocal(values: Array) -> Array:
    return 1 / np.where(values > 0, values, 1.0)
