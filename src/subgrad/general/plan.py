"""What each kind of method would cost on a problem, in dense flops: some 3e10 to the second."""

from __future__ import annotations

from functools import cached_property
from math import inf

import numpy as np

from subgrad.general.interior import InteriorPoint
from subgrad.general.iterative import is_diagonalised
from subgrad.general.lowering import NotConicError, lower
from subgrad.general.model import Model, lift
from subgrad.general.program import Program
from subgrad.problem import Problem
from subgrad.threads import serial_blas

# An interior-point method takes about this many steps, each with one factorisation.
_NEWTON_STEPS = 20
# It runs at once if a step costs less than this, and not at all if one costs more than that.
_QUICK_STEP, _SLOWEST_STEP = 3e9, 2e12
# It also runs at once if it takes no longer than this many splitting steps.
_FEW_SPLITTING_STEPS = 2000
# A splitting step costs this much for each entry of K, for each row, and for each term.
_PER_ENTRY, _PER_ROW, _PER_PIECE = 40, 1500, 1e6
# Besides its factorisation, a Newton step costs this many splitting steps.
_NEWTON_OVERHEAD = 6
# ADMM factorises a few times, which is worth this many steps each.
_FACTORISATION_WORTH = 300
# An operator is written out for a finish if it has no more entries than this,
_MOST_PROBED_ENTRIES = 2e7
# and from the start, if that takes no more products than a few splitting steps would.
_FEW_PROBES = 200
# Clarabel's flops are this much slower than those of BLAS, and each row costs it this much.
_CLARABEL_FLOP, _CLARABEL_ROW = 5, 3e4
# Up to this many rows and entries, Clarabel is the quicker all the same.
_TINY_ROWS, _TINY_ENTRIES = 650, 1600
# With fewer entries, BLAS threads cost more than they gain.
_THREADED_ENTRIES = 2e7
# Sparse rows leave BLAS only the factorisation. A dense one gains from this many flops on.
_THREADED_FLOPS = 3e8
# Conjugate gradients repair a dual point in about this many steps.
_REPAIR_PRODUCTS = 100
# A singular value decomposition takes this many times the flops of a Gram matrix.
_SVD_FLOPS = 20


class Plan:
    @serial_blas
    def __init__(self, problem: Problem) -> None:
        self.model = model = lift(problem, write_out=problem.size <= _FEW_PROBES).scaled()
        hidden = sum(part.map.rows + part.map.size for part in model.matrix.hidden)
        self.splitting_cost = (
            _PER_ENTRY * model.matrix.entries
            + _PER_ROW * (model.offset.size + hidden)
            + _PER_PIECE * len(model.pieces)
        )

    @cached_property
    def choice(self) -> str:
        """The method to begin with."""
        if self.tiny_program:
            return "interior_point"
        hidden, diagonalised = self.model.matrix.hidden, is_diagonalised(self.model)
        if not (hidden or diagonalised):
            allowed = _FEW_SPLITTING_STEPS * self.splitting_cost
            if self.finish_cost <= max(_NEWTON_STEPS * _QUICK_STEP, allowed):
                return "interior_point"
        # Conjugate gradients are worth their products only where a transform nearly does the solve.
        transforms = diagonalised or (self.model.spectra and not hidden)
        return "admm" if self.factorise or transforms else "primal_dual"

    @cached_property
    def tiny_program(self) -> Program | None:
        """The model in cones, if it is so small that Python would take most of our own steps."""
        matrix = self.model.matrix
        if matrix.hidden or matrix.shape[0] > _TINY_ROWS:
            return None
        if matrix.row_counts.sum() + matrix.dense.size > _TINY_ENTRIES:
            return None
        try:
            program = lower(self.model, cones_only=True)
        except NotConicError:
            return None
        return None if program.semidefinite or program.exponentials else program

    @cached_property
    def factorise(self) -> bool:
        """Whether a factorisation beats conjugate gradients."""
        worth = _FACTORISATION_WORTH * self.splitting_cost
        return not self.model.spectra and self.model.direct.cost <= worth

    @cached_property
    def explicit(self) -> Model | None:
        """The model with its operators written out, if they are small enough."""
        entries = sum(part.map.rows * part.map.size for part in self.model.matrix.hidden)
        if entries > _MOST_PROBED_ENTRIES:
            return None
        return lift(self.model.problem, write_out=True).scaled() if entries else self.model

    @cached_property
    def newton(self) -> InteriorPoint | None:
        """Our own interior-point method, if it has the cones and Clarabel would be no quicker."""
        method = self.explicit and interior_point_on(self.explicit)
        if method and method.direct.cost <= _QUICK_STEP:
            return method
        return method if method and method.direct.cost <= self.clarabel_cost else None

    @cached_property
    def clarabel_cost(self) -> float:
        """That of one of its steps; infinite if it cannot take them."""
        if (model := self.explicit) is None:
            return inf
        try:
            program = lower(model, cones_only=True)
        except NotConicError:
            return inf
        # Its ordering finds the smaller of the two Schur complements, if nothing sparser.
        shorter = min(float(np.sum(~model.matrix.lone_rows)), model.cost.size)
        flops = min(model.direct.cost, shorter**3 / 3 + model.matrix.entries * shorter)
        flops += sum(float(rows.size) ** 3 for rows, _ in program.semidefinite)
        return _CLARABEL_FLOP * flops + _CLARABEL_ROW * program.height

    @cached_property
    def finish_cost(self) -> float:
        """That of a whole second-order solve; infinite if there can be none."""
        step = self.newton.direct.cost if self.newton else self.clarabel_cost
        if step > _SLOWEST_STEP:
            return inf
        return _NEWTON_STEPS * (step + _NEWTON_OVERHEAD * self.splitting_cost)

    def outdoes_dense_steps(self, side: int) -> bool:
        """Whether it beats an interior-point method that factorises a dense matrix of this side."""
        step = side**3 / 3
        return step > _SLOWEST_STEP or self.finish_cost < _NEWTON_STEPS * step

    @property
    def gains_from_threads(self) -> bool:
        """NumPy and SciPy each have BLAS threads, whose idle spinning slows the other's work."""
        matrix = self.model.matrix
        if matrix.dense.size or self.tiny_program or self.choice != "interior_point":
            return matrix.entries > _THREADED_ENTRIES
        direct = self.newton and self.newton.direct
        return bool(direct and direct.is_dense and direct.cost > _THREADED_FLOPS)

    @property
    def repairs_by_factorising(self) -> bool:
        """Whether that is quicker than conjugate gradients for the one solve of a certificate."""
        return self.model.direct.cost <= _REPAIR_PRODUCTS * _PER_ENTRY * self.model.matrix.entries

    @property
    def has_clarabel(self) -> bool:
        return self.clarabel_cost <= _SLOWEST_STEP

    @property
    def can_whiten(self) -> bool:
        rows, columns = self.model.matrix.shape
        cost = _SVD_FLOPS * max(rows, columns) * columns**2
        return cost <= max(2 * self.finish_cost, _NEWTON_STEPS * _QUICK_STEP)


def plan_of(problem: Problem) -> Plan:
    """The plan, made once for the rules that ask about it and the method that they pick."""
    if "plan" not in vars(problem):
        vars(problem)["plan"] = Plan(problem)
    return vars(problem)["plan"]


def interior_point_on(model: Model) -> InteriorPoint | None:
    """Our own interior-point method, if the model needs no other cones than it has."""
    try:
        program = lower(model, cones_only=False)
    except NotConicError:
        return None
    return None if program.exponentials or program.semidefinite else InteriorPoint(program)
