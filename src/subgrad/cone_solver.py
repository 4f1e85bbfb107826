"""Clarabel, the cone solver, run as far as it can go."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from subgrad.arrays import Array

# It is asked for more than it can reach, and stops by itself when it makes no more progress.
_ACCURACY = 1e-12
# With this few entries, it is done before anyone could press Ctrl-C.
_OVER_AT_ONCE = 2000


def solve_cones(
    curvature: Array, cost: Array, A: Any, b: Array, cones: list[Any], **options: Any
) -> Any:
    """Minimise Σ curvature · x² / 2 + ⟨cost, x⟩ with b - A x in the cones, for a CSC array A."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _ACCURACY
    settings.tol_infeas_abs = settings.tol_infeas_rel = _ACCURACY
    for name, value in options.items():
        setattr(settings, name, value)
    places = np.arange(cost.size + 1)
    hessian = sparse.csc_array((curvature, places[:-1], places), (cost.size, cost.size))
    solver = clarabel.DefaultSolver(hessian, cost, A, b, cones, settings)
    if A.nnz <= _OVER_AT_ONCE:
        return solver.solve()
    # It works in another thread, so that this one still hears Ctrl-C.
    called_off = threading.Event()
    solver.set_termination_callback(lambda info: called_off.is_set())
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(solver.solve).result()
        finally:
            called_off.set()


def second_order(heads: Array, tails: Array, labels: Array) -> tuple[Array, list[Any]]:
    """The rows in order, and the cones, that bound the `tails` with each label by its head."""
    labels = np.concatenate([np.arange(heads.size), labels])
    rows = np.concatenate([heads, tails])[np.argsort(labels, kind="stable")]
    return rows, list(map(clarabel.SecondOrderConeT, np.bincount(labels).tolist()))
