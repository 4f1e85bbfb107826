"""Solve with Kᵀ W K from products alone: conjugate gradients, behind an FFT where one fits."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft

from subgrad.arrays import Array
from subgrad.general.metric import Metric
from subgrad.general.model import Model
from subgrad.general.systems import Solve, System
from subgrad.operators import Differences
from subgrad.vectors import inner, length

# Where the preconditioner sees no curvature, it assumes this share of the greatest.
_FLATTEST = 1e-12
# Wavelet filters are orthogonal to about ten digits.
_ALIKE = 1e-8


def conjugate_gradients(model: Model, metric: Metric, accuracy: float, most_steps: int) -> System:
    """Its solves are to a relative `accuracy` in the norm of the preconditioner."""
    matrix, precondition = model.matrix, preconditioner(model, metric.weights)

    def solve(v: Array) -> Array:
        solution, direction = np.zeros(v.size), precondition(v)
        energy = inner(v, direction)
        goal = accuracy**2 * energy
        for _ in range(most_steps):
            image = matrix.adjoint(metric.apply(matrix.apply(direction)))
            curvature = inner(direction, image)
            if curvature <= _FLATTEST * energy:
                return solution + direction
            solution += energy / curvature * direction
            v = v - energy / curvature * image
            preconditioned = precondition(v)
            previous, energy = energy, inner(v, preconditioned)
            if energy <= goal:
                break
            direction = preconditioned + energy / previous * direction
        return solution

    return System(matrix, metric, solve)


def is_diagonalised(model: Model) -> bool:
    """Whether a transform alone can do ADMM's solve: all other terms treat all entries alike."""
    if not model.spectra:
        return False
    others, matrix = model.weights.copy(), model.matrix
    for spectrum in model.spectra:
        others[spectrum.rows] = 0.0
    probe = np.random.default_rng(0).standard_normal(model.cost.size)
    expected = matrix.column_squares(others).mean() * probe
    error = matrix.adjoint(others * matrix.apply(probe)) - expected
    return length(error) <= _ALIKE * length(expected)


def preconditioner(model: Model, weights: Array) -> Solve:
    """The inverse of the diagonal of Kᵀ W K, in the basis that suits its operators.

    Beside a Fourier mask, differences are taken to wrap around, which only adds to Kᵀ W K.
    """
    diagonal = model.matrix.column_squares(weights)
    diagonal = np.where(diagonal > 0, diagonal, diagonal.max() or 1.0)
    if not model.spectra:
        return lambda v: v / diagonal
    shape, real = model.problem.shape, model.problem.real
    size, others = model.problem.size * (2 - real), weights.copy()
    cosine = all(getattr(part.operator, "periodic", True) is False for part in model.spectra)
    eigenvalues = np.zeros(shape)
    for rows, operator, gain in model.spectra:
        if isinstance(operator, Differences) and not cosine:
            operator = Differences(shape, periodic=True)
        eigenvalues += weights[rows].mean() * gain * operator.gram_eigenvalues()
        others[rows] = 0.0
    eigenvalues *= model.basis[0] ** 2
    eigenvalues += model.matrix.column_squares(others)[:size].mean()
    if real and not cosine:
        # A real image has the same energy at each frequency and its opposite.
        opposite = np.roll(np.flip(eigenvalues), 1, range(len(shape)))
        eigenvalues = (eigenvalues + opposite) / 2
    eigenvalues[eigenvalues <= _FLATTEST * eigenvalues.max()] = eigenvalues.max() or 1.0
    transforms: Any = (fft.dctn, fft.idctn) if cosine else (fft.fftn, fft.ifftn)

    def precondition(v: Array) -> Array:
        image = v[:size] if real else v[: size // 2] + 1j * v[size // 2 : size]
        image = transforms[1](transforms[0](image.reshape(shape)) / eigenvalues).ravel()
        parts = [image.real] if real else [image.real, image.imag]
        return np.concatenate([*parts, v[size:] / diagonal[size:]])

    return precondition
