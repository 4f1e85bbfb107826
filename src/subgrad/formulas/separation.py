"""The sums whose prox is exact, and their conjugates.

A sum qualifies if, entry by entry, it is a square, kinks and bounds, together with terms on
separate entries. These facts then compose the prox from the parts':

- a square and a linear term only move the point and shorten the step;
- in one dimension, bounds clip the prox;
- a norm or a ball about 0 only shortens its argument, so it keeps the signs and the zeros that a
  kink at 0 or a sign constraint has made (Yu, On Decomposing the Proximal Map, 2013).
"""

from __future__ import annotations

from math import inf
from typing import Protocol

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.errors import NotExactError
from subgrad.formulas.base import Formula
from subgrad.formulas.elastic import ElasticLoss
from subgrad.formulas.fused import Fused, as_line
from subgrad.formulas.kinks import Kinks, Staircase, as_kinks
from subgrad.formulas.least_squares import LeastSquares
from subgrad.formulas.linear_constraints import Polyhedron, WithOneRow, as_rows
from subgrad.formulas.squares import Envelope, Squares
from subgrad.formulas.sums import Sum
from subgrad.formulas.support import Indicator
from subgrad.formulas.term import Term
from subgrad.maps import LinearMap
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip
from subgrad.sets import Ball, Box, GroupBalls, Point
from subgrad.vectors import full, inner, is_uniform

_NO_PROX = (
    "This function has no exact prox or conjugate: its terms share entries, or a matrix mixes "
    "them. To compute the prox at z, minimise step * f + sg.sum_squares(x - z) / 2."
)
_NO_CONJUGATE = "This function has an exact prox, but no exact conjugate."


class Proximable(Protocol):
    def prox(self, z: Array, step: Values) -> Array: ...

    def conjugate(self) -> Sum: ...


def proximable(total: Sum) -> Proximable:
    """The way to the exact prox of a sum."""
    entries = Entries(total)
    if entries.others and all(isinstance(term.h, Squares) for term in total.terms):
        return LeastSquares(total)
    _gather_kinks(entries)
    if any(map(as_line, entries.others)):
        return _fused(entries)
    try:
        return _Separated(entries)
    except NotExactError:
        rows = {term: row for term in total.terms if (row := as_rows(term))}
        lone = [term for term in entries.others if term in rows and rows[term][0].rows == 1]
        if len(lone) == 1 and len(rows.keys() & entries.others) == 1:
            entries.others.remove(lone[0])
            return WithOneRow(_Separated(entries).prox, *rows[lone[0]])
        if len(rows) == len(total.terms) and not total.tilted:
            return Polyhedron(list(rows.values()))
        raise


class Entries:
    """A sum split into what acts on single entries, and the `others`.

    The former is Σ ridge x² / 2 + slope x + l1 |x - kink| + constant, on [lower, upper].
    """

    def __init__(self, total: Sum) -> None:
        self.size, self.real = total.size, total.real
        self.slope, self.constant = total.linear.copy(), total.constant
        self.ridge, self.l1, self.kink = np.zeros((3, total.size))
        self.lower, self.upper = np.full(total.size, -inf), np.full(total.size, inf)
        self.others = [term for term in total.terms if not self._absorb(term)]

    @property
    def bounded(self) -> Array:
        return (self.lower > -inf) | (self.upper < inf)

    def _absorb(self, term: Term) -> bool:
        pick, h, b = term.map.selection, term.h, term.offset
        if pick is None or (self.real and (term.map.is_complex or np.iscomplexobj(b))):
            return False
        columns, a = pick.indices(self.size), full(pick.scale, b.size)
        if isinstance(h, Squares):
            np.add.at(self.ridge, columns, 2 * h.weights * np.abs(a) ** 2)
            np.add.at(self.slope, columns, 2 * h.weights * a.conj() * b)
            self.constant += h.value(b)
            return True
        if kinks := as_kinks(term):
            return self._absorb_kinks(kinks, h.value(b))
        if not (self.real and isinstance(h, Indicator) and isinstance(h.set, Box) and a.all()):
            return False
        ends = [(end - b) / a for end in h.set.ends]
        np.maximum.at(self.lower, columns, np.minimum(*ends))
        np.minimum.at(self.upper, columns, np.maximum(*ends))
        return True

    def _absorb_kinks(self, kinks: Kinks, at_origin: float) -> bool:
        """Unless an entry would then have two."""
        columns, places, weights, slopes = kinks
        kink, bends = self.kink.copy(), weights > 0
        kink[columns[bends]] = places[bends]
        if np.any(bends & (kink[columns] != places)) or np.any((kink != self.kink) & (self.l1 > 0)):
            return False
        self.kink = kink
        np.add.at(self.l1, columns, weights)
        np.add.at(self.slope, columns, slopes)
        self.constant += at_origin - inner(weights, np.abs(places))
        return True


def _gather_kinks(e: Entries) -> None:
    """Make one term of all the kinks on entries that have several. Its constant is dropped."""
    found = {term: kinks for term in e.others if (kinks := as_kinks(term))}
    if not found:
        return
    columns, places, weights, slopes = map(np.concatenate, zip(*found.values(), strict=True))
    np.add.at(e.slope, columns, slopes)
    own, entries = np.unique(columns, return_inverse=True)
    h = Staircase(
        np.append(entries, np.arange(own.size)),
        np.append(places, e.kink[own]),
        np.append(weights, e.l1[own]),
    )
    e.l1[own] = e.kink[own] = 0.0
    e.others = [term for term in e.others if term not in found]
    e.others.append(Term(h, LinearMap.identity(e.size).take(own), np.zeros(own.size)))


