"""The penalty strength · (Σ l1 |w| + Σ l2 w² / 2 + Σ ‖radii ∘ w_g‖₂), within bounds.

Coefficients are flat: output k's weight for column j is coordinate k · columns + j.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.compiled import lean_kernel
from subgrad.linear.groups import (
    Groups,
    gather_groups,
    group_norm,
    group_sums,
    resisting_strength,
    spread_over_members,
    unresisted,
)
from subgrad.linear.penalty_gap import PenaltyTerms, write_terms
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip

_ONE = np.ones(1)


class Penalty:
    """A penalty at unit strength. Coordinates with a label in common and a radius form a group."""

    def __init__(
        self, box: ElasticBox, outputs: int, radii: Array | None = None, labels: Array | None = None
    ) -> None:
        self.box, self.outputs, self.size = box, outputs, box.l1.size
        self.radii = np.zeros(self.size) if radii is None else radii
        self.labels = labels
        self.groups = None if labels is None else gather_groups(labels, self.radii)

    @classmethod
    def build(
        cls,
        columns: int,
        outputs: int = 1,
        *,
        l1: Values = 0.0,
        l2: Values = 0.0,
        lower: Values = -math.inf,
        upper: Values = math.inf,
        radii: Values = 0.0,
        labels: Array | None = None,
    ) -> Penalty:
        """From numbers, or arrays with an entry for each column. `labels` are integers."""
        fields = np.empty((5, outputs, columns))
        for field, values in zip(fields, (l1, l2, lower, upper, radii), strict=True):
            field[:] = values
        *box, flat_radii = fields.reshape(5, -1)
        flat_labels = None if labels is None else np.tile(labels, outputs)
        return cls(ElasticBox(*box), outputs, flat_radii, flat_labels)

    def restrict(self, columns: Array) -> Penalty:
        """The penalty on the chosen columns, with the others held at 0."""
        chosen = self.coordinates(columns)
        labels = None if self.labels is None else self.labels[chosen]
        return Penalty(self.box.at(chosen), self.outputs, self.radii[chosen], labels)

    def coordinates(self, columns: Array) -> Array:
        """The coordinates of the chosen columns, output by output."""
        return (np.arange(0, self.size, self.size // self.outputs)[:, None] + columns).ravel()

    @cached_property
    def kink_sizes(self) -> Array:
        """The slope that it takes to move each coordinate, alone, from 0."""
        return self.box.l1 + self.radii

    @cached_property
    def has_bounds(self) -> bool:
        """Whether some bound is finite."""
        return not (np.isinf(self.box.lower).all() and np.isinf(self.box.upper).all())

    @cached_property
    def is_smooth(self) -> bool:
        """Whether there is neither a kink nor a bound."""
        return not (self.kink_sizes.any() or self.has_bounds)

    def is_smooth_at(self, strength: float) -> bool:
        """At strength 0, only bounds count."""
        return self.is_smooth or (strength == 0 and not self.has_bounds)

    @cached_property
    def has_ridge(self) -> bool:
        """Whether some l2 is positive."""
        return bool(self.box.l2.any())

    @cached_property
    def is_free(self) -> Array:
        """Which coordinates cost nothing, within their bounds."""
        return self.kink_sizes + self.box.l2 == 0

    @cached_property
    def has_free(self) -> bool:
        """Whether some coordinate `is_free`."""
        return bool(self.is_free.any())

    def nearest(self, coefs: Array) -> Array:
        """The nearest coefficients within the bounds."""
        return clip(coefs, self.box.lower, self.box.upper)

    def advance(self, coefs: Array, change: Array) -> Array:
        """coefs + change, but stopping each coordinate or group at the kink that it would cross."""
        moved = coefs + change
        stop_at_kinks(self.box, self.groups, coefs, moved)
        return moved

    def first_kink(self, coefs: Array, change: Array) -> float:
        """The multiple of `change`, and a hair more, at which `advance` first stops something."""
        box = self.box
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            lengths = [(box.lower - coefs) / change, (box.upper - coefs) / change]
            lengths.append(-coefs * (box.l1 > 0) / change)
            if self.groups is not None:
                weighted = self.radii**2 * coefs
                along = group_sums(self.groups, weighted * change)
                lengths.append(-group_sums(self.groups, weighted * coefs) / along)
        ahead = np.concatenate(lengths)
        return (1 + 1e-12) * ahead.min(where=ahead > 0, initial=math.inf)

    def increase(self, coefs: Array, moved: Array) -> float:
        """The penalty at `moved` less that at `coefs`, without cancelling."""
        return penalty_increase(self.box, self.groups, coefs, moved)

    def stiffness(self, coefs: Array) -> Array:
        """radius² / the norm of the group: the ridge with the gradient of the groups' norms."""
        if self.groups is None:
            return self.radii
        norms = np.sqrt(group_sums(self.groups, (self.radii * coefs) ** 2))
        inverses = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
        return self.radii**2 * spread_over_members(self.groups, inverses)

    def gradient(self, coefs: Array, strength: float = 1.0) -> tuple[Array, Array]:
        """The partial derivatives, and which of them exist."""
        box, stiffness = self.box, self.stiffness(coefs)
        exists = (box.lower < coefs) & (coefs < box.upper)
        if strength > 0:
            exists &= ((coefs != 0) | (box.l1 == 0)) & ((stiffness > 0) | (self.radii == 0))
        return strength * (box.l1 * np.sign(coefs) + (box.l2 + stiffness) * coefs), exists

    def entry_strengths(self, slopes: Array) -> Array:
        """For each column at 0, the strength below which `slopes` would move it or its group."""
        strengths = np.empty(self.size)
        _entry_strengths(self.box, self.groups, slopes, strengths)
        return strengths if self.outputs == 1 else strengths.reshape(self.outputs, -1).max(axis=0)

    def terms(
        self, strengths: Array, coefs: Array, slopes: Array, errors: Array, spreads: Array
    ) -> PenaltyTerms:
        """The penalty's side of the duality gap, for each row of `coefs` and of `slopes`.

        A slope is only known to within its point's error times its column's spread.
        """
        return PenaltyTerms(*self._terms(strengths, coefs, slopes, errors, spreads))

    def estimate_gap(
        self, strength: float, coefs: Array, slopes: Array, loss: float, excuses: Array
    ) -> float:
        """The relative gap if the loss were squared, and each slope could be off by its excuse."""
        terms = self._terms(np.array([strength]), coefs[None], slopes[None], _ONE, excuses)
        value, scale, gap, _ = terms.ravel().tolist()
        return (gap + (1 - scale) ** 2 * loss) / (loss + value) if loss + value > 0 else 0.0

    def _terms(
        self, strengths: Array, coefs: Array, slopes: Array, errors: Array, spreads: Array
    ) -> Array:
        out = np.empty((4, strengths.size))
        scratch = np.empty((2, self.size)), np.empty((2, self.size + 1), np.int64)
        write_terms(self.box, self.groups, strengths, coefs, slopes, errors, spreads, *scratch, out)
        return out


