"""Projection on a sum of sparse images of boxes and balls, as a cone program.

Where many of the parts' limits are only just reached, as in the subdifferential of a total
variation, descent crawls. An interior-point method does not notice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from subgrad.arrays import Array
from subgrad.cone_solver import second_order, solve_cones
from subgrad.maps import LinearMap
from subgrad.sets.boxes import Box
from subgrad.vectors import full, inner

# The duality gap that counts as settled, against the squared distance and the point's own square.
_SETTLED = 1e-8
# The program is well posed, so a thousandth of the usual shift is safe. It gains two digits.
_OPTIONS = {"static_regularization_constant": 1e-11}


def by_cones(images: Sequence[tuple[Any, LinearMap]], z: Array, unit: float) -> Array | None:
    """The projection of z on Σ Aᴴ S, for boxes and `GroupBalls` S; None if it is not found.

    The variables are z less the projection, and then the entries of each member that are free to
    move, all in multiples of `unit`. The maps should have norms of about 1.
    """
    members = [base.nearest(np.zeros(map.rows)) for base, map in images]
    columns, limits, bounds, moving = [sparse.eye_array(z.size)], [], [], []
    cones, fixed = [clarabel.ZeroConeT(z.size)], np.zeros(z.size)
    for (base, map), member in zip(images, members, strict=True):
        free, limit, bound, own = (_box if isinstance(base, Box) else _balls)(base, map.rows)
        fixed += map.adjoint(np.where(free, 0.0, member))
        columns.append(sparse.csr_array(map.explicit())[free].T)
        limits.append(limit)
        bounds.append(bound)
        moving.append(free)
        cones += own
    below = sparse.block_diag([sparse.csr_array((0, z.size)), *limits])
    A = sparse.vstack([sparse.hstack(columns), below], "csc")
    curvature, b = 1.0 * (np.arange(A.shape[1]) < z.size), np.concatenate([z - fixed, *bounds])
    solution = solve_cones(curvature, 0 * curvature, A, b / unit, cones, **_OPTIONS)

    point, left = np.zeros(z.size), unit * np.array(solution.x[z.size :])
    for (base, map), member, free in zip(images, members, moving, strict=True):
        member[free], left = np.split(left, [np.count_nonzero(free)])
        point += map.adjoint(base.nearest(member))
    square = inner(z - point, z - point)
    gap = square / 2 - unit**2 * solution.obj_val_dual
    return point if abs(gap) <= _SETTLED * (square + inner(point, point)) else None


def _box(box: Box, size: int) -> tuple[Array, Any, Array, list[Any]]:
    """Which entries can move; and A, b and the cones with which b - A u confines them."""
    free = full(box.lower < box.upper, size)
    ends = np.concatenate([full(box.upper, size)[free], -full(box.lower, size)[free]])
    identity, finite = sparse.eye_array(ends.size // 2), np.isfinite(ends)
    sides = sparse.vstack([identity, -identity], "csr")[finite]
    return free, sides, ends[finite], [clarabel.NonnegativeConeT(sides.shape[0])]


def _balls(balls: Any, size: int) -> tuple[Array, Any, Array, list[Any]]:
    labels = balls.labels_of(size)
    radius = full(balls.radius, labels.max() + 1)
    free = radius[labels] > 0
    groups, labels = np.unique(labels[free], return_inverse=True)
    order, cones = second_order(
        labels.size + np.arange(groups.size), np.arange(labels.size), labels
    )
    entries = -sparse.eye_array(order.size, labels.size, format="csr")
    return free, entries[order], np.append(np.zeros(labels.size), radius[groups])[order], cones
