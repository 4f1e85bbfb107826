"""Orthogonal wavelet transforms of arrays of any size."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.operators.base import Operator, as_shape


class Wavelet(Operator):
    """An orthogonal wavelet transform: `W.H @ (W @ x)` is `x`, and both have the same shape.

    The coefficients are laid out as by `pywt.coeffs_to_array`, coarsest in the first corner.
    Borders are periodic. Of an odd length, the last sample passes on to the next level as it
    is, which keeps the transform orthogonal where padding would not.

    Args:
        shape: The shape of the image.
        name: An orthogonal wavelet of PyWavelets, such as "haar", "db4" or "sym8".
        levels: How often to halve; by default, while the longest axis still fits the filter.

    >>> (Wavelet(4, "haar") @ [5, 3, 2, 0]).round(3)
    array([5.   , 3.   , 1.414, 1.414])
    """

    unitary = True

    def __init__(
        self, shape: int | Iterable[int], name: str = "db4", levels: int | None = None
    ) -> None:
        import pywt

        from subgrad.operators.filter_bank import split_and_merge

        shape = as_shape(shape)
        super().__init__(shape, shape, float, 1.0)
        self.filters = pywt.Wavelet(name)
        # PyWavelets calls "dmey" orthogonal, though its filter is cut off.
        if not self.filters.orthogonal or self.filters.name == "dmey":
            raise ValueError(f"wavelet {name!r} is not orthogonal; use haar, db, sym or coif")
        if levels is None:
            levels = pywt.dwt_max_level(max(shape), self.filters)
        if levels < 0:
            raise ValueError(f"levels must not be negative, got {levels}")
        self.levels = min(levels, (max(shape) - 1).bit_length())
        self._corners = [
            tuple(-(-length // 2**level) for length in shape) for level in range(self.levels)
        ]
        self._passes = {
            length: split_and_merge(length, self.filters.rec_lo, self.filters.rec_hi)
            for length in set().union(*self._corners) - {1}
        }

    def apply(self, x: Array) -> Array:
        return self._transform(x, inverse=False)

    def apply_adjoint(self, y: Array) -> Array:
        return self._transform(y, inverse=True)

    def _transform(self, x: Array, inverse: bool) -> Array:
        usual = x.dtype in (np.float32, np.complex64)
        result = np.array(
            x, x.dtype if usual else complex if np.iscomplexobj(x) else float, order="C"
        )
        for corner in reversed(self._corners) if inverse else self._corners:
            index: tuple[Any, ...] = (..., *map(slice, corner))
            block = np.ascontiguousarray(result[index])
            for axis, length in enumerate(corner, start=-len(corner)):
                if length > 1:
                    self._passes[length][inverse].run(block, axis)
            result[index] = block
        return result
