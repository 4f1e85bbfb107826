"""Mehrotra's predictor-corrector interior-point method, on the normal equations.

Losses and norms keep their slacks to themselves, so each step factorises one matrix of the size
of x, with BLAS where the rows are dense. A general cone solver factorises a larger, sparse one.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.general.barriers import Barrier, Intervals, ScaledIntervals
from subgrad.general.cone_barriers import SecondOrderCones, SumOfNorms
from subgrad.general.direct import Direct
from subgrad.general.metric import Metric
from subgrad.general.model import Iterate
from subgrad.general.program import Entries, Program
from subgrad.general.systems import System

# It takes 10 to 30 steps, so a run this long is lost.
_MOST_STEPS = 100
# The share of the way to the boundary that a step goes.
_DARING = 0.99
# A predictor that goes this far is corrected for in full.
_TRUSTED_STEP = 0.1
# A start too far inside costs a step for each factor of 100, and one too near the edge jams.
_CAUTION = 3.0
# So many steps in a row that are shorter than this mean a jam.
_SHORT_STEP, _SHORT_STEPS = 1e-2, 5
# Equations are rows of a large weight: this many times the usual at first, growing as μ falls.
_EQUATION_WEIGHTS = (1e5, 1e11)
# This share of the usual curvature can be added without slowing the steps.
_HARMLESS = 1e-10
# Refinement stops once Newton's equations hold to this share of the residual that they remove.
_REFINED, _REFINEMENTS = 1e-4, 4
# Below this many flops, judging a step takes as long as making it. So none is judged while μ falls
# to this share at each, and is still above this many times tol of where it began.
_SMALL_STEP, _PROGRESS, _NEARLY_THERE = 1e8, 0.9, 1.0
# Correcting the corrector saves a fifth of the steps. It pays where a dense factorisation takes
# this many flops for each entry of K.
_EXTRA_CORRECTORS, _DEAR_FACTORISATION = 2, 2000


class InteriorPoint:
    def __init__(self, program: Program) -> None:
        self.program, self.matrix, self.cost = program, program.matrix, program.cost
        entries = program.all_entries
        free = np.isinf(entries.lower) & np.isinf(entries.upper)
        self.equations = entries.rows[free & (entries.l2 == 0)]
        self.entries = Entries(*(field[~free | (entries.l2 > 0)] for field in entries))
        self.curvature = np.zeros(program.height)
        self.curvature[entries.rows[free & (entries.l2 > 0)]] = (
            1 / entries.l2[free & (entries.l2 > 0)]
        )
        harmless = _HARMLESS * program.model.dual_size / program.model.primal_size
        curved = bool(program.budgets or program.cones or program.norms)
        self.direct = Direct(self.matrix, curved, self.curvature > 0, harmless)
        dear = self.direct.cost > _SMALL_STEP + _DEAR_FACTORISATION * self.matrix.entries
        self.mu, self.extra_correctors = 0.0, _EXTRA_CORRECTORS * (dear and self.direct.is_dense)
        self.energy = program.model.primal_size * program.model.dual_size
        self.usual_weights = self.energy / program.units**2

    def iterates(self, tol: float) -> Iterator[Iterate]:
        """The steps. Those of a small problem that is plainly on its way have no rays."""
        short_steps, small = 0, self.direct.cost < _SMALL_STEP
        try:
            self._start()
            for _ in range(_MOST_STEPS):
                with np.errstate(divide="ignore", over="raise", invalid="raise", under="ignore"):
                    step, dz, dy = self._step()
                restore, before, self.mu = self.program.restore, self.mu, self._mu(0.0)
                on_its_way = _NEARLY_THERE * tol * self.first_mu < self.mu < _PROGRESS * before
                rays = None if small and on_its_way else restore(dz, dy)
                yield Iterate(*restore(self.z, self._y()), rays=rays)
                short_steps = short_steps + 1 if step < _SHORT_STEP else 0
                if short_steps == _SHORT_STEPS:
                    return
        except (FloatingPointError, np.linalg.LinAlgError):
            return

    def _start(self) -> None:
        """From the least-squares fit of all rows, with slacks as large as what it leaves."""
        program, units = self.program, self.program.units
        weights = np.where(self.curvature > 0, self.curvature, self.usual_weights)
        system = self.direct.factor(Metric(weights))
        self.z, a, _ = system.correction(np.zeros(self.cost.size), weights * program.offset)
        a = a + program.offset
        spread = units * max(1.0, _typical(a / units), _typical(self.z) / program.model.primal_size)
        least_dual = system.correction(self.cost)[2]
        mu = max(self.energy * float(spread[0] / units[0]), _peak(least_dual * spread))
        self.first_mu = mu = _CAUTION * mu
        self.multipliers = np.zeros(self.equations.size)
        self.barriers: list[Barrier] = []
        if (rows := self.entries.rows).size:
            self.barriers.append(Intervals(self.entries, a[rows], spread[rows], mu))
        if program.budgets:
            budgets = _merged(program.budgets)
            rows = np.concatenate([budgets.limits, budgets.rows])
            self.barriers.append(ScaledIntervals(budgets, a[rows], spread[rows], mu))
        if program.cones:
            cones = _merged(program.cones)
            rows = np.concatenate([cones.heads, cones.tails])
            self.barriers.append(SecondOrderCones(cones, a[rows], spread[rows], mu))
        if any(norms.rows.size for norms in program.norms):
            norms = _merged(program.norms)
            self.barriers.append(SumOfNorms(norms, a[norms.rows], spread[norms.rows], mu))
        self.degree = sum(barrier.degree for barrier in self.barriers)
        self.mu = self._mu(0.0)

    def _step(self) -> tuple[float, Array, Array]:
        a, mu = self.matrix.apply(self.z) + self.program.offset, self.mu
        stiff = np.clip(1e3 * self.first_mu / mu if mu else 1e8, *_EQUATION_WEIGHTS)
        parts = [(barrier.rows, barrier.metric(a[barrier.rows])) for barrier in self.barriers]
        parts.append((self.equations, Metric(stiff * self.usual_weights[self.equations])))
        system = self.direct.factor(Metric.joined(parts, a.size))
        miss = self.matrix.adjoint(self._y()) + self.cost

        target, step = 0.0, 1.0
        if self.degree:
            step = min(1.0, self._direction(system, a, miss, 0.0, correct=0.0)[0])
            target = mu * min(1.0, self._mu(step) / mu) ** 3
        # The error of a direction that leads nowhere is no guide to that of the next.
        trust = min(1.0, step / _TRUSTED_STEP) ** 2
        longest, dz, dy = self._direction(system, a, miss, target, trust)
        for _ in range(self.extra_correctors if longest < 1 else 0):
            before = list(map(copy, self.barriers))
            corrected = self._direction(system, a, miss, target, trust)
            if corrected[0] <= longest:
                self.barriers = before
                break
            longest, dz, dy = corrected
        step = min(1.0, _DARING * longest)
        self.z = self.z + step * dz
        self.multipliers = self.multipliers + step * dy[self.equations]
        for barrier in self.barriers:
            barrier.advance(step)
        return step, dz, dy

    def _direction(
        self, system: System, a: Array, miss: Array, target: float, correct: float
    ) -> tuple[float, Array, Array]:
        """The longest step, Δz and Δy, from Kᵀ Δy = -miss and Δy = W K Δz + shift."""
        equations, stiffness = self.equations, system.metric.weights[self.equations]
        pull = np.zeros(a.size)
        for barrier in self.barriers:
            pull[barrier.rows] = barrier.shift(target, correct)
        pull[equations] = stiffness * a[equations]
        dz, da, dy = system.correction(miss, pull)
        goal, missed = _REFINED * _peak(miss), np.inf
        for passes in range(_REFINEMENTS if correct else 0):
            left = miss + self.matrix.adjoint(dy)
            previous, missed = missed, _peak(left)
            if (passes or not equations.size) and not goal < missed < previous / 2:
                break
            # For the equations, each pass is a step of the method of multipliers.
            pull = np.zeros(a.size)
            pull[equations] = stiffness * (a + da)[equations]
            more = system.correction(left, pull if equations.size else None)
            dz, da, dy = dz + more[0], da + more[1], dy + more[2]
        steps = (barrier.direct(da[barrier.rows], dy[barrier.rows]) for barrier in self.barriers)
        return min(steps, default=np.inf), dz, dy

    def _y(self) -> Array:
        y = np.zeros(self.program.height)
        y[self.equations] = self.multipliers
        for barrier in self.barriers:
            y[barrier.rows] = barrier.y
        return y

    def _mu(self, step: float) -> float:
        return sum(barrier.gap(step) for barrier in self.barriers) / max(self.degree, 1)


def _merged(parts: list[Any]) -> Any:
    """Records of one kind as one record, with their labels kept apart."""
    count, shifted = 0, []
    for part in parts:
        shifted.append(part._replace(labels=part.labels + count))
        count += part.labels.max(initial=-1) + 1
    return type(parts[0])(*map(np.concatenate, zip(*shifted, strict=True)))


def _typical(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _peak(values: Array) -> float:
    return float(np.abs(values).max())
