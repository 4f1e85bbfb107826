"""The penalty's side of the duality gap: penalty(w) + penalty*(v) - v · w, for slopes v."""

from __future__ import annotations

from typing import NamedTuple

from subgrad.arrays import Array
from subgrad.compiled import inline, lean_kernel
from subgrad.linear.groups import Groups, group_norm, group_share, resisting_strength, unresisted
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip


class PenaltyTerms(NamedTuple):
    """For each point: the penalty, the factor that makes its slopes feasible, and the gap then.

    `sizes` are Σ |coefficient| · spread.
    """

    values: Array
    scales: Array
    gaps: Array
    sizes: Array


@inline
def _within_domain(box: ElasticBox, slope: float) -> float:
    """`slope`, less the rounding error that would make the conjugate infinite."""
    return clip(slope, -box.l1, box.l1) if unresisted(box, slope, False) else slope


@inline
def _is_grouped(groups: Groups | None, strength: float, j: int) -> bool:
    return False if groups is None else strength * groups.radii[j] > 0


@inline
def _group_rests(
    l1: Array, radii: Array, members: Array, strength: float, coefs: Array, slopes: Array
) -> bool:
    pull, moved = 0.0, False
    for j in members:
        pull += (max(abs(slopes[j]) - strength * l1[j], 0.0) / radii[j]) ** 2
        moved |= coefs[j] != 0
    return not moved and pull <= strength**2


@lean_kernel
def write_terms(
    box: ElasticBox,
    groups: Groups | None,
    strengths: Array,
    coefs: Array,
    slopes: Array,
    errors: Array,
    spreads: Array,
    numbers: Array,
    indices: Array,
    out: Array,
) -> None:
    """`Penalty.terms`, into the four rows of `out`. `numbers` and `indices` are scratch space."""
    size = coefs.shape[1]
    pulls, shares, live, live_groups = numbers[0], numbers[1], indices[0], indices[1]
    for b in range(len(coefs)):
        strength, w, v = strengths[b], coefs[b], slopes[b]

        # What rests at 0 adds nothing, and most of a sparse model does.
        count = group_count = 0
        for j in range(size):
            if w[j] != 0 or abs(v[j]) > strength * box.l1[j]:
                live[count] = j
                count += not _is_grouped(groups, strength, j)
        singles = count
        if groups is not None:
            for g in range(groups.starts.size - 1 if strength > 0 else 0):
                if not _group_rests(
                    box.l1, groups.radii, groups.members[groups.span(g)], strength, w, v
                ):
                    live_groups[group_count] = g
                    group_count += 1
                    for j in groups.members[groups.span(g)]:
                        live[count] = j
                        count += 1

        # Within its error a slope has the benefit of the doubt, and the gap pays for that.
        value, size_of_terms, doubt, scale = 0.0, 0.0, 0.0, 1.0
        for place in range(count):
            j = live[place]
            spread = spreads[j if j < spreads.size else j % spreads.size]
            entry, error = box.at(j).times(strength), errors[b] * spread
            size_of_terms += abs(w[j]) * spread
            left, right = entry.slopes(w[j])
            pulls[j], shares[j] = clip(clip(v[j], left, right), v[j] - error, v[j] + error), 0.0
            doubt += abs((pulls[j] - v[j]) * w[j])
            value += entry.value(w[j])
            if place < singles and abs(unresisted(entry, pulls[j], False)) * scale > entry.l1:
                scale = entry.l1 / abs(pulls[j])
        if groups is not None:
            for g in live_groups[:group_count]:
                needed = resisting_strength(
                    box, groups.radii, groups.members[groups.span(g)], pulls, False
                )
                scale = min(scale, strength / needed)

        gap = doubt * scale
        for j in live[:count]:
            pulls[j] *= scale
        if groups is not None:
            for g in live_groups[:group_count]:
                members = groups.members[groups.span(g)]
                group_share(box, groups.radii, members, strength, w, pulls, shares)
                term = strength * group_norm(groups.radii, members, w)
                value += term
                for j in members:
                    term -= shares[j] * w[j]
                gap += max(term, 0.0)
        for j in live[:count]:
            entry = box.at(j).times(strength)
            gap += max(entry.gap(w[j], _within_domain(entry, pulls[j] - shares[j])), 0.0)
        out[0, b], out[1, b], out[2, b], out[3, b] = value, scale, gap, size_of_terms
