"""Each formula in terms of cones."""

from __future__ import annotations

from math import inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.formulas import ElasticLoss, Formula, Indicator, Logistic, LogSumExp, Squares, Support
from subgrad.general.epigraph import Epigraph
from subgrad.general.lifting import ModulusBall
from subgrad.general.model import Model
from subgrad.general.program import Budgets, Cones, Entries, Linear, Norms, Program
from subgrad.maths.elastic_box import ElasticBox
from subgrad.sets import Ball, Box, GroupBalls, L1Ball, NuclearBall, Set, Simplex, SpectralBall
from subgrad.vectors import full


class NotConicError(Exception):
    """A formula has no form in cones."""


class Ceiling(NamedTuple):
    """linear + ‖squared‖² / 2, whose least value over the new variables is that of a formula."""

    linear: Linear
    squared: Array = np.zeros(0, int)


def lower(model: Model, *, cones_only: bool) -> Program:
    """The model as a program. Unless `cones_only`, losses and norms stay whole where they can."""
    program = Program(model)
    for piece in model.pieces:
        h, r = piece.h, np.arange(piece.rows.start, piece.rows.stop)
        if not cones_only and _keep_whole(program, h, r):
            continue
        if isinstance(h, Indicator):
            _confine(program, h.set, r)
        elif isinstance(h, Epigraph):
            level = abs(model.offset[r[-1]]) or abs(h.h.value(program.unit(r[:-1])))
            _limit(program, _ceiling(program, h.h, r[:-1]), [(-1.0, r[-1:])], 0.0, level)
        else:
            linear, squared = _ceiling(program, h, r)
            program.charge(linear)
            program.entries.append(Entries(squared, -inf, inf, 1.0))
    return program


def _keep_whole(program: Program, h: Formula, r: Array) -> bool:
    match h:
        case Support(set=Box(lower=lower, upper=upper)):
            program.entries.append(Entries(program.rows([(1.0, r)]), lower, upper))
        case ElasticLoss(box=box) if not np.any(box.l1):
            program.entries.append(Entries(program.rows([(1.0, r)]), box.lower, box.upper, box.l2))
        case Logistic(weights=weights):
            program.entries.append(Entries(program.rows([(1.0, r)]), -weights, 0.0, entropy=1.0))
        case LogSumExp(weight=weight):
            # Up to a constant, it is the least weight · t + Σ weight · exp(r - t).
            t = program.fresh(program.unit(r).max())
            rows = program.rows([(1.0, r), (-1.0, t)], log(weight))
            program.charge([(weight, t)])
            program.entries.append(Entries(rows, 0.0, inf, entropy=1.0))
        case Support(set=Ball() | GroupBalls() as balls):
            labels, radius = _groups(balls, r.size)
            kept = radius[labels] > 0
            used, labels = np.unique(labels[kept], return_inverse=True)
            program.norms.append(Norms(program.rows([(1.0, r[kept])]), labels, radius[used]))
        case Epigraph(h=Support(set=Box(lower=lower, upper=upper))) if np.all(lower < upper):
            _budget(program, [(1.0, r[:-1])], lower, upper, program.rows([(-1.0, r[-1:])]))
        case Epigraph(h=Logistic(weights=weights)) if np.all(weights):
            # The entropy of y in [-w, 0] exceeds the conjugate of the loss by w log w - w.
            w = full(weights, r.size - 1)
            limit = program.rows([(-1.0, r[-1:])], float(w @ (np.log(w) - 1)))
            _budget(program, [(1.0, r[:-1])], -w, 0.0, limit, entropy=1.0)
        case Epigraph(h=LogSumExp(weight=weight)):
            # The least weight · (t + Σ exp(r - t) - 1) is weight · log_sum_exp(r).
            t = program.fresh(1.0)
            limit = program.rows([(-1 / weight, r[-1:]), (1.0, t)], -1.0)
            _budget(program, [(1.0, r[:-1]), (-1.0, t)], 0.0, inf, limit, entropy=1.0)
        case Indicator(set=L1Ball(polyhedral=True, radius=radius)):
            _budget(program, [(1.0, r)], -1.0, 1.0, program.rows([], -radius))
        case _:
            return False
    return True


