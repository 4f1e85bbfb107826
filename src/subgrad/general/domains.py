"""Where the dual point of a term must lie, and how freely it can move there."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from subgrad.arrays import Array
from subgrad.formulas import ElasticLoss, Envelope, Formula, Indicator, Logistic, LogSumExp, Support
from subgrad.formulas.base import Rescaled
from subgrad.general.epigraph import Epigraph
from subgrad.general.lifting import ModulusBall
from subgrad.general.metric import Bends, Metric
from subgrad.general.real_form import join, twice
from subgrad.sets import Ball, Box, GroupBalls, L1Ball, Set, Simplex, SpectralBall
from subgrad.vectors import full

EVERYWHERE = Box.between(-inf, inf)
# A singular value within this share of its limit counts as being there.
_TOUCHING = 1e-3
# The normals of a spectral ball are dense; with more entries than this it is moved as a whole.
_MOST_NORMAL_ENTRIES = 1e6


class Scaled(NamedTuple):
    """{(λ u, -λ) : u in base, λ ≥ 0}."""

    base: Set


Domain: TypeAlias = Set | Scaled


def dual_domain(h: Formula) -> Domain:
    """The closure of the set where h* is finite. For an h not listed, all of space stands in."""
    match h:
        case Support():
            return h.set
        case ElasticLoss():
            return Box.between(h.box.lower, h.box.upper)
        case Logistic():
            return Box.between(-h.weights, 0.0)
        case LogSumExp():
            return Simplex(total=h.weight)
        case Indicator(set=Box(lower=lower, upper=upper)):
            return Box.between(np.where(lower > -inf, -inf, 0.0), np.where(upper < inf, inf, 0.0))
        case Envelope():
            return dual_domain(h.h)
        case Rescaled() if isinstance(unscaled := dual_domain(h.h), Set):
            return unscaled if unscaled is EVERYWHERE else unscaled.times(h.outer * h.inner)
        case Epigraph():
            base = dual_domain(h.h)
            assert isinstance(base, Set)
            return Scaled(base)
    return EVERYWHERE


def retract(domain: Domain, y: Array) -> Array:
    """A member near y, and y itself if that is one."""
    if not isinstance(domain, Scaled):
        return domain.nearest(y)
    multiplier = -y[-1]
    if not multiplier > 0:
        return np.zeros(y.size)
    return np.append(multiplier * domain.base.nearest(y[:-1] / multiplier), y[-1])


def gauge(domain: Domain, y: Array) -> float:
    """The least t that puts y / t in the domain, or 1 if y is there already."""
    if isinstance(domain, Scaled):
        inside = not y.any() or (y[-1] < 0 and domain.base.holds(y[:-1] / -y[-1]))
        return 1.0 if inside else inf
    return max(domain.gauge(y), 1.0)


def surrounds_zero(domain: Domain) -> bool:
    """Whether any point can be scaled into the domain."""
    if isinstance(domain, Box):
        return bool(np.all(domain.lower < 0) and np.all(domain.upper > 0))
    return bool(np.all(getattr(domain, "radius", 0.0) > 0))


def recession(domain: Domain, direction: Array, slack: Array) -> float:
    """The slope of h far out along `direction`, whose entries are known to within `slack`."""
    if isinstance(domain, Scaled):
        rise = recession(domain.base, direction[:-1], slack[:-1])
        return 0.0 if rise <= direction[-1] + slack[-1] else inf
    if isinstance(domain, Box):
        direction = np.where(np.abs(direction) <= slack, 0.0, direction)
    return domain.extent(direction)


def freedom(domain: Domain, y: Array, scale: Array, reach: float) -> Metric:
    """A metric in which small moves of y keep to the domain: it weighs each by its room.

    Along a curved boundary there is room, for leaving it is of second order.

    Args:
        scale: The model's `row_scale`.
        reach: The most room that counts, in units of y / scale.
    """
    match domain:
        case Scaled(base=base):
            multiplier = -y[-1]
            if not multiplier > 0:
                return Metric(np.zeros(y.size))
            within = freedom(base.times(multiplier), y[:-1], scale[:-1], np.abs(y / scale).max())
            ray = Metric(np.zeros(y.size), Bends.single(y / np.abs(y / scale).max() ** 0.5, 1.0))
            return Metric.joined([(slice(-1), within), (slice(None), ray)], y.size)
        case Box(lower=lower, upper=upper):
            return Metric(scale * np.minimum(np.minimum(y - lower, upper - y), reach * scale))
        case Ball(radius=radius):
            return _on_spheres(y, scale, np.zeros(y.size, int), radius, reach)
        case GroupBalls(radius=radius):
            return _on_spheres(y, scale, domain.labels_of(y.size), radius, reach)
        case Simplex() | L1Ball():
            return _on_face(domain, y, scale)
        case SpectralBall():
            return _on_spectral_ball(domain, y, scale)
    return Metric(np.zeros(y.size))


def _on_spheres(y: Array, scale: Array, labels: Array, radius: Any, reach: float) -> Metric:
    norms = np.sqrt(np.bincount(labels, y * y))
    radius = full(radius, norms.size)
    weights = scale * np.minimum(radius[labels], reach * scale)
    closeness = np.minimum(norms / np.where(radius > 0, radius, 1.0), 1.0)
    return Metric(weights, _held(weights, y, labels, closeness))


def _on_face(domain: Any, y: Array, scale: Array) -> Metric:
    """Entries move in proportion to their size, and keep their sum if that is at its limit."""
    sizes = twice(np.abs(join(y))) if isinstance(domain, ModulusBall) else np.abs(y)
    room = 0.0 if isinstance(domain, Simplex) else max(domain.radius - domain.norm(y), 0.0)
    weights, normal = scale * (sizes + room / y.size), y / np.where(sizes > 0, sizes, 1.0)
    closeness = np.full(1, 1 - room / domain.radius if room else 1.0)
    return Metric(weights, _held(weights, normal, np.zeros(y.size, int), closeness))


def _held(weights: Array, normals: Array, labels: Array, closeness: Array) -> Bends:
    """The bends that take away the share `closeness` of each group's moves along its normal."""
    squares = np.bincount(labels, weights * normals**2)
    factors = np.sqrt(closeness / np.where(squares > 0, squares, 1.0))
    values = weights * normals * factors[labels]
    return Bends(np.arange(weights.size), labels, values, np.full(squares.size, -1.0))


def _on_spectral_ball(ball: SpectralBall, y: Array, scale: Array) -> Metric:
    """The normals are uᵢ vⱼᵀ + uⱼ vᵢᵀ, over the singular values at their limit."""
    left, values, right = ball.svd(y)
    first, second = np.triu_indices(int(np.sum(values >= (1 - _TOUCHING) * ball.radius)))
    weights = scale * ball.radius
    if not 0 < first.size * y.size <= _MOST_NORMAL_ENTRIES:
        return Metric(weights * max(1 - values[0] / (ball.radius or 1.0), 0.0))
    normals = left.T[first, :, None] * right[second, None, :]
    normals += left.T[second, :, None] * right[first, None, :]
    labels, rows = np.indices((first.size, y.size)).reshape(2, -1)
    bends = _held(weights[rows], normals.ravel(), labels, np.ones(first.size))
    return Metric(weights, bends._replace(rows=rows))
