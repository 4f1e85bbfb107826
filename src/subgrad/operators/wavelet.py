"""Orthogonal wavelet transforms of arrays of any size."""

import itertools
from collections.abc import Iterable
from typing import Any

from subgrad.arrays import Array
from subgrad.operators.base import Operator, Shape, as_shape


class Wavelet(Operator):
    """An orthogonal wavelet transform: `W.H @ (W @ x)` is `x`, and both have the same shape.

    The coefficients are laid out as by `pywt.coeffs_to_array`, coarsest in the first corner.
    Borders are periodic. Of an odd length, the last sample passes on to the next level as it
    is, which keeps the transform orthogonal where padding would not.

    Args:
        shape: The shape of the image.
        name: An orthogonal wavelet of PyWavelets, such as "haar", "db4" or "sym8".
        levels: How often to halve; by default, while the longest axis still fits the filter.

    >>> (Wavelet(4, "haar") @ [1, 1, 1, 1]).round(12)
    array([2., 0., 0., 0.])
    """

    unitary = True

    def __init__(
        self, shape: int | Iterable[int], name: str = "db4", levels: int | None = None
    ) -> None:
        import pywt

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

    def apply(self, x: Array) -> Array:
        import pywt

        result = x.copy()
        for corner, axis in self._passes():
            lines = _lines(result, corner, axis)
            half, odd = divmod(corner[axis], 2)
            smooth, detail = pywt.dwt(lines[..., : 2 * half], self.filters, "periodization")
            lines[..., half : half + odd] = lines[..., 2 * half :]
            lines[..., :half], lines[..., half + odd :] = smooth, detail
        return result

    def apply_adjoint(self, y: Array) -> Array:
        import pywt

        result = y.copy()
        for corner, axis in reversed(self._passes()):
            lines = _lines(result, corner, axis)
            half, odd = divmod(corner[axis], 2)
            smooth, detail = lines[..., :half], lines[..., half + odd :]
            merged = pywt.idwt(smooth, detail, self.filters, "periodization")
            lines[..., 2 * half :] = lines[..., half : half + odd]
            lines[..., : 2 * half] = merged
        return result

    def _passes(self) -> list[tuple[Shape, int]]:
        """In order, the shape of each corner that is split, and the axis along which it is."""
        corners = [
            tuple(-(-length // 2**level) for length in self.input_shape)
            for level in range(self.levels)
        ]
        axes = range(-len(self.input_shape), 0)
        return [(c, axis) for c, axis in itertools.product(corners, axes) if c[axis] > 1]


def _lines(array: Array, corner: Shape, axis: int) -> Array:
    """A view of the first corner of `array`, with `axis` last."""
    index: tuple[Any, ...] = (..., *map(slice, corner))
    return array[index].swapaxes(axis, -1)
