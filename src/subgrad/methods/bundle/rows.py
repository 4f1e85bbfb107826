"""The bundle, cuts and linear constraints alike, as the rows of one matrix; and its kernels."""

import math
from typing import NamedTuple, Self

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline, lean_kernel
from subgrad.methods.bundle.active_set import EQUALITY, Face

_SIZE, _CLOCK, _SPARE = range(3)
# The more cuts are in use, the more idle ones come back, and spare a call when they do.
_IDLE_PER_CUT = 2


class Rows(NamedTuple):
    """Row i says that normals[i]·x - levels[i] is at most the term of its kind; or at most, or
    exactly, 0. The Gram matrix of the `face` is normals H normalsᵀ.

    Attributes:
        counts: The rows in the arrays, the subproblems solved, and the fewest idle rows to keep.
        heights: normals·centre - levels.
        lengths: Of the normals.
        magnitudes: Of the numbers that each cut was made from, and so of its noise.
        sources: The number of the constraint that the row came from, or -1.
        last_used: The last subproblem that needed the row.
    """

    face: Face
    counts: Array
    normals: Array
    levels: Array
    heights: Array
    lengths: Array
    magnitudes: Array
    sources: Array
    last_used: Array

    @classmethod
    def empty(cls, room: int, variables: int, terms: int, spare: int) -> Self:
        face, counts = Face.empty(room, terms), np.array([0, 0, spare])
        numbers, labels = np.zeros((4, room)), np.zeros((2, room), np.int64)
        return cls(face, counts, np.empty((room, variables)), *numbers, *labels)


@lean_kernel
def put(
    rows: Rows, centre: Array, normal: Array, image: Array, level: float, kind: int, source: int
) -> int:
    """Take in a row, whose `image` is H normal. Return its place, or -1 if every one is needed."""
    place = _vacancy(rows)
    if place < 0:
        return place
    size = rows.counts[_SIZE] = max(rows.counts[_SIZE], place + 1)
    for j in range(len(normal)):
        rows.normals[place, j] = normal[j]
    for i in range(size):
        rows.face.gram[place, i] = rows.face.gram[i, place] = dot(rows.normals[i], image)
    rows.face.kinds[place], rows.face.weights[place] = kind, 0.0
    rows.levels[place], rows.heights[place] = level, dot(normal, centre) - level
    rows.lengths[place] = math.sqrt(dot(normal, normal))
    rows.sources[place], rows.last_used[place] = source, rows.counts[_CLOCK]
    return place


@inline
def _vacancy(rows: Rows) -> int:
    """The place of the longest idle row if there are enough idle, or else a new one."""
    size, oldest, surplus = rows.counts[_SIZE], -1, -rows.counts[_SPARE]
    for i in range(size):
        if rows.last_used[i] < rows.counts[_CLOCK] and rows.face.kinds[i] != EQUALITY:
            surplus += 1
            if oldest < 0 or rows.last_used[i] < rows.last_used[oldest]:
                oldest = i
        elif rows.face.kinds[i] >= 0:
            surplus -= _IDLE_PER_CUT
    return oldest if surplus >= 0 or size == len(rows.levels) else size


@lean_kernel
def find_excess(rows: Rows, csr: tuple[Array, ...], levels: Array, x: Array, excess: Array) -> bool:
    """Fill in by how much x breaks the inequalities outside the bundle. Return if it breaks any."""
    starts, columns, entries = csr
    for i in range(len(levels)):
        excess[i] = -levels[i]
        for k in range(starts[i], starts[i + 1]):
            excess[i] += entries[k] * x[columns[k]]
    for i in range(rows.counts[_SIZE]):
        if rows.sources[i] >= 0:
            excess[rows.sources[i]] = 0.0
    broken = False
    for i in range(len(levels)):
        broken |= excess[i] > 0
    return broken


@lean_kernel
def note_use(rows: Rows) -> tuple[float, float]:
    """Mark the rows of a solution as needed. Return their weighted length, plain and in H."""
    face, plain, in_metric = rows.face, 0.0, 0.0
    clock = rows.counts[_CLOCK] = rows.counts[_CLOCK] + 1
    for i in range(rows.counts[_SIZE]):
        if face.weights[i] != 0 or i == face.anchors[face.kinds[i]]:
            rows.last_used[i] = clock
            plain += abs(face.weights[i]) * rows.lengths[i]
            in_metric += abs(face.weights[i]) * math.sqrt(abs(face.gram[i, i]))
    for j in range(face.basis_size[0]):
        rows.last_used[face.basis[j]] = clock
    return plain, in_metric


@lean_kernel
def find_highest(rows: Rows, x: Array, highest: Array) -> None:
    """Fill in the height at x of each term's highest cut, and below that, the cut's magnitude."""
    for kind in range(highest.shape[1]):
        highest[0, kind] = -math.inf
    for i in range(rows.counts[_SIZE]):
        kind = rows.face.kinds[i]
        if kind >= 0:
            height = dot(rows.normals[i], x) - rows.levels[i]
            if height > highest[0, kind]:
                highest[0, kind], highest[1, kind] = height, rows.magnitudes[i]


@inline
def dot(u: Array, v: Array) -> float:
    total = 0.0
    for j in range(len(u)):
        total += u[j] * v[j]
    return total
