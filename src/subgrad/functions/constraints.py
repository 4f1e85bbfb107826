"""`x >= 0`, `A @ x == b` and `f <= c`, each turned into the indicator of its set."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from subgrad.errors import NotConvexError
from subgrad.formulas import Indicator, Squares, Sublevel, Sum, Support, Term
from subgrad.functions.affine import Affine, Variable
from subgrad.functions.function import Function, as_function
from subgrad.maps import LinearMap
from subgrad.sets import Ball, Box, GroupBalls, L1Ball, NuclearBall, Point, Simplex, SpectralBall
from subgrad.vectors import is_uniform, numbers


@dataclass(frozen=True, eq=False)
class Constraint:
    """An affine `expression` that must lie in `region`, or a function that must be at most 0."""

    expression: Affine | Function
    region: Box | Point | None
    text: str

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(
            f"{self} is a constraint, not a truth value. Write 0 <= x <= 1 as two constraints, "
            "and pass a list of them to sg.minimize(f, constraints=...)."
        )

    def term(self, variable: Variable) -> Term:
        """The indicator of the constraint."""
        e = self.expression
        if e.variable is not None:
            variable.require(e.variable)
        if isinstance(e, Affine):
            assert self.region is not None
            return Term(Indicator(self.region), e.map, e.offset)
        flat = e.flatten(variable)
        if not (flat.convex and flat.finite):
            raise NotConvexError(f"The function in {self} must be convex and finite.")
        return _as_ball(flat) or Term.of(Sublevel(flat), flat.size, flat.real)


def at_most(left: Any, right: Any) -> Constraint:
    """left ≤ right."""
    text = f"{_brief(left)} <= {_brief(right)}"
    if isinstance(left, Function) or isinstance(right, Function):
        try:
            return Constraint(as_function(left) - right, None, text)
        except NotConvexError:
            raise NotConvexError(
                f"{text} is not a convex set: a convex function can only be bounded from above."
            ) from None
    if isinstance(left, Affine) and isinstance(right, Affine):
        left, right = left - right, 0.0
    e, limit = (left, right) if isinstance(left, Affine) else (right, left)
    if e.is_complex:
        raise ValueError(f"{text} compares complex numbers, which have no order.")
    limit = numbers(limit, "The bound", infinite=True, real=True)
    e = e + np.zeros(limit.shape)
    region = (Box(None, limit) if isinstance(left, Affine) else Box(limit, None)).on(e.shape)
    assert isinstance(region, Box)
    return Constraint(e, region, text)


def equal(left: Affine, right: Any) -> Constraint:
    """left = right."""
    if isinstance(right, Function):
        return right == left
    e = left - right
    return Constraint(e, Point(0.0) if e.is_complex else Box(0, 0), f"{left} == {_brief(right)}")


def _as_ball(flat: Sum) -> Term | None:
    """flat ≤ 0 as a set with a projection, if it bounds one norm, sum of squares or maximum."""
    if len(flat.terms) != 1 or flat.linear.any():
        return None
    (term,), limit = flat.terms, -flat.constant
    h, dual = term.h, getattr(term.h, "set", None)

    def within(region: Any, scale: Any = 1.0) -> Term:
        return Term(Indicator(region), term.map.times(scale), scale * term.offset)

    def weighted(ball: type[Ball | L1Ball], radius: float, weights: Any) -> Term:
        if is_uniform(weights) and np.max(weights) > 0:
            return within(ball(radius / np.max(weights)))
        return within(ball(radius), weights)

    if isinstance(h, Support) and isinstance(dual, Simplex):
        return within(Box.between(-np.inf, limit / dual.total))
    if limit < 0:
        # A function that is least at 0, where it is 0, cannot get there: 0 · x + 1 = 0 says so.
        zero = np.zeros(term.map.rows)
        is_norm = isinstance(h, Squares | Support) and not h.subgradient(zero).any()
        nothing = LinearMap.of(np.zeros((1, flat.size)), flat.real)
        return (
            Term(Indicator(Box(0, 0) if flat.real else Point(0.0)), nothing, np.ones(1))
            if is_norm
            else None
        )
    if isinstance(h, Squares):
        return weighted(Ball, limit**0.5, np.sqrt(h.weights))
    if not isinstance(h, Support) or not h.finite:
        return None
    if isinstance(dual, Ball):
        return within(Ball(limit / dual.radius))
    if isinstance(dual, Box) and np.all(dual.lower == -dual.upper):
        return weighted(L1Ball, limit, dual.upper)
    if isinstance(dual, GroupBalls) and dual.entrywise:
        return weighted(L1Ball, limit, dual.radius)
    if isinstance(dual, L1Ball):
        radius, real = limit / dual.radius, not term.map.is_complex and np.isrealobj(term.offset)
        return within(Box.between(-radius, radius) if real else GroupBalls(radius))
    if isinstance(dual, SpectralBall):
        return within(NuclearBall(dual.matrix_shape, limit / dual.radius))
    return None


def _brief(side: Any) -> str:
    return (
        repr(side) if isinstance(side, Affine | Function) else "b" if np.ndim(side) else str(side)
    )
