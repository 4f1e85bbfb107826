"""Recognise loss(Xw + b) + penalty(w) in an expression, for the estimators' compiled engines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from subgrad.arrays import Array, Values
from subgrad.formulas import ElasticLoss, Logistic, Squares, Support, Term
from subgrad.formulas.merging import join
from subgrad.formulas.separation import Entries
from subgrad.maps import LinearMap
from subgrad.maths.elastic_box import ElasticBox
from subgrad.problem import Problem
from subgrad.sets import Ball, Box, GroupBalls
from subgrad.vectors import full, is_uniform

# A dense factorisation of this side takes less time than looking for a better one.
_SMALL_SIDE = 500
# A matrix is banded if most of its rows span at most this part of the columns.
_BAND = 0.1


class Scores(NamedTuple):
    """A x = row_scale * (X @ x[columns] + unit · x[intercept]).

    If the intercept is among the columns, it stands in for that constant column of X.
    """

    X: Any
    columns: Array
    row_scale: Values = 1.0
    intercept: int | None = None
    unit: float = 1.0


class RowLoss(NamedTuple):
    """Σ weights · loss: the conjugate of `box` at each residual, or without one, the logistic."""

    y: Array
    weights: Array
    box: ElasticBox | None
    signed: bool = False


class LinearModel(NamedTuple):
    """`penalty` has an entry for each of x in each field of `linear.Penalty.build`."""

    scores: Scores
    loss: RowLoss
    penalty: dict[str, Any]
    constant: float

    def needless_side(self) -> int:
        """The side of the engine's dense factorisations, if the structure may allow better, or 0.

        The engine for kinked losses is made for tables. It cannot use a band, and its systems hold
        every unpenalised column, even if these are sparse or outnumber the rows.
        """
        X, box = self.scores.X, self.loss.box
        if box is None or box.l2 > 0:
            return 0
        count, width = X.shape
        costs = self.penalty["l1"] + self.penalty["l2"] + self.penalty.get("radii", 0.0)
        unpenalised = int(np.count_nonzero(costs == 0))
        if (side := min(width, count + unpenalised)) <= _SMALL_SIDE:
            return 0
        if sparse.issparse(X):
            return side if unpenalised > _SMALL_SIDE or _is_banded(X.tocsr()) else 0
        return side if unpenalised > count else 0


# The rule table asks, and then the method does.
_recognised: WeakKeyDictionary[Problem, LinearModel | None] = WeakKeyDictionary()


def recognise(problem: Problem) -> LinearModel | None:
    """The problem as a linear model, if it is one."""
    if problem not in _recognised:
        _recognised[problem] = _read(problem)
    return _recognised[problem]


def _read(problem: Problem) -> LinearModel | None:
    if not problem.real or problem.constraints or not problem.objective.finite:
        return None
    entries = Entries(problem.objective)
    if entries.slope.any() or entries.kink.any():
        return None
    penalty = {
        "l1": entries.l1,
        "l2": entries.ridge,
        "lower": problem.lower,
        "upper": problem.upper,
    }
    term = join([term for term in entries.others if not term.map.selection])
    groups = _groups([term for term in entries.others if term.map.selection], problem.size)
    if term is None or groups is None or term.map.is_complex or np.iscomplexobj(term.offset):
        return None
    if any(isinstance(block.matrix, LinearOperator) for block in term.map.blocks):
        return None
    costs = entries.l1 + entries.ridge + groups.get("radii", 0.0)
    free = (costs == 0) & np.isinf(problem.lower) & np.isinf(problem.upper)
    for scores in _readings(term.map, free):
        loss = _row_loss(term, scores)
        if loss is not None and loss.weights.any():
            return LinearModel(scores, loss, penalty | groups, entries.constant)
        if _row_loss(term, Scores(None, scores.columns)) is None:
            break
    return None


def _groups(terms: Sequence[Term], size: int) -> dict[str, Array] | None:
    """Radii and labels, if the terms are norms of separate groups of entries."""
    radii, labels, count = np.zeros(size), np.zeros(size, np.int64), 1
    for term in terms:
        balls, pick = getattr(term.h, "set", None), term.map.selection
        if not (isinstance(term.h, Support) and isinstance(balls, Ball | GroupBalls) and pick):
            return None
        columns, own = pick.indices(size), np.zeros(term.map.rows, np.int64)
        if isinstance(balls, GroupBalls):
            own = balls.labels_of(term.map.rows)
        overlaps = labels[columns].any() or np.unique(columns).size < columns.size
        if overlaps or term.shifted or term.map.is_complex:
            return None
        radii[columns] = full(balls.radius, own.max() + 1)[own] * np.abs(pick.scale)
        labels[columns], count = count + own, count + own.max() + 1
    return {"radii": radii, "labels": labels} if terms else {}


def _readings(map: LinearMap, free: Array) -> Iterator[Scores]:
    """Ways to see the map: first with the caller's own matrix and intercept, then written out."""
    first, *others = sorted(map.blocks, key=lambda block: block.matrix is None)
    columns = first.indices(map.size)
    if first.matrix is not None and not others and _covers(columns, map.size):
        j = _constant_column(first.matrix, free[columns])
        if j is not None:
            yield Scores(first.matrix, columns, first.scale, columns[j], first.matrix[0, j])
        yield Scores(first.matrix, columns, first.scale)
    if first.matrix is not None and len(others) == 1 and others[0].matrix is None:
        picked, scale = others[0].indices(map.size), others[0].scale
        last = int(picked[0])
        alone = np.all(picked == last) and _covers(np.append(columns, last), map.size)
        if alone and free[last] and np.all(scale) and np.all(first.scale):
            ratio = scale / first.scale
            if is_uniform(ratio):
                yield Scores(first.matrix, columns, first.scale, last, float(np.max(ratio)))
            else:
                yield Scores(
                    LinearMap.of(first.matrix).times(1 / ratio).explicit(), columns, scale, last
                )
    yield Scores(map.explicit(), np.arange(map.size))


