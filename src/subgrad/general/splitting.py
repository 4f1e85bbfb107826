"""ADMM and the primal-dual method of Chambolle and Pock, which are one iteration:

    y⁺ = the prox of ρ h* at y + ρ (K z + offset)
    z⁺ = z - M⁻¹ (Kᵀ (2 y⁺ - y) + cost)

ADMM has M = Kᵀ ρ K, and takes sums of squares into that solve. The primal-dual method has a
diagonal M that is no smaller, and takes one entrywise term into the second line, as a prox.

Left to themselves, both are over-relaxed, restart from their average when that is the better
point, and at each restart set ρ so that y and z have moved equally far (Applegate and others,
Practical Large-Scale Linear Programming using Primal-Dual Hybrid Gradient, 2021).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.formulas import Squares
from subgrad.general import RELAXATION
from subgrad.general.direct import Direct
from subgrad.general.epigraph import Perspective
from subgrad.general.iterative import conjugate_gradients, is_diagonalised, preconditioner
from subgrad.general.metric import Metric
from subgrad.general.model import Iterate, Model, Piece
from subgrad.spectrum import largest_eigenvalue
from subgrad.vectors import inner

# Steps between two looks at the average.
_ROUND = 10
# A restart is due when the error has fallen to this share, or the stretch since the last one is
# this share of all steps.
_RESTART_DECAY, _RESTART_SHARE = 0.2, 0.36
# ρ goes half way, on a log scale, to where it should be; at most by this factor at a time,
_DAMPING, _MOST_CHANGE = 0.5, 10.0
# and never further than this from where it started.
_MOST_DRIFT = 1e6
# It is drawn back by this power of its drift, because a large ρ itself makes y move more.
_SPRING = 0.2
# A change of less than this factor is not worth a new factorisation.
_LEAST_CHANGE = 1.5
# The accuracy of conjugate gradients, relative to the step; and for textbook iterates.
_ROUGH, _EXACT, _CG_STEPS = 0.05, 1e-12, 1000
# Lanczos finds the norm of K to a thousandth, from below.
_NORM_MARGIN = 1.02


class Point(NamedTuple):
    """z, y and a = K z + offset."""

    z: Array
    y: Array
    a: Array


class Splitting:
    """The iteration, for some way to take its second line. `pieces` are those in the first."""

    rho: Array
    pieces: list[Piece]

    def __init__(self, model: Model) -> None:
        self.model = model

    def set_weights(self, rho: Array) -> None:
        raise NotImplementedError

    def descend(self, point: Point, y: Array) -> Point:
        """The second line, given y⁺, whose other rows it fills in."""
        raise NotImplementedError

    def imbalance(self, moved: Point, rows: slice) -> float:
        """The factor by which ρ should change in these rows."""
        raise NotImplementedError

    def step(self, point: Point) -> Point:
        y = point.y.copy()
        for _, dual, _, rows in self.pieces:
            rho = self.rho[rows]
            steps = rho if dual.entrywise or isinstance(dual, Perspective) else float(rho[0])
            y[rows] = dual.prox(point.y[rows] + rho * point.a[rows], steps)
        return self.descend(point, y)

    def error(self, point: Point, after: Point) -> float:
        """How far a step moves."""
        dy, da = after.y - point.y, after.a - point.a
        return (inner(dy, dy / self.rho) + inner(da, self.rho * da)) ** 0.5


class Admm(Splitting):
    def __init__(self, model: Model, factorise: bool, exact: bool = False) -> None:
        super().__init__(model)
        self.pieces = [piece for piece in model.pieces if not isinstance(piece.h, Squares)]
        self.squares = model.curvature > 0
        self.direct = Direct(model.matrix, False, steady=self.squares) if factorise else None
        self.accuracy = _EXACT if exact else _ROUGH
        self.diagonalised = not exact and is_diagonalised(model)

    def set_weights(self, rho: Array) -> None:
        self.rho = np.where(self.squares, self.model.curvature, rho)
        if self.direct:
            self.solve = self.direct.factor(Metric(self.rho)).solve
        elif self.diagonalised:
            self.solve = preconditioner(self.model, self.rho)
        else:
            self.solve = conjugate_gradients(
                self.model, Metric(self.rho), self.accuracy, _CG_STEPS
            ).solve

    def descend(self, point: Point, y: Array) -> Point:
        model = self.model
        pull = np.where(self.squares, self.rho * point.a, 2 * y - point.y)
        z = point.z - self.solve(model.matrix.adjoint(pull) + model.cost)
        a = model.argument(z)
        return Point(z, np.where(self.squares, self.rho * a, y), a)

    def imbalance(self, moved: Point, rows: slice) -> float:
        return _ratio(moved.y[rows], moved.a[rows], self.rho[rows])


class PrimalDual(Splitting):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.pieces, self.own = list(model.pieces), None
        # Bounds gain most from being kept exactly.
        for piece in sorted(model.pieces, key=lambda p: (p.h.finite, p.h.smooth)):
            lone = model.matrix.lone_entries(piece.rows) if piece.h.entrywise else None
            if lone and np.unique(lone[0]).size == piece.size:
                self.own, (self.columns, self.factors) = piece, lone
                self.pieces = [other for other in model.pieces if other is not piece]
                break
        self.split = np.ones(model.offset.size)
        self.split[self.own.rows if self.own else slice(0)] = 0.0

    def set_weights(self, rho: Array) -> None:
        diagonal = self.model.matrix.column_squares(rho)
        steps = 1 / np.where(diagonal > 0, diagonal, diagonal.max() or 1.0)
        self.rho, self.tau = rho, steps / self.squared_norm(rho, steps)

    def squared_norm(self, rho: Array, tau: Array) -> float:
        """That of √ρ K √τ, over the rows of the first line, or a little more."""
        matrix, root = self.model.matrix, np.sqrt(tau)

        def product(v: Array) -> Array:
            return root * matrix.adjoint(self.split * rho * matrix.apply(root * v))

        return _NORM_MARGIN * largest_eigenvalue(product, tau.size, True, 1e-3) or 1.0

    def descend(self, point: Point, y: Array) -> Point:
        model = self.model
        z = point.z - self.tau * (model.matrix.adjoint(self.split * (2 * y - point.y)) + model.cost)
        if self.own:
            rows, offset = self.own.rows, model.offset[self.own.rows]
            r, steps = (
                self.factors * z[self.columns] + offset,
                self.tau[self.columns] * self.factors**2,
            )
            moved = self.own.h.prox(r, steps)
            z[self.columns], y[rows] = (moved - offset) / self.factors, (r - moved) / steps
        return Point(z, y, model.argument(z))

    def imbalance(self, moved: Point, rows: slice) -> float:
        dual, primal = (
            inner(moved.y, self.split * moved.y / self.rho),
            inner(moved.z, moved.z / self.tau),
        )
        return (dual / primal) ** 0.5 if dual and primal else 1.0

    def error(self, point: Point, after: Point) -> float:
        dy, dz = self.split * (after.y - point.y), after.z - point.z
        return (inner(dy, dy / self.rho) + inner(dz, dz / self.tau)) ** 0.5


def textbook(method: Splitting, z: Array, step: float) -> Iterator[Iterate]:
    """The plain iteration. `step` is 1 / ρ for ADMM; else it is M⁻¹, and ρ the most that allows."""
    ones, y = np.ones(method.model.offset.size), np.zeros(method.model.offset.size)
    if isinstance(method, PrimalDual):
        method.tau = np.full(z.size, step)
        method.rho = ones / method.squared_norm(ones, method.tau)
    else:
        method.set_weights(ones / step)
    point = method.descend(Point(z, y, method.model.argument(z)), y.copy())
    yield Iterate(point.z, point.y)
    for taken in itertools.count(2):
        before, point = point, method.step(point)
        rays = None if taken % _ROUND else (point.z - before.z, point.y - before.y)
        yield Iterate(point.z, point.y, rays=rays)


def restarted(method: Splitting, z: Array) -> Iterator[Iterate]:
    """The iteration with its steps chosen, and its restarts."""
    model = method.model
    method.set_weights(model.weights)
    anchor = point = Point(z, np.zeros(model.offset.size), model.argument(z))
    taken, anchor_error = 0, np.inf
    while True:
        sums, count = [np.zeros(part.size) for part in point], 0
        while True:
            after = method.step(point)
            taken, count = taken + 1, count + 1
            for total, part in zip(sums, after, strict=True):
                total += part
            if count % _ROUND == 0:
                average = Point(*(total / count for total in sums))
                pairs = (point, after), (average, method.step(average))
                error, best = min(((method.error(*p), p[1]) for p in pairs), key=lambda e: e[0])
                if not np.isfinite(error):
                    return
                yield Iterate(best.z, best.y, rays=(after.z - point.z, after.y - point.y))
                if error <= _RESTART_DECAY * anchor_error or count >= _RESTART_SHARE * taken:
                    break
            else:
                yield Iterate(after.z, after.y)
            point = Point(
                *(old + RELAXATION * (new - old) for old, new in zip(point, after, strict=True))
            )
        _rebalance(method, Point(*(new - old for old, new in zip(anchor, best, strict=True))))
        anchor, point, anchor_error = best, best, error


def _rebalance(method: Splitting, moved: Point) -> None:
    factors, usual = np.ones(method.rho.size), method.model.weights
    for piece in method.model.pieces if isinstance(method, PrimalDual) else method.pieces:
        drift = method.rho[piece.rows.start] / usual[piece.rows.start]
        factor = method.imbalance(moved, piece.rows) ** _DAMPING / drift**_SPRING
        factor = np.clip(factor, 1 / _MOST_CHANGE, _MOST_CHANGE)
        factors[piece.rows] = np.clip(factor, 1 / (_MOST_DRIFT * drift), _MOST_DRIFT / drift)
    if max(factors.max(), 1 / factors.min()) > _LEAST_CHANGE:
        method.set_weights(method.rho * factors)


def _ratio(dy: Array, da: Array, rho: Array) -> float:
    dual, primal = inner(dy, dy / rho), inner(da, rho * da)
    return (dual / primal) ** 0.5 if primal else np.inf if dual else 1.0
