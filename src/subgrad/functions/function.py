"""A convex function of the variable: what it can be asked, and how it combines with others."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.errors import NotConvexError, NotExactError
from subgrad.formulas import BlackBox, Envelope, Formula, Squares, Sum, Support, Term
from subgrad.formulas.merging import merge
from subgrad.functions.affine import NO_ORDER, Affine, OwnVariable, Variable
from subgrad.sets import Ball, Set
from subgrad.vectors import number, numbers, shaped, show

if TYPE_CHECKING:
    from subgrad.functions.constraints import Constraint

# Past these, a function was built by a runaway loop, and would exhaust memory or the stack.
_MOST_TERMS = 10_000_000
_DEEPEST_NESTING = 50
_TERMS_SHOWN = 8


class Leaf(NamedTuple):
    """h(argument). Without h it is the scalar argument itself; without an argument, h(x)."""

    h: Formula | None
    argument: Affine | None
    text: str


class Function:
    """A convex function, built from atoms with `+`, `c *` and `sg.maximum`.

    >>> t = Variable()
    >>> f = abs(t) + t**2
    >>> f
    abs(t) + t**2
    >>> f(2.0), f.subgradient(2.0), f.subdifferential(0.0), f.is_minimizer(0.0)
    (6.0, 5.0, [-1, 1], True)
    >>> f.prox(4.0, step=1.0), f.conjugate(3.0)
    (1.0, 1.0)
    """

    __array_ufunc__ = None

    def __init__(
        self,
        variable: Variable | None,
        parts: tuple[tuple[float, Function | Leaf], ...] = (),
        constant: float = 0.0,
        depth: int = 0,
    ) -> None:
        # A sum only links to its parts, so that adding a term does not copy those before it.
        self.variable, self._parts, self._constant, self.depth = variable, parts, constant, depth
        self._count: int = sum(getattr(part, "_count", 1) for _, part in parts)
        self._affine: bool = all(
            part._affine if isinstance(part, Function) else part.h is None for _, part in parts
        )
        if self._count > _MOST_TERMS or depth > _DEEPEST_NESTING:
            raise ValueError(
                f"A function may have {_MOST_TERMS:,} terms, nested {_DEEPEST_NESTING} deep. "
                "Write sums with vectors and matrices, and give sg.maximum all its pieces at once."
            )

    @classmethod
    def atom(cls, h: Formula | None, argument: Affine, text: str, depth: int = 0) -> Function:
        return cls(argument.variable, ((1.0, Leaf(h, argument, text)),), depth=depth)

    def named(self, text: str) -> Function:
        """An atom under another name."""
        ((_, leaf),) = self._leaves()
        return Function(self.variable, ((1.0, leaf._replace(text=text)),))

    def __call__(self, x: Any) -> float:
        """The value at x, which is infinite outside the domain."""
        flat, z, _ = self._meet(x)
        return float(flat.value(z))

    def subgradient(self, x: Any) -> Any:
        """One g with f(y) ≥ f(x) + ⟨g, y - x⟩ for all y. An atom at its kink contributes 0."""
        flat, z, variable = self._meet(x)
        value, slope = flat.first_order(z)
        if not (np.isfinite(slope).all() and (flat.finite or value < math.inf)):
            raise ValueError("There is no subgradient here: x is not inside the function's domain.")
        return shaped(slope, variable.shape)

    def gradient(self, x: Any) -> Any:
        """The gradient. At a kink there is none, and this raises."""
        slopes = None if self.is_smooth else self.subdifferential(x)
        if slopes is None or slopes.is_empty or (slopes.exact and slopes.is_point()):
            return self.subgradient(x)
        raise NotExactError(
            f"The function is not known to be differentiable here: its subdifferential is "
            f"{slopes!r}. Use subgradient(x) or subdifferential(x)."
        )

    def subdifferential(self, x: Any, tol: float = 0.0) -> Set:
        """∂f(x), the set of all subgradients.

        A kink counts if x is on it to rounding, or to within `tol` times the largest entry of x.
        """
        flat, z, variable = self._meet(x)
        if not flat.convex:
            raise NotConvexError("A function that is not convex has no subdifferential.")
        return flat.subgradients(z, variable.shape, number(tol, "tol"))

    def is_minimizer(self, x: Any, tol: float = 0.0) -> bool:
        """Whether 0 ∈ ∂f(x): to rounding, or for an x that is only known to a relative `tol`."""
        slopes = self.subdifferential(x, tol)
        if np.zeros(slopes.shape or ()) in slopes:
            return True
        if not slopes.exact:
            raise NotExactError(
                f"0 is not in {slopes!r}, but it may be in the rest. Compare with sg.minimize."
            )
        return False

    def prox(self, x: Any, step: float = 1.0) -> Any:
        """The minimiser of step · f(u) + ‖u - x‖² / 2."""
        flat, z, variable = self._meet(x)
        return shaped(flat.prox(z, number(step, "step", positive=True)), variable.shape)

    def conjugate(self, y: Any = None) -> Any:
        """The function f*(y) = sup over x of ⟨y, x⟩ - f(x), or its value if `y` is given."""
        dual = Function.atom(
            self.flat.conjugate(), self._known(), f"conjugate({self})", self.depth + 1
        )
        return dual if y is None else dual(y)

    def moreau_envelope(self, step: float = 1.0) -> Function:
        """The smooth function x ↦ min over u of f(u) + ‖u - x‖² / (2 · step)."""
        step = number(step, "step", positive=True)
        self.flat.prox(self._known().zeros(), step)  # Refuses at once if the prox is not exact.
        text = f"moreau_envelope({self}, {show(step)})"
        return Function.atom(Envelope(self.flat, step), self._known(), text, self.depth + 1)

    @property
    def is_smooth(self) -> bool:
        """Whether every term has a gradient everywhere."""
        return all(leaf.h is None or leaf.h.smooth or not weight for weight, leaf in self._leaves())

    @property
    def lipschitz(self) -> float:
        """G, with |f(x) - f(y)| ≤ G ‖x - y‖; infinite if there is none."""
        return self.flat.lipschitz(self.flat.size)

    @property
    def smoothness(self) -> float:
        """L, the Lipschitz constant of the gradient; infinite if there is a kink."""
        return self.flat.smoothness

    @property
    def strong_convexity(self) -> float:
        """A μ ≥ 0 for which f(x) - μ ‖x‖² / 2 is still convex."""
        return self.flat.strong_convexity

    def __add__(self, other: Any) -> Function:
        other = as_function(other)
        if self.variable is not None and other.variable is not None:
            self.variable.require(other.variable)
        variable = other.variable if self.variable is None else self.variable
        constant, depth = self._constant + other._constant, max(self.depth, other.depth)
        return Function(variable, ((1.0, self), (1.0, other)), constant, depth)

    def __radd__(self, other: Any) -> Function:
        return as_function(other) + self

    def __sub__(self, other: Any) -> Function:
        return self + -as_function(other)

    def __rsub__(self, other: Any) -> Function:
        return -self + other

    def __neg__(self) -> Function:
        return self * -1.0

    def __mul__(self, other: Any) -> Function:
        if isinstance(other, Function | Affine):
            raise NotConvexError(
                "A product of functions is not convex in general. Only multiply by numbers ≥ 0."
            )
        factor = _scalar(other, "The factor of a function")
        if factor < 0 and not self._affine:
            raise NotConvexError(
                f"-({self}) is concave, not convex, so it has no subgradient at a kink. Convex "
                "functions can be added and multiplied by numbers ≥ 0, but not subtracted. To "
                "maximise a concave function, write its negative and minimise that."
            )
        return Function(self.variable, ((factor, self),), factor * self._constant, self.depth)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Function:
        if isinstance(other, Function | Affine):
            return self.__rtruediv__(other)
        return self * (1 / _scalar(other, "The divisor of a function"))

    def __rtruediv__(self, other: Any) -> Function:
        raise NotConvexError("A division by a function is not convex in general.")

    def __pow__(self, power: Any) -> Function:
        if power == 2 and self._count == 1 and not self._constant:
            ((weight, (h, argument, text)),) = self._leaves()
            if isinstance(h, Support) and argument is not None and (radius := _radius(h, argument)):
                return Function.atom(Squares((weight * radius) ** 2), argument, f"{text}**2")
        raise NotConvexError(
            "A power of a function is not convex in general. Only norm2(e)**2 and abs(e)**2 are "
            "known to be; wrap any other in sg.oracle."
        )

    def __le__(self, other: Any) -> Constraint:
        from subgrad.functions.constraints import at_most

        return at_most(self, other)

    def __ge__(self, other: Any) -> Constraint:
        from subgrad.functions.constraints import at_most

        return at_most(other, self)

    def __eq__(self, other: Any) -> Constraint:  # type: ignore[override]
        raise NotConvexError("An equation in a convex function is not a convex set. Write <=.")

    def __lt__(self, other: Any) -> Constraint:
        raise TypeError(NO_ORDER)

    __gt__ = __lt__
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would recurse through every link of a long sum."""
        return Function, (self.variable, tuple(self._leaves()), self._constant, self.depth)

    def __repr__(self) -> str:
        leaves = islice(self._leaves(), _TERMS_SHOWN)
        shown = [leaf.text if w == 1 else f"{show(w)}*{leaf.text}" for w, leaf in leaves]
        if self._count > _TERMS_SHOWN:
            shown.append(f"… ({self._count:,} terms)")
        if self._constant or not shown:
            shown.append(show(self._constant))
        return " + ".join(shown).replace("+ -", "- ")

    @cached_property
    def flat(self) -> Sum:
        """The normal form."""
        return self.flatten(self._known())

    def flatten(self, variable: Variable) -> Sum:
        """The normal form, with `variable` as the argument of oracles that were given none."""
        if self._count == 1 and not self._constant:
            ((weight, (h, _, _)),) = self._leaves()
            if weight == 1 and isinstance(h, Sum):
                return h
        terms: list[Term] = []
        linear, constant = variable.zeros(), self._constant
        for weight, (h, argument, _) in self._leaves():
            if argument is None:
                assert isinstance(h, BlackBox)
                h, argument = replace(h, shape=variable.shape), variable
            if h is None:
                linear += argument.map.adjoint(np.full(1, weight))
                constant += weight * argument.offset.item()
            elif isinstance(h, Sum) and weight:
                terms += [term.times(weight) for term in h.terms]
                linear, constant = linear + weight * h.linear, constant + weight * h.constant
            elif weight or not h.finite:
                terms.append(Term(h, argument.map, argument.offset).times(weight))
        return Sum(merge(terms), linear, constant)

    def _leaves(self) -> Iterator[tuple[float, Leaf]]:
        pending: list[tuple[float, Function | Leaf]] = [(1.0, self)]
        while pending:
            weight, part = pending.pop()
            if isinstance(part, Leaf):
                yield weight, part
            else:
                pending += [(weight * factor, child) for factor, child in reversed(part._parts)]

    def _known(self) -> Variable:
        if self.variable is None:
            raise ValueError(
                "An oracle alone does not know the shape of x. Write sg.oracle(fun, x) with "
                "x = sg.Variable(shape), or give sg.minimize a starting point x0."
            )
        return self.variable

    def _meet(self, x: Any) -> tuple[Sum, Array, Variable]:
        if isinstance(x, Affine):
            raise TypeError("A function is evaluated at numbers. Put expressions inside its atoms.")
        if self.variable is not None:
            return self.flat, self.variable.accept(x), self.variable
        variable = variable_like(x)
        return self.flatten(variable), variable.accept(x), variable