def _budget(
    program: Program, of: Linear, lower: Values, upper: Values, limit: Array, entropy: float = 0.0
) -> None:
    rows = program.rows(of)
    labels, fields = np.zeros(rows.size, int), (lower, upper, entropy)
    program.budgets.append(Budgets(limit, rows, labels, *(full(f, rows.size) for f in fields)))


def _ceiling(program: Program, h: Formula, r: Array) -> Ceiling:
    match h:
        case Squares(weights=weights):
            return Ceiling([], program.rows([(np.sqrt(2 * weights), r)]))
        case Support(set=Box(lower=lower, upper=upper)) if not h.finite:
            return _elastic_loss(program, ElasticBox(0.0, 0.0, lower, upper), r)
        case Support():
            return Ceiling(_support(program, h.set, r))
        case ElasticLoss():
            return _elastic_loss(program, h.box, r)
        case Logistic(weights=weights):
            # exp(-t) + exp(-r - t) ≤ 1.
            kept = np.flatnonzero(full(weights, r.size))
            t = program.fresh(np.ones(kept.size))
            first = _exponential(program, [(-1.0, t)])
            second = _exponential(program, [(-1.0, r[kept]), (-1.0, t)])
            program.nonpositive(program.rows([(1.0, first), (1.0, second)], -1.0))
            return Ceiling([(full(weights, r.size)[kept], t)])
        case LogSumExp(weight=weight):
            t = program.fresh(1.0)
            shares = _exponential(program, [(1.0, r), (-1.0, t)])
            program.nonpositive(program.total([(1.0, shares)], -1.0))
            return Ceiling([(weight, t)])
    raise NotConicError(h.name)


def _support(program: Program, region: Set, r: Array) -> Linear:
    unit = program.unit(r)
    match region:
        case Box(lower=lower, upper=upper):
            steepest = full(np.maximum(np.abs(lower), np.abs(upper)), r.size)
            kept = steepest > 0
            t = program.fresh(unit[kept])
            for slope in (lower, upper):
                relative = full(slope, r.size)[kept] / steepest[kept]
                program.nonpositive(program.rows([(relative, r[kept]), (-1.0, t)]))
            return [(steepest[kept], t)]
        case Ball() | GroupBalls():
            labels, radius = _groups(region, r.size)
            t = program.fresh(np.sqrt(np.bincount(labels, unit**2)))
            program.cones.append(Cones(program.rows([(1.0, t)]), program.rows([(1.0, r)]), labels))
            return [(radius, t)]
        case ModulusBall(radius=radius):
            t, (labels, ones) = program.fresh(unit.max()), _groups(_MODULI, r.size)
            heads = program.rows([(1.0, np.repeat(t, ones.size))])
            program.cones.append(Cones(heads, program.rows([(1.0, r)]), labels))
            return [(radius, t)]
        case L1Ball(radius=weight) | Simplex(total=weight):
            t = program.fresh(unit.max())
            for sign in (1.0, -1.0) if isinstance(region, L1Ball) else (1.0,):
                program.nonpositive(program.rows([(sign, r), (-1.0, t)]))
            return [(weight, t)]
        case SpectralBall(radius=radius) | NuclearBall(radius=radius):
            if getattr(region, "excluded", None) is None:
                return [(radius * factor, t) for factor, t in _singular_values(program, region, r)]
    raise NotConicError(region.describe())


def _confine(program: Program, region: Set, r: Array) -> None:
    """Require r to lie in the region."""
    match region:
        case Box():
            lower, upper = (full(end, r.size) for end in region.ends)
            equal = lower == upper
            program.zero(program.rows([(1.0, r[equal])], -upper[equal]))
            for sign, end in ((-1.0, lower), (1.0, upper)):
                kept = np.isfinite(end) & ~equal
                program.nonpositive(program.rows([(sign, r[kept])], -sign * end[kept]))
        case Ball() | GroupBalls():
            labels, radius = _groups(region, r.size)
            program.cones.append(Cones(program.rows([], radius), program.rows([(1.0, r)]), labels))
        case L1Ball(radius=radius):
            dual = _MODULI if isinstance(region, ModulusBall) else Box.between(-1.0, 1.0)
            _limit(program, Ceiling(_support(program, dual, r)), [], -radius)
        case SpectralBall(radius=radius) | NuclearBall(radius=radius):
            polar = NuclearBall if isinstance(region, SpectralBall) else SpectralBall
            _limit(program, Ceiling(_support(program, polar(region.matrix_shape), r)), [], -radius)
        case _:
            raise NotConicError(region.describe())


