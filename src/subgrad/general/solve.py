"""The methods for general models as `minimize` calls them, and what each falls back on."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from subgrad.arrays import Array
from subgrad.general import splitting
from subgrad.general.interior import InteriorPoint
from subgrad.general.lowering import lower
from subgrad.general.model import Iterate, Model, lift, starting_point
from subgrad.general.plan import Plan, interior_point_on, plan_of
from subgrad.general.program import Program
from subgrad.general.run import Run
from subgrad.methods.driver import Settings, States, drive
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.threads import serial_blas
from subgrad.vectors import number

_DEFAULT_MAX_ITER = 100_000
# A splitting method gets at least this many steps before any finish.
_FAIR_TRIAL = 2000
# For the sake of a proof alone, a finish may cost this many times the work so far.
_PROOF_WORTH = 2
# An iterate with no greater relative error than this marks where the solution is.
_NEARBY = 1e-3
# A trial of splitting may cost this share of an interior-point solve, if that buys as many steps
# as a well-conditioned model takes.
_TRIAL_SHARE, _SHORTEST_TRIAL = 0.6, 250


def primal_dual(
    problem: Problem, settings: Settings, *, step: Any = None, finish: bool = True
) -> Result:
    """Chambolle and Pock's method, which needs only products with the matrices.

    Args:
        step: The primal step τ. With it the iterates are the textbook's, with σ τ ‖K‖² = 1.
        finish: Whether an interior-point method may take over if progress is slow.
    """
    return solve(problem, settings, "primal_dual", step, finish)


def admm(problem: Problem, settings: Settings, *, step: Any = None, finish: bool = True) -> Result:
    """The alternating direction method of multipliers, with one linear solve a step.

    Args:
        step: 1 / ρ, the step of each prox. With it the iterates are the textbook's.
        finish: Whether an interior-point method may take over if progress is slow.
    """
    return solve(problem, settings, "admm", step, finish)


def interior_point(problem: Problem, settings: Settings) -> Result:
    """A primal-dual interior-point method: a few dozen factorisations, whatever the scaling."""
    return solve(problem, settings, "interior_point")


def interior_point_or_sooner(problem: Problem, settings: Settings) -> Result:
    """What `method="auto"` does where Newton steps are affordable: try a shortcut first."""
    return solve(problem, settings, "interior_point", shortcut=True)


def admm_or_sooner(
    problem: Problem, settings: Settings, *, step: Any = None, finish: bool = True
) -> Result:
    """What `method="auto"` does: an image model that crawls is finished without a full trial."""
    return solve(problem, settings, "admm", step, finish, shortcut=True)


def solve(
    problem: Problem,
    settings: Settings,
    method: str,
    step: Any = None,
    finish: bool = True,
    taken: int = 0,
    shortcut: bool = False,
) -> Result:
    """Run a method by name. Another may have `taken` some steps already."""
    if problem.has_oracle:
        raise ValueError(
            f"The method {method!r} needs a formula for each term, and an oracle has none. "
            'Use method="auto".'
        )
    step = None if step is None else number(step, "step", positive=True)
    plan = plan_of(problem)
    if method == "interior_point" and not shortcut and plan.finish_cost == inf:
        raise ValueError(
            "This model is too large for an interior-point method, or has a term that is not "
            'made of cones. Use method="auto".'
        )
    max_iter = _DEFAULT_MAX_ITER if settings.max_iter is None else settings.max_iter
    run = Run(plan.model, settings, max_iter, taken, step)

    def states() -> States:
        yield replace(run.judge.opening(), nit=taken)
        if step is not None:
            stop = yield from _textbook(run, plan, method, step)
        elif method == "interior_point":
            stop = (yield from _shortcut(run, plan)) if shortcut else None
            stop = stop or (yield from _second_order(run, plan))
            if not (stop or run.converged):
                stop = yield from _first_order(run, plan, "admm", finish=True)
        else:
            hasty = shortcut and bool(plan.model.spectra)
            stop = yield from _first_order(run, plan, method, finish, hasty)
            work = max(run.nit, _FAIR_TRIAL) * plan.splitting_cost
            if (
                not stop
                and finish
                and plan.finish_cost < (_PROOF_WORTH * work if run.converged else inf)
            ):
                stop = yield from _second_order(run, plan)
        return stop or run.ending()

    with nullcontext() if plan.gains_from_threads else serial_blas:
        result = drive(states(), method, settings, default_max_iter=max_iter, output=problem.output)
    if shortcut and run.methods == ["primal_dual"]:
        result = replace(result, method="primal_dual")
    if result.status == "unbounded" and problem.constraints:
        # A ray of descent starts from a feasible point, and there may be none.
        anywhere = replace(problem, objective=problem.objective.part([]))
        found = solve(anywhere, Settings(settings.tol or Settings.tol), method)
        if not found.success:
            return replace(found, fun=inf, lower_bound=-inf, dual=None)
    if result.status == "infeasible":
        return replace(result, fun=inf, lower_bound=-inf, dual=None)
    return replace(result, dual=_by_term(plan.model, result.dual))


def _textbook(run: Run, plan: Plan, method: str, step: float) -> States:
    """The iteration runs in the caller's units, and is judged in the scaled ones."""
    model, basis = lift(plan.model.problem), plan.model.basis
    iteration = _splitting(model, method, plan.factorise, exact=True)
    iterates = (
        Iterate(z / basis, y, steps, rays and (rays[0] / basis, rays[1]))
        for z, y, steps, rays in splitting.textbook(iteration, starting_point(model), step)
    )
    return run.follow(method, plan.model, iterates, first_order=True, factorise=plan.factorise)


