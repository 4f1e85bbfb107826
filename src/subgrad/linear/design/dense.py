"""A dense design in C or Fortran order, float32 or float64, used where it lies."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from subgrad.arrays import Array, read_only
from subgrad.linear.design import dense_kernels as kernels
from subgrad.linear.design.base import ColumnStatistics, Design, with_room
from subgrad.threads import split, split_sum

# BLAS may read X itself, and leave the offsets for later, while they are within this many
# spreads of 0. A product then loses that factor in accuracy, and a Gram matrix its square.
_NEAR_FOR_PRODUCTS, _NEAR_FOR_GRAM = 100.0, 3.0
# Centred copies are made a tile at a time: one that stays in cache, yet keeps BLAS busy.
_TILE_ENTRIES, _TILE_LENGTH = 100_000, 256
# One BLAS call does at most this many multiplications, so that Ctrl-C is heard.
_WORK_PER_CALL = 4e9
# BLAS multiplies about this many times in the time that it takes to stream one number.
_BLAS_SPEEDUP = 12


class DenseDesign(Design):
    """See `Design`."""

    is_sparse = False

    def __init__(self, lines: Array, by_column: bool, offsets: Array, spreads: Array) -> None:
        self._lines, self._by_column = read_only(lines), by_column
        self._matrix = self._lines.T if by_column else self._lines
        self._room = lines  # a selection's lines, and space for more
        self._singles, self._singles_done = np.empty((0, len(self._matrix)), np.float32), 0
        self.shape, self.entries = self._matrix.shape, lines.size
        self.offsets, self.spreads = offsets, spreads

    def __reduce__(self) -> tuple[type, tuple[Array, bool, Array, Array]]:
        """A pickle holds the entries once, and not each view of them."""
        return DenseDesign, (self._lines, self._by_column, self.offsets, self.spreads)

    @classmethod
    def wrap(
        cls, X: Array, weights: Array, centred: bool, statistics: ColumnStatistics | None
    ) -> tuple[DenseDesign, ColumnStatistics]:
        """See `as_design`."""
        by_column = X.flags.f_contiguous and not X.flags.c_contiguous
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        lines = np.ascontiguousarray(X.T if by_column else X, dtype=dtype)
        if statistics is None:
            # Sums about one of the rows do not cancel, and are exactly 0 in a constant column.
            shift = X[weights.argmax()].astype(np.float64)
            sums = cls(lines, by_column, shift, shift).sums(weights)
            statistics = ColumnStatistics.from_sums(shift, *sums)
        design = cls(lines, by_column, *statistics.about_origin(centred))
        design._centring_weights = weights
        return design, statistics

    def product(self, coefs: Array) -> Array:
        if self.entries > _TILE_ENTRIES and not (self._by_column and len(coefs) == 1):
            support = np.flatnonzero(coefs.any(axis=0))
            if (6 if self._by_column else 20) * support.size < self.shape[1]:
                return self.select(support)._multiply(coefs[:, support], transposed=False)
        return self._multiply(coefs, transposed=False)

    def correlate(self, vectors: Array) -> Array:
        return self._multiply(vectors, transposed=True)

    def sums(self, weights: Array) -> Array:
        part = partial(kernels.sums, self._lines, self._by_column, self.offsets, weights)
        return split_sum(part, len(self._lines), self.entries)

    def gram(self, weights: Array, first: int = 0) -> Array:
        width = self.shape[1]
        rows = np.flatnonzero(weights if width else [])
        work = rows.size * width * (width - first)
        heaviest = weights.max()
        in_place = (
            self.entries > _TILE_ENTRIES
            and weights.min() == heaviest
            and self._reach <= _NEAR_FOR_GRAM
        )
        if in_place:
            length = int(_WORK_PER_CALL / (width * width)) + _TILE_LENGTH
        else:
            length = max(_TILE_ENTRIES // max(width, 1), _TILE_LENGTH)
            roots, columns = np.sqrt(weights), np.arange(width)

        def part(start: int, stop: int) -> Array:
            total = np.zeros((width - first, width))
            for begin in range(start, stop, length):
                span = slice(begin, min(begin + length, stop))
                tile = self._matrix[span] if in_place else self._tile(rows[span], columns, roots)
                total += tile[:, first:].T @ tile
            return total

        gram = split_sum(part, rows.size, work / _BLAS_SPEEDUP + rows.size * width)
        if in_place:
            gram *= heaviest
            self._centre_gram(gram, weights)
        return gram

    def select(self, columns: Array, earlier: DenseDesign | None = None) -> DenseDesign:
        count, kept = len(columns), 0 if earlier is None else earlier.shape[1]
        if earlier is None:
            room = np.empty((count, self.shape[0]), self._lines.dtype)
        elif count > len(room := earlier._room):
            room = with_room(earlier._lines, max(min(3 * count, self.shape[1] // 2), count))
        added, target = columns[kept:], room[kept:count]
        if self._by_column:
            np.take(self._lines, added, axis=0, out=target, mode="clip")
        else:
            # A scattered read costs about as much as streaming its whole cache line.
            part = partial(kernels.gather, self._lines, added, target)
            split(part, self.shape[0], 8 * target.size)
        selection = DenseDesign(room[:count], True, self.offsets[columns], self.spreads[columns])
        selection._room, selection._centring_weights = room, self._centring_weights
        if earlier is not None:
            selection._singles, selection._singles_done = earlier._singles, earlier._singles_done
        return selection

    def take(self, rows: Array) -> DenseDesign:
        shape = rows.size, self.shape[1]
        tile = self._tile(rows, np.arange(shape[1])) if min(shape) else np.empty(shape)
        lines = tile.T if self._by_column else tile
        return DenseDesign(lines, self._by_column, np.zeros(shape[1]), self.spreads)

    def stack(self, others: Sequence[DenseDesign], extra: Array) -> DenseDesign:
        lines = np.empty((sum(d.shape[0] for d in (self, *others)) + len(extra), self.shape[1]))
        np.concatenate([design._matrix for design in (self, *others)] + [extra], out=lines)
        return DenseDesign(lines, False, self.offsets, self.spreads)

    def cluster_sums(self, clusters: Array, weights: Array, count: int) -> Array:
        arguments = self._lines, self._by_column, self.offsets, clusters, weights, count
        return split_sum(partial(kernels.cluster_sums, *arguments), self.shape[0], self.entries)

    def transposed(self) -> Array:
        return (self._matrix - self.offsets).T

    def row_gram(self, weights: Array) -> Array:
        (count, width), roots = self.shape, np.sqrt(weights)
        rows, length = np.arange(count), max(_TILE_ENTRIES // count, _TILE_LENGTH)

        def part(start: int, stop: int) -> Array:
            total = np.zeros((count, count))
            for begin in range(start, stop, length):
                columns = np.arange(begin, min(begin + length, stop))
                tile = self._tile(rows, columns) * roots[columns]
                total += tile @ tile.T
            return total

        return split_sum(part, width, self.entries * (1 + count / _BLAS_SPEEDUP))

    def columns(self) -> tuple[kernels.DenseColumns, Array, type]:
        (count, width), done = self.shape, self._singles_done
        if done < width:
            if len(self._singles) < width:
                self._singles = with_room(
                    self._singles[:done], max(width, len(self._room) * self._by_column)
                )
            arguments = self._lines, self._by_column, self.offsets, self.spreads, self._singles
            split(
                lambda start, stop: kernels.standardise(*arguments, done + start, done + stop),
                width - done,
                (width - done) * count,
            )
            self._singles_done = width
        return kernels.DenseColumns(self._singles, self.spreads), np.zeros(width), np.float32

    def rows(self) -> tuple[kernels.DenseRows, Array]:
        lines = read_only(np.ascontiguousarray(self._matrix))
        return kernels.DenseRows(lines, self.offsets), np.zeros_like(self.offsets)

    @cached_property
    def _reach(self) -> float:
        """The largest offset in spreads, or infinity if BLAS cannot read X as it is."""
        if self._lines.dtype != np.float64:
            return np.inf
        varying = self.spreads > 0
        return np.max(np.abs(self.offsets[varying]) / self.spreads[varying], initial=0.0)

    def _multiply(self, vectors: Array, transposed: bool) -> Array:
        """One vector goes through a kernel, which streams X once; several go through BLAS."""
        if len(vectors) > 1 and self.entries:
            return self._multiply_many(vectors, transposed)
        if not self.entries:
            return np.zeros((len(vectors), self.shape[transposed]))
        count, length = self._lines.shape
        arguments = self._lines, self._by_column, self.offsets, np.ascontiguousarray(vectors[0])
        if transposed != self._by_column:
            work = length * (np.count_nonzero(vectors) if self._by_column else count)
            return split_sum(partial(kernels.line_sum, *arguments), count, work)[None]
        out = np.empty(count)
        split(partial(kernels.line_dots, *arguments, out), count, self.entries)
        return out[None]

    def _multiply_many(self, vectors: Array, transposed: bool) -> Array:
        in_place = self._reach <= _NEAR_FOR_PRODUCTS
        if in_place and not transposed:
            vectors = vectors * (self.spreads > 0)
        # Threads and tiles divide the longer side of X.
        long_axis = int(self.shape[1] > self.shape[0])
        count, across = self.shape[long_axis], self.shape[1 - long_axis]
        length = count if in_place else max(_TILE_ENTRIES // across, _TILE_LENGTH)
        out = np.empty((len(vectors), count)) if long_axis == transposed else None

        def part(start: int, stop: int) -> Array | float:
            total: Array | float = 0.0
            for begin in range(start, stop, length):
                span = slice(begin, min(begin + length, stop))
                if in_place:
                    tile = self._matrix[:, span] if long_axis else self._matrix[span]
                else:
                    sides = np.arange(span.start, span.stop), np.arange(across)
                    tile = self._tile(sides[long_axis], sides[1 - long_axis])
                tile = tile if transposed else tile.T
                if out is None:
                    total += vectors[:, span] @ tile
                else:
                    np.matmul(vectors, tile, out=out[:, span])
            return total

        total = split_sum(part, count, self.entries * (1 + len(vectors) / _BLAS_SPEEDUP))
        result = total if out is None else out
        if in_place and transposed:
            return self._centre_correlations(result, vectors)
        return self._centre_product(result, vectors) if in_place else result

    def _tile(self, rows: Array, columns: Array, row_scales: Array | None = None) -> Array:
        """A centred float64 copy of some ascending rows and consecutive columns."""
        scales = np.ones(rows.size) if row_scales is None else row_scales[rows]
        first, stop = columns[0], columns[-1] + 1
        tile = kernels.copy_tile(
            self._lines, self._by_column, self.offsets, rows, scales, first, stop
        )
        return tile.T if self._by_column else tile


def scores(X: Array, coefs: Array) -> Array:
    """Xw in float64 for each row w of `coefs`, reading every entry, and with no copy of all X."""
    if X.dtype == np.float64 or X.size <= _TILE_ENTRIES:
        return coefs @ X.T
    by_column, width = X.flags.f_contiguous, X.shape[1]
    lines = np.ascontiguousarray(X.T if by_column else X)
    design = DenseDesign(lines, by_column, np.zeros(width), np.ones(width))
    multiply = design._multiply_many if by_column else design._multiply
    return multiply(coefs, transposed=False)
