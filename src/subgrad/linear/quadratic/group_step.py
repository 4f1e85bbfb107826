"""One group's turn in a sweep: minimise the model plus the penalty over its coordinates.

The group's own block of Q is kept, so this work costs nothing in the number of rows. Zero is
tested exactly. Otherwise two moves alternate: the best rescaling of the whole group, and a pass
over its coordinates in which the norm is replaced by the ridge that touches it from above.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import inline, lean_kernel
from subgrad.linear.groups import Groups, unresisted
from subgrad.linear.quadratic.cholesky import add_row
from subgrad.linear.quadratic.model import QuadraticModel, Tracker
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip, soft_threshold

# A larger group's block is not kept. A diagonal that lies above it stands in, found by this many
# steps of the power method.
_LARGEST_BLOCK, _POWER_STEPS = 64, 12
# Passes end when one moves less than this part, squared, of the first.
_MAX_PASSES, _SETTLED = 6, 0.05


class GroupBlocks(NamedTuple):
    """Row j of `rows` is coordinate j's row of its group's block, and `scratch` has three rows."""

    groups: Groups
    diagonal: Array
    rows: Array
    scratch: Array


def measure_blocks(model: QuadraticModel, groups: Groups) -> GroupBlocks:
    """Each group's block of the model."""
    sizes = groups.starts[1:] - groups.starts[:-1]
    rows = np.zeros((model.diagonal.size, sizes.max(where=sizes <= _LARGEST_BLOCK, initial=0)))
    blocks = GroupBlocks(groups, model.diagonal.copy(), rows, np.empty((3, sizes.max())))
    _probe(model.tracker(), blocks)
    return blocks


@lean_kernel
def _probe(tracker: Tracker, blocks: GroupBlocks) -> None:
    groups, diagonal, rows, image = blocks.groups, blocks.diagonal, blocks.rows, blocks.scratch[0]
    for g in range(groups.starts.size - 1):
        members = groups.members[groups.span(g)]
        kept, top = members.size <= rows.shape[1], 1.0
        for k, j in enumerate(members):
            image[k] = math.sin(1.0 + j * j)
        for step in range(members.size if kept else _POWER_STEPS):
            for i in range(tracker.state.size):
                tracker.state[i] = 0.0
            if kept:
                j = members[step]
                rows[j, step] = diagonal[j]
                if diagonal[j] > 0 and step > 0:
                    tracker.move(j, 1 / math.sqrt(diagonal[j]))
                    for k, other in enumerate(members[:step]):
                        entry = math.sqrt(diagonal[j]) * tracker.image(other)
                        rows[j, k] = rows[other, step] = entry * (diagonal[other] > 0)
                continue
            for k, j in enumerate(members):
                if diagonal[j] > 0:
                    tracker.move(j, image[k] / top / math.sqrt(diagonal[j]))
            squares = 0.0
            for k, j in enumerate(members):
                image[k] = tracker.image(j) / math.sqrt(diagonal[j]) if diagonal[j] > 0 else 0.0
                squares += image[k] ** 2
            top = max(math.sqrt(squares), 1.0)
        for j in members:
            diagonal[j] *= 1.0 if kept else 1.1 * top


@inline
def step_group(
    tracker: Tracker,
    box: ElasticBox,
    blocks: GroupBlocks,
    index: int,
    strength: float,
    coefs: Array,
    slopes: Array,
) -> float:
    """Update group `index` of `coefs`, and return the squared length of the step."""
    groups = blocks.groups
    members, radii, diagonal = groups.members[groups.span(index)], groups.radii, blocks.diagonal
    # The group's coefficients, the block times them, and the model's slopes with them at 0.
    w, image, pulls = blocks.scratch[0], blocks.scratch[1], blocks.scratch[2]
    for k in range(members.size):
        w[k] = image[k] = 0.0
    excess, may_rest = 0.0, True
    for k, j in enumerate(members):
        _set(blocks, members, k, coefs[j])
    for k, j in enumerate(members):
        entry = box.at(j).times(strength)
        pulls[k] = slopes[j] - tracker.image(j) + image[k]
        excess += (_entering(entry, pulls[k]) / radii[j]) ** 2
        may_rest &= entry.lower <= 0 <= entry.upper
    rests = may_rest and excess <= strength**2

    first_length = 0.0
    for _ in range(0 if rests else _MAX_PASSES):
        norm = _rescale(box, radii, members, strength, blocks)
        if norm == 0:  # start again, in a direction that is sure to descend
            for k, j in enumerate(members):
                _set(
                    blocks,
                    members,
                    k,
                    _entering(box.at(j).times(strength), pulls[k]) / radii[j] ** 2,
                )
            norm = _rescale(box, radii, members, strength, blocks)
            rests = norm == 0
            if rests:
                break
        length, stiffness = 0.0, strength / norm
        for k, j in enumerate(members):
            pull, curvature = pulls[k] - image[k] + diagonal[j] * w[k], diagonal[j]
            new = box.at(j).times(strength).argmin(pull, curvature + stiffness * radii[j] ** 2)
            length += curvature * (new - w[k]) ** 2
            _set(blocks, members, k, new)
        first_length = max(first_length, length)
        if length <= _SETTLED * first_length:
            break

    length = 0.0
    for k, j in enumerate(members):
        new = 0.0 if rests else w[k]
        if new != coefs[j]:
            tracker.move(j, new - coefs[j])
            length += diagonal[j] * (new - coefs[j]) ** 2
            coefs[j] = new
    return length


@inline
def _entering(box: ElasticBox, pull: float) -> float:
    return soft_threshold(unresisted(box, pull, True), box.l1)


@inline
def _set(blocks: GroupBlocks, members: Array, k: int, value: float) -> None:
    """Set the group's coefficient k, and keep the block's image of the coefficients in step."""
    change = value - blocks.scratch[0, k]
    blocks.scratch[0, k] = value
    if members.size > blocks.rows.shape[1]:
        blocks.scratch[1, k] += change * blocks.diagonal[members[k]]
    elif change != 0:
        add_row(blocks.scratch[1], change, blocks.rows, members[k], 0, members.size)


@inline
def _rescale(
    box: ElasticBox, radii: Array, members: Array, strength: float, blocks: GroupBlocks
) -> float:
    """Multiply the group's coefficients by the best factor >= 0, and return their norm."""
    w, image, pulls = blocks.scratch[0], blocks.scratch[1], blocks.scratch[2]
    squares = slope = curvature = least = 0.0
    most = math.inf
    for k, j in enumerate(members):
        entry = box.at(j).times(strength)
        squares += (radii[j] * w[k]) ** 2
        slope += pulls[k] * w[k] - entry.l1 * abs(w[k])
        curvature += w[k] * (image[k] + entry.l2 * w[k])
        if w[k] != 0:
            near, far = (entry.lower, entry.upper) if w[k] > 0 else (entry.upper, entry.lower)
            least, most = max(least, near / w[k]), min(most, far / w[k])
    norm = math.sqrt(squares)
    slope -= strength * norm
    factor = clip(slope / curvature if curvature > 0 else 1.0 * (slope > 0), least, most)
    for k in range(members.size):
        w[k] *= factor
        image[k] *= factor
    return factor * norm
