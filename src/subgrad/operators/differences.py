"""Finite differences: the gradient of an image."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.operators.base import Operator, as_shape


class Differences(Operator):
    """(D x)[k] holds the forward differences of x along axis k, and zero across the border.

    The output has shape `(x.ndim, *x.shape)`. With `periodic=True` the border wraps around.

    >>> Differences(4) @ np.array([1, 3, 6, 10])
    array([[2., 3., 4., 0.]])
    """

    def __init__(self, shape: int | Iterable[int], periodic: bool = False) -> None:
        shape = as_shape(shape)
        norm_bound = 2 * math.sqrt(sum(length > 1 for length in shape))
        super().__init__(shape, (len(shape), *shape), float, norm_bound)
        self.periodic = periodic

    def apply(self, x: Array) -> Array:
        ndim = len(self.input_shape)
        result = np.empty(x.shape[:-ndim] + self.output_shape, x.dtype)
        for axis, part in enumerate(np.moveaxis(result, -ndim - 1, 0), start=-ndim):
            lines, steps = x.swapaxes(axis, -1), part.swapaxes(axis, -1)
            np.subtract(lines[..., 1:], lines[..., :-1], out=steps[..., :-1])
            steps[..., -1] = lines[..., 0] - lines[..., -1] if self.periodic else 0
        return result

    def apply_adjoint(self, y: Array) -> Array:
        ndim = len(self.input_shape)
        result = np.zeros(y.shape[: -ndim - 1] + self.input_shape, y.dtype)
        for axis, part in enumerate(np.moveaxis(y, -ndim - 1, 0), start=-ndim):
            lines, steps = result.swapaxes(axis, -1), part.swapaxes(axis, -1)
            lines[..., :-1] -= steps[..., :-1]
            lines[..., 1:] += steps[..., :-1]
            if self.periodic:
                lines[..., -1] -= steps[..., -1]
                lines[..., 0] += steps[..., -1]
        return result

    def gram_eigenvalues(self) -> Array:
        """The eigenvalues of DᵀD, as `scipy.fft.dctn` orders them, or `fftn` if periodic."""
        angle = np.pi if self.periodic else np.pi / 2
        per_axis = [4 * np.sin(angle * np.arange(n) / n) ** 2 for n in self.input_shape]
        return np.asarray(sum(np.ix_(*per_axis)))

    def tosparse(self) -> sparse.csr_array:
        """The matrix of the operator, for solvers that factorise."""
        index = np.arange(self.shape[1]).reshape(self.input_shape)
        neighbour = index + self.apply(index)
        here = np.broadcast_to(index, neighbour.shape)
        identity = sparse.eye_array(index.size, format="csr")
        return identity[neighbour.ravel()] - identity[here.ravel()]
