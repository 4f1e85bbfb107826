"""The entries of `minimize`'s table: from a recognised problem, through its method, to a result.

These methods choose their own starting points.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import TypeVar

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.inverse import structure
from subgrad.inverse.misfit import Mapped, Misfit, energy
from subgrad.inverse.relay import relay
from subgrad.inverse.scan import Scan
from subgrad.inverse.shrinkage import sparse_least_squares
from subgrad.inverse.structure import Regularised
from subgrad.inverse.tv_denoising import tv_denoising
from subgrad.inverse.tv_splitting import tv_splitting
from subgrad.maps import LinearMap
from subgrad.methods.driver import Settings, State, States, drive
from subgrad.operators import Coils, Fourier
from subgrad.problem import Problem
from subgrad.result import Result

Model = TypeVar("Model")

# Steps of complex basis pursuit before an interior-point method takes over, if one is affordable.
_COMPLEX_PATIENCE = 2000


def total_variation(problem: Problem, settings: Settings) -> Result:
    """Least squares plus total variation."""
    model = _require(structure.as_total_variation(problem), "sum_squares(…) + total_variation(x)")
    weight, differences, isotropic = model.prior
    assert differences is not None
    shape = differences.input_shape
    if scale := structure.multiple_of_identity(model.A):
        image, gain = (model.b / scale).reshape(shape), abs(scale) ** 2
        unfitted = energy(image.imag) / 2 if problem.real and np.iscomplexobj(image) else 0.0
        image = image.real if problem.real else image.astype(complex, copy=False)
        # The mean plays no part, but a large one would cost digits.
        mean = image.mean()
        states = tv_denoising(image - mean, weight / gain, isotropic, settings)
        return _drive(
            "total_variation", problem, settings, states, gain, unfitted, lambda x: x + mean
        )
    misfit, gain, unfitted = _misfit(model, shape)
    states = tv_splitting(misfit, weight / gain, isotropic, settings)
    return _drive("total_variation", problem, settings, states, gain, unfitted)


def shrinkage(problem: Problem, settings: Settings) -> Result:
    """Least squares under a Fourier mask, plus the 1-norm in an orthonormal basis."""
    model = _require(structure.as_sparse_scan(problem), "sum_squares(F @ x - b) + norm1(W @ x)")
    weight, basis, _ = model.prior
    misfit, gain, unfitted = _misfit(model, None if basis is None else basis.input_shape)
    misfit = misfit if basis is None else misfit.after(basis.H)
    states = sparse_least_squares(misfit, weight / gain, settings)
    image_of = _same if basis is None else basis.apply_adjoint
    return _drive("shrinkage", problem, settings, states, gain, unfitted, image_of)


def basis_pursuit(problem: Problem, settings: Settings) -> Result:
    """The least 1-norm in an orthonormal basis, subject to A x = b or ‖A x - b‖ ≤ noise."""
    from subgrad.inverse.pursuit_choice import pursue  # It loads the Lasso's engine.

    model = _require(structure.as_pursuit(problem), "norm1(x) subject to A @ x == b")
    A, (weight, basis, _) = model.A, model.prior
    if basis is not None:
        A = LinearMap.of(Mapped(A, basis.input_shape, np.inf) @ basis.H, A.real)
    states = pursue(A, model.b, model.noise, settings)
    image_of = _same if basis is None else basis.rmatvec

    def needs_newton(state: State) -> bool:
        """Complex problems have no path to end on, and ill-conditioned ones defeat shrinkage."""
        if A.real or state.nit != _COMPLEX_PATIENCE:
            return False
        from subgrad.general.plan import plan_of

        return plan_of(problem).finish_cost < inf

    states = relay(states, until=needs_newton)
    result = _drive("basis_pursuit", problem, settings, states, weight, 0.0, image_of)
    if result.status == "stalled" and not A.real and result.nit == _COMPLEX_PATIENCE:
        return _finish(problem, settings, result)
    return result


def _finish(problem: Problem, settings: Settings, result: Result) -> Result:
    """The interior-point method's answer to a complex basis pursuit, if it does better."""
    from subgrad.general.real_form import join
    from subgrad.general.solve import interior_point

    left = None if settings.max_iter is None else settings.max_iter - result.nit
    finished = interior_point(problem, replace(settings, max_iter=left))
    if not finished.success:
        return result
    return replace(finished, nit=result.nit + finished.nit, dual=-join(finished.dual[-1]))


def _misfit(model: Regularised, shape: tuple[int, ...] | None) -> tuple[Misfit, float, float]:
    """The data term as gain · (misfit + what no x can fit)."""
    A = model.A
    scale, factors = structure.factorise(A)
    if not structure.is_scan(A) or shape not in (None, factors[-1].input_shape):
        mapped = Mapped(A, shape or (A.size,), A.norm_bound or 1.0)
        return (
            Misfit(mapped, model.b.astype(np.result_type(model.b, mapped.dtype)), A.real),
            1.0,
            0.0,
        )
    fourier, *rest = factors
    assert isinstance(fourier, Fourier)
    coils = rest.pop(0) if rest and isinstance(rest[0], Coils) else None
    scan = Scan(fourier, coils)
    kspace = model.b.reshape(-1, *fourier.input_shape)
    misfit = Misfit(scan, scan.samples_of(kspace) / scale, A.real)
    if rest:
        misfit = misfit.after(functools.reduce(operator.matmul, rest))
    gain = abs(scale) ** 2
    return misfit, gain, sum(energy(coil * ~fourier.mask) for coil in kspace) / (2 * gain)


def _require(model: Model | None, form: str) -> Model:
    if model is None:
        raise ValueError(f'This method takes only problems like {form}. Use method="auto".')
    return model


def _same(x: Array) -> Array:
    return x


def _drive(
    name: str,
    problem: Problem,
    settings: Settings,
    states: States,
    gain: float,
    unfitted: float,
    image_of: Callable[[Array], Array] = _same,
) -> Result:
    """Run states whose objective, plus `unfitted` and times `gain`, is the problem's."""
    constant = problem.objective.constant + gain * unfitted

    def in_units(state: State) -> State:
        return replace(
            state,
            fun=gain * state.fun + constant,
            lower_bound=gain * state.lower_bound + constant,
            rounding=gain * state.rounding + 4 * EPS * abs(constant),
            dual=state.dual if gain == 1 else gain * state.dual,
        )

    return drive(
        relay(states, in_units), name, settings, output=lambda x: problem.output(image_of(x))
    )
