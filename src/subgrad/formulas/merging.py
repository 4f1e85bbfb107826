"""Turn many small terms of one kind into one large term, which NumPy evaluates at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas.base import Formula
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


def merge(terms: Sequence[Term]) -> list[Term]:
    """Terms with the same sum."""
    if len(terms) <= _FEW_TERMS:
        return list(terms)
    merged, families = [], defaultdict(list)
    for term in terms:
        kind = type(term.h), type(getattr(term.h, "set", None))
        if kind in _JOIN and _is_plain(term):
            families[kind, term.map.selection is None, term.map.is_complex].append(term)
        else:
            merged.append(term)
    for (kind, *_), family in families.items():
        if len(family) <= _FEW_TERMS:
            merged += family
        else:
            offset = np.concatenate([term.offset for term in family])
            merged.append(Term(_JOIN[kind](family), stack([term.map for term in family]), offset))
    return merged


def _is_plain(term: Term) -> bool:
    # Only a conjugate is a support function that is not finite, or whose ball is off centre.
    conjugated = isinstance(term.h, Support) and not term.h.finite
    return term.map.rows <= _SHORT_TERM and not (term.map.matrix_free or conjugated)


def _gather(family: Sequence[Term], parameter: Callable[[Any], Values]) -> Array:
    return np.concatenate([np.full(term.map.rows, parameter(term.h)) for term in family])


def _box(family: Sequence[Term]) -> Box:
    return Box.between(
        _gather(family, lambda h: h.set.lower), _gather(family, lambda h: h.set.upper)
    )


def _groups(family: Sequence[Any]) -> GroupBalls:
    labels = np.repeat(np.arange(len(family)), [term.map.rows for term in family])
    return GroupBalls(np.array([term.h.set.radius for term in family]), labels)


def _elastic_box(family: Sequence[Term]) -> ElasticBox:
    return ElasticBox(*(_gather(family, lambda h, k=k: h.box[k]) for k in range(4)))  # type: ignore[misc]


_NO_SET = type(None)
_JOIN: dict[tuple[type, type], Callable[[Sequence[Term]], Formula]] = {
    (Squares, _NO_SET): lambda family: Squares(_gather(family, lambda h: h.weights)),
    (Logistic, _NO_SET): lambda family: Logistic(_gather(family, lambda h: h.weights)),
    (ElasticLoss, _NO_SET): lambda family: ElasticLoss(_elastic_box(family)),
    (Support, Box): lambda family: Support(_box(family)),
    (Indicator, Box): lambda family: Indicator(_box(family)),
    (Support, Ball): lambda family: Support(_groups(family)),
}
