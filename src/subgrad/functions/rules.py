"""Functions made from other functions, and from black boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from subgrad.errors import NotConvexError
from subgrad.formulas import BlackBox, Maximum, Sum, Support
from subgrad.functions.affine import Affine, Variable
from subgrad.functions.function import Function, Leaf, as_function
from subgrad.maps import LinearMap
from subgrad.sets import Simplex
from subgrad.vectors import number

_PIECES_SHOWN = 4
_LONGEST_PIECE = 100


def maximum(*pieces: Any) -> Function:
    """The greatest of several functions, scalar affine expressions or numbers.

    Its subdifferential is the convex hull of those of the pieces that attain it.

    >>> import subgrad as sg
    >>> t = sg.Variable()
    >>> sg.maximum(t, 2 * t).subdifferential(0)
    [1, 2]
    """
    if len(pieces) == 1 and isinstance(pieces[0], list | tuple | Iterator):
        pieces = tuple(pieces[0])
    functions = [as_function(piece) for piece in pieces]
    variables = [f.variable for f in functions if f.variable is not None]
    if not variables:
        raise ValueError(
            "maximum needs a piece that depends on a variable. For oracles, write "
            "sg.oracle(fun, x) with x = sg.Variable(shape)."
        )
    x = variables[0]
    for other in variables:
        x.require(other)
    flats = [
        piece
        for f in functions
        for piece in _pieces(f.flatten(x) if f.variable is None else f.flat)
    ]
    if not all(flat.convex and flat.finite for flat in flats):
        raise NotConvexError(
            "The pieces of a maximum must be convex and finite. Add indicators outside it."
        )
    shown = [_piece(f) for f in functions[:_PIECES_SHOWN]] + ["…"] * (len(pieces) > _PIECES_SHOWN)
    text = f"maximum({', '.join(shown)})"
    if not any(flat.terms for flat in flats):
        return Function.atom(Support(Simplex()), _stacked(flats, x), text)
    h = Maximum(flats)
    return Function.atom(h, x, text, h.depth)


def _piece(f: Function) -> str:
    text = repr(f)
    return text if len(text) <= _LONGEST_PIECE else "…"


def _pieces(flat: Sum) -> tuple[Sum, ...]:
    """A maximum of maxima is one maximum, so a loop of `maximum(f, g)` does not nest."""
    h = flat.terms[0].h if len(flat.terms) == 1 else None
    return (
        h.pieces if isinstance(h, Maximum) and not (flat.linear.any() or flat.constant) else (flat,)
    )


def _stacked(flats: list[Sum], x: Variable) -> Affine:
    slopes = LinearMap.of(np.array([flat.linear for flat in flats]))
    constants = np.array([flat.constant for flat in flats])
    return Affine(x, slopes, constants, constants.shape, "")


def conjugate(f: Any) -> Function:
    """f*(y) = sup over x of ⟨y, x⟩ - f(x).

    >>> import subgrad as sg
    >>> dual = sg.conjugate(sg.norm1(sg.Variable(2)))
    >>> dual([0.5, -1]), dual([0.5, -2])
    (0.0, inf)
    """
    return as_function(f).conjugate()


def moreau_envelope(f: Any, step: float = 1.0) -> Function:
    """x ↦ min over u of f(u) + ‖u - x‖² / (2 · step): smooth, with the same minimisers as f.

    >>> import subgrad as sg
    >>> sg.moreau_envelope(abs(sg.Variable()))(3.0)
    2.5
    """
    return as_function(f).moreau_envelope(step)


def oracle(
    fun: Callable[[Any], tuple[Any, Any]],
    e: Affine | None = None,
    *,
    convex: bool = True,
    smooth: bool = False,
    smoothness: float | None = None,
    strong_convexity: float = 0.0,
    hessian: Callable[[Any], Any] | None = None,
) -> Function:
    """A black box: `fun(x)` returns the value and one subgradient. It mixes with atoms.

    Args:
        fun: Called with an array of the variable's shape, or a float for a scalar.
        e: An affine expression to apply it to, in place of the variable.
        convex: False allows a smooth function that is not convex. All that is ever claimed for
            one is a small gradient.
        smooth: Whether the subgradient is a gradient everywhere.
        smoothness: The Lipschitz constant L of that gradient, if known.
        strong_convexity: Its μ, if known. Lower bounds rest on it.
        hessian: `hessian(x)` returns the matrix of second derivatives, for Newton's method.

    >>> import subgrad as sg
    >>> f = sg.oracle(lambda x: (abs(x).sum(), np.sign(x)))
    >>> f([1, -2]), f.subgradient([1, -2])
    (3.0, array([ 1., -1.]))
    """
    if not callable(fun):
        raise TypeError("oracle needs a function that returns the value and one subgradient.")
    if e is not None and not isinstance(e, Affine):
        raise TypeError("The second argument of oracle is an expression, such as sg.Variable(n).")
    box = BlackBox(
        fun,
        () if e is None else e.shape,
        convex=convex,
        smooth=smooth or not convex or smoothness is not None or hessian is not None,
        smoothness=math.inf
        if smoothness is None
        else number(smoothness, "smoothness", positive=True),
        strong_convexity=number(strong_convexity, "strong_convexity"),
        second_derivative=hessian,
    )
    leaf = Leaf(box, e, f"oracle({getattr(fun, '__name__', 'fun')})")
    return Function(None if e is None else e.variable, ((1.0, leaf),))
