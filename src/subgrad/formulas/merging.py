"""Join small terms of one kind into one, which NumPy evaluates at once; or take some rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.elastic import ElasticLoss
from subgrad.formulas.exponential import Logistic
from subgrad.formulas.squares import Squares
from subgrad.formulas.support import Indicator, Support
from subgrad.formulas.term import Term
from subgrad.maps import stack
from subgrad.maths.elastic_box import ElasticBox
from subgrad.sets import Ball, Box, GroupBalls

# A few terms are cheap as they are, and keep the structure that methods look for.
_FEW_TERMS = 8
# A longer term spends its time in NumPy already, and copying its matrix would gain nothing.
_SHORT_TERM = 256


class _Entrywise(NamedTuple):
    """How to read a formula's parameters, each a number or one for each entry, and rebuild it."""

    read: Callable[[Any], Sequence[Values]]
    build: Callable[..., Any]


_ENTRYWISE = {
    (Squares, NoneType): _Entrywise(lambda h: [h.weights], Squares),
    (Logistic, NoneType): _Entrywise(lambda h: [h.weights], Logistic),
    (ElasticLoss, NoneType): _Entrywise(
        lambda h: h.box, lambda *box: ElasticLoss(ElasticBox(*box))
    ),
    (Support, Box): _Entrywise(lambda h: h.set.ends, lambda *ends: Support(Box.between(*ends))),
    (Indicator, Box): _Entrywise(lambda h: h.set.ends, lambda *ends: Indicator(Box.between(*ends))),
}


def merge(terms: Sequence[Term]) -> list[Term]:
    """Fewer terms with the same sum."""
    if len(terms) <= _FEW_TERMS:
        return list(terms)
    merged, families = [], defaultdict(list)
    for term in terms:
        if term.map.rows <= _SHORT_TERM:
            families[_kind(term), term.map.selection is None, term.map.is_complex].append(term)
        else:
            merged.append(term)
    for family in families.values():
        joined = join(family) if len(family) > _FEW_TERMS else None
        merged += family if joined is None else [joined]
    return merged


def join(family: Sequence[Term]) -> Term | None:
    """The sum of the terms as one term, if they are of one kind that allows it."""
    if len(family) == 1:
        return family[0]
    kinds = {_kind(term) for term in family}
    if len(kinds) != 1 or not all(map(_is_plain, family)):
        return None
    (kind,), sizes = kinds, [term.map.rows for term in family]
    formulas: list[Any] = [term.h for term in family]
    if kind in _ENTRYWISE:
        read, build = _ENTRYWISE[kind]
        parameters = zip(*map(read, formulas), strict=True)
        h = build(*(np.concatenate(list(map(np.full, sizes, each))) for each in parameters))
    elif kind == (Support, Ball):
        labels = np.repeat(np.arange(len(family)), sizes)
        h = Support(GroupBalls(np.array([h.set.radius for h in formulas]), labels))
    else:
        return None
    offset = np.concatenate([term.offset for term in family])
    return Term(h, stack([term.map for term in family]), offset)


def can_sample(term: Term) -> bool:
    """Whether `rows_of` applies."""
    return _kind(term) in _ENTRYWISE and _is_plain(term)


def rows_of(term: Term, rows: Array) -> Term:
    """The part of an entrywise term that these rows make."""
    read, build = _ENTRYWISE[_kind(term)]
    h = build(*(parameter[rows] if np.ndim(parameter) else parameter for parameter in read(term.h)))
    return Term(h, term.map.take(rows), term.offset[rows])


def _kind(term: Term) -> tuple[Any, Any]:
    return type(term.h), type(getattr(term.h, "set", None))


def _is_plain(term: Term) -> bool:
    # Only a conjugate is a support function of an unbounded box, or of a ball off centre.
    conjugated = isinstance(term.h, Support) and not term.h.finite
    return not (term.map.matrix_free or conjugated)
