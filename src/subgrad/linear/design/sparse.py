"""A sparse design, CSR or CSC, used where it lies and centred only in its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse

from subgrad.arrays import Array, read_only
from subgrad.linear.design import sparse_kernels as kernels
from subgrad.linear.design.base import ColumnStatistics, Design, with_room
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

    def __init__(
        self, lines: SparseLines, by_column: bool, length: int, offsets: Array, spreads: Array
    ) -> None:
        self._room, self._lines = lines, _frozen(lines)  # a selection has space for more
        self.entries, self._line_count = int(lines.starts[-1]), len(lines.starts) - 1
        self._by_column, self._length = by_column, length
        self.shape = (length, self._line_count) if by_column else (self._line_count, length)
        self.offsets, self.spreads = offsets, spreads

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A pickle holds the entries once, and not each view of them."""
        arguments = self._lines, self._by_column, self._length, self.offsets, self.spreads
        return SparseDesign, arguments

    @classmethod
    def wrap(
        cls, X: Any, weights: Array, centred: bool, statistics: ColumnStatistics | None
    ) -> tuple[SparseDesign, ColumnStatistics]:
        """See `as_design`."""
        X = _without_repeats(X if X.format in ("csr", "csc") else X.tocsr())
        shift = np.zeros(X.shape[1])
        unshifted = cls._of_matrix(X, shift, shift)
        lines, by_column = unshifted._lines, unshifted._by_column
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
            by_entry = shift.repeat(np.diff(X.indptr)) if by_column else shift[X.indices]
            lines, offsets = lines._replace(values=lines.values - by_entry), offsets - shift
        design = cls(lines, by_column, unshifted._length, offsets, spreads)
        # The rounding of a far mean leaves a sum that is not small beside its column's spread.
        design._centring_weights = None if shift.any() else weights
        return design, statistics

    @classmethod
    def _of_matrix(cls, matrix: Any, offsets: Array, spreads: Array) -> SparseDesign:
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
        # Unsigned indices spare kernels a test for negative ones, which doubles their speed.
        places = np.ascontiguousarray(matrix.indices).view(f"u{matrix.indices.itemsize}")
        lines = SparseLines(
            np.ascontiguousarray(matrix.data, dtype), places, matrix.indptr.astype(np.uint64)
        )
        by_column = matrix.format == "csc"
        return cls(lines, by_column, matrix.shape[not by_column], offsets, spreads)

    @cached_property
    def _matrix(self) -> Any:
        """The same memory as a SciPy array."""
        (values, places, starts), used = self._lines, slice(self.entries)
        signed = f"i{places.itemsize}"
        parts = values[used], places[used].view(signed), starts.astype(signed)
        layout = scipy.sparse.csc_array if self._by_column else scipy.sparse.csr_array
        return layout(parts, shape=self.shape)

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
        # With equal weights of 1, sums of dummy columns are exact.
        half, heaviest = np.zeros((width, width)), weights.max() or 1.0
        for rows, lines in self._row_pieces():
            count = len(lines.starts) - 1
            work = _ENTRY_COST * int(lines.starts[-1]) ** 2 / (2 * count) - half.size
            half += split_sum(
                partial(kernels.half_gram, lines, weights[rows] / heaviest, width), count, work
            )
        return self._centre_gram(heaviest * (half[first:] + half.T[first:]), weights)

    def select(self, columns: Array, earlier: SparseDesign | None = None) -> SparseDesign:
        kept = None if earlier is None else earlier._room
        lines = self._chosen_lines(columns, self._by_column, kept)
        design = SparseDesign(
            lines, True, self.shape[0], self.offsets[columns], self.spreads[columns]
        )
        design._centring_weights = self._centring_weights
        return design

    def take(self, rows: Array) -> SparseDesign:
        matrix = scipy.sparse.csr_array(self._matrix[rows], dtype=np.float64)
        return self._of_matrix(matrix, self.offsets, self.spreads)

    def stack(self, others: Sequence[SparseDesign], extra: Array) -> SparseDesign:
        # Where some block has had an offset taken off its entries, all must.
        agree = np.all([design.offsets == self.offsets for design in (self, *others)], axis=0)
        offsets, parts = self.offsets * agree, []
        for design in self, *others:
            shifts = scipy.sparse.csr_array((design.offsets - offsets)[None])
            everywhere = np.zeros(design.shape[0], np.intp)
            parts.append(design._matrix - shifts[everywhere] if shifts.nnz else design._matrix)
        parts.append(scipy.sparse.csr_array(extra + offsets))
        return self._of_matrix(scipy.sparse.vstack(parts, format="csr"), offsets, self.spreads)

    def cluster_sums(self, clusters: Array, weights: Array, count: int) -> Array:
        shape = count, self.shape[1]
        part = partial(kernels.cluster_sums, self._lines, self._by_column, clusters, weights, shape)
        sums = split_sum(part, self._line_count, _ENTRY_COST * self.entries)
        return self._centre_correlations(sums, np.bincount(clusters, weights, count)[:, None])

    def row_gram(self, weights: Array) -> Array:
        weights, (lines, *_) = weights * (self.spreads > 0), self.columns()
        half = kernels.half_gram(lines, weights, self.shape[0], 0, self.shape[1])
        pulled = (weights * self.offsets)[None]
        half -= self.product(pulled) + pulled @ self.offsets / 2
        return half + half.T

    def columns(self) -> tuple[SparseLines, Array, type]:
        return self._lines if self._by_column else self._other_lines, self.offsets, np.float64

    def rows(self) -> tuple[SparseLines, Array]:
        return self._other_lines if self._by_column else self._lines, self.offsets

    @cached_property
    def _other_lines(self) -> SparseLines:
        return _frozen(self._chosen_lines(np.arange(self._length), along=False))

    def _row_pieces(self) -> Iterator[tuple[Array | slice, SparseLines]]:
        if not self._by_column:
            yield slice(None), self._lines
        elif self.entries <= _ENTRIES_PER_PIECE:
            yield slice(None), self._other_lines
        else:
            pieces = 2 + self.entries // _ENTRIES_PER_PIECE
            for rows in np.array_split(np.arange(self._length), min(pieces, self._length)):
                yield rows, _frozen(self._chosen_lines(rows, along=False))

    def _chosen_lines(
        self, chosen: Array, along: bool, kept: SparseLines | None = None
    ) -> SparseLines:
        """The chosen lines, `along` the stored ones or across them. `kept` has the first ones."""
        source = self._lines
        values, places, starts = kept or (
            source.values[:0],
            source.places[:0],
            source.starts[:1] * 0,
        )
        added, used = chosen[len(starts) - 1 :], int(starts[-1])
        if along:
            sizes = source.starts[added + 1] - source.starts[added]
        else:
            sizes = sum(counts[added] for counts in self._place_counts.values())
        new_starts = np.concatenate([starts[-1:], starts[-1] + np.cumsum(sizes, dtype=np.uint64)])
        needed = int(new_starts[-1])
        if kept is None or needed > len(values):
            capacity = (
                needed if kept is None else max(min(3 * needed, self.entries * 2 // 3), needed)
            )
            values, places = (with_room(array[:used], capacity) for array in (values, places))
        if along:
            kernels.copy_lines(source, added, new_starts, values, places)
        else:
            # Each thread writes its share of a new line after the shares of those before it.
            ends, shares = new_starts[:-1].copy(), []
            marks = np.zeros(self._length, np.uint8)
            marks[added] = 1
            for span, counts in self._place_counts.items():
                cursors = np.empty(self._length, np.uint64)
                cursors[added] = ends
                ends += counts[added]
                shares.append((cursors, values, places, *span))
            split(
                lambda a, b: [kernels.turn_lines(source, marks, *share) for share in shares[a:b]],
                len(shares),
                _ENTRY_COST * self.entries,
            )
        return SparseLines(values, places, np.concatenate([starts[:-1], new_starts]))

    @cached_property
    def _place_counts(self) -> dict[tuple[int, int], Array]:
        """For each thread's span of lines, how many entries they have at each place."""

        def count(start: int, stop: int) -> tuple[tuple[int, int], Array]:
            return (start, stop), kernels.count_places(self._lines, self._length, start, stop)

        return dict(split(count, self._line_count, _ENTRY_COST * self.entries))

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


def _frozen(lines: SparseLines) -> SparseLines:
    """Read-only, as a user's may be: kernels would compile anew for writable ones."""
    return SparseLines(read_only(lines.values), read_only(lines.places), lines.starts)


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
