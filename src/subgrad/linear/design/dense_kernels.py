"""Compiled loops over a dense design.

They see it as contiguous *lines*: its rows in C order, its columns (`by_column`) in Fortran
order. They subtract the offsets from each entry as they read it, so huge means never cancel.
"""

from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import difference, inline, kernel, record

# Sums over rows are taken this many at a time, so that rounding does not grow with the rows.
_RUN = 1024

# Equal terms, added one by one, all round the same way. Batches of this many limit the drift.
_BATCH = 512

# Rows are turned into columns this many at a time.
_STRIP = 16


@record
class DenseColumns(NamedTuple):
    """The `Columns` of a dense design: centred, over their spreads, and in single precision.

    That doubles the speed of a sweep, whose result is only a proposal.
    """

    lines: Array
    spreads: Array

    def dot(self, column: int, weights: Array, vector: Array) -> float:
        line, total = self.lines[column], np.float32(0)
        if weights.size == 1:
            for i in range(line.size):
                total += line[i] * vector[i]
            return total * self.spreads[column] * weights[0]
        for i in range(line.size):
            total += line[i] * weights[i] * vector[i]
        return total * self.spreads[column]

    def add(self, column: int, amount: float, weights: Array, vector: Array) -> None:
        line, factor = self.lines[column], np.float32(amount * self.spreads[column])
        if weights.size == 1:
            factor *= weights[0]
            for i in range(line.size):
                vector[i] += factor * line[i]
        else:
            for i in range(line.size):
                vector[i] += factor * weights[i] * line[i]


@record
class DenseRows(NamedTuple):
    """The `Columns` of the transpose of a dense design. `dot` ignores its weights."""

    lines: Array
    offsets: Array

    def dot(self, column: int, weights: Array, vector: Array) -> float:
        total = 0.0
        for j in range(vector.size):
            total += difference(self.lines[column, j], self.offsets[j]) * vector[j]
        return total

    def add(self, column: int, amount: float, weights: Array, vector: Array) -> None:
        if weights.size == 1:
            amount *= weights[0]
            for j in range(vector.size):
                vector[j] += amount * difference(self.lines[column, j], self.offsets[j])
        else:
            for j in range(vector.size):
                vector[j] += (
                    amount * weights[j] * difference(self.lines[column, j], self.offsets[j])
                )

    def square(self, column: int, weights: Array) -> float:
        total = 0.0
        for j in range(weights.size):
            total += weights[j] * difference(self.lines[column, j], self.offsets[j]) ** 2
        return total


@kernel
def standardise(
    lines: Array, by_column: bool, offsets: Array, spreads: Array, out: Array, start: int, stop: int
) -> None:
    """Write columns start to stop as the lines of `DenseColumns`."""
    if by_column:
        for j in range(start, stop):
            line, scale = lines[j], 1 / spreads[j] if spreads[j] > 0 else 0.0
            for i in range(line.size):
                out[j, i] = scale * difference(line[i], offsets[j])
        return
    for begin in range(0, len(lines), 16):
        for j in range(start, stop):
            scale = 1 / spreads[j] if spreads[j] > 0 else 0.0
            for i in range(begin, min(begin + 16, len(lines))):
                out[j, i] = scale * difference(lines[i, j], offsets[j])


@kernel
def sums(
    lines: Array, by_column: bool, offsets: Array, weights: Array, start: int, stop: int
) -> Array:
    """What some lines add to Σ weights · x and Σ weights · x²."""
    out, run = np.zeros((2, offsets.size)), np.zeros((2, offsets.size * (not by_column)))
    firsts, seconds = run[0], run[1]
    if by_column:
        for k in range(start, stop):
            line = lines[k]
            for begin in range(0, line.size, _RUN):
                part, shares, first, second = line[begin : begin + _RUN], weights[begin:], 0.0, 0.0
                for i in range(part.size):
                    x = difference(part[i], offsets[k])
                    first += shares[i] * x
                    second += shares[i] * x * x
                out[0, k] += first
                out[1, k] += second
        return out
    for a in range(start, stop, 4):
        b, c, d, p, q, r, s = _four_from(a, stop, weights)
        for j in range(firsts.size):
            w, x = difference(lines[a, j], offsets[j]), difference(lines[b, j], offsets[j])
            y, z = difference(lines[c, j], offsets[j]), difference(lines[d, j], offsets[j])
            firsts[j] += p * w + q * x + r * y + s * z
            seconds[j] += p * w * w + q * x * x + r * y * y + s * z * z
        if (stop - a - 1) % _RUN < 4:
            _flush(firsts, out[0])
            _flush(seconds, out[1])
    return out


