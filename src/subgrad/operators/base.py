"""What all operators share: shapes, adjoints, composition and a bound on the norm."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator

from subgrad.arrays import Array
from subgrad.vectors import Shape


def as_shape(shape: int | Iterable[int]) -> Shape:
    """`shape` as a tuple of positive lengths."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if not lengths or min(lengths) < 1:
        raise ValueError(f"a shape needs at least one axis and no empty one, got {lengths}")
    return lengths


def inexact(values: Any) -> Array:
    """`values` as floating-point numbers: differences of unsigned pixels would wrap around."""
    values = np.asarray(values)
    return values if values.dtype.kind in "fc" else values.astype(float)


class Operator(LinearOperator):
    """A linear map from arrays of `input_shape` to arrays of `output_shape`.

    `A @ x` keeps those shapes, and also takes flat vectors, as SciPy's solvers pass them.
    `A.H` is the adjoint, and `A @ B` and `c * A` are operators again.

    A subclass defines `apply` and `apply_adjoint`. Both act on the last axes of their
    argument, so that they take a stack of inputs too, and both return a new array.

    Attributes:
        norm_bound: An upper bound on the spectral norm.
        unitary: Whether the adjoint is the inverse.
    """

    unitary = False

    def __init__(
        self, input_shape: Shape, output_shape: Shape, dtype: DTypeLike, norm_bound: float
    ) -> None:
        super().__init__(dtype, (math.prod(output_shape), math.prod(input_shape)))
        self.input_shape, self.output_shape = input_shape, output_shape
        self.norm_bound = norm_bound

    def apply(self, x: Array) -> Array:
        """A x, for floating-point `x` whose last axes are `input_shape`."""
        raise NotImplementedError

    def apply_adjoint(self, y: Array) -> Array:
        """Aᴴ y, for floating-point `y` whose last axes are `output_shape`."""
        raise NotImplementedError

    def dot(self, x: Any) -> Any:
        """The product with an operator, a number or an array; `@` and `*` call this."""
        if isinstance(x, Operator):
            return Composition(self, x)
        if isinstance(x, Number):
            return Composition(self, Scaling(x, self.input_shape))
        if isinstance(x, LinearOperator):
            return super().dot(x)
        if getattr(x, "__array_ufunc__", True) is None:
            return NotImplemented  # An expression in a variable, which builds the product itself.
        shape = np.shape(x)
        if shape == self.input_shape:
            return self.apply(inexact(x))
        if len(shape) in (1, 2) and shape[0] == self.shape[1]:
            return super().dot(x)
        raise ValueError(f"{self!r} cannot be applied to an array of shape {shape}")

    def __matmul__(self, x: Any) -> Any:
        return super().__matmul__(x) if isinstance(x, Number) else self.dot(x)

    def __mul__(self, x: Any) -> Any:
        return self.dot(x)

    def __rmul__(self, x: Any) -> Any:
        return self.dot(x) if isinstance(x, Number) else super().__rmul__(x)

    def __neg__(self) -> Operator:
        return self.dot(-1.0)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.input_shape} -> {self.output_shape}>"

    def _matvec(self, x: Array) -> Array:
        return self.apply(inexact(x).reshape(self.input_shape)).ravel()

    def _matmat(self, columns: Array) -> Array:
        stack = inexact(columns).T.reshape(-1, *self.input_shape)
        return self.apply(stack).reshape(-1, self.shape[0]).T

    def _rmatvec(self, y: Array) -> Array:
        return self.apply_adjoint(inexact(y).reshape(self.output_shape)).ravel()

    def _rmatmat(self, columns: Array) -> Array:
        return self._adjoint()._matmat(columns)

    def _adjoint(self) -> Operator:
        return Adjoint(self)


class Adjoint(Operator):
    """`original.H`."""

    def __init__(self, original: Operator) -> None:
        super().__init__(
            original.output_shape, original.input_shape, original.dtype, original.norm_bound
        )
        self.original, self.unitary = original, original.unitary

    def apply(self, x: Array) -> Array:
        return self.original.apply_adjoint(x)

    def apply_adjoint(self, y: Array) -> Array:
        return self.original.apply(y)

    def _adjoint(self) -> Operator:
        return self.original


class Scaling(Operator):
    """x ↦ factor · x."""

    def __init__(self, factor: Any, shape: int | Iterable[int]) -> None:
        shape = as_shape(shape)
        super().__init__(shape, shape, np.result_type(factor, float), float(abs(factor)))
        self.factor, self.unitary = factor, abs(factor) == 1

    def apply(self, x: Array) -> Array:
        return self.factor * x

    def apply_adjoint(self, y: Array) -> Array:
        return self.factor.conjugate() * y


class Composition(Operator):
    """`outer @ inner`. If `inner` returns a stack of its inputs, `outer` acts on each.

    Attributes:
        factors: The operators multiplied, outermost first.
    """

    def __init__(self, outer: Operator, inner: Operator) -> None:
        axes = len(outer.input_shape)
        if inner.output_shape[-axes:] != outer.input_shape:
            raise ValueError(f"{outer!r} cannot be applied to the output of {inner!r}")
        super().__init__(
            inner.input_shape,
            inner.output_shape[:-axes] + outer.output_shape,
            np.result_type(outer.dtype, inner.dtype),
            outer.norm_bound * inner.norm_bound,
        )
        self.unitary = outer.unitary and inner.unitary
        self.factors: tuple[Operator, ...] = tuple(
            factor for part in (outer, inner) for factor in getattr(part, "factors", [part])
        )

    def apply(self, x: Array) -> Array:
        for factor in reversed(self.factors):
            x = factor.apply(x)
        return x

    def apply_adjoint(self, y: Array) -> Array:
        for factor in self.factors:
            y = factor.apply_adjoint(y)
        return y