@lean_kernel
def stop_at_kinks(box: ElasticBox, groups: Groups | None, coefs: Array, moved: Array) -> None:
    """`Penalty.advance`, in place on `moved`."""
    if groups is not None:
        for g in range(groups.starts.size - 1):
            alignment = 0.0
            for j in groups.members[groups.span(g)]:
                alignment += groups.radii[j] ** 2 * coefs[j] * moved[j]
            for j in groups.members[groups.span(g)]:
                moved[j] *= alignment > 0
    for j in range(coefs.size):
        crossed = box.l1[j] > 0 and coefs[j] * moved[j] <= 0
        moved[j] = clip(0.0 if crossed else moved[j], box.lower[j], box.upper[j])


@lean_kernel
def penalty_increase(box: ElasticBox, groups: Groups | None, coefs: Array, moved: Array) -> float:
    """`Penalty.increase`."""
    total = 0.0
    for j in range(coefs.size):
        total += box.l1[j] * (abs(moved[j]) - abs(coefs[j]))
        total += 0.5 * box.l2[j] * (moved[j] - coefs[j]) * (moved[j] + coefs[j])
    if groups is not None:
        for g in range(groups.starts.size - 1):
            members, squares = groups.members[groups.span(g)], 0.0
            for j in members:
                squares += groups.radii[j] ** 2 * (moved[j] - coefs[j]) * (moved[j] + coefs[j])
            if squares != 0:
                before = group_norm(groups.radii, members, coefs)
                total += squares / (before + group_norm(groups.radii, members, moved))
    return total


@lean_kernel
def _entry_strengths(
    box: ElasticBox, groups: Groups | None, slopes: Array, strengths: Array
) -> None:
    for j in range(slopes.size):
        pull = abs(unresisted(box.at(j), slopes[j], True))
        strengths[j] = pull / box.l1[j] if pull > 0 else 0.0
    if groups is not None:
        for g in range(groups.starts.size - 1):
            members = groups.members[groups.span(g)]
            strength = resisting_strength(box, groups.radii, members, slopes, True)
            for j in members:
                strengths[j] = strength
