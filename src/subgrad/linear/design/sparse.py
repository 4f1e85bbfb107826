"""A sparse design, CSR or CSC, used where it lies and centred only in its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse

from subgrad.arrays import Array, read_only
from subgrad.linear.design import sparse_kernels as kernels
from subgrad.linear.design.base import ColumnStatistics, Design
from subgrad.linear.design.sparse_kernels import SparseLines
from subgrad.threads import split, split_sum

# An offset of more spreads than this would cancel in a Gram matrix. Only a column with next to no
# zeros has one, and if it has none, the offset can come off its entries with no loss of sparsity.
_FAR = 10.0
# A sparse entry takes about as long as this many dense ones.
_ENTRY_COST = 3
# A CSC matrix is turned into rows in pieces of about this many entries, to bound memory.
_ENTRIES_PER_PIECE = 4_000_000


class SparseDesign(Design):
    """See `Design`."""

    is_sparse = True

    def __init__(self, matrix: Any, offsets: Array, spreads: Array) -> None:
        self._matrix, self._by_column = matrix, matrix.format == "csc"
        self._lines = _lines_of(matrix)
        self._line_count = len(matrix.indptr) - 1
        self.shape, self.entries = matrix.shape, matrix.nnz
        self.offsets, self.spreads = offsets, spreads

    @classmethod
    def wrap(
        cls, X: Any, weights: Array, centred: bool, statistics: ColumnStatistics | None
    ) -> tuple[SparseDesign, ColumnStatistics]:
        """See `as_design`."""
        X = _without_repeats(X if X.format in ("csr", "csc") else X.tocsr())
        if X.dtype not in (np.float32, np.float64):
            X = _with_data(X, X.data.astype(np.float64))
        shift = np.zeros(X.shape[1])
        unshifted = cls(X, shift, shift)
        first, second, counts = unshifted._raw_sums(weights, shift)
        with np.errstate(invalid="ignore", over="ignore"):
            far = (counts == np.count_nonzero(weights)) & (first**2 * (1 + _FAR**-2) > second)
        if far.any():
            # Sums about one of the rows do not cancel, and are exactly 0 in a constant column.
            shift = np.where(far, X[[weights.argmax()]].toarray()[0], 0.0)
            first, second, _ = unshifted._raw_sums(weights, shift)
        statistics = statistics or ColumnStatistics.from_sums(shift, first, second)
        offsets, spreads = statistics.about_origin(centred)
        shift = np.where(far & (spreads > 0), offsets, 0.0)
        if shift.any():
            by_entry = shift[X.indices] if X.format == "csr" else shift.repeat(np.diff(X.indptr))
            X, offsets = _with_data(X, X.data - by_entry), offsets - shift
        return cls(X, offsets, spreads), statistics

    def product(self, coefs: Array) -> Array:
        coefs = coefs * (self.spreads > 0)
        return self._centre_product(self._multiply(coefs, transposed=False), coefs)

    def correlate(self, vectors: Array) -> Array:
        return self._centre_correlations(self._multiply(vectors, transposed=True), vectors)

    def sums(self, weights: Array) -> Array:
        first, second, _ = self._raw_sums(weights, np.zeros(self.shape[1]))
        centred = first - weights.sum() * self.offsets
        squares = np.maximum(second - self.offsets * (first + centred), 0.0)
        return np.array([centred, squares]) * (self.spreads > 0)

    def gram(self, weights: Array, first: int = 0) -> Array:
        width = self.shape[1]
        half = np.zeros((width, width))
        for rows, lines in self._row_pieces():
            count = len(lines.starts) - 1
            work = _ENTRY_COST * lines.values.size**2 / (2 * count) - half.size
            half += split_sum(partial(kernels.half_gram, lines, weights[rows], width), count, work)
        return self._centre_gram(half[first:] + half.T[first:], weights)

    def select(self, columns: Array, earlier: SparseDesign | None = None) -> SparseDesign:
        added = columns if earlier is None else columns[earlier.shape[1] :]
        matrix = self._matrix[:, added].tocsc()
        if earlier is not None:
            matrix = scipy.sparse.hstack([earlier._matrix, matrix], format="csc")
        return SparseDesign(matrix, self.offsets[columns], self.spreads[columns])

    def take(self, rows: Array) -> SparseDesign:
        matrix = scipy.sparse.csr_array(self._matrix[rows], dtype=np.float64)
        return SparseDesign(matrix, self.offsets, self.spreads)

    def stack(self, others: Sequence[SparseDesign], extra: Array) -> SparseDesign:
        # Where some block has had an offset taken off its entries, all must.
        agree = np.all([design.offsets == self.offsets for design in (self, *others)], axis=0)
        offsets, parts = self.offsets * agree, []
        for design in self, *others:
            shifts = scipy.sparse.csr_array((design.offsets - offsets)[None])
            everywhere = np.zeros(design.shape[0], np.intp)
            parts.append(design._matrix - shifts[everywhere] if shifts.nnz else design._matrix)
        parts.append(scipy.sparse.csr_array(extra + offsets))
        return SparseDesign(scipy.sparse.vstack(parts, format="csr"), offsets, self.spreads)

    def row_gram(self, weights: Array) -> Array:
        weights, (lines, _) = weights * (self.spreads > 0), self.columns()
        half = kernels.half_gram(lines, weights, self.shape[0], 0, self.shape[1])
        pulled = (weights * self.offsets)[None]
        half -= self.product(pulled) + pulled @ self.offsets / 2
        return half + half.T

    def columns(self) -> tuple[SparseLines, Array]:
        return self._lines if self._by_column else self._other_lines, self.offsets

    @cached_property
    def _other_lines(self) -> SparseLines:
        return _lines_of(self._matrix.tocsr() if self._by_column else self._matrix.tocsc())

    def _row_pieces(self) -> Iterator[tuple[slice, SparseLines]]:
        if not self._by_column:
            yield slice(None), self._lines
        elif self.entries <= _ENTRIES_PER_PIECE:
            yield slice(None), self._other_lines
        else:
            length = self.shape[0] // (2 + self.entries // _ENTRIES_PER_PIECE) + 1
            for start in range(0, self.shape[0], length):
                rows = slice(start, start + length)
                yield rows, _lines_of(self._matrix[rows].tocsr())

    def _raw_sums(self, weights: Array, shift: Array) -> Array:
        part = partial(kernels.sums, self._lines, self._by_column, shift, weights)
        return split_sum(part, self._line_count, _ENTRY_COST * self.entries)

    def _multiply(self, vectors: Array, transposed: bool) -> Array:
        # With the vectors side by side, each entry of X is read once for all of them.
        stacked, count = np.ascontiguousarray(vectors.T), self._line_count
        work = _ENTRY_COST * self.entries * len(vectors)
        if transposed == self._by_column:
            out = np.zeros((count, len(vectors)))
            split(partial(kernels.line_dots, self._lines, stacked, out), count, work)
        else:
            part = partial(kernels.line_sum, self._lines, stacked, self.shape[transposed])
            out = split_sum(part, count, work)
        return np.ascontiguousarray(out.T)


def _lines_of(matrix: Any) -> SparseLines:
    # Unsigned indices spare kernels a test for negative ones, which doubles their speed.
    indices = np.ascontiguousarray(matrix.indices)
    return SparseLines(
        read_only(np.ascontiguousarray(matrix.data)),
        read_only(indices.view(f"u{indices.itemsize}")),
        matrix.indptr.astype(np.uint64),
    )


def _with_data(matrix: Any, data: Array) -> Any:
    return type(matrix)((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _without_repeats(matrix: Any) -> Any:
    """Entries stored twice add up, which their squares do not. Order does not matter."""
    length = matrix.shape[matrix.format == "csr"]
    if matrix.has_canonical_format or not kernels.has_repeats(
        matrix.indptr, matrix.indices, length
    ):
        return matrix
    matrix = matrix.astype(np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix
