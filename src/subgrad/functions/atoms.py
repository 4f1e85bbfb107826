"""The convex functions of an affine expression e from which all others are built.

Each is scalar-valued. The entrywise ones sum over the entries, times `weights` ≥ 0 if given.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.errors import NotConvexError
from subgrad.formulas import ElasticLoss, Envelope, Indicator, Logistic, LogSumExp, Squares, Support
from subgrad.formulas.base import Formula
from subgrad.functions.affine import Affine
from subgrad.functions.factor import square_root
from subgrad.functions.function import Function
from subgrad.maths.elastic_box import ElasticBox
from subgrad.operators import Differences
from subgrad.sets import Ball, Box, GroupBalls, L1Ball, Set, Simplex, SpectralBall
from subgrad.vectors import Shape, number, numbers, show, spread


def norm1(e: Affine, weights: Any = None) -> Function:
    """Σ |eᵢ|.

    >>> import subgrad as sg
    >>> sg.norm1(sg.Variable(2)).subdifferential([0, -3])
    [-1, 1] × {-1}
    """
    w = _weights(weights, _affine(e, "norm1").shape)
    return _atom(Support(GroupBalls(w) if e.is_complex else Box.between(-w, w)), e, "norm1")


def norm2(e: Affine) -> Function:
    """√(Σ |eᵢ|²), which for a matrix is the Frobenius norm.

    >>> import subgrad as sg
    >>> sg.norm2(sg.Variable(2)).subdifferential([0, 0])
    ball(radius=1)
    """
    return _atom(Support(Ball()), _affine(e, "norm2"), "norm2")


def norm_inf(e: Affine) -> Function:
    """max |eᵢ|.

    >>> import subgrad as sg
    >>> sg.norm_inf(sg.Variable(2))([1, -3])
    3.0
    """
    return _atom(Support(L1Ball()), _affine(e, "norm_inf"), "norm_inf")


def group_norm(e: Affine, groups: Any, weights: Any = None) -> Function:
    """Σ ‖e_g‖₂ over the groups g.

    `groups` has one label for each entry, or lists the indices of each group; lists may overlap,
    and may be the values of a dict. `weights` has one number for each group, in the order of the
    sorted labels or of the lists.

    >>> import subgrad as sg
    >>> sg.group_norm(sg.Variable(3), ["a", "b", "a"])([3, -1, 4])
    6.0
    """
    text = f"group_norm({_affine(e, 'group_norm')})"
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise TypeError("groups must be one label for each entry, or lists of indices.")
    named = isinstance(groups, Mapping)
    listed = groups.values() if isinstance(groups, Mapping) else groups
    groups = [list(g) if isinstance(g, AbstractSet) else g for g in listed]
    if named or (groups and np.ndim(groups[0]) and not _has_shape(groups, e.shape)):
        indices = _indices(groups, e.size)
        labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        e = e.ravel()[indices]
    elif np.size(groups) == e.size:
        if any(label is None or label != label for label in np.array(groups, object).flat):
            raise ValueError("groups has a missing label. Give each entry one.")
        labels = np.unique(np.ravel(groups), return_inverse=True)[1]
    else:
        raise ValueError(f"groups has {np.size(groups)} labels, but {e} has {e.size} entries.")
    balls = GroupBalls(_weights(weights, (labels.max() + 1,)), labels)
    return Function.atom(Support(balls), e, text)


def nuclear_norm(e: Affine) -> Function:
    """The sum of the singular values of a matrix.

    >>> import subgrad as sg
    >>> sg.nuclear_norm(sg.Variable((2, 2)))([[3, 0], [0, -4]])
    7.0
    """
    if _affine(e, "nuclear_norm").ndim != 2:
        raise ValueError(f"nuclear_norm needs a matrix, but {e} has shape {e.shape}.")
    return _atom(Support(SpectralBall((e.shape[0], e.shape[1]))), e, "nuclear_norm")


def total_variation(e: Affine, isotropic: bool = True) -> Function:
    """Σ ‖∇e‖₂ over the pixels, or Σ ‖∇e‖₁: forward differences, and none across the border.

    >>> import subgrad as sg
    >>> sg.total_variation(sg.Variable(4))([1, 3, 3, 2])
    3.0
    """
    if _affine(e, "total_variation").ndim == 0:
        raise ValueError(f"total_variation needs an array, but {e} is a scalar.")
    gradient, text = Differences(e.shape) @ e, f"total_variation({e})"
    if isotropic and e.ndim > 1:
        return Function.atom(Support(GroupBalls(1.0, depth=e.ndim)), gradient, text)
    return norm1(gradient).named(text)


def sum_squares(e: Affine, weights: Any = None) -> Function:
    """Σ |eᵢ|².

    >>> import subgrad as sg
    >>> sg.sum_squares(sg.Variable(2) - 1).gradient([3, 0])
    array([ 4., -2.])
    """
    return _atom(Squares(_weights(weights, _affine(e, "sum_squares").shape)), e, "sum_squares")


def quad_form(e: Affine, Q: Any) -> Function:
    """eᴴ Q e, for a positive semidefinite Q, dense or sparse.

    >>> import subgrad as sg
    >>> sg.quad_form(sg.Variable(2), [[1, 0.5], [0.5, 1]])([2, 0])
    4.0
    """
    text = f"quad_form({_affine(e, 'quad_form')}, Q)"
    factor, weights = square_root(Q, e.size)
    return Function.atom(Squares(weights), e if factor is None else factor @ e.ravel(), text)


def relu(e: Affine, weights: Any = None) -> Function:
    """Σ max(0, eᵢ).

    >>> import subgrad as sg
    >>> sg.relu(sg.Variable()).subdifferential(0)
    [0, 1]
    """
    return _atom(_ramp(0.0, 1.0, weights, _real(e, "relu")), e, "relu")


def hinge(e: Affine, weights: Any = None) -> Function:
    """Σ max(0, 1 - eᵢ).

    >>> import subgrad as sg
    >>> sg.hinge(sg.Variable()).subdifferential(1)
    [-1, 0]
    """
    return Function.atom(_ramp(-1.0, 0.0, weights, _real(e, "hinge")), e - 1, f"hinge({e})")


def pinball(e: Affine, quantile: float = 0.5, weights: Any = None) -> Function:
    """Σ max(quantile · eᵢ, (quantile - 1) · eᵢ), where e is the observation less the prediction.

    >>> import subgrad as sg
    >>> sg.pinball(sg.Variable(), 0.75).subdifferential(0)
    [-0.25, 0.75]
    """
    quantile = number(quantile, "quantile")
    if quantile > 1:
        raise ValueError(f"quantile must lie between 0 and 1; got {quantile}.")
    return _atom(
        _ramp(quantile - 1, quantile, weights, _real(e, "pinball")), e, "pinball", quantile
    )


def huber(e: Affine, delta: float = 1.0, weights: Any = None) -> Function:
    """Σ of |eᵢ|² / 2 up to |eᵢ| = delta, and of delta (|eᵢ| - delta / 2) beyond.

    >>> import subgrad as sg
    >>> sg.huber(sg.Variable(2), 1.0)([0.5, -3])
    2.625
    """
    delta = number(delta, "delta", positive=True)
    w = _weights(weights, _affine(e, "huber").shape)
    width = 1 / (w + (w == 0))
    if e.is_complex:
        return _atom(Envelope(Support(GroupBalls(w * delta)), width), e, "huber", delta)
    return _atom(ElasticLoss(ElasticBox(0.0, width, -w * delta, w * delta)), e, "huber", delta)


def logistic(e: Affine, weights: Any = None) -> Function:
    """Σ log(1 + exp(-eᵢ)), where e is the margin: the label, ±1, times the prediction.

    >>> import subgrad as sg
    >>> sg.logistic(sg.Variable()).gradient(0)
    -0.5
    """
    return _atom(Logistic(_weights(weights, _real(e, "logistic").shape)), e, "logistic")


def log_sum_exp(e: Affine) -> Function:
    """log Σ exp(eᵢ).

    >>> import subgrad as sg
    >>> sg.log_sum_exp(sg.Variable(2)).gradient([1000, 1000])
    array([0.5, 0.5])
    """
    return _atom(LogSumExp(), _real(e, "log_sum_exp"), "log_sum_exp")


def max_entry(e: Affine) -> Function:
    """max eᵢ.

    >>> import subgrad as sg
    >>> [0.3, 0.7, 0] in sg.max_entry(sg.Variable(3)).subdifferential([2, 2, 1])
    True
    """
    return _atom(Support(Simplex()), _real(e, "max_entry"), "max_entry")


def indicator(set: Set, e: Affine) -> Function:
    """0 where e is in the set, and infinity elsewhere. Its prox is the projection.

    >>> import subgrad as sg
    >>> sg.indicator(sg.sets.Box(0, 1), sg.Variable()).subdifferential(1)
    [0, inf)
    """
    if not isinstance(set, Set):
        raise TypeError("indicator(set, e) takes a set from sg.sets first, then the expression.")
    fitted = set.on(_affine(e, "indicator").shape)
    return Function.atom(Indicator(fitted), e, f"indicator({set}, {e})")


def _atom(h: Formula, e: Affine, name: str, *parameters: float) -> Function:
    return Function.atom(h, e, f"{name}({', '.join([e.text, *map(show, parameters)])})")


def _ramp(left: float, right: float, weights: Any, e: Affine) -> Support:
    """The kink at 0 between two slopes."""
    w = _weights(weights, e.shape)
    return Support(Box.between(left * w, right * w))


def _affine(e: Any, name: str) -> Affine:
    if isinstance(e, Function):
        raise NotConvexError(
            f"{name} of a convex function is not convex in general: atoms take an affine "
            "expression, such as A @ x - b. For max(f, 0), write sg.maximum(f, 0)."
        )
    entries = e.flat if isinstance(e, np.ndarray) else e if isinstance(e, list | tuple) else ()
    if any(isinstance(entry, Affine) for entry in entries):
        raise TypeError(
            f"{name} takes one expression, not an array of them. Write A @ x, not A.dot(x) or "
            "np.dot(A, x), and x[[0, 2]], not [x[0], x[2]]."
        )
    if not isinstance(e, Affine):
        raise TypeError(
            f"{name} takes an expression in a variable, not {type(e).__name__}. For its value at "
            f"a point, write sg.{name}(x)(point) with x = sg.Variable(shape)."
        )
    return e


def _real(e: Any, name: str) -> Affine:
    if _affine(e, name).is_complex:
        raise ValueError(f"{name} needs real entries, but {e} is complex.")
    return e


def _weights(weights: Any, shape: Shape) -> Values:
    if weights is None:
        return 1.0
    array: Array = numbers(weights, "weights", real=True)
    if np.any(array < 0):
        raise NotConvexError("weights must not be negative: the function would not be convex.")
    return spread(array, shape, "weights")


def _indices(groups: list[Any], size: int) -> Array:
    """The members of all groups, one group after another."""
    if not groups or not all(np.ndim(group) == 1 and len(group) for group in groups):
        raise ValueError("Each of the groups must be a list of indices, and none an empty group.")
    indices = np.concatenate(groups)
    if indices.dtype.kind not in "iu" or indices.min() < -size or indices.max() >= size:
        raise ValueError(f"The indices in groups must be integers from 0 to {size - 1}.")
    return indices


def _has_shape(nested: list[Any], shape: Shape) -> bool:
    return (
        len(shape) > 1
        and len(nested) == shape[0]
        and all(np.shape(row) == shape[1:] for row in nested)
    )