def _fused(e: Entries) -> Fused:
    term, line = next((term, line) for term in e.others if (line := as_line(term)))
    e.others.remove(term)
    rest = _Separated(e)
    parameters = np.array([e.ridge, e.l1, e.kink, e.lower, e.upper])[:, line.columns]
    if rest.taken[line.columns].any() or np.any(parameters != parameters[:, :1]):
        raise NotExactError(_NO_PROX)
    return Fused(line, rest.prox, e.slope)


class _Separated:
    def __init__(self, entries: Entries) -> None:
        self.entries = e = entries
        if np.any(e.lower > e.upper):
            raise NotExactError("The bounds contradict each other, so the function has no domain.")
        self.kinked, self.clipped = bool(e.l1.any()), bool(e.bounded.any())
        self.curved, self.shifted = bool(e.ridge.any()), bool(e.kink.any())
        # The slopes on either side of the kink. One number for all entries is quicker to apply.
        self.ridge, self.left, self.right = (
            values[0].item() if np.all(values == values[0]) else values
            for values in (e.ridge, e.slope - e.l1, e.slope + e.l1)
        )
        self.taken, self.radial = np.zeros((2, e.size), bool)
        for term in e.others:
            if term.gain is None or self.taken[term.columns].any() or not self._admit(term):
                raise NotExactError(_NO_PROX)
            self.taken |= term.columns

    def _admit(self, term: Term) -> bool:
        e, own, pick = self.entries, term.columns, term.map.selection
        entrywise = pick is not None and term.h.entrywise
        if not (entrywise or is_uniform(e.ridge[own])):
            return False
        if not e.l1[own].any() and (entrywise or not e.bounded[own].any()):
            return True
        ball = getattr(term.h, "set", None)
        self.radial |= own
        ends = np.abs([e.lower[own], e.upper[own]])
        return (
            pick is not None
            and isinstance(ball, Ball | GroupBalls)
            and not (np.any(getattr(ball, "center", 0)) or term.offset.any() or e.kink[own].any())
            and bool(np.all((ends == 0) | (ends == inf)))
        )

    def prox(self, z: Array, step: Values) -> Array:
        e = self.entries
        damping = 1 + step * self.ridge
        if self.shifted:
            to_kink = z - damping * e.kink
            pull = clip(to_kink, step * self.left, step * self.right)
            x = np.where(pull == to_kink, e.kink, (z - pull) / damping)
        else:
            x = z - (
                clip(z, step * self.left, step * self.right) if self.kinked else step * e.slope
            )
            x = x / damping if self.curved else x
        step = step / damping
        if self.clipped and e.others:
            x = np.where(self.radial, clip(x, e.lower, e.upper), x)
        for term in e.others:
            x = term.prox(x, step if term.map.selection else full(step, x.size)[term.columns][0])
        return clip(x, e.lower, e.upper) if self.clipped else x

    def conjugate(self) -> Sum:
        e = self.entries
        plain = self.taken & ((e.l1 > 0) | e.bounded)
        if plain.any() or any(t.map.rows != t.columns.sum() for t in e.others):
            raise NotExactError(_NO_CONJUGATE)
        pieces = [self._conjugate_of(term) for term in e.others]
        if not self.taken.all():
            pieces.append(self._conjugate_of_entries(np.flatnonzero(~self.taken)))
        linear = sum(piece.linear for piece in pieces) + np.zeros_like(e.slope)
        constant = sum(piece.constant for piece in pieces) - e.constant
        return Sum([term for piece in pieces for term in piece.terms], linear, constant)

    def _conjugate_of(self, term: Term) -> Sum:
        """The conjugate of h(A x + b) + ridge ‖x‖² / 2 + ⟨slope, x⟩, through z = A x + b."""
        e, b, pick = self.entries, term.offset, term.map.selection
        ridge = e.ridge[pick.indices(e.size)] if pick else e.ridge[term.columns]
        ridge = (ridge if pick and term.h.entrywise else ridge[0]) / term.gain
        if np.any(ridge) and not np.all(ridge):
            raise NotExactError(_NO_CONJUGATE)
        h = Envelope(term.h.conjugate(), ridge) if np.all(ridge) else term.h.conjugate()
        inverse = term.map.times(1 / term.gain)
        tilt = inverse.apply(e.slope)
        constant = inner(b, tilt - ridge * b / 2)
        return Sum([Term(h, inverse, ridge * b - tilt)], -inverse.adjoint(b), constant)

    def _conjugate_of_entries(self, free: Array) -> Sum:
        """The same, through z = x - kink."""
        e = self.entries
        ridge, kink, slope = e.ridge[free], e.kink[free], e.slope[free]
        pick = LinearMap.identity(e.size, e.real).take(free)
        h: Formula
        if e.real and not (ridge.any() or e.bounded[free].any()):
            h = Indicator(Box.between(-e.l1[free], e.l1[free]))
        elif e.real:
            h = ElasticLoss(
                ElasticBox(e.l1[free], ridge, e.lower[free] - kink, e.upper[free] - kink)
            )
        elif ridge.any() and not ridge.all():
            raise NotExactError(_NO_CONJUGATE)
        else:
            h = Squares(0.5 / ridge) if ridge.all() else Indicator(Point(0.0))
        constant = -inner(kink, slope + ridge * kink / 2)
        return Sum([Term(h, pick, -slope - ridge * kink)], pick.adjoint(kink), constant)
