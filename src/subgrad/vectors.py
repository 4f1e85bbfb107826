"""Flat vectors, real or complex: how they come in, go out, and are measured."""

import math
from typing import Any, TypeAlias

import numpy as np

from subgrad.arrays import EPS, Array, Values

Shape: TypeAlias = tuple[int, ...]

# Relative error of a short chain of arithmetic: enough to take 0.1 + 0.2 for 0.3.
ROUNDING = 4 * EPS
# Relative error of a projection or a factorisation, whose result must still count as a member.
TOLERANCE = 1024 * EPS
# Up to this size, filling an array is quicker than making a view.
_SHORT = 4096


def numbers(value: Any, name: str, *, infinite: bool = False, real: bool = False) -> Array:
    """`value` as an array of float64 or complex128, copied only if it is of another type."""
    try:
        array = np.asarray(value)
        array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numbers, not {type(value).__name__}.") from None
    if real and array.dtype.kind == "c":
        raise ValueError(f"{name} must be real.")
    if np.isnan(array).any() if infinite else not is_finite(array):
        raise ValueError(f"{name} contains NaN{'' if infinite else ' or infinity'}.")
    return array


def is_finite(array: Array) -> bool:
    """Whether no entry is NaN or infinite. A dot product is the quickest pass that can tell."""
    entries = array.ravel("K")
    return math.isfinite(np.vdot(entries, entries).real) or bool(np.isfinite(entries).all())


def number(value: Any, name: str, *, positive: bool = False) -> float:
    """`value` as one finite float that is at least 0, or above 0 if `positive`."""
    array = numbers(value, name, real=True)
    if array.size != 1 or array.item() < 0 or (positive and array.item() == 0):
        kind = "a positive number" if positive else "a number, at least 0"
        raise ValueError(f"{name} must be {kind}; got {value!r}.")
    return array.item()


def spread(values: Array, shape: Shape, name: str) -> Values:
    """A parameter for each entry of an array of `shape`, flat, or one number for them all."""
    if values.size == 1:
        return values.item()
    try:
        return np.broadcast_to(values, shape).flatten()
    except ValueError:
        raise ValueError(f"{name} has shape {values.shape}, which does not fit {shape}.") from None


def shaped(vector: Array, shape: Shape) -> Any:
    """A flat vector as the caller sees it: an array of `shape`, or a Python number."""
    return vector.reshape(shape).copy() if shape else vector.item()


def inner(a: Array, b: Array) -> float:
    """The inner product, which treats a complex entry as two real ones."""
    return float(np.vdot(a, b).real)


def energy(vector: Array) -> float:
    """The squared Euclidean norm."""
    return inner(vector, vector)


def length(vector: Array) -> float:
    """The Euclidean norm, even where its square would overflow or vanish."""
    square = float(np.vdot(vector, vector).real)
    if 1e-280 < square < 1e280:
        return square**0.5
    peak = float(np.abs(vector).max(initial=0.0))
    if not 0 < peak < np.inf:
        return peak
    return peak * float(np.linalg.norm(np.abs(vector) / peak))


def full(values: Values, size: int) -> Array:
    """A number or a vector as a vector, for reading only."""
    if getattr(values, "shape", ()) == (size,):
        return values
    return np.full(size, values) if size <= _SHORT else np.broadcast_to(values, size)


def is_uniform(values: Values) -> bool:
    """Whether all entries are the same, to rounding."""
    return np.ndim(values) == 0 or bool(np.ptp(values) <= ROUNDING * np.abs(values).max())


def show(values: Values) -> str:
    """A number or a vector, briefly."""
    entries = np.ravel(values) + 0.0
    if np.ndim(values) == 0:
        return f"{entries[0]:g}"
    return f"({', '.join(f'{entry:g}' for entry in entries[:6])}{', …' * (entries.size > 6)})"