def _first_order(run: Run, plan: Plan, method: str, finish: bool, hasty: bool = False) -> States:
    model, factorise = plan.model, plan.factorise
    iterates = splitting.restarted(_splitting(model, method, factorise), starting_point(model))

    def overdue(steps: int) -> bool:
        """Whether the steps so far have cost as much as a finish would, or are on course to."""
        if not finish or (steps < _FAIR_TRIAL and not hasty):
            return False
        budget = plan.finish_cost / plan.splitting_cost
        return steps >= budget or (hasty and budget < inf and run.is_off_course(steps, budget))

    return run.follow(method, model, iterates, True, factorise, overdue)


def _splitting(model: Model, method: str, factorise: bool, exact: bool = False) -> Any:
    if method == "admm":
        return splitting.Admm(model, factorise, exact)
    return splitting.PrimalDual(model)


def _shortcut(run: Run, plan: Plan) -> States:
    """Clarabel for a tiny model. For a large one, splitting, while it is on course to win."""
    # Whoever watches or limits the steps is counting those of the method that `explain` names.
    if not run.tol or run.watched or run.steps_left < _FAIR_TRIAL:
        return None
    if plan.tiny_program:
        # The certificate mends what is left of its errors, so it need not refine its solves.
        return (yield from _clarabel(run, plan.tiny_program, iterative_refinement_enable=False))
    if (budget := _TRIAL_SHARE * plan.finish_cost / plan.splitting_cost) < _SHORTEST_TRIAL:
        return None
    model, off_course = plan.model, partial(run.is_off_course, budget=budget)
    iterates = splitting.restarted(splitting.PrimalDual(model), starting_point(model))
    factorise = plan.repairs_by_factorising
    trial = run.follow("primal_dual", model, iterates, True, factorise, off_course, farewell=False)
    return (yield from trial)


def _second_order(run: Run, plan: Plan) -> States:
    """A solve; if that proves nothing, one in a better origin and basis; and then Clarabel's."""
    model, newton = plan.explicit, plan.newton
    assert model is not None
    if stop := (yield from _attempt(run, model, newton)):
        return stop
    better = model
    if run.best and run.best.model is model and run.best.infeasibility < _NEARBY:
        better = model.centred(run.best.iterate.z)
    if plan.can_whiten:
        better = better.whitened()
    if better is not model:
        stop = yield from _attempt(run, better, newton and interior_point_on(better))
    if newton and not (stop or run.converged) and plan.has_clarabel:
        stop = yield from _attempt(run, model, None)
    return stop


def _attempt(run: Run, model: Model, newton: InteriorPoint | None) -> States:
    if newton:
        return run.follow("interior_point", model, newton.iterates(run.tol))
    return _clarabel(run, lower(model, cones_only=True))


def _clarabel(run: Run, program: Program, **options: Any) -> States:
    from subgrad.general.conic import clarabel_solution

    return run.follow(
        "clarabel", program.model, clarabel_solution(program, run.steps_left, **options)
    )


def _by_term(model: Model, y: Array | None) -> tuple[Array, ...] | None:
    """The dual point of each term, then of each constraint, then of the bounds."""
    if y is None:
        return None
    parts = ([y[piece.rows] for piece in model.pieces[own]] for own in model.owners)
    return tuple(np.concatenate([np.zeros(0), *own]) for own in parts)
