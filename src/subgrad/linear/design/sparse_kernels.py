"""Compiled loops over a sparse design, seen as *lines*: the rows of CSR or the columns of CSC."""

from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import difference, kernel, record


@record
class SparseLines(NamedTuple):
    """Line k holds `values[starts[k]:starts[k + 1]]`, at `places`. Columns are `Columns`."""

    values: Array
    places: Array
    starts: Array

    def dot(self, column: int, weights: Array, vector: Array) -> float:
        entries, total = range(self.starts[column], self.starts[column + 1]), 0.0
        if weights.size == 1:
            for e in entries:
                total += self.values[e] * vector[self.places[e]]
            return total * weights[0]
        for e in entries:
            total += self.values[e] * weights[self.places[e]] * vector[self.places[e]]
        return total

    def add(self, column: int, amount: float, weights: Array, vector: Array) -> None:
        entries = range(self.starts[column], self.starts[column + 1])
        if weights.size == 1:
            amount *= weights[0]
            for e in entries:
                vector[self.places[e]] += amount * self.values[e]
        else:
            for e in entries:
                vector[self.places[e]] += amount * self.values[e] * weights[self.places[e]]

    def square(self, column: int, weights: Array) -> float:
        total = 0.0
        for e in range(self.starts[column], self.starts[column + 1]):
            total += weights[self.places[e]] * self.values[e] ** 2
        return total


@kernel
def sums(
    lines: SparseLines, by_column: bool, shift: Array, weights: Array, start: int, stop: int
) -> Array:
    """For each column's entries x less its shift: Σ s x, Σ s x², and how many have s > 0."""
    out = np.zeros((shift.size, 3))
    for k in range(start, stop):
        for e in range(lines.starts[k], lines.starts[k + 1]):
            line, place = np.uint64(k), np.uint64(lines.places[e])
            i, j = (place, line) if by_column else (line, place)
            x = difference(lines.values[e], shift[j])
            out[j, 0] += weights[i] * x
            out[j, 1] += weights[i] * x * x
            out[j, 2] += weights[i] > 0
    return out.T


@kernel
def line_dots(lines: SparseLines, stacked: Array, out: Array, start: int, stop: int) -> None:
    """out[k] += line k · stacked, for k from start to stop."""
    width, flat, unweighted = stacked.shape[1], stacked.reshape(stacked.size), np.ones(1)
    if width == 1:
        for k in range(start, stop):
            out[k, 0] = lines.dot(k, unweighted, flat)
        return
    for k in range(start, stop):
        for e in range(lines.starts[k], lines.starts[k + 1]):
            value, place = lines.values[e], lines.places[e]
            for b in range(width):
                out[k, b] += value * stacked[place, b]


@kernel
def line_sum(lines: SparseLines, stacked: Array, length: int, start: int, stop: int) -> Array:
    """Σ line k ⊗ stacked[k], for k from start to stop."""
    width, unweighted = stacked.shape[1], np.ones(1)
    out = np.zeros((length, width))
    if width == 1:
        flat = out.reshape(length)
        for k in range(start, stop):
            if stacked[k, 0] != 0:
                lines.add(k, stacked[k, 0], unweighted, flat)
        return out
    for k in range(start, stop):
        for e in range(lines.starts[k], lines.starts[k + 1]):
            value, place = lines.values[e], lines.places[e]
            for b in range(width):
                out[place, b] += value * stacked[k, b]
    return out


@kernel
def cluster_sums(
    lines: SparseLines,
    by_column: bool,
    clusters: Array,
    weights: Array,
    shape: tuple[int, int],
    start: int,
    stop: int,
) -> Array:
    """What some lines add to Σ weight · row in each cluster."""
    out = np.zeros(shape)
    for k in range(start, stop):
        for e in range(lines.starts[k], lines.starts[k + 1]):
            line, place = np.uint64(k), np.uint64(lines.places[e])
            i, j = (place, line) if by_column else (line, place)
            out[clusters[i], j] += weights[i] * lines.values[e]
    return out


@kernel
def half_gram(rows: SparseLines, weights: Array, width: int, start: int, stop: int) -> Array:
    """A matrix that, added to its transpose, is the weighted Gram matrix of some rows."""
    out = np.zeros((width, width))
    for i in range(start, stop):
        if weights[i] == 0:
            continue
        for e in range(rows.starts[i], rows.starts[i + 1]):
            j, scaled = rows.places[e], weights[i] * rows.values[e]
            out[j, j] += 0.5 * scaled * rows.values[e]
            for other in range(rows.starts[i], e):
                out[j, rows.places[other]] += scaled * rows.values[other]
    return out


@kernel
def count_places(lines: SparseLines, length: int, start: int, stop: int) -> Array:
    """How many entries some lines have at each place."""
    counts = np.zeros(length, np.uint64)
    for e in range(lines.starts[start], lines.starts[stop]):
        counts[lines.places[e]] += np.uint64(1)
    return counts


@kernel
def copy_lines(
    lines: SparseLines, chosen: Array, targets: Array, values: Array, places: Array
) -> None:
    """Copy each chosen line to its target position."""
    for c, k in enumerate(chosen):
        target, first = targets[c], lines.starts[k]
        for e in range(lines.starts[k + 1] - first):
            values[target + e], places[target + e] = (
                lines.values[first + e],
                lines.places[first + e],
            )


@kernel
def turn_lines(
    lines: SparseLines,
    chosen: Array,
    cursors: Array,
    values: Array,
    places: Array,
    start: int,
    stop: int,
) -> None:
    """Write each entry of some lines whose place is `chosen` at the cursor of that place."""
    one, found = np.uint64(1), np.empty(cursors.size + 1, np.uint64)
    for k in range(start, stop):
        # Listing the chosen entries first needs no branch, which would be unpredictable.
        count = np.uint64(0)
        for e in range(lines.starts[k], lines.starts[k + 1]):
            found[count] = e
            count += np.uint64(chosen[lines.places[e]])
        for e in found[:count]:
            cursor = cursors[lines.places[e]]
            values[cursor], places[cursor] = lines.values[e], k
            cursors[lines.places[e]] = cursor + one


@kernel
def has_repeats(starts: Array, places: Array, length: int) -> bool:
    """Whether some line stores one of its `length` places twice."""
    last_seen_in = np.full(length, -1)
    for k in range(starts.size - 1):
        for e in range(starts[k], starts[k + 1]):
            if last_seen_in[places[e]] == k:
                return True
            last_seen_in[places[e]] = k
    return False
