"""Damped Newton: x ← x - step · H⁻¹ ∇f(x), with the step halved from 1 until f falls enough.

The same solve corrects each term's gradient to a dual point that is feasible, and so proves a
lower bound: u = ∇h(z) + ∇²h(z) A d has Σ Aᴴ u + linear = ∇f + H d = 0.
"""

from __future__ import annotations

from math import inf, nan, sqrt
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from subgrad import steps
from subgrad.arrays import EPS, Array
from subgrad.errors import NotExactError
from subgrad.formulas import Sum, curvature
from subgrad.methods.composite import HORIZON, NO_MINIMISER, Composite, Probe
from subgrad.methods.driver import OUT_OF_STEPS, UNBOUNDED, Settings, State, States, drive
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.stopping import until
from subgrad.vectors import TOLERANCE, inner, length

# The share of the predicted decrease that a step must deliver (Armijo's rule).
_SUFFICIENT = 1e-4
# Where a loss is flat, as Huber's is far out, this part of its greatest curvature stands in.
_LEAST_CURVATURE = 1e-9
# A step that delivers this share has met no curvature, and may as well be longer.
_STRAIGHT = 0.9
_MOST_HALVINGS = 200
# Tight enough that a quadratic is done in a step or two.
_CG_TOL = 1e-10
# Past this conditioning, forming the Hessian has lost digits that its square root still has.
_SQUARING_LOSES = 1e-11
# A run this long may be chasing a minimum that is not attained.
_USUAL_STEPS = 15
# Up to this many variables, a step takes a fraction of a second.
_QUICK_SIZE = 1000


def applies(problem: Problem) -> bool:
    """Whether the problem is smooth and unconstrained, with a known Hessian."""
    f = problem.objective
    if problem.restrictions or not f.smooth:
        return False
    try:
        for term in f.terms:
            term.h.hessian(term.argument(problem.start))
    except NotExactError:
        return False
    return True


def is_quickest(problem: Problem) -> bool:
    """Whether it applies, and each step's factorisation is cheap."""
    return problem.size <= _QUICK_SIZE and applies(problem)


def solve(problem: Problem, settings: Settings, *, step: Any = None, stop: Any = None) -> Result:
    """Run the method; a `step` replaces the line search."""
    if not applies(problem):
        raise ValueError(
            "The method 'newton' needs a smooth function with no constraints, and of an oracle its "
            "hessian=. For kinks or constraints, use 'fista' or 'auto'."
        )
    rule = None if step is None else steps.as_rule(step)
    if not isinstance(rule, steps.Schedule | steps.Backtracking | None):
        raise ValueError("Newton's step does not depend on L. Leave out step, or give a number.")
    states = until(
        iterates(Composite(problem, "newton"), problem.start, rule), stop, problem.output
    )
    return drive(states, "newton", settings, default_max_iter=500, output=problem.output)


def iterates(
    problem: Composite, x: Array, rule: steps.Schedule | steps.Backtracking | None
) -> States:
    f, step, k = problem.f, nan, 0
    sizes = rule.start() if isinstance(rule, steps.Schedule) else None
    here = Probe(f, x)
    while True:
        bends = [term.h.hessian(z) for term, z in zip(f.terms, here.arguments, strict=True)]
        direction, flat = _direction(here, bends)
        state = _state(problem, here, bends, direction, flat is None)
        receding = rule is None and k >= _USUAL_STEPS and problem.recedes(here.x, x)
        state.step, state.residual = step, inf if receding else state.residual
        yield state
        if receding:
            return NO_MINIMISER
        if flat is not None and _is_ray(f, flat):
            return UNBOUNDED
        direction = direction if flat is None else direction + flat
        if sizes is None:
            step = _line_search(
                here, direction, rule if isinstance(rule, steps.Backtracking) else None
            )
            if step in (0, inf):
                return UNBOUNDED if step else None
        elif not (step := sizes(k, here.value, length(here.gradient)) or 0.0):
            return OUT_OF_STEPS
        here, k = Probe(f, here.x + step * direction), k + 1