def _limit(
    program: Program, ceiling: Ceiling, terms: Linear, constant: float, level: float = 0.0
) -> None:
    """Require ceiling + terms + constant ≤ 0. `level` is about how high the ceiling will be."""
    linear, squared = ceiling
    if squared.size:
        # ‖v‖² / 2 ≤ t says that ‖(v, t / k - k / 2)‖ ≤ t / k + k / 2, best with k near ‖v‖.
        k = sqrt(2 * level) or 1.0
        t = program.fresh(k**2)
        head, last = (program.rows([(1 / k, t)], side * k / 2) for side in (1, -1))
        program.cones.append(Cones(head, np.append(squared, last), np.zeros(squared.size + 1, int)))
        linear = [*linear, (1.0, t)]
    program.nonpositive(program.total([*linear, *terms], constant))


def _elastic_loss(program: Program, box: ElasticBox, r: Array) -> Ceiling:
    """Split r into a part in the dead zone, parts beyond each end, and a part that is squared."""
    l1, l2, lower, upper = (full(field, r.size) for field in box)
    scale = 1 / np.sqrt(np.where(l2 > 0, l2, 1.0))
    terms, linear = [(np.arange(r.size), scale, r)], []
    for sign, end in ((-1.0, lower), (1.0, upper)):
        places = np.flatnonzero(np.isfinite(end))
        beyond = program.fresh(program.unit(r[places]))
        program.nonpositive(program.rows([(-1.0, beyond)]))
        terms.append((places, -sign * scale[places], beyond))
        linear.append((sign * end[places], beyond))
    places = np.flatnonzero(l1)
    dead = program.fresh(l1[places])
    for sign in (-1.0, 1.0):
        program.nonpositive(program.rows([(sign, dead)], -l1[places]))
    rows = program.scattered([*terms, (places, -scale[places], dead)], np.zeros(r.size))
    program.zero(rows[l2 == 0])
    return Ceiling(linear, rows[l2 > 0])


def _exponential(program: Program, exponent: Linear) -> Array:
    """New variables that are at least exp(exponent)."""
    rows = program.rows(exponent)
    above = program.fresh(np.ones(rows.size))
    triples = [rows, program.rows([], np.ones(rows.size)), program.rows([(1.0, above)])]
    program.exponentials.append(np.column_stack(triples))
    return above


def _singular_values(program: Program, ball: Any, r: Array) -> Linear:
    """The norm dual to the ball's, from [[U, R], [Rᵀ, V]] ⪰ 0.

    Half the trace bounds the sum of the singular values. If U and V are t I, t bounds the largest.
    """
    height, width = ball.matrix_shape
    column, row = np.tril_indices(height + width)
    corner = (row < height) & (column >= height)
    diagonal, unit = np.flatnonzero(row == column), program.unit(r).max()
    terms = [(np.flatnonzero(corner), sqrt(2), r[row[corner] * width + column[corner] - height])]
    if isinstance(ball, SpectralBall):
        beside = np.flatnonzero(~corner & (row != column))
        t, factor = program.fresh(np.full(diagonal.size, unit)), 0.5
        terms.append((beside, sqrt(2), program.fresh(np.full(beside.size, unit))))
    else:
        t, factor = program.fresh(unit), 1.0
    rows = program.scattered([*terms, (diagonal, 1.0, t)], np.zeros(row.size))
    program.semidefinite.append((rows, height + width))
    return [(factor, t)]


def _groups(balls: Any, size: int) -> tuple[Array, Array]:
    """The label of each entry, and the radius of each group."""
    labels = balls.labels_of(size) if isinstance(balls, GroupBalls) else np.zeros(size, int)
    return labels, full(balls.radius, labels.max() + 1).astype(float)


_MODULI = GroupBalls(1.0, depth=2)
