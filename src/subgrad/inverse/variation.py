"""Total variation through its dual: weight · TV(x) = max of ⟨p, D x⟩ over fields |p| ≤ weight.

The kernels see an array of any dimension, real or complex, as a list of rows along its last
axis. Two tables give each row's neighbours along the other axes.
"""

import copy
import math

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.compiled import inline, kernel
from subgrad.inverse.precision import cast
from subgrad.threads import split

# A pass over one entry of the field costs about as much as streaming this many numbers.
_ENTRY_WORK = 4
# A projection in single precision may leave p outside its bounds, by well under this share.
_SINGLE_EXCESS = 1e-6


class Variation:
    """weight · TV on arrays like `image`, with a dual field `p` that starts at zero.

    Attributes:
        field: p, laid out as `Differences` lays out D x. It is zero across the border.
    """

    def __init__(self, image: Array, weight: float, isotropic: bool) -> None:
        *outer, width = image.shape
        self.weight, self.isotropic = float(weight), isotropic
        self.field = np.zeros((image.ndim, *image.shape), image.dtype)
        self._by_rows = (image.ndim, math.prod(outer), width)
        self._group = image.ndim if isotropic else 1
        # A last row follows itself, so its difference is zero. It also precedes the first row,
        # which therefore receives nothing.
        rows = np.arange(math.prod(outer), dtype=np.uintp).reshape(outer)
        self._after = np.empty((len(outer), rows.size), np.uintp)
        self._before = np.empty_like(self._after)
        for axis, length in enumerate(outer):
            self._after[axis] = rows.take(range(1, length + 1), axis, mode="clip").ravel()
            self._before[axis] = np.roll(rows, 1, axis).ravel()

    def in_double(self) -> "Variation":
        """A copy whose field is in double precision, and within its bounds in that precision."""
        other = copy.copy(self)
        other.field = cast(self.field, single=False)
        if other.field.dtype != self.field.dtype:
            other.field *= 1 - _SINGLE_EXCESS
        return other

    def ascend(self, x: Array, step: float, relax: float = 1.0) -> None:
        """Move p to the projection of p + step · D x, or `relax` times as far."""
        numbers = np.array([self.weight, step, relax, 1 - relax], x.real.dtype)
        self._run(_ascend, self._after, self._group, self._rows(x), *numbers)

    def pull(self, out: Array) -> Array:
        """Dᵀp, written to `out`."""
        self._run(_pull, self._before, self._rows(out))
        return out

    def descend(self, x: Array, ahead: Array, image: Array, share: float, momentum: float) -> None:
        """Move x a `share` of the way to image - Dᵀp, and put `ahead` further along that line."""
        self._run(
            _descend,
            self._before,
            *map(self._rows, (x, ahead, image)),
            *np.array([share, momentum], x.real.dtype),
        )

    def measure(self, x: Array) -> tuple[float, float]:
        """weight · TV(x), and the Fenchel-Young slack by which ⟨p, D x⟩ falls short of it."""
        parts = self._run(_measure, self._after, self._group, self._rows(x))
        variation, paired = np.sum(parts, axis=0)
        return self.weight * variation, max(self.weight * variation - paired, 0.0)

    def fitting_scale(self, field: Array) -> float:
        """The greatest factor, up to 1, that brings `field` within |p| ≤ weight."""
        return self.weight / max(self._lengths(field).max(), self.weight)

    def excess(self, field: Array) -> Array:
        """What projecting `field` on |p| ≤ weight would take away."""
        return field * (1 - self.weight / np.maximum(self._lengths(field), self.weight))

    def _lengths(self, field: Array) -> Array:
        return np.sqrt(sum(map(square, field))) if self.isotropic else abs(field)

    def _rows(self, x: Array) -> Array:
        return x.reshape(self._by_rows[1:])

    def _run(self, sweep: Values, *arguments: Values) -> list[Values]:
        return split(
            lambda start, stop: sweep(start, stop, self.field.reshape(self._by_rows), *arguments),
            self._by_rows[1],
            _ENTRY_WORK * self.field.size,
        )


@inline
def square(value: Values) -> Values:
    """|value|², without the square root that `abs` takes of a complex number."""
    return (value * value.conjugate()).real


@kernel
def _ascend(
    start: int,
    stop: int,
    field: Array,
    after: Array,
    group: int,
    x: Array,
    weight: float,
    step: float,
    relax: float,
    keep: float,
) -> None:
    axes, _, width = field.shape
    trial, factor = np.zeros((axes, width), x.dtype), np.zeros(width, x.real.dtype)
    for row in range(start, stop):
        _row_differences(x, after, row, trial)
        for axis in range(axes):
            for j in range(width):
                trial[axis, j] = field[axis, row, j] + step * trial[axis, j]
        for first in range(0, axes, group):
            _row_lengths(trial, first, group, factor)
            for j in range(width):
                factor[j] = relax * weight / max(factor[j], weight)
            for axis in range(first, first + group):
                for j in range(width):
                    field[axis, row, j] = keep * field[axis, row, j] + factor[j] * trial[axis, j]


@kernel
def _pull(start: int, stop: int, field: Array, before: Array, out: Array) -> None:
    for row in range(start, stop):
        _row_pull(field, before, row, out[row])


@kernel
def _descend(
    start: int,
    stop: int,
    field: Array,
    before: Array,
    x: Array,
    ahead: Array,
    image: Array,
    share: float,
    momentum: float,
) -> None:
    pull = np.zeros(x.shape[1], x.dtype)
    for row in range(start, stop):
        _row_pull(field, before, row, pull)
        for j in range(len(pull)):
            move = share * (image[row, j] - pull[j] - x[row, j])
            x[row, j] += move
            ahead[row, j] = x[row, j] + momentum * move


@kernel
def _measure(
    start: int, stop: int, field: Array, after: Array, group: int, x: Array
) -> tuple[float, float]:
    axes, _, width = field.shape
    differences, lengths = np.zeros((axes, width), x.dtype), np.zeros(width)
    variation = paired = 0.0
    for row in range(start, stop):
        _row_differences(x, after, row, differences)
        for first in range(0, axes, group):
            _row_lengths(differences, first, group, lengths)
            for j in range(width):
                variation += lengths[j]
        for axis in range(axes):
            for j in range(width):
                paired += (field[axis, row, j].conjugate() * differences[axis, j]).real
    return variation, paired


@inline
def _row_differences(x: Array, after: Array, row: int, out: Array) -> None:
    last, width = len(after), x.shape[1]
    for axis in range(last):
        neighbour = after[axis, row]
        for j in range(width):
            out[axis, j] = x[neighbour, j] - x[row, j]
    for j in range(width - 1):
        out[last, j] = x[row, j + 1] - x[row, j]
    out[last, width - 1] = 0


@inline
def _row_pull(field: Array, before: Array, row: int, out: Array) -> None:
    last, width = len(before), len(out)
    out[0] = -field[last, row, 0]
    for j in range(width - 1):
        out[j + 1] = field[last, row, j] - field[last, row, j + 1]
    for axis in range(last):
        neighbour = before[axis, row]
        for j in range(width):
            out[j] += field[axis, neighbour, j] - field[axis, row, j]


@inline
def _row_lengths(vectors: Array, first: int, count: int, out: Array) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for axis in range(first, first + count):
        for j in range(len(out)):
            out[j] += square(vectors[axis, j])
    for j in range(len(out)):
        out[j] = np.sqrt(out[j])