def variable_like(x: Any) -> Variable:
    """A variable of which x is a value."""
    return OwnVariable(np.shape(x), complex=np.iscomplexobj(x))


def as_function(value: Any) -> Function:
    """A function, a scalar affine expression or a number, as a function."""
    if isinstance(value, Function):
        return value
    if isinstance(value, Affine):
        if value.size != 1 or value.is_complex:
            raise ValueError(
                f"A function's value is one real number, but {value} has shape {value.shape}"
                f"{' and is complex' * value.is_complex}. Reduce it with an atom, c @ e or e.sum()."
            )
        return Function.atom(None, value, value._factor)
    if callable(value):
        raise TypeError(
            "Wrap a Python function in sg.oracle(fun), with fun(x) = value, subgradient."
        )
    return Function(None, constant=_scalar(value, "A constant added to a function"))


def _scalar(value: Any, name: str) -> float:
    array = numbers(value, name, real=True)
    if array.size != 1:
        raise ValueError(f"{name} must be one number. To weight entries, use an atom's weights=.")
    return array.item()


def _radius(h: Support, argument: Affine) -> float:
    """The r for which h is r · norm2, or 0."""
    if isinstance(h.set, Ball) and not np.any(h.set.center):
        return h.set.radius
    if argument.size == 1 and h.value(np.ones(1)) == h.value(-np.ones(1)):
        return h.value(np.ones(1))
    return 0.0
