"""Hand a program to Clarabel, which has exponential and semidefinite cones and a sparse LDLᵀ."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.general.matrix import scale_rows
from subgrad.general.model import Iterate
from subgrad.general.program import Program

# It is asked for more than it can reach, and stops by itself when it makes no more progress.
_ACCURACY = 1e-12
_MOST_STEPS = 200


def clarabel_solution(program: Program, most_steps: int) -> Iterator[Iterate]:
    """One iterate, the last, of a program in cones only. Clarabel's status is not relied on."""
    model, entries = program.model, program.all_entries
    order, cones = _arrange(program)
    # Its slack is scale · row, and the objective is divided by `energy`, so that all are near 1.
    scale = 1 / program.units
    scale[entries.rows[entries.lower == 0]] *= -1
    energy = model.primal_size * model.dual_size
    matrix = scale_rows(-model.primal_size * scale, program.matrix.tosparse())
    # Each squared row is equated with a variable, whose square goes into the objective.
    squared = entries.rows[entries.l2 > 0]
    copies = (np.ones(squared.size), (squared, np.arange(squared.size)))
    matrix = sparse.hstack([matrix, sparse.csr_array(copies, (scale.size, squared.size))], "csr")
    width = program.cost.size
    curvature = np.concatenate([np.zeros(width), program.units[squared] ** 2 / energy])
    cost = np.concatenate([program.cost / model.dual_size, np.zeros(squared.size)])

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter = False, min(most_steps, _MOST_STEPS)
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _ACCURACY
    settings.tol_infeas_abs = settings.tol_infeas_rel = _ACCURACY
    hessian, bounds = sparse.diags_array(curvature, format="csc"), (scale * program.offset)[order]
    solver = clarabel.DefaultSolver(hessian, cost, matrix[order].tocsc(), bounds, cones, settings)
    solution = _interruptibly(solver)

    y = np.zeros(scale.size)
    y[order] = solution.z
    point = program.restore(model.primal_size * np.array(solution.x), -energy * scale * y)
    yield Iterate(*point, steps=max(solution.iterations, 1), rays=point)


def _arrange(program: Program) -> tuple[Array, list[Any]]:
    """The rows in Clarabel's order, and its cones."""
    entries = program.all_entries
    parts = [entries.rows[entries.lower < 0], entries.rows[entries.lower == 0]]
    cones = [clarabel.ZeroConeT(parts[0].size), clarabel.NonnegativeConeT(parts[1].size)]
    for heads, tails, labels in program.cones:
        labels = np.concatenate([np.arange(heads.size), labels])
        parts.append(np.concatenate([heads, tails])[np.argsort(labels, kind="stable")])
        cones += map(clarabel.SecondOrderConeT, np.bincount(labels).tolist())
    for triples in program.exponentials:
        parts.append(triples.ravel())
        cones += [clarabel.ExponentialConeT()] * len(triples)
    for rows, size in program.semidefinite:
        parts.append(rows)
        cones.append(clarabel.PSDTriangleConeT(size))
    return np.concatenate(parts), cones


def _interruptibly(solver: Any) -> Any:
    """Solve in another thread, so that this one still hears Ctrl-C."""
    called_off = threading.Event()
    solver.set_termination_callback(lambda info: called_off.is_set())
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(solver.solve).result()
        finally:
            called_off.set()