@kernel
def line_dots(
    lines: Array, by_column: bool, offsets: Array, vector: Array, out: Array, start: int, stop: int
) -> None:
    """out[k] = line k · vector, for k from start to stop."""
    for k in range(start, stop):
        line, total = lines[k], 0.0
        if by_column:
            out[k] = 0.0
            for begin in range(0, line.size, _RUN):
                part, rest, total = line[begin : begin + _RUN], vector[begin:], 0.0
                for i in range(part.size):
                    total += difference(part[i], offsets[k]) * rest[i]
                out[k] += total
        else:
            for j in range(line.size):
                total += difference(line[j], offsets[j]) * vector[j]
            out[k] = total


@kernel
def line_sum(
    lines: Array, by_column: bool, offsets: Array, vector: Array, start: int, stop: int
) -> Array:
    """Σ vector[k] · line k, for k from start to stop."""
    out, run = np.zeros(lines.shape[1]), np.zeros(lines.shape[1] * (not by_column))
    if by_column:
        for k in range(start, stop):
            line, amount, offset = lines[k], vector[k], offsets[k]
            for i in range(line.size if amount != 0 else 0):
                out[i] += amount * difference(line[i], offset)
        return out
    for a in range(start, stop, 4):
        b, c, d, p, q, r, s = _four_from(a, stop, vector)
        for j in range(run.size):
            offset = offsets[j]
            run[j] += (
                p * difference(lines[a, j], offset)
                + q * difference(lines[b, j], offset)
                + r * difference(lines[c, j], offset)
                + s * difference(lines[d, j], offset)
            )
        if (stop - a - 1) % _RUN < 4:
            _flush(run, out)
    return out


@inline
def _four_from(
    a: int, stop: int, weights: Array
) -> tuple[int, int, int, float, float, float, float]:
    """The next three rows and all four weights, 0 past the end. By fours, sums are written less."""
    b, c, d = min(a + 1, stop - 1), min(a + 2, stop - 1), min(a + 3, stop - 1)
    return b, c, d, weights[a], weights[b] * (b > a), weights[c] * (c > b), weights[d] * (d > c)


@inline
def _flush(run: Array, total: Array) -> None:
    for j in range(run.size):
        total[j] += run[j]
        run[j] = 0.0


@kernel
def cluster_sums(
    lines: Array,
    by_column: bool,
    offsets: Array,
    clusters: Array,
    weights: Array,
    count: int,
    start: int,
    stop: int,
) -> Array:
    """Σ weight · row in each cluster, over the rows from start to stop."""
    out, batch = np.zeros((count, offsets.size)), np.zeros((count, offsets.size))
    for begin in range(start, stop, _BATCH):
        rows = range(np.uint64(begin), np.uint64(min(begin + _BATCH, stop)))
        if by_column:
            for j in range(offsets.size):
                for i in rows:
                    batch[clusters[i], j] += weights[i] * difference(lines[j, i], offsets[j])
        else:
            for i in rows:
                cluster, weight = clusters[i], weights[i]
                for j in range(offsets.size):
                    batch[cluster, j] += weight * difference(lines[i, j], offsets[j])
        for cluster in range(count):
            for j in range(offsets.size):
                out[cluster, j] += batch[cluster, j]
                batch[cluster, j] = 0.0
    return out


@kernel
def gather(rows: Array, columns: Array, out: Array, start: int, stop: int) -> None:
    """out[c, i] = rows[i, columns[c]] for i from start to stop."""
    # Reading runs along the rows, and writing fills whole cache lines of `out`.
    strip = np.empty((_STRIP, columns.size | 1), out.dtype)
    for begin in range(start, stop, _STRIP):
        height = min(_STRIP, stop - begin)
        for i in range(height):
            row = rows[begin + i]
            for c in range(columns.size):
                strip[i, c] = row[np.uint64(columns[c])]
        for c in range(columns.size):
            for i in range(np.uint64(height)):
                out[c, np.uint64(begin) + i] = strip[i, c]


@kernel
def copy_tile(
    lines: Array, by_column: bool, offsets: Array, rows: Array, scales: Array, first: int, stop: int
) -> Array:
    """Centred lines of ascending `rows`, each times its scale, in columns `first` to `stop`."""
    offsets = offsets[first:stop]
    if not by_column:
        out = np.empty((rows.size, offsets.size))
        for i in range(rows.size):
            line, scale = lines[rows[i], first:stop], scales[i]
            for j in range(line.size):
                out[i, j] = scale * difference(line[j], offsets[j])
        return out
    out = np.empty((offsets.size, rows.size))
    for j in range(offsets.size):
        line, offset = lines[first + j, rows[0] : rows[-1] + 1], offsets[j]
        if line.size == rows.size:
            for i in range(rows.size):
                out[j, i] = scales[i] * difference(line[i], offset)
        else:
            for i in range(rows.size):
                out[j, i] = scales[i] * difference(line[rows[i] - rows[0]], offset)
    return out
