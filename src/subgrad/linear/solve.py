"""The way in: pick the engines for a problem, and where they start."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from subgrad.arrays import Array
from subgrad.linear import kinked, moments, whitening
from subgrad.linear.data import Point
from subgrad.linear.iterate import Iterate
from subgrad.linear.problem import Problem
from subgrad.linear.sampling import pilot_size, sample_rows
from subgrad.linear.smooth import iterate_smooth

# Steps for each strength, unless the caller says otherwise. Most need fewer than 20.
DEFAULT_MAX_STEPS, _CRAWLING_STEPS = 1000, 40
# A fit to a sample is a start if it takes this part of the rows at most, has this many for each
# coefficient, and settles within this many steps. One that takes longer is far out, and misleads.
_SAMPLE_SHARE, _SAMPLE_ROWS_PER_COEF, _SAMPLE_STEPS, _SAMPLE_TOL = 1 / 8, 5, 15, 1e-3
# In memory, a pass costs more than the steps on a sample from this many entries.
_SAMPLE_FROM = 4_000_000


def method_name(problem: Problem, strength: float = 1.0) -> str:
    """The engine that `iterates` starts with."""
    if kinked.ascends(problem, strength):
        return "dual_coordinate_ascent"
    if not problem.loss.is_smooth:
        return "screened_interior_point"
    return "working_set_least_squares" if problem.loss.is_quadratic else "working_set_newton"


def iterates(
    problem: Problem,
    strengths: Array,
    start: Point | None = None,
    tol: float = 1e-6,
    max_steps: int | None = None,
    every_step: bool = False,
) -> Iterator[Iterate]:
    """Certified points for falling `strengths`, until each has had one with a status.

    Their intercepts are for the centred data: see `uncentre`. The engine for kinked losses
    only certifies the steps on the way if it is asked for `every_step`.
    """
    if not problem.loss.is_smooth:
        yield from kinked.iterate_kinked(problem, strengths, start, tol, max_steps, every_step)
        return
    ascends = kinked.ascends(problem, strengths[0])
    if start is not None:
        start = _better_start(problem, strengths[0], start) if problem.data.in_memory else start
    elif len(strengths) == 1:
        start = None if ascends else _start_from_sample(problem, strengths)
    elif problem.data.in_memory and not problem.loss.is_quadratic:
        # From there no coefficient enters by mistake, so a path begins with exact zeros.
        null, settled = null_point(problem)
        start = null if settled else None
    start = problem.starting_point() if start is None else start
    max_steps = DEFAULT_MAX_STEPS if max_steps is None else max_steps
    if not (ascends or moments.pays_off(problem, len(strengths))):
        yield from _iterate_rows(problem, strengths, start, tol, max_steps)
        return
    shortcut = kinked.iterate_by_ascent if ascends else moments.iterate_moments
    unproved = np.ones(len(strengths), bool)
    for iterate in shortcut(problem, strengths, start, tol, max_steps):
        if iterate.status == "optimal":
            unproved[iterate.place] = False
            yield iterate
        elif iterate.place == unproved.argmax():
            start = Point(iterate.coefs[None], iterate.intercepts[None])
    if (places := np.flatnonzero(unproved)).size:
        for iterate in _iterate_rows(problem, strengths[places], start, tol, max_steps):
            yield iterate._replace(place=places[iterate.place])


def _iterate_rows(
    problem: Problem, strengths: Array, start: Point, tol: float, max_steps: int
) -> Iterator[Iterate]:
    """The smooth engine, with a second try for each strength that it crawls at or gives up on."""
    left, untried = set(range(len(strengths))), np.ones(len(strengths), bool)
    for iterate in iterate_smooth(problem, strengths, start, tol, max_steps):
        if (place := iterate.place) not in left:
            continue
        crawls = iterate.status is None and iterate.steps >= _CRAWLING_STEPS
        if untried[place] and (crawls or iterate.status == "stalled"):
            untried[place] = False
            budget = max_steps - iterate.steps
            iterate = whitening.retry(problem, strengths[place], iterate, tol, budget)
        yield iterate
        if iterate.status:
            left.remove(place)
        if not left:
            return


def _better_start(problem: Problem, strength: float, start: Point) -> Point:
    """The plain start, if it is lower: far from the data, Newton's model has no curvature."""
    plain = problem.starting_point()
    saved = problem.mean_loss(plain)[0] - problem.mean_loss(start)[0]
    paid = strength * problem.penalty.increase(plain.coefs[0], start.coefs[0])
    return start if paid <= saved else plain


def _start_from_sample(problem: Problem, strengths: Array) -> Point | None:
    """Spare the passes of the first, long steps by taking them on a sample of the rows."""
    data = problem.data
    count = min(pilot_size(data), int(_SAMPLE_SHARE * data.shape[0]))
    enough = count > _SAMPLE_ROWS_PER_COEF * problem.penalty.size > 0
    costly = not data.in_memory or (data.entries >= _SAMPLE_FROM and not problem.loss.is_quadratic)
    if not (enough and costly) or moments.pays_off(problem, 1):
        return None
    pilot = replace(problem, data=sample_rows(data, count))
    *_, last = iterates(pilot, strengths, None, _SAMPLE_TOL, _SAMPLE_STEPS)
    if last.status != "optimal":
        return None
    coefs = last.coefs.reshape(problem.loss.outputs, -1)
    return warm_start(problem, coefs, uncentre(pilot, coefs, last.intercepts))


def uncentre(problem: Problem, coefs: Array, intercepts: Array) -> Array:
    """Intercepts for the user's X and y, given `coefs` of shape (..., outputs, columns)."""
    data = problem.data
    if not data.has_intercept:
        return intercepts
    shifts = coefs.reshape(intercepts.size, -1) @ data.statistics.means
    return intercepts + data.y_offset - shifts.reshape(intercepts.shape)


def warm_start(problem: Problem, coefs: Array, intercepts: Array) -> Point:
    """A starting point from the user's `coefs`, of shape (outputs, columns), and intercepts."""
    flat = problem.penalty.nearest(coefs.ravel() * (problem.spreads > 0))
    centred = intercepts - uncentre(problem, flat.reshape(coefs.shape), np.zeros(len(coefs)))
    keeps_intercepts = problem.data.has_intercept and not problem.loss.is_quadratic
    return Point(flat[None], centred[None] * keeps_intercepts)


def free_columns(problem: Problem) -> Array:
    """The columns with an unpenalised coefficient."""
    return np.flatnonzero(problem.penalty.is_free.reshape(problem.loss.outputs, -1).any(axis=0))


def null_point(problem: Problem) -> tuple[Point, bool]:
    """The fit of the intercepts and unpenalised columns alone, and whether it is proved."""
    point, free = problem.starting_point(), free_columns(problem)
    if not free.size and (problem.loss.is_quadratic or problem.loss.can_recede):
        return point, True
    *_, null = iterates(problem.restrict(free), np.zeros(1), tol=1e-9)
    point.coefs[0, problem.penalty.coordinates(free)] = null.coefs
    return Point(point.coefs, null.intercepts[None]), null.status == "optimal"
