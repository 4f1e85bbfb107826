"""`A @ e` for every kind of A: dense, sparse, a data frame, or an operator."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from subgrad.arrays import Array
from subgrad.operators import Operator, Scaling
from subgrad.vectors import Shape, numbers

# These classes turn whatever stands right of `@` into an array. Unlike NumPy's and SciPy's
# matrices, they heed neither `__array_ufunc__`, `__array_priority__` nor `__pandas_priority__`.
_EAGER_CLASSES = [
    ("scipy.sparse.linalg", "LinearOperator"),
    ("pylops", "LinearOperator"),
    ("pandas", "DataFrame"),
    ("pandas", "Series"),
]
# A product with a matrix variable stays an operator if it would take more entries to write out.
_MOST_WRITTEN = 2e7


def make_operators_defer(expression: type) -> None:
    """Have the loaded `_EAGER_CLASSES` leave `A @ expression` to us. All else is as before."""
    for module, name in _EAGER_CLASSES:
        eager = getattr(sys.modules.get(module), name, None)
        if eager is not None and not hasattr(eager.__matmul__, "defers_to"):
            eager.__matmul__ = _deferring(eager.__matmul__, expression)


def _deferring(matmul: Callable[[Any, Any], Any], expression: type) -> Callable[[Any, Any], Any]:
    @functools.wraps(matmul)
    def deferring(self: Any, other: Any) -> Any:
        return NotImplemented if isinstance(other, expression) else matmul(self, other)

    vars(deferring)["defers_to"] = expression
    return deferring


def is_operator(value: Any) -> bool:
    """Whether `value` is a matrix other than a dense one."""
    return sparse.issparse(value) or hasattr(value, "matvec")


def from_left(A: Any, shape: Shape) -> tuple[Any, Shape]:
    """The matrix that takes a flattened e of `shape` to A @ e, and the shape of the product."""
    if isinstance(A, Operator) and A.input_shape == shape:
        return A, A.output_shape
    if (
        isinstance(A, Operator)
        and len(A.input_shape) > 1
        and shape[-len(A.input_shape) :] == A.input_shape
    ):
        # It acts on each of a stack of inputs, such as one image for each coil.
        return from_left(A @ Scaling(1.0, shape), shape)
    matrix = _checked(A)
    if matrix.ndim in (1, 2) and len(shape) in (1, 2) and matrix.shape[-1] == shape[0]:
        product_shape = matrix.shape[:-1] + shape[1:]
        matrix = matrix.reshape(1, -1) if matrix.ndim == 1 else matrix
        return (matrix if len(shape) == 1 else _OnColumns(matrix, shape[1])), product_shape
    if isinstance(matrix, LinearOperator) and matrix.shape[1] == math.prod(shape):
        return matrix, getattr(A, "dimsd", matrix.shape[:1])
    raise ValueError(
        f"A matrix of shape {matrix.shape} cannot multiply an expression of shape {shape}: its "
        "number of columns must be the expression's length."
    )


def _checked(A: Any) -> Any:
    if not is_operator(A):
        matrix = numbers(A, "The matrix")
    elif sparse.issparse(A):
        matrix = sparse.csc_array(A) if A.format == "csc" else sparse.csr_array(A)
        matrix = matrix.astype(numbers(matrix.data, "The matrix").dtype, copy=False)
    else:
        matrix = aslinearoperator(A)
    if 0 in matrix.shape:
        raise ValueError(f"The matrix has no entries: its shape is {matrix.shape}.")
    return matrix


class _OnColumns(LinearOperator):
    """X ↦ matrix @ X, for a flattened X with `count` columns."""

    def __init__(self, matrix: Any, count: int) -> None:
        rows, columns = matrix.shape
        super().__init__(matrix.dtype, (rows * count, columns * count))
        self.matrix, self.count = aslinearoperator(matrix), count
        if not isinstance(matrix, LinearOperator) and matrix.size * count <= _MOST_WRITTEN:
            self.tosparse = functools.partial(sparse.kron, matrix, sparse.eye_array(count), "csr")

    def _matvec(self, x: Array) -> Array:
        return np.ravel(self.matrix.matmat(x.reshape(-1, self.count)))

    def _rmatvec(self, y: Array) -> Array:
        return np.ravel(self.matrix.rmatmat(y.reshape(-1, self.count)))
