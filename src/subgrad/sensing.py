"""Compressed sensing: the sparsest-looking explanation of a few linear measurements."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import subgrad as sg
from subgrad.functions.affine import OwnVariable
from subgrad.result import Result
from subgrad.vectors import number, numbers


def basis_pursuit(
    A: Any, b: ArrayLike, noise: float = 0.0, *, tol: float = 1e-6, **options: Any
) -> Result:
    """Minimise ‖x‖₁ subject to ‖A x - b‖₂ ≤ noise.

    Entries off the support are exactly zero. `result.dual` is a y with ‖Aᴴy‖∞ ≤ 1, whose value
    Re ⟨y, b⟩ - noise · ‖y‖ is the lower bound. x is complex if A or b is.

    Args:
        A: A dense or sparse matrix, or a `LinearOperator`.
        b: The measurements.
        noise: The norm of their error: about σ √m for m measurements with deviation σ.
        tol: The relative gap to prove.
        **options: `x0`, `max_iter`, `callback`, `record` and `progress`, as for `minimize`.

    >>> basis_pursuit([[1, 0, 1], [0, 1, 1]], [2, 2]).x
    array([0., 0., 2.])
    """
    b, noise = numbers(b, "b"), number(noise, "noise")
    A = A if hasattr(A, "shape") and not hasattr(A, "iloc") else numbers(A, "A")
    if len(A.shape) != 2:
        raise ValueError(f"A must be a matrix; got shape {A.shape}.")
    shape = getattr(A, "input_shape", A.shape[1])
    x = OwnVariable(shape, complex=np.iscomplexobj(A) or np.iscomplexobj(b))
    fitted = x.__rmatmul__(A)
    if b.size != fitted.size or (b.shape != fitted.shape and b.size != max(b.shape, default=1)):
        raise ValueError(
            f"b has shape {b.shape}, but A gives measurements of shape {fitted.shape}."
        )
    constraint = sg.norm2(fitted - b.reshape(fitted.shape)) <= noise
    return sg.minimize(sg.norm1(x), constraints=[constraint], tol=tol, **options)
