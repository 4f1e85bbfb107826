"""Hand a program to Clarabel, which has exponential and semidefinite cones and a sparse LDLᵀ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.cone_solver import second_order, solve_cones
from subgrad.general.matrix import Matrix
from subgrad.general.model import Iterate
from subgrad.general.program import Program


def clarabel_solution(program: Program, most_steps: int, **options: Any) -> Iterator[Iterate]:
    """One iterate, the last, of a program in cones only. Clarabel's status is not relied on."""
    model, entries = program.model, program.all_entries
    order, cones = _arrange(program)
    # Its slack is scale · row, and the objective is divided by `energy`, so that all are near 1.
    scale = 1 / program.units
    scale[entries.rows[entries.lower == 0]] *= -1
    energy = model.primal_size * model.dual_size
    squared = entries.rows[entries.l2 > 0]
    matrix = _constraints(program.matrix, -model.primal_size * scale, squared, order)
    width = program.cost.size
    curvature = np.concatenate([np.zeros(width), program.units[squared] ** 2 / energy])
    cost = np.concatenate([program.cost / model.dual_size, np.zeros(squared.size)])

    bounds = (scale * program.offset)[order]
    solution = solve_cones(curvature, cost, matrix, bounds, cones, max_iter=most_steps, **options)

    y = np.zeros(scale.size)
    y[order] = solution.z
    point = program.restore(model.primal_size * np.array(solution.x), -energy * scale * y)
    yield Iterate(*point, steps=max(solution.iterations, 1), rays=point)


def _constraints(K: Matrix, scale: Array, squared: Array, order: Array) -> Any:
    """The scaled rows in order, as a CSC array.

    Each squared row is equated with a new variable, whose square goes into the objective.
    """
    rows, columns, values = K.triplets()
    values = np.append(scale[rows] * values, np.ones(squared.size))
    rows = np.argsort(order)[np.append(rows, squared)]
    width = K.shape[1] + squared.size
    columns = np.append(columns, np.arange(K.shape[1], width))
    return sparse.csc_array((values, (rows, columns)), (scale.size, width))


def _arrange(program: Program) -> tuple[Array, list[Any]]:
    """The rows in Clarabel's order, and its cones."""
    entries = program.all_entries
    parts = [entries.rows[entries.lower < 0], entries.rows[entries.lower == 0]]
    cones = [clarabel.ZeroConeT(parts[0].size), clarabel.NonnegativeConeT(parts[1].size)]
    for record in program.cones:
        rows, own = second_order(*record)
        parts.append(rows)
        cones += own
    for triples in program.exponentials:
        parts.append(triples.ravel())
        cones += [clarabel.ExponentialConeT()] * len(triples)
    for rows, size in program.semidefinite:
        parts.append(rows)
        cones.append(clarabel.PSDTriangleConeT(size))
    return np.concatenate(parts), cones
