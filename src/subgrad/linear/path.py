"""Gathering an engine's certified points into a path, and finding where a path starts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.linear import kinked, moments
from subgrad.linear.data import Point
from subgrad.linear.problem import Problem
from subgrad.linear.solve import free_columns, iterates, method_name, null_point, uncentre
from subgrad.progress import Progress
from subgrad.result import Status
from subgrad.threads import serial_blas, stop_if_cancelled

# A ridge never zeroes anything. Its path starts where an elastic net with this much L1 would.
_RIDGE_AS_KINK = 1e-3

MESSAGES: dict[Status, str] = {
    "optimal": "The duality gap proves that the objective is within tol of its minimum.",
    "max_iter": "The step limit came before the gap was within tol. Raise max_iter, or tol.",
    "stalled": (
        "Rounding errors keep the gap from shrinking to tol. Raise tol, add a penalty, or drop"
        " columns that are nearly combinations of others."
    ),
    "unbounded": (
        "No minimiser exists: unpenalised columns separate the classes, in all rows or in some,"
        " so coefficients grow for ever. Penalise them (a finite C), or drop them."
    ),
}


@dataclass(frozen=True)
class Path:
    """A row for each strength, in the user's coordinates: scores are X coefsᵀ + intercepts.

    `coefs` has the shape (strengths, outputs, columns). `duals` prove the gap of a lone strength.
    """

    coefs: Array
    intercepts: Array
    objectives: Array
    gaps: Array
    steps: Array
    statuses: list[Status]
    duals: Array | None
    method: str

    @classmethod
    def side_by_side(cls, paths: list[Path]) -> Path:
        """The path of the sum of separate problems, each with outputs of its own."""
        if len(paths) == 1:
            return paths[0]
        duals = [path.duals for path in paths if path.duals is not None]
        by_strength = zip(*(path.statuses for path in paths), strict=True)
        return cls(
            np.concatenate([path.coefs for path in paths], axis=1),
            np.concatenate([path.intercepts for path in paths], axis=1),
            np.sum([path.objectives for path in paths], axis=0),
            np.sum([path.gaps for path in paths], axis=0),
            np.max([path.steps for path in paths], axis=0),
            [min(statuses, key=lambda status: status == "optimal") for statuses in by_strength],
            np.concatenate(duals) if duals else None,
            paths[0].method,
        )

    @classmethod
    def end_to_end(cls, paths: list[Path]) -> Path:
        """The path over the strengths of one after another."""
        names = "coefs", "intercepts", "objectives", "gaps", "steps"
        joined: Any = {name: np.concatenate([getattr(p, name) for p in paths]) for name in names}
        statuses = [status for path in paths for status in path.statuses]
        return replace(paths[0], **joined, statuses=statuses, duals=None)


@serial_blas
def solve_path(
    problem: Problem,
    strengths: Array,
    start: Point | None = None,
    tol: float = 1e-6,
    max_steps: int | None = None,
) -> Path:
    """Solve at each strength, in any order."""
    order, count = np.argsort(-strengths, kind="stable"), len(strengths)
    outputs, width = problem.loss.outputs, problem.data.shape[1]
    coefs, intercepts = np.empty((count, outputs * width)), np.empty((count, outputs))
    objectives, gaps, steps = np.empty(count), np.empty(count), np.empty(count, np.int64)
    statuses: dict[int, Status] = {}
    duals = None
    with Progress("Fitting", count if count > 1 else None) as progress:
        for iterate in iterates(problem, strengths[order], start, tol, max_steps):
            stop_if_cancelled()
            if progress.visible and iterate.objective > 0:
                progress.update(len(statuses), f"gap {iterate.gap / iterate.objective:.1e}")
            if iterate.status:
                i = order[iterate.place]
                coefs[i], intercepts[i] = iterate.coefs, iterate.intercepts
                objectives[i], gaps[i] = iterate.objective, iterate.gap
                steps[i], statuses[i] = iterate.steps, iterate.status
                duals = iterate.duals(problem) if count == 1 else None
    shaped = coefs.reshape(count, outputs, width)
    ordered = [statuses[i] for i in range(count)]
    intercepts, method = uncentre(problem, shaped, intercepts), method_name(problem, strengths[0])
    return Path(shaped, intercepts, objectives, gaps, steps, ordered, duals, method)


@serial_blas
def largest_strength(problem: Problem) -> float:
    """The strength at which the first penalised coefficient leaves 0: where a path starts."""
    problem = moments.stand_in(problem)
    penalty = problem.penalty
    if free_columns(problem).size == problem.data.shape[1]:
        return 0.0
    point = null_point(problem)[0] if problem.loss.is_smooth else kinked.null_point(problem)
    slopes = problem.gradient(point).slopes
    ridge_only = (penalty.kink_sizes == 0) & ~penalty.is_free
    by_ridge = np.abs(slopes[ridge_only]) / (_RIDGE_AS_KINK * penalty.box.l2[ridge_only])
    by_kink = penalty.entry_strengths(slopes * (penalty.kink_sizes > 0)).max()
    return float(by_kink if by_kink > 0 else by_ridge.max(initial=0.0))
