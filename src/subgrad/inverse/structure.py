"""Recognise the inverse problems among the calls of `minimize`. Nothing here is compiled."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.formulas import Indicator, Squares, Support, Term
from subgrad.maps import LinearMap
from subgrad.operators import Coils, Differences, Fourier, Operator, Scaling
from subgrad.problem import Problem
from subgrad.sets import Ball, Box, GroupBalls, Point
from subgrad.vectors import is_uniform

# For smaller images under operators without structure, second-order methods are quick and surer.
_LARGE_IMAGE = 4096


class Prior(NamedTuple):
    """weight · Σ |transform x|, where |·| spans the first axis if `grouped`."""

    weight: float
    transform: Operator | None
    grouped: bool

    @property
    def is_sparsity(self) -> bool:
        """Whether this is ‖x‖₁ in some orthonormal basis."""
        return not self.grouped and (self.transform is None or self.transform.unitary)


class Regularised(NamedTuple):
    """‖A x - b‖² / 2 + prior."""

    A: LinearMap
    b: Array
    prior: Prior


class Constrained(NamedTuple):
    """The least prior with ‖A x - b‖ ≤ noise."""

    A: LinearMap
    b: Array
    noise: float
    prior: Prior


class ScanParts(NamedTuple):
    """scale · fourier @ coils @ inner, where `inner` returns one image."""

    scale: Any
    fourier: Fourier
    coils: Coils | None
    inner: Operator | None

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.inner or self.fourier).input_shape


def as_total_variation(problem: Problem) -> Regularised | None:
    """Least squares plus TV(x), for denoising, MRI, or a large image under any operator."""
    model = _regularised(problem)
    if model is None:
        return None
    A, D = model.A, model.prior.transform
    if not isinstance(D, Differences) or D.periodic:
        return None
    large = problem.size >= _LARGE_IMAGE and (A.matrix_free or A.selection is not None)
    return model if large or multiple_of_identity(A) or _ends_in_fourier(A) else None


def as_sparse_scan(problem: Problem) -> Regularised | None:
    """Least squares under a Fourier mask, plus ‖x‖₁ in an orthonormal basis."""
    model = _regularised(problem)
    return model if model and model.prior.is_sparsity and _ends_in_fourier(model.A) else None


def as_pursuit(problem: Problem) -> Constrained | None:
    """‖x‖₁ in an orthonormal basis, subject to A x = b or ‖A x - b‖ ≤ noise."""
    f, limits = problem.objective, problem.constraints
    if len(f.terms) != 1 or len(limits) != 1 or f.linear.any() or problem.has_bounds:
        return None
    prior, limit = _prior(f.terms[0]), limits[0]
    if prior is None or not prior.is_sparsity or not isinstance(limit.h, Indicator):
        return None
    region = limit.h.set
    if isinstance(region, Ball):
        centre, noise = region.center, region.radius
    elif isinstance(region, Point):
        centre, noise = region.point, 0.0
    elif isinstance(region, Box) and np.all(region.lower == region.upper):
        centre, noise = region.lower, 0.0
    else:
        return None
    return Constrained(limit.map, centre - limit.offset, noise, prior)


def as_scan(A: LinearMap) -> ScanParts | None:
    """A as the scan of one image. A Fourier mask that acts on any other stack is not one."""
    if not _ends_in_fourier(A):
        return None
    scale, (fourier, *rest) = _factorise(A)
    assert isinstance(fourier, Fourier)
    coils = None
    if rest and isinstance(rest[0], Coils) and rest[0].input_shape == fourier.input_shape:
        coils, rest = rest[0], rest[1:]
    inner = functools.reduce(operator.matmul, rest) if rest else None
    if inner is not None and inner.output_shape != fourier.input_shape:
        return None
    return ScanParts(scale, fourier, coils, inner)


def multiple_of_identity(A: LinearMap) -> Any:
    """c if A is c times the identity, and else 0."""
    pick = A.selection
    return pick.scale if pick and pick.columns is None and np.ndim(pick.scale) == 0 else 0


def _factorise(A: LinearMap) -> tuple[Any, list[Operator]]:
    """A as a number times a product of operators, outermost first; no operators if it is not."""
    (matrix, columns, scale), *others = A.blocks
    if others or columns is not None or np.ndim(scale) or not isinstance(matrix, Operator):
        return 1.0, []
    factors = getattr(matrix, "factors", [matrix])
    scale *= np.prod([factor.factor for factor in factors if isinstance(factor, Scaling)])
    return scale, [factor for factor in factors if not isinstance(factor, Scaling)] if scale else []


def _ends_in_fourier(A: LinearMap) -> bool:
    """Whether A ends in a Fourier mask, and is not zero."""
    _, factors = _factorise(A)
    if not factors or not isinstance(factors[0], Fourier):
        return False
    return bool(factors[0].mask.any()) and all(factor.norm_bound for factor in factors)


def _regularised(problem: Problem) -> Regularised | None:
    f = problem.objective
    if len(f.terms) != 2 or problem.constraints or problem.has_bounds or f.linear.any():
        return None
    data, penalty = f.terms if isinstance(f.terms[0].h, Squares) else reversed(f.terms)
    prior = _prior(penalty)
    if prior is None or not isinstance(data.h, Squares) or not np.any(data.h.weights):
        return None
    weights = data.h.weights
    root = np.sqrt(2 * (np.max(weights) if is_uniform(weights) else weights))
    return Regularised(data.map.times(root), -root * data.offset, prior)


def _prior(term: Term) -> Prior | None:
    if not isinstance(term.h, Support) or term.offset.any():
        return None
    ball, depth = term.h.set, 1
    if isinstance(ball, GroupBalls) and ball.labels is None:
        radius, depth = ball.radius, ball.depth
    elif isinstance(ball, Box) and np.all(ball.lower == -ball.upper):
        radius = ball.upper
    else:
        return None

    scale, transform = multiple_of_identity(term.map), None
    if not scale:
        scale, factors = _factorise(term.map)
        if len(factors) != 1:
            return None
        transform = factors[0]
        # On a stack of images it is another penalty, and on real x a complex basis is too large.
        if transform.shape[1] != term.map.size or (term.map.real and transform.dtype.kind == "c"):
            return None
    if depth > 1 and (transform is None or transform.output_shape[0] != depth):
        return None
    weight = float(np.max(radius) * abs(scale))
    return (
        Prior(weight, transform, depth > 1) if 0 < weight < np.inf and is_uniform(radius) else None
    )
