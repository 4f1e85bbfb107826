"""Rewrite a problem over real numbers, as a sum of terms whose conjugates each have a prox.

Extra variables take what has none: max(f, g) becomes t with f ≤ t and g ≤ t, a bound on a sum
gets a variable for each term, and an envelope gets its inner minimiser.
"""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

import numpy as np

from subgrad import formulas as f
from subgrad import sets
from subgrad.arrays import Array, Values
from subgrad.formulas import Formula, Indicator, Squares, Sum, Support, Term
from subgrad.formulas.base import Rescaled
from subgrad.formulas.squares import Regularised
from subgrad.general import real_form
from subgrad.general.epigraph import Epigraph
from subgrad.maps import Block, LinearMap
from subgrad.sets import Ball, Box, GroupBalls, Set
from subgrad.vectors import full

_ZERO, _NONPOSITIVE = Indicator(Box.between(0.0, 0.0)), Indicator(Box.between(-inf, 0.0))


class Rows(NamedTuple):
    """A real affine expression: a sum of blocks, which all name their columns, and an offset.

    `paired` says that its two halves are the parts of a complex vector.
    """

    blocks: tuple[Block, ...]
    offset: Array
    paired: bool = False

    @classmethod
    def of(cls, variables: Array, paired: bool = False) -> Rows:
        return cls((Block(None, variables),), np.zeros(variables.size), paired)

    @property
    def size(self) -> int:
        return self.offset.size

    def map(self, size: int = 0) -> LinearMap:
        return LinearMap(self.blocks, self.size, size)

    def plus(self, other: Rows) -> Rows:
        return Rows(self.blocks + other.blocks, self.offset + other.offset, self.paired)

    def minus(self, other: Rows) -> Rows:
        return self.plus(other.times(-1.0))

    def shifted(self, amount: Values) -> Rows:
        return self._replace(offset=self.offset + amount)

    def times(self, factor: Values) -> Rows:
        return Rows(self.map().times(factor).blocks, factor * self.offset, self.paired)

    def take(self, rows: Array) -> Rows:
        return Rows(self.map().take(rows).blocks, self.offset[rows])

    def then(self, matrix: Any) -> Rows:
        return Rows(self.map().then(matrix).blocks, matrix @ self.offset)

    def flat(self, point: Values) -> Array:
        """A point of the space that the expression is in, laid out as its rows are."""
        if self.paired:
            return real_form.split(full(point, self.size // 2))
        return full(np.real(point), self.size)


class Lifting:
    """A model in the making: Σ h(rows) over `pieces`, plus Σ over the one-row `costs`."""

    def __init__(self) -> None:
        self.size = 0
        self.pieces: list[tuple[Formula, list[Rows]]] = []
        self.costs: list[Rows] = []

    def fresh(self, count: int) -> Array:
        """The indices of new variables."""
        self.size += count
        return np.arange(self.size - count, self.size)

    def add_term(self, term: Term, variables: Array) -> None:
        self.add(term.h, argument(term, variables))

    def add_linear(self, total: Sum, variables: Array) -> None:
        self.costs.append(_linear_part(total, variables))

    def add(self, h: Formula, e: Rows) -> None:
        """Add h(e)."""
        match h:
            case Sum():
                variables = self._variables(e)
                self.add_linear(h, variables)
                for term in h.terms:
                    self.add_term(term, variables)
            case f.Maximum():
                top, variables = Rows.of(self.fresh(1)), self._variables(e)
                self.costs.append(top)
                for piece in h.pieces:
                    self._at_most(piece, Rows.of(variables, e.paired), top)
            case f.Sublevel():
                self._at_most(h.function, e, Rows((), np.zeros(1)))
            case f.Envelope():
                inner = Rows.of(self.fresh(e.size), e.paired)
                self.add(h.h, inner)
                self.add(Squares(0.5 / h.width), e.minus(inner))
            case Regularised():
                self.add(h.h, e)
                self.add(Squares(h.ridge / 2), e)
            case Rescaled() if type(scaled := h.h.times(h.outer)) is not Rescaled:
                self.add(scaled, e.times(h.inner))
            case f.Elastic():
                self.add(Support(Box.between(-h.box.l1, h.box.l1)), e)
                self.add(Squares(h.box.l2 / 2), e)
                self.add(Indicator(h.domain), e)
            case Squares():
                weights = real_form.twice(h.weights) if e.paired else h.weights
                if np.all(weights):
                    self._keep(Squares(weights), e)
                elif np.any(weights):
                    self._keep(Squares(weights[weights > 0]), e.take(np.flatnonzero(weights)))
            case Support():
                self._add_support(h, e)
            case Indicator():
                self._add_member(h.set, e)
            case _:
                self._keep(h, e)

    def _add_support(self, h: Support, e: Rows) -> None:
        match h.set:
            case sets.Point(point=point):
                self.costs.append(e.then(e.flat(point)[None]))
            case Ball(center=center) if np.any(center):
                self.costs.append(e.then(e.flat(center)[None]))
                self._keep(Support(Ball(h.set.radius)), e)
            case sets.ConvexHull(points=points):
                self._keep(Support(sets.Simplex()), e.then(points))
            case GroupBalls() if e.paired:
                self._keep(Support(real_form.real_groups(h.set)), e)
            case sets.L1Ball(radius=radius) if e.paired:
                self._keep(Support(ModulusBall(radius)), e)
            case sets.SpectralBall() | sets.NuclearBall() if e.paired:
                region, e = _embedded(h.set, e)
                self._keep(Support(region.times(0.5)), e)
            case _:
                self._keep(h, e)

    def _add_member(self, region: Set, e: Rows) -> None:
        match region:
            case sets.Point(point=point):
                self._keep(_ZERO, e.shifted(-e.flat(point)))
            case Ball(radius=radius, center=center):
                self._keep(Indicator(Ball(radius)) if radius else _ZERO, e.shifted(-e.flat(center)))
            case sets.L1Ball(radius=0) | sets.SpectralBall(radius=0) | sets.NuclearBall(radius=0):
                self._keep(_ZERO, e)
            case sets.AffineSet(basis=basis, levels=levels):
                basis = real_form.real_matrix(basis) if e.paired else basis
                levels = real_form.split(levels) if e.paired else levels
                self._keep(_ZERO, e.then(basis).shifted(-levels))
            case GroupBalls() if e.paired:
                self._keep(Indicator(real_form.real_groups(region)), e)
            case sets.L1Ball(radius=radius) if e.paired:
                self._keep(Indicator(ModulusBall(radius)), e)
            case sets.SpectralBall() | sets.NuclearBall() if e.paired:
                region, e = _embedded(region, e)
                self._keep(Indicator(region), e)
            case Box() | sets.Simplex() | sets.Halfspace() | sets.ConvexHull() if e.paired:
                real, imaginary = np.arange(e.size).reshape(2, -1)
                self._add_member(region, e.take(real))
                self._keep(_ZERO, e.take(imaginary))
            case Box(lower=lower, upper=upper):
                rows = np.flatnonzero(full((lower > -inf) | (upper < inf), e.size))
                ends = (full(end, e.size)[rows] for end in (lower, upper))
                self._keep(Indicator(Box.between(*ends)), e.take(rows))
            case sets.Halfspace(normal=normal, offset=offset):
                self._keep(_NONPOSITIVE, e.then(normal[None]).shifted(-offset))
            case sets.Simplex(total=total):
                self._keep(Indicator(Box.between(0.0, inf)), e)
                self._keep(_ZERO, e.then(np.ones((1, e.size))).shifted(-total))
            case sets.ConvexHull(points=points):
                shares = Rows.of(self.fresh(len(points)))
                self._add_member(sets.Simplex(), shares)
                self._keep(_ZERO, e.minus(shares.then(points.T)))
            case sets.MinkowskiSum(parts=parts):
                for part in parts[1:]:
                    member = Rows.of(self.fresh(e.size), e.paired)
                    self._add_member(part, member)
                    e = e.minus(member)
                self._add_member(parts[0], e)
            case sets.Image(base=base, map=map) if not map.is_complex:
                member = Rows.of(self.fresh(map.rows))
                self._add_member(base, member)
                self._keep(_ZERO, e.minus(member.then(map.explicit().T)))
            case _:
                self._keep(Indicator(region), e)

    def _at_most(self, h: Formula, e: Rows, limit: Rows) -> None:
        """Require h(e) ≤ limit: add h(e), then trade each finite piece for its epigraph."""
        first_piece, first_cost = len(self.pieces), len(self.costs)
        self.add(h, e)
        for cost in self.costs[first_cost:]:
            limit = limit.minus(cost)
        del self.costs[first_cost:]
        finite = [k for k in range(first_piece, len(self.pieces)) if self.pieces[k][0].finite]
        for k in finite:
            share = limit if k == finite[-1] else Rows.of(self.fresh(1))
            self.pieces[k] = Epigraph(self.pieces[k][0]), [*self.pieces[k][1], share]
            limit = limit.minus(share)
        if not finite:
            self._keep(_NONPOSITIVE, limit.times(-1.0))

    def _variables(self, e: Rows) -> Array:
        """Variables that equal e: its own if it only picks some, else new ones."""
        pick = e.map().selection
        if pick and pick.columns is not None and np.all(pick.scale == 1) and not e.offset.any():
            return pick.columns
        variables = self.fresh(e.size)
        self._keep(_ZERO, e.minus(Rows.of(variables)))
        return variables

    def _keep(self, h: Formula, e: Rows) -> None:
        if e.size:
            self.pieces.append((h, [e]))


class ModulusBall(sets.L1Ball):
    """The ℓ1 ball of complex vectors, on their real and imaginary parts."""

    polyhedral = False

    def norm(self, z: Array) -> float:
        return super().norm(real_form.join(z))

    def nearest(self, z: Array) -> Array:
        return real_form.split(sets.L1Ball(self.radius).nearest(real_form.join(z)))

    def farthest(self, d: Array) -> Array:
        return real_form.split(super().farthest(real_form.join(d)))


def argument(term: Term, variables: Array) -> Rows:
    """The argument of a term, as an expression in the real `variables` that hold its input."""
    map = term.map
    if map.is_identity and not map.real:
        return Rows.of(variables, True).shifted(real_form.split(term.offset))
    if real_form.is_complex(term):
        blocks = tuple(real_form.real_block(block, map, variables) for block in map.blocks)
        return Rows(blocks, real_form.split(term.offset), True)
    blocks = tuple(
        block._replace(columns=variables[block.indices(map.size)]) for block in map.blocks
    )
    return Rows(blocks, term.offset)


def _linear_part(total: Sum, variables: Array) -> Rows:
    slope = total.linear if total.real else real_form.split(total.linear)
    used = np.flatnonzero(slope)
    blocks = (Block(slope[None, used], variables[used]),) if used.size else ()
    return Rows(blocks, np.full(1, float(total.constant)))


def _embedded(ball: Any, e: Rows) -> tuple[Set, Rows]:
    """A ball of complex matrices, as one of real matrices of twice the size."""
    rows, columns = ball.matrix_shape
    radius = ball.radius * (2 if isinstance(ball, sets.NuclearBall) else 1)
    real_ball = type(ball)((2 * rows, 2 * columns), radius)
    return real_ball, e.then(real_form.real_embedding(ball.matrix_shape))