def _constant_column(X: Any, free: Array) -> int | None:
    """A free column of a dense X that is an intercept in all but name, and allows centring."""
    if not isinstance(X, np.ndarray):
        return None
    candidates = np.flatnonzero(free & (X[0] != 0) & (X[0] == X[-1]) & (X[0] == X[len(X) // 2]))
    return next((int(j) for j in candidates if np.all(X[:, j] == X[0, j])), None)


def _is_banded(X: sparse.csr_array) -> bool:
    starts = X.indptr[:-1][np.diff(X.indptr) > 0]
    spans = np.maximum.reduceat(X.indices, starts) - np.minimum.reduceat(X.indices, starts)
    return bool(2 * np.count_nonzero(spans <= _BAND * X.shape[1]) > spans.size)


def _covers(columns: Array, size: int) -> bool:
    return columns.size == size and bool(np.bincount(columns, minlength=size).all())


def _row_loss(term: Term, scores: Scores) -> RowLoss | None:
    """h(s · score + b) as a loss of the residual y - score, for y = -b / s."""
    h, s = term.h, full(scores.row_scale, term.map.rows)
    if not s.all():
        return None
    y = -term.offset / s
    # With an intercept, a single class has no minimiser.
    classes = 1 if scores.intercept is None else 2
    if isinstance(h, Squares):
        return RowLoss(y, 2 * h.weights * s * s, ElasticBox(l2=1.0))
    if isinstance(h, Logistic):
        weights = full(h.weights, s.size)
        fits = not term.shifted and np.all(np.abs(s) == 1) and _count(s[weights > 0]) >= classes
        return RowLoss(s.copy(), weights, None) if fits else None
    if isinstance(h, ElasticLoss):
        l1, l2, lower, upper = h.box
        if not h.smooth or np.any(l1) or np.any(lower != -upper):
            return None
        weights = s * s / l2 * (upper > 0)
        delta = (upper * l2 / np.abs(s))[weights > 0]
        if not delta.size or not np.isfinite(delta).all() or not is_uniform(delta):
            return None
        return RowLoss(y, weights, ElasticBox(0.0, 1.0, -delta[0], delta[0]))
    if not (isinstance(h, Support) and isinstance(h.set, Box)):
        return None
    lower, upper = np.sort([-s * h.set.lower, -s * h.set.upper], axis=0)
    weights = upper - lower
    counted = weights > 0
    if np.any(lower > 0) or np.any(upper < 0) or not counted.any() or upper[~counted].any():
        return None
    quantile = upper[counted] / weights[counted]
    is_hinge = np.all((y[counted] == 2 * quantile - 1) & (np.abs(y[counted]) == 1))
    if is_hinge and _count(quantile) >= classes:
        return RowLoss(np.where(counted, y, 1.0), weights, ElasticBox(0.0, 0.0, 0.0, 1.0), True)
    if not is_uniform(quantile):
        return None
    return RowLoss(y, weights, ElasticBox(0.0, 0.0, quantile[0] - 1, quantile[0]))


def _count(signs: Array) -> int:
    """How many of two values occur."""
    return 0 if not signs.size else 1 + int(signs.min() < signs.max())