def _state(
    problem: Composite, here: Probe, bends: list[Any], direction: Array, solved: bool
) -> State:
    f = problem.f
    state = State(here.x, here.value, gradient=here.gradient, rounding=here.rounding())
    duals, size = [], np.abs(f.linear)
    for term, bend, u in zip(f.terms, bends, here.duals, strict=True):
        change = term.map.apply(direction)
        duals.append(u + (bend @ change if np.ndim(bend) == 2 else bend * change))
        size = size + term.map.adjoint_magnitude(duals[-1])
    state.lower_bound, state.dual, _ = problem.lower_bound(here)
    infeasibility = np.abs(f.pull(duals))
    if np.all(infeasibility <= TOLERANCE * size):
        bound = problem.dual_value(duals) - infeasibility @ np.abs(here.x + direction)
        if bound > state.lower_bound:
            state.lower_bound, state.dual = bound, duals
    # The Newton decrement estimates twice the gap.
    decrement = -inner(here.gradient, direction)
    if solved:
        relative = abs(decrement / here.value) if here.value else inf
        state.residual = 0.0 if abs(decrement) <= state.rounding else sqrt(relative)
    return state


def _direction(here: Probe, bends: list[Any]) -> tuple[Array, Array | None]:
    """-H⁺ ∇f, and a descent direction along which H is 0, if there is one."""
    f, gradient, terms, weights = here.f, here.gradient, list(here.f.terms), list(bends)
    for k, term in enumerate(f.terms):
        # Where the slope dies away with the curvature, the floor must too, or it would pass for
        # a minimum.
        steepness = length(here.duals[k]) / (term.h.lipschitz(term.map.rows) or 1.0)
        least = _LEAST_CURVATURE * (steepness or 1.0) * term.h.curvature[1]
        if np.ndim(bends[k]) < 2:
            weights[k] = np.maximum(bends[k], least)
        elif np.all(least < inf):
            terms.append(term)
            weights.append(least)
    if f.size > curvature.DENSE_SIZE:
        hessian = LinearOperator(
            (f.size,) * 2, curvature.product(terms, weights), dtype=gradient.dtype
        )
        return cg(hessian, -gradient, rtol=_CG_TOL, maxiter=f.size)[0], None
    hessian = curvature.gram(terms, weights, f.size)
    # With a unit diagonal, the units of the columns no longer matter.
    diagonal = np.abs(hessian.diagonal())
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    # Taking sizes makes it a descent direction even where an oracle is not convex.
    values, resolution = np.abs(values), 8 * EPS * sqrt(f.size)
    if values.min() < _SQUARING_LOSES * values.max() and all(np.ndim(w) < 2 for w in weights):
        root = curvature.root(terms, weights)
        root = (root.toarray() if sparse.issparse(root) else root) * scale
        _, values, rows = np.linalg.svd(root, full_matrices=len(root) < f.size)
        values, vectors = np.pad(values, (0, f.size - values.size)) ** 2, rows.conj().T
        resolution = (16 * resolution) ** 2
    slopes = vectors.conj().T @ (scale * gradient)
    curved = values > resolution * max(values.max(), 1.0)
    direction = -scale * (vectors[:, curved] @ (slopes[curved] / values[curved]))
    flat = -scale * (vectors[:, ~curved] @ slopes[~curved])
    noise = length(scale * f.slope_error(here.x)) if not curved.all() else 0.0
    return direction, flat if length(slopes[~curved]) > noise else None


def _is_ray(f: Sum, direction: Array) -> bool:
    """Whether only the linear part changes along the direction, and falls."""
    still = (
        np.abs(t.map.apply(direction))
        <= TOLERANCE * t.map.magnitude(np.full(f.size, length(direction)))
        for t in f.terms
    )
    return inner(f.linear, direction) < 0 and all(part.all() for part in still)


def _line_search(here: Probe, direction: Array, rule: steps.Backtracking | None) -> float:
    """The step: 0 if rounding hides any decrease, and infinite if there is no end to it."""
    f, slope = here.f, inner(here.gradient, direction)
    changes = [term.map.apply(direction) for term in f.terms]

    def value(step: float) -> float:
        arguments = [z + step * dz for z, dz in zip(here.arguments, changes, strict=True)]
        return Probe(f, here.x + step * direction, arguments).value

    step, shrink = (1.0, 0.5) if rule is None else (rule.initial, rule.shrink)
    while rule is None and slope < 0 and value(step) <= here.value + _STRAIGHT * step * slope:
        step *= 2
        if step > HORIZON:
            return inf
    for halvings in range(_MOST_HALVINGS):
        reached = value(step)
        if reached < here.value and reached <= here.value + _SUFFICIENT * step * slope:
            # After an overshoot, the first step that is good enough may still be far too long.
            while halvings and rule is None and (shorter := value(step / 2)) < reached:
                step, reached = step / 2, shorter
            return step
        step *= shrink
    return 0.0
