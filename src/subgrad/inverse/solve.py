"""The entries of `minimize`'s table: from a recognised problem, through its method, to a result.

A caller's x0 is iterate 0, and stays the answer until it is beaten. Each method has a first guess
of its own; those that can go on from any point take x0 instead, if it is the better one.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import TypeVar

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.general.real_form import join
from subgrad.inverse import structure
from subgrad.inverse.finish import drive_or_hand_over
from subgrad.inverse.misfit import Mapped, Misfit
from subgrad.inverse.scan import Scan
from subgrad.inverse.shrinkage import sparse_least_squares
from subgrad.inverse.structure import Constrained, Regularised
from subgrad.inverse.tv_denoising import tv_denoising
from subgrad.inverse.tv_splitting import tv_splitting
from subgrad.maps import LinearMap
from subgrad.methods.driver import Settings, State, States
from subgrad.methods.relay import relay
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.vectors import energy, length

Model = TypeVar("Model", Regularised, Constrained)
Change = Callable[[Array], Array]

# Beyond this norm of the data, or its inverse, squared residuals overflow or vanish from the gap.
_RANGE = 1e135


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
    start = _warm_start(problem, misfit, _same, _same)
    states = tv_splitting(misfit, weight / gain, isotropic, settings, start)
    return _drive("total_variation", problem, settings, states, gain, unfitted)


def shrinkage(problem: Problem, settings: Settings) -> Result:
    """Least squares under a Fourier mask, plus the 1-norm in an orthonormal basis."""
    model = _require(structure.as_sparse_scan(problem), "sum_squares(F @ x - b) + norm1(W @ x)")
    weight, basis, _ = model.prior
    misfit, gain, unfitted = _misfit(model, None if basis is None else basis.input_shape)
    misfit = misfit if basis is None else misfit.after(basis.H)
    image_of = _same if basis is None else basis.apply_adjoint
    start = _warm_start(problem, misfit, image_of, _same if basis is None else basis.apply)
    states = sparse_least_squares(misfit, weight / gain, settings, start)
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

    result = _drive("basis_pursuit", problem, settings, states, weight, 0.0, image_of)
    if result.method == "interior_point" and result.dual is not None:
        y = -result.dual[-1]
        return replace(result, dual=y if y.size == A.rows else join(y))
    return result


def _misfit(model: Regularised, shape: tuple[int, ...] | None) -> tuple[Misfit, float, float]:
    """The data term as gain · (misfit + what no x can fit)."""
    A = model.A
    parts = structure.as_scan(A)
    if parts is None or shape not in (None, parts.input_shape):
        mapped = Mapped(A, shape or (A.size,), A.norm_bound or 1.0)
        target = model.b.astype(np.result_type(model.b, mapped.dtype))
        return Misfit(mapped, target, A.real), 1.0, 0.0
    scale, fourier, coils, inner = parts
    scan, gain = Scan(fourier, coils), abs(scale) ** 2
    kspace = model.b.reshape(-1, *fourier.input_shape)
    misfit = Misfit(scan, scan.samples_of(kspace) / scale, A.real)
    unfitted = sum(energy(coil * ~fourier.mask) for coil in kspace) / (2 * gain)
    return misfit if inner is None else misfit.after(inner), gain, unfitted


def _warm_start(
    problem: Problem, misfit: Misfit, image_of: Change, inverse: Change
) -> Array | None:
    """x0 in the terms of `misfit`, if it beats back projection."""
    x0, f = problem.x0, problem.objective.value
    if x0 is None or not f(x0) < f(image_of(misfit.back_projection()).ravel()):
        return None
    return inverse(x0.reshape(misfit.operator.input_shape))


def _require(model: Model | None, form: str) -> Model:
    if model is None:
        raise ValueError(f'This method takes only problems like {form}. Use method="auto".')
    if (size := length(model.b)) and not 1 / _RANGE < size < _RANGE:
        raise ValueError(f"The data's norm is {size:.0e}, too extreme to square. Rescale it.")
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
    image_of: Change = _same,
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

    def from_x0() -> States:
        if (x0 := problem.x0) is not None:
            violation = 0.0 if problem.whole.value(x0) < inf else inf
            yield State(x0, problem.objective.value(x0), violation=violation, nit=0)
        return (yield from relay(states, in_units))

    def output(x: Array) -> Array:
        return problem.output(x if x is problem.x0 else image_of(x))

    return drive_or_hand_over(from_x0(), name, problem, settings, output)
