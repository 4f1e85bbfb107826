"""The group part of a penalty, Σ ‖radii ∘ w‖₂ over disjoint groups, on top of an `ElasticBox`.

The functions take the penalty at unit strength, and the coordinates of one group as `members`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline, record
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import soft_threshold

# The root search below gains digits faster than linearly, and ends long before this.
_MAX_ROOT_STEPS = 100


@record
class Groups(NamedTuple):
    """Group g is `members[starts[g]:starts[g + 1]]`. Other coordinates have radius 0."""

    radii: Array
    members: Array
    starts: Array

    def span(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])


def gather_groups(labels: Array, radii: Array) -> Groups | None:
    """The coordinates with a positive radius, grouped by their labels."""
    members = np.flatnonzero(radii)
    if members.size == 0:
        return None
    members = members[np.argsort(labels[members], kind="stable")]
    changes = np.flatnonzero(np.diff(labels[members])) + 1
    return Groups(radii, members, np.concatenate(([0], changes, [members.size])))


def group_sums(groups: Groups, values: Array) -> Array:
    """Each group's sum of `values`."""
    return np.add.reduceat(values[groups.members], groups.starts[:-1])


def spread_over_members(groups: Groups, by_group: Array) -> Array:
    """Each coordinate's group's entry of `by_group`, and 0 outside groups."""
    values = np.zeros(groups.radii.size)
    values[groups.members] = by_group.repeat(groups.starts[1:] - groups.starts[:-1])
    return values


@inline
def unresisted(box: ElasticBox, slope: float, entering: bool) -> float:
    """`slope`, or 0 if a bound resists it: at once if `entering`, else in the end, as l2 does."""
    if entering:
        return slope if (box.upper > 0 if slope > 0 else box.lower < 0) else 0.0
    endless = box.upper == math.inf if slope > 0 else box.lower == -math.inf
    return slope if endless and box.l2 == 0 else 0.0


@inline
def group_norm(radii: Array, members: Array, coefs: Array) -> float:
    squares = 0.0
    for j in members:
        squares += (radii[j] * coefs[j]) ** 2
    return math.sqrt(squares)


@inline
def resisting_strength(
    box: ElasticBox, radii: Array, members: Array, slopes: Array, entering: bool
) -> float:
    """The least strength λ with ‖soft_threshold(slopes, λ l1) / radii‖ <= λ.

    If `entering`, the group stays at 0 from there up; if not, its conjugate is finite.
    """
    strength = 0.0
    for _ in range(_MAX_ROOT_STEPS):
        squares = rate = 0.0
        for j in members:
            pull = abs(unresisted(box.at(j), slopes[j], entering))
            excess = max(pull - strength * box.l1[j], 0.0) / radii[j]
            squares += excess * excess
            rate += excess * box.l1[j] / radii[j]
        norm = math.sqrt(squares)
        if norm <= strength * (1 + 4 * EPS):
            break
        # Newton's method rises to the root of a convex, falling function without passing it.
        step = (norm - strength) / (1 + rate / norm)
        strength += step
        if rate == 0 or step <= 4 * EPS * strength:
            break
    return strength


@inline
def group_share(
    box: ElasticBox,
    radii: Array,
    members: Array,
    strength: float,
    coefs: Array,
    slopes: Array,
    shares: Array,
) -> None:
    """Write the part of `slopes` that the norm takes, leaving the rest to the box.

    Any shares with ‖shares / radii‖ <= strength bound the conjugate from above, and these attain
    it at the optimum. They start at what the box cannot take, and go towards the gradient of
    the norm as far as they may.
    """
    norm = group_norm(radii, members, coefs)
    needed_squares = cross = wanted_squares = 0.0
    for j in members:
        entry = box.at(j).times(strength)
        needed = soft_threshold(unresisted(entry, slopes[j], False), entry.l1)
        if norm > 0:
            stiffness = strength * radii[j] ** 2 / norm
            wanted = stiffness * entry.argmin(slopes[j], stiffness) if stiffness else 0.0
        else:
            wanted = soft_threshold(unresisted(entry, slopes[j], True), entry.l1)
        shares[j] = wanted - needed
        needed_squares += (needed / radii[j]) ** 2
        cross += needed * shares[j] / radii[j] ** 2
        wanted_squares += (shares[j] / radii[j]) ** 2
    room, part = max(strength**2 - needed_squares, 0.0), 1.0
    if wanted_squares + 2 * cross > room:
        part = (math.sqrt(cross**2 + wanted_squares * room) - cross) / wanted_squares
    for j in members:
        entry = box.at(j).times(strength)
        shares[j] = part * shares[j] + soft_threshold(unresisted(entry, slopes[j], False), entry.l1)
