"""Measure a method's iterates against the problem as it was written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.errors import NotExactError
from subgrad.formulas import Indicator, Sublevel, Sum, Support, Term
from subgrad.general import certificate, domains, real_form
from subgrad.general.model import Iterate, Model
from subgrad.methods.driver import State
from subgrad.sets import Box, Set
from subgrad.vectors import ROUNDING, TOLERANCE, inner, length

# What is this much smaller than its likely size counts as 0 when errors are made relative.
_NEGLIGIBLE = 1e-6
# The share of tol that exact zeros may cost.
_TIDYING = 0.1
# A bound this many likely values down may rest on multipliers that are mere rounding error, as
# when the objective falls for ever along a curve.
_VACUOUS = 1e9


@dataclass(frozen=True)
class Verdict:
    """An iterate of a model, the state that it amounts to, and its errors.

    Attributes:
        gap: The estimated distance of the objective from the optimum.
        infeasibility: The relative error in the constraints and in Kᵀy + cost = 0.
    """

    model: Model
    iterate: Iterate
    state: State
    gap: float
    infeasibility: float

    def error(self, least_value: float) -> float:
        """The greater relative error, if no objective counts as smaller than `least_value`."""
        value = max(abs(self.state.fun), least_value)
        return max(self.gap / value if value else inf, self.infeasibility)


class Judge:
    """`model` is scaled and no more. Iterates may belong to any model made from it."""

    def __init__(self, model: Model, tol: float) -> None:
        self.model, self.problem, self.tol = model, model.problem, tol
        self.size = self.problem.size * (2 - self.problem.real)
        # These scales excuse errors, so too small is safe and too large is not.
        primal_size = min(model.primal_size, model.least_size)
        units = primal_size * model.basis[: self.size]
        self.units = units.reshape(-1, self.problem.size).max(axis=0)
        self.least_slope = float(min(model.slopes_at(primal_size), default=1.0))
        self.likely_value = primal_size * self.least_slope * model.offset.size
        terms = self.problem.objective.terms
        self.finite_part = Sum(
            [term for term in terms if term.h.finite],
            self.problem.objective.linear,
            self.problem.objective.constant,
        )
        self.limited = [(term, _guard(term)) for term in terms if not term.h.finite]

    def opening(self) -> State:
        """The starting point, with the bound that the least value of each term gives."""
        model, state = self.model, self.state(self.problem.start)
        if model.cost.any():
            return state
        y = np.zeros(model.offset.size)
        bound = certificate.lagrangian(model, np.zeros(model.cost.size), y, model.offset)
        return replace(state, lower_bound=bound, dual=y)

    def weigh(self, model: Model, iterate: Iterate) -> Verdict:
        z, y = iterate.z, certificate.retract(model, iterate.y)
        state = replace(self.state(self._unpack(model.lifted(z)[: self.size])), dual=y)
        miss, size = certificate.imbalance(
            model, y, _NEGLIGIBLE * min(self.least_slope, model.dual_size)
        )
        gap = abs(state.fun - certificate.lagrangian(model, z, y)) + abs(inner(miss, z))
        unbalanced = length(miss) / miss.size**0.5 / size
        return Verdict(model, iterate, state, gap, max(state.violation, unbalanced))

    def tidied(self, verdict: Verdict) -> Verdict | None:
        """The verdict with exact zeros and bounds in x, or None if they would cost too much."""
        state, snapped = verdict.state, self._snapped(verdict.model, *verdict.iterate[:2])
        if snapped is None:
            return verdict
        tidy, allowed = self.state(snapped), _TIDYING * self.tol
        if tidy.fun > state.fun + allowed * abs(state.fun):
            return None
        if tidy.violation > max(state.violation, allowed / 10):
            return None
        return replace(verdict, state=replace(tidy, dual=state.dual))

    def certify(self, verdict: Verdict, factorise: bool) -> State:
        """The verdict's state with a bound."""
        model, (z, y, *_), state = verdict.model, verdict.iterate, verdict.state
        bound, dual = certificate.lower_bound(model, z, y, factorise)
        if (doubt := certificate.doubt(model, z, dual)) > TOLERANCE * self.likely_value:
            bound -= doubt
        if state.fun - bound > max(abs(state.fun), _VACUOUS * self.likely_value):
            return state
        if state.violation and state.fun < bound - state.rounding:
            # It is outside the constraints by enough to matter to the objective.
            state = replace(
                state, violation=max(state.violation, (bound - state.fun) / abs(bound or 1.0))
            )
        return replace(state, lower_bound=bound, dual=dual)

    def state(self, x: Array) -> State:
        """x, moved into the constraints where a formula can do that, and what it achieves."""
        x, violation = self._projected(x), 0.0
        fun = self.finite_part.value(x)
        for term, guard in self.limited:
            z = term.argument(x)
            inside = guard.h.prox(z, _tiny_step(z))
            fun += term.h.value(inside, inf)
            violation = max(violation, self._relative(term, x, z - inside))
        violation = max(
            [violation, *(self._violation(term, x) for term in self.problem.constraints)]
        )
        rounding = 0.0
        if abs(fun) <= _NEGLIGIBLE * self.likely_value:
            rounding = self.finite_part.value_error(x, EPS * self.units)
        # Rounding excuses a gap only where the objective is 0 as far as anyone can tell.
        rounding = rounding if abs(fun) * _NEGLIGIBLE**0.5 <= rounding else 0.0
        return State(x, fun, rounding=rounding, violation=violation * (violation > ROUNDING))

    def _violation(self, term: Term, x: Array) -> float:
        h = term.h
        if isinstance(h, Indicator):
            z = term.argument(x)
            return self._relative(term, x, z - h.set.nearest(z))
        assert isinstance(h, Sublevel)
        excess, slope = h.function.first_order(x)
        if excess <= 0:
            return 0.0
        size = abs(h.function.constant) + inner(np.abs(slope), np.abs(x) + _NEGLIGIBLE * self.units)
        return excess / max(size, excess)

    def _relative(self, term: Term, x: Array, outside: Array) -> float:
        """An error in the argument of a term, relative to the numbers that were summed."""
        if not outside.any():
            return 0.0
        outside = np.abs(outside)
        size = term.map.magnitude(np.abs(x) + _NEGLIGIBLE * self.units) + np.abs(term.offset)
        if term.h.entrywise:
            return float(np.max(outside / np.maximum(np.maximum(size, outside), 1e-300)))
        return length(outside) / max(length(size), length(outside))

    def _projected(self, x: Array) -> Array:
        for _, guard in self.limited:
            if guard.gain is not None:
                x = guard.prox(x, _tiny_step(x))
        if self._has_projection:
            return self._restrictions.prox(x, 1.0)
        return np.clip(x, self.problem.lower, self.problem.upper) if self.problem.has_bounds else x

    @cached_property
    def _restrictions(self) -> Sum:
        return self.problem.objective.part(self.problem.restrictions)

    @cached_property
    def _has_projection(self) -> bool:
        """Whether the constraints are simple sets of entries of x, whose projection keeps zeros."""
        constraints = self.problem.constraints
        if not constraints or not all(
            isinstance(term.h, Indicator) and term.h.set.simple and term.map.selection
            for term in constraints
        ):
            return False
        try:
            self._restrictions.prox(self.problem.start, 1.0)
        except NotExactError:
            return False
        return True

    def _snapped(self, model: Model, z: Array, y: Array) -> Array | None:
        """x with each entry at its kink or bound if y says that it belongs there."""
        base, lifted = self.model, model.lifted(z)
        before = lifted.copy()
        for h, _, _, rows in base.pieces:
            lone = base.matrix.lone_entries(rows) if isinstance(h, Support | Indicator) else None
            if lone is None:
                continue
            columns, factors = lone[0], lone[1] / base.basis[lone[0]]
            steps = 1 / base.weights[rows] if h.entrywise else 1 / base.weights[rows.start]
            pushed = factors * before[columns] + base.offset[rows] + steps * y[rows]
            r = h.prox(pushed, steps)
            stuck = r == 0
            if isinstance(h, Indicator) and isinstance(h.set, Box):
                # From beyond its bound, an entry stays at the bound through a projection.
                stuck, r = r != pushed, pushed if self._has_projection else r
            lifted[columns[stuck]] = ((r - base.offset[rows]) / factors)[stuck] + 0.0
        return None if np.array_equal(lifted, before) else self._unpack(lifted[: self.size])

    def _unpack(self, parts: Array) -> Array:
        return parts if self.problem.real else real_form.join(parts)


def _guard(term: Term) -> Term:
    """The indicator of the term's domain if that is known, and else the term itself."""
    domain = domains.dual_domain(term.h.conjugate())
    if isinstance(domain, Set) and domain is not domains.EVERYWHERE:
        return Term(Indicator(domain), term.map, term.offset)
    return term


def _tiny_step(z: Array) -> float:
    """A step at which a prox is the projection on the domain."""
    return EPS**2 * (float(np.abs(z).max()) or 1.0)
