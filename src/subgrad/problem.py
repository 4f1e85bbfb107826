"""A call of `minimize`, checked and normalised once: all that a method sees."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.formulas import BlackBox, Indicator, Maximum, Sublevel, Sum, Term
from subgrad.formulas.merging import merge
from subgrad.formulas.separation import Entries
from subgrad.functions.affine import OwnVariable, Variable
from subgrad.functions.constraints import Constraint
from subgrad.functions.function import as_function, variable_like
from subgrad.maths.entrywise import clip
from subgrad.sets import Box, Set
from subgrad.vectors import Shape, shaped


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise `objective` over flat x, subject to `constraints` and lower ≤ x ≤ upper.

    Attributes:
        objective: Its `terms`, `linear` part and `constant`. Indicators are not among them.
        constraints: Terms whose h is the `Indicator` of a set, or a `Sublevel`. Real equations
            and inequalities have a `Box`, complex equations a `Point`.
        lower: Every constraint on single entries, however it was written; -inf where none is.
        upper: Likewise.
        x0: The caller's starting point, or None.
        shape: The shape of the caller's variable.
    """

    objective: Sum
    constraints: tuple[Term, ...]
    lower: Array
    upper: Array
    x0: Array | None
    shape: Shape

    @property
    def size(self) -> int:
        return self.objective.size

    @property
    def real(self) -> bool:
        return self.objective.real

    @property
    def start(self) -> Array:
        """x0, or else the origin, moved within the bounds."""
        x = np.zeros_like(self.objective.linear) if self.x0 is None else self.x0
        return clip(x, self.lower, self.upper) if self.has_bounds else x

    @cached_property
    def has_bounds(self) -> bool:
        return bool(np.any(self.lower > -np.inf) or np.any(self.upper < np.inf))

    @cached_property
    def restrictions(self) -> tuple[Term, ...]:
        """The constraints, and the bounds as one more."""
        bounds = Term.of(Indicator(Box.between(self.lower, self.upper)), self.size)
        return (*self.constraints, bounds) if self.has_bounds else self.constraints

    @cached_property
    def whole(self) -> Sum:
        """The objective plus the indicators of all restrictions."""
        f = self.objective
        return Sum(f.terms + self.restrictions, f.linear, f.constant)

    @cached_property
    def has_oracle(self) -> bool:
        """Whether a black box stands anywhere in the problem."""
        return any(map(holds_oracle, self.whole.terms))

    def output(self, x: Array) -> Any:
        """A flat point as the caller sees it: in the variable's shape, or a float."""
        return shaped(x, self.shape)


def normalise(
    f: Any, x0: Any = None, constraints: Any = (), bounds: Any = None, *, any_shape: bool = False
) -> Problem:
    """The problem that these arguments of `minimize` describe.

    With `any_shape`, an oracle whose variable nothing describes is given a scalar one.
    """
    f = as_function(f)
    constraints = () if constraints is None else constraints
    constraints = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for constraint in constraints:
        if not isinstance(constraint, Constraint | Set):
            raise TypeError(
                "A constraint is a comparison such as x >= 0, A @ x == b or sg.norm2(x) <= 1, or "
                f"a set from sg.sets; got {type(constraint).__name__}."
            )
    regions = [c for c in constraints if isinstance(c, Set)]
    regions += [] if bounds is None else [_box(bounds)]
    comparisons = [c for c in constraints if isinstance(c, Constraint)]
    x = _variable([f.variable, *(c.expression.variable for c in comparisons)], x0, regions)
    if x is None and not any_shape:
        raise ValueError("An oracle does not tell the shape of x, so minimize needs a start x0.")
    x = OwnVariable() if x is None else x

    flat = f.flatten(x) if f.variable is None else f.flat
    kept = [term for term in flat.terms if not isinstance(term.h, Indicator)]
    limits = [term for term in flat.terms if isinstance(term.h, Indicator)]
    limits += [constraint.term(x) for constraint in comparisons]
    if not flat.real and any(isinstance(region, Box) for region in regions):
        raise ValueError("A complex variable has no order, so it cannot have bounds.")
    limits += [Term.of(Indicator(region.on(x.shape)), x.size, flat.real) for region in regions]
    entries = Entries(flat.part(limits))
    return Problem(
        objective=Sum(kept, flat.linear, flat.constant),
        constraints=tuple(merge(entries.others)),
        lower=entries.lower,
        upper=entries.upper,
        x0=None if x0 is None else x.accept(x0, "x0"),
        shape=x.shape,
    )


def _variable(candidates: list[Variable | None], x0: Any, regions: list[Set]) -> Variable | None:
    for variable in candidates:
        if variable is not None:
            return variable
    if x0 is not None:
        return variable_like(x0)
    for region in regions:
        if region.shape is not None:
            return OwnVariable(region.shape)
    return None


def _box(bounds: Any) -> Set:
    if isinstance(bounds, Set):
        return bounds
    if hasattr(bounds, "lb"):
        return Box(np.squeeze(bounds.lb), np.squeeze(bounds.ub))
    ends = list(bounds) if isinstance(bounds, Iterable) else []
    # In two variables, SciPy's list of a pair for each would otherwise be misread in silence.
    pairs = isinstance(bounds, list) and all(isinstance(e, tuple) and len(e) == 2 for e in ends)
    if len(ends) != 2 or pairs:
        raise ValueError(
            "bounds must be a pair (lower, upper); each is a number, an array or None. For a "
            "list with a pair for each entry, pass tuple(zip(*pairs))."
        )
    return Box(*ends)


def holds_oracle(term: Term) -> bool:
    """Whether the term is a black box, or has one inside."""
    h = term.h
    sums = h.pieces if isinstance(h, Maximum) else [h.function] if isinstance(h, Sublevel) else []
    return isinstance(h, BlackBox) or any(holds_oracle(each) for f in sums for each in f.terms)
