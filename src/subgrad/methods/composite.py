"""f + g, with f smooth and g proximable: what gradient, ISTA, FISTA and Newton steps share."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from math import inf

from subgrad.arrays import Array
from subgrad.errors import NotExactError
from subgrad.formulas import BlackBox, Formula, Sum, curvature
from subgrad.formulas.fused import as_line
from subgrad.formulas.kinks import as_kinks
from subgrad.formulas.separation import Entries
from subgrad.methods.driver import Stop
from subgrad.methods.feasible import is_proximable
from subgrad.problem import Problem
from subgrad.vectors import ROUNDING, inner, length

# Up to this many variables, finding μ costs no more than a few dozen steps.
_SIZE_WORTH_MU = 500
# An objective that still falls after steps have grown this many times over has no minimum.
HORIZON = 1e30
# A ray is followed to this many times the way so far, where rounding still leaves it some digits.
_FAR = 1e12

NO_MINIMISER = Stop(
    "unbounded",
    "No minimiser exists: the objective keeps falling as x grows, as a logistic loss does when the "
    "classes are separable. Add a penalty or a constraint.",
)


class Probe:
    """The smooth part f at x. It keeps each A x + b, so that no product is made twice."""

    def __init__(self, f: Sum, x: Array, arguments: list[Array] | None = None) -> None:
        self.f, self.x = f, x
        self.arguments = [t.argument(x) for t in f.terms] if arguments is None else arguments
        self.value = f.constant + (inner(f.linear, x) if f.tilted else 0.0)
        self.duals = []
        for term, z in zip(f.terms, self.arguments, strict=True):
            value, dual = term.h.first_order(z)
            self.value += value
            self.duals.append(dual)

    @cached_property
    def gradient(self) -> Array:
        return self.f.pull(self.duals)

    def beyond(self, origin: Probe, factor: float) -> Probe:
        """The probe at x + factor · (x - origin), with no product at all."""
        pairs = zip(self.arguments, origin.arguments, strict=True)
        arguments = [new + factor * (new - old) for new, old in pairs]
        return Probe(self.f, self.x + factor * (self.x - origin.x), arguments)

    def bend(self, origin: Probe) -> float:
        """⟨∇f(x) - ∇f(origin), x - origin⟩, which survives where values cancel."""
        parts = zip(self.duals, origin.duals, self.arguments, origin.arguments, strict=True)
        return sum(inner(u - old_u, z - old_z) for u, old_u, z, old_z in parts)

    def rounding(self) -> float:
        """How far the rounding of each A x + b can move the value."""
        total = ROUNDING * (abs(self.f.constant) + length(self.f.linear) * length(self.x))
        for term, z, dual in zip(self.f.terms, self.arguments, self.duals, strict=True):
            total += 4 * ROUNDING * length(dual) * (length(z) + length(term.offset))
        return total


def split(problem: Problem) -> tuple[Sum, Sum]:
    """f and g. An oracle goes with f: to name a gradient method is to say that it is smooth."""
    objective = problem.objective
    smooth = [t for t in objective.terms if t.h.smooth or isinstance(t.h, BlackBox)]
    rest = [t for t in objective.terms if not (t.h.smooth or isinstance(t.h, BlackBox))]
    f = Sum(smooth, objective.linear, objective.constant)
    return f, objective.part([*rest, *problem.restrictions])


def is_composite(problem: Problem) -> bool:
    """Whether the problem is a smooth function plus one with an exact prox.

    Total variation and several kinks on an entry do not count: they have no conjugate, without
    which FISTA proves no bound, as others do.
    """
    f, g = split(problem)
    if not (f.terms and f.smooth and is_proximable(g)):
        return False
    return not any(as_line(term) or as_kinks(term) for term in Entries(g).others)


class Composite:
    """The two parts, and the lower bounds that they allow."""

    def __init__(self, problem: Problem, method: str) -> None:
        self.f, self.g = split(problem)
        if not is_proximable(self.g):
            raise ValueError(
                f"The method {method!r} needs a smooth function plus one with an exact prox, and "
                "the kinks and constraints here have none together. Use method='auto'."
            )
        self.convex = self.f.convex
        self.penalty = self.g.part([t for t in self.g.terms if t in problem.objective.terms])

    def prox(self, x: Array, step: float) -> Array:
        return self.g.prox(x, step) if self.g.terms else x

    def value(self, probe: Probe) -> float:
        """f + g, at a point that a prox has put in the domain."""
        return probe.value + self.penalty.value(probe.x, inf) if self.penalty.terms else probe.value

    def recedes(self, x: Array, start: Array) -> bool:
        """Whether the value falls for ever along a ray from x, away from 0 or from the start.

        An oracle is not asked: it may fail so far out.
        """
        if any(isinstance(term.h, BlackBox) for term in self.f.terms):
            return False
        whole = Sum(self.f.terms + self.g.terms, self.f.linear)

        def falls(way: Array) -> bool:
            values = (whole.value(x + reach * way) for reach in (0.0, 1.0, 2.0))
            strictly = all(near > far for near, far in pairwise(values))
            return strictly and whole.value(x + _FAR * way) <= whole.value(x + 2 * way)

        return falls(x) or (bool(start.any()) and falls(x - start))

    def lower_bound(self, probe: Probe) -> tuple[float, list[Array] | None, bool]:
        """A bound, the dual point if one proves it, and whether such bounds will close the gap."""
        bound, duals, closing = -inf, None, False
        if self._conjugates is not None:
            # Shrink the gradients of the terms until g* is finite at the slope that they give.
            scale = 1 / max(1.0, self._conjugates[-1].gauge(-probe.gradient))
            duals = [scale * dual for dual in probe.duals]
            slope = self.f.linear + scale * (probe.gradient - self.f.linear)
            bound = self.dual_value(duals) - self._conjugates[-1].value(-slope)
            closing = scale > 0 and bound > -inf
        if not closing and self.mu > 0:
            # f lies above its tangent plus a parabola, and a prox minimises that plus g.
            x = self.prox(probe.x - probe.gradient / self.mu, 1 / self.mu)
            move = x - probe.x
            model = probe.value + inner(probe.gradient + self.mu / 2 * move, move)
            model += self.penalty.value(x, inf)
            return (model, None, True) if model > bound else (bound, duals, True)
        return bound, duals if bound > -inf else None, closing

    def dual_value(self, duals: list[Array]) -> float:
        """constant + Σ ⟨u, b⟩ - h*(u): a lower bound on f if Σ Aᴴ u + linear = 0."""
        if self._conjugates is None:
            return -inf
        parts = zip(self.f.terms, self._conjugates[:-1], duals, strict=True)
        return self.f.constant + sum(inner(u, t.offset) - h.value(u) for t, h, u in parts)

    @cached_property
    def mu(self) -> float:
        return curvature.floor(self.f.terms, self.f.size, _SIZE_WORTH_MU) if self.convex else 0.0

    @cached_property
    def _conjugates(self) -> list[Formula] | None:
        """Those of each smooth term's h, and last that of g."""
        with suppress(NotExactError):
            return [*(term.h.conjugate() for term in self.f.terms), self.g.conjugate()]
        return None
