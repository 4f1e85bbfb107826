"""The variable, and the arrays that depend on it linearly."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.errors import NotConvexError
from subgrad.functions import products
from subgrad.maps import LinearMap
from subgrad.vectors import Shape, numbers, shaped, show, spread

if TYPE_CHECKING:
    from subgrad.functions.constraints import Constraint
    from subgrad.functions.function import Function

# An expression prints as it was written, up to this many characters.
_LONGEST_TEXT = 60
# Python's `max` compares with `>`, so it ends here too.
NO_ORDER = (
    "A strict inequality has no minimum on its edge: write <= or >=. For the greatest of "
    "several expressions, write sg.maximum in place of max."
)


class Affine:
    """An array A x + b. It is indexed, reshaped, added and multiplied as a NumPy array is.

    Matrices are kept, not copied: changing one afterwards changes the expression.

    >>> x = Variable(3)
    >>> e = np.array([[1, 2], [3, 4]]) @ x[:-1] + x[-1]
    >>> e.shape, e([1, 0, 10])
    ((2,), array([11., 13.]))
    """

    # NumPy then leaves `A @ x` and `b - x` to the reflected methods here.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __init__(
        self, variable: Variable, map: LinearMap, offset: Array, shape: Shape, text: str
    ) -> None:
        self.variable, self.map, self.offset, self.shape = variable, map, offset, shape
        self.text: str = text if len(text) <= _LONGEST_TEXT else f"affine({variable.text})"

    @property
    def size(self) -> int:
        return self.map.rows

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.map.is_complex or self.offset.dtype.kind == "c"

    def __call__(self, x: Any) -> Any:
        """The value at x."""
        return shaped(self.map.apply(self.variable.accept(x)) + self.offset, self.shape)

    def __repr__(self) -> str:
        return self.text

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """One opaque object: SciPy's sparse matrices take that as their cue to stand back."""
        if dtype not in (None, object):
            raise TypeError(f"{self} depends on the variable, so it is not an array of numbers.")
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Affine]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Affine:
        return self._rearranged(self._positions[key], f"{self._factor}[{_show_key(key)}]")

    def reshape(self, *shape: Any, order: Any = "C") -> Affine:
        positions = self._positions.reshape(*shape, order=order)
        return self._rearranged(positions, f"{self._factor}.reshape{positions.shape}")

    def ravel(self) -> Affine:
        return self._rearranged(self._positions.ravel(), f"{self._factor}.ravel()")

    flatten = ravel

    @property
    def T(self) -> Affine:
        return self._rearranged(self._positions.T, f"{self._factor}.T")

    def sum(self, axis: int | None = None, out: None = None) -> Affine:
        """The sum of the entries, or of those along an axis."""
        totals = self._positions.sum(axis, keepdims=True)
        rows = np.broadcast_to(np.arange(totals.size).reshape(totals.shape), self.shape).ravel()
        adder = sparse.csr_array((np.ones(self.size), (rows, np.arange(self.size))))
        return self._after(adder, totals.squeeze(axis).shape, f"sum({self})")

    def mean(self, axis: int | None = None, dtype: None = None, out: None = None) -> Affine:
        return self.sum(axis) / (self.size if axis is None else self.shape[axis])

    def __add__(self, other: Any) -> Any:
        return self._add(other, 1.0)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._add(other, -1.0)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Affine:
        return self._like(self.map.times(-1.0), -self.offset, f"-{self._factor}")

    def __pos__(self) -> Affine:
        return self

    def __mul__(self, other: Any) -> Affine:
        if _is_symbolic(other):
            raise NotConvexError(
                "A product of two expressions is not convex in general. For a square, write "
                "e**2, sg.sum_squares(e) or sg.quad_form(e, Q)."
            )
        if products.is_operator(other) or isinstance(other, np.matrix):
            raise TypeError("`*` multiplies entry by entry. For a matrix product, write A @ x.")
        factor = numbers(other, "The factor")
        e = self._broadcast_with(factor.shape)
        scale = spread(factor, e.shape, "The factor")
        return e._like(e.map.times(scale), scale * e.offset, f"{_name(factor, 'c')}*{e._factor}")

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Affine:
        if _is_symbolic(other):
            return self.__rtruediv__(other)
        divisor = numbers(other, "The divisor")
        if not divisor.all():
            raise ZeroDivisionError(f"{self} is divided by zero.")
        return self * (1 / divisor)

    def __rtruediv__(self, other: Any) -> Affine:
        raise NotConvexError("A division by an expression is not convex.")

    def __rmatmul__(self, other: Any) -> Affine:
        matrix, shape = products.from_left(other, self.shape)
        return self._after(matrix, shape, f"A @ {self._factor}")

    def __matmul__(self, other: Any) -> Affine:
        if _is_symbolic(other):
            return self * other
        transposed = other.T if products.is_operator(other) else numbers(other, "The matrix").T
        product = self.T.__rmatmul__(transposed).T
        return product._like(product.map, product.offset, f"{self._factor} @ A")

    def __abs__(self) -> Function:
        from subgrad.functions.atoms import norm1

        return norm1(self._scalar("abs(e)", "sg.norm1(e)")).named(f"abs({self})")

    def __pow__(self, power: Any) -> Any:
        from subgrad.functions.atoms import sum_squares

        if _is_symbolic(power) or power not in (1, 2):
            raise NotConvexError(
                f"Of powers, only e**2 is a convex atom; got {power!r}. Wrap any other convex "
                "function in sg.oracle."
            )
        if power == 1:
            return self
        return sum_squares(self._scalar("e**2", "sg.sum_squares(e)")).named(f"{self._factor}**2")

    def __le__(self, other: Any) -> Constraint:
        from subgrad.functions.constraints import at_most

        return at_most(self, other)

    def __ge__(self, other: Any) -> Constraint:
        from subgrad.functions.constraints import at_most

        return at_most(other, self)

    def __eq__(self, other: Any) -> Constraint:  # type: ignore[override]
        from subgrad.functions.constraints import equal

        return equal(self, other)

    def __lt__(self, other: Any) -> Constraint:
        raise TypeError(NO_ORDER)

    __gt__ = __lt__
    __hash__ = object.__hash__

    def _add(self, other: Any, sign: float) -> Any:
        if isinstance(other, Affine):
            self.variable.require(other.variable)
            a, b = self._broadcast_with(other.shape), other._broadcast_with(self.shape)
            text = f"{a} + {b}" if sign > 0 else f"{a} - {b._factor}"
            return a._like(a.map.plus(b.map.times(sign)), a.offset + sign * b.offset, text)
        if _is_symbolic(other):
            return NotImplemented
        shift = numbers(other, "The constant")
        if shift.ndim == 0 and shift == 0:
            return self
        e = self._broadcast_with(shift.shape)
        offset = e.offset + sign * spread(shift, e.shape, "The constant")
        return e._like(e.map, offset, f"{e} {'+' if sign > 0 else '-'} {_name(shift, 'b')}")

    def _broadcast_with(self, other: Shape) -> Affine:
        if other in ((), self.shape):
            return self
        try:
            shape = np.broadcast_shapes(self.shape, other)
        except ValueError:
            shape = None
        # A row and a column would broadcast to a square, which is never what was meant.
        if shape is None or math.prod(shape) > max(self.size, math.prod(other)):
            raise ValueError(
                f"{self} has shape {self.shape}, which does not match the shape {other} of what "
                "it is combined with. Reshape or ravel one of them."
            )
        return self._rearranged(np.broadcast_to(self._positions, shape), self.text)

    def _rearranged(self, positions: Any, text: str) -> Affine:
        rows = np.ravel(positions)
        if rows.size == 0:
            raise ValueError(f"{text} has no entries.")
        shape = np.shape(positions)
        return Affine(self.variable, self.map.take(rows), self.offset[rows], shape, text)

    def _after(self, matrix: Any, shape: Shape, text: str) -> Affine:
        offset = np.ravel(matrix @ self.offset) if self.offset.any() else np.zeros(matrix.shape[0])
        return Affine(self.variable, self.map.then(matrix), offset, shape, text)

    def _like(self, map: LinearMap, offset: Array, text: str) -> Affine:
        return Affine(self.variable, map, offset, self.shape, text)

    def _scalar(self, written: str, instead: str) -> Affine:
        if self.size != 1:
            raise ValueError(
                f"{written} needs a scalar, but {self} has shape {self.shape}. For the sum over "
                f"its entries, write {instead}."
            )
        return self

    @cached_property
    def _positions(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    @property
    def _factor(self) -> str:
        return f"({self})" if " " in self.text else self.text


class Variable(Affine):
    """The unknown: an array of any shape, or a scalar. A problem has one; index it for parts.

    >>> t, x, image = Variable(), Variable(10), Variable((64, 64), complex=True)
    """

    def __init__(
        self, shape: int | Iterable[int] = (), *, complex: bool = False, name: str | None = None
    ) -> None:
        shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if min(shape, default=1) < 1:
            raise ValueError(f"A variable needs at least one entry; got the shape {shape}.")
        size, text = math.prod(shape), name or ("x" if shape else "t")
        super().__init__(self, LinearMap.identity(size, not complex), np.zeros(size), shape, text)
        self._meet_operators()

    def _meet_operators(self) -> None:
        products.make_operators_defer(Affine)

    def zeros(self) -> Array:
        """The flat origin, real or complex."""
        return np.zeros(self.size, float if self.map.real else complex)

    def accept(self, x: Any, name: str = "x") -> Array:
        """A value of the variable, checked, as a flat vector of its own."""
        array = numbers(x, name)
        if array.shape != self.shape and (array.size, self.size) != (1, 1):
            raise ValueError(f"{name} has shape {array.shape}, but the variable has {self.shape}.")
        if self.map.real and array.dtype.kind == "c":
            raise ValueError(f"{name} is complex; declare sg.Variable(shape, complex=True).")
        return array.astype(float if self.map.real else complex, order="C").ravel()

    def require(self, other: Variable) -> None:
        if other is not self:
            raise ValueError(
                "A problem has one variable, but this expression mixes two. Make one long "
                "variable and index it: w, b = x[:-1], x[-1]."
            )


class OwnVariable(Variable):
    """One that the library makes for itself, so that no other library's class need be touched."""

    def _meet_operators(self) -> None:
        """It multiplies by `__rmatmul__`."""


def _is_symbolic(value: Any) -> bool:
    return hasattr(value, "variable") and getattr(value, "__array_ufunc__", True) is None


def _name(constant: Array, letter: str) -> str:
    return letter if constant.size > 1 else show(constant.item())


def _show_key(key: Any) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_show_key, key))
    if isinstance(key, slice):
        parts = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        return ":".join("" if part is None else str(part) for part in parts)
    return str(key) if isinstance(key, int | np.integer | None) else "…"
