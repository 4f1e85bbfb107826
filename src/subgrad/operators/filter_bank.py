"""One level of a wavelet transform along one axis, compiled.

PyWavelets supplies the filters. Its own transform takes most of the time of an MRI iteration,
because it walks across strided columns and splits complex numbers apart.

Splitting and merging are the same job, in polyphase form: gather two sequences of samples, run
a 2 x 2 matrix of filters over them, and scatter the two results.
"""

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel

# Columns filtered at once: enough for long vector loops, few enough to stay in the cache.
_COLUMNS = 32

# For each delay, the 2 x 2 matrix by rows. The compiler unrolls a tuple.
Taps = tuple[tuple[float, float, float, float], ...]


class FilterPass(NamedTuple):
    """An orthogonal map of lines of one length: where samples come from, and where they go."""

    sources: Array
    targets: Array
    taps: dict[np.dtype, Taps]
    odd_source: int
    odd_target: int

    def run(self, array: Array, axis: int) -> None:
        """Transform a contiguous array, real or complex, in place."""
        lines = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
        odd = lines[:, self.odd_source].copy() if lines.shape[1] % 2 else None
        _filter(lines, self.sources, self.targets, self.taps[array.real.dtype])
        if odd is not None:
            lines[:, self.odd_target] = odd


def split_and_merge(length: int, low: Array, high: Array) -> tuple[FilterPass, FilterPass]:
    """The pass from samples to [smooth, odd one out, detail], and its inverse."""
    half, delays = length // 2, len(low) // 2
    matrices = np.stack([np.reshape(low, (delays, 2)), np.reshape(high, (delays, 2))], axis=1)
    extended = np.arange(half + delays - 1)
    samples = (2 * extended + [[0], [1]] - (delays - 1)) % (2 * half)
    bands = (extended - (delays - 1)) % half + [[0], [length - half]]

    def build(sources: Array, targets: Array, matrices: Array, *odd: int) -> FilterPass:
        rows = matrices.reshape(delays, 4)
        taps = {np.dtype(t): tuple(map(tuple, rows.astype(t))) for t in (np.float32, np.float64)}
        return FilterPass(sources.astype(np.uintp), targets.astype(np.uintp, "C"), taps, *odd)

    return (
        build(samples, bands[:, delays - 1 :], matrices, length - 1, half),
        build(bands, samples[:, :half], matrices[::-1].transpose(0, 2, 1), half, length - 1),
    )


@kernel
def _filter(lines: Array, sources: Array, targets: Array, taps: Taps) -> None:
    count, _, width = lines.shape
    columns, reads, writes = min(width, _COLUMNS), sources.shape[1], targets.shape[1]
    inputs = np.zeros((2, reads * columns), lines.dtype)
    outputs = np.zeros((2, writes * columns), lines.dtype)
    real_inputs, real_outputs = inputs.view(lines.real.dtype), outputs.view(lines.real.dtype)
    stride = real_inputs.shape[1] // reads
    for line in range(count):
        for left in range(0, width, columns):
            used = min(columns, width - left)
            for phase in range(2):
                if width == 1:
                    for i in range(reads):
                        inputs[phase, i] = lines[line, sources[phase, i], 0]
                    continue
                for i in range(reads):
                    row = sources[phase, i]
                    for j in range(used):
                        inputs[phase, np.uintp(i * columns + j)] = lines[
                            line, row, np.uintp(left + j)
                        ]
            for i in range(real_outputs.shape[1]):
                first = second = np.float32(0)  # The taps widen it if they are double.
                for delay in range(len(taps)):
                    a, b, c, d = taps[delay]
                    at = np.uintp(i + delay * stride)
                    first += a * real_inputs[0, at] + b * real_inputs[1, at]
                    second += c * real_inputs[0, at] + d * real_inputs[1, at]
                real_outputs[0, i], real_outputs[1, i] = first, second
            for phase in range(2):
                if width == 1:
                    for i in range(writes):
                        lines[line, targets[phase, i], 0] = outputs[phase, i]
                    continue
                for i in range(writes):
                    row = targets[phase, i]
                    for j in range(used):
                        lines[line, row, np.uintp(left + j)] = outputs[
                            phase, np.uintp(i * columns + j)
                        ]
