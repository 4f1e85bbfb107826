"""The bundle method as a custom method of `scipy.optimize.minimize`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from subgrad.arrays import Array
from subgrad.functions.affine import Variable
from subgrad.functions.rules import oracle
from subgrad.methods.driver import State
from subgrad.solving import minimize

# 0 for success, 1 for the limit and 99 for a callback, as in SciPy; 2 and 3 as in its linprog.
_CODES = {"max_iter": 1, "infeasible": 2, "unbounded": 3, "stopped": 99}
_OTHER_FAILURE = 4


def scipy_method(
    fun: Callable[..., Any],
    x0: Array,
    args: tuple[Any, ...] = (),
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    *,
    tol: float = 1e-6,
    maxiter: int | None = None,
    disp: bool = False,
    radius: float | None = None,
    **unknown: Any,
) -> optimize.OptimizeResult:
    """Minimise a convex function with kinks: pass this as `method=` to SciPy's `minimize`.

    `jac` must give a subgradient. Bounds, `LinearConstraint`s, and convex inequalities with a
    `jac` are honoured; Hessians are ignored. The options are `tol`, `maxiter`, `disp` and `radius`.
    The result also has `lower_bound` and `gap`, and its `jac` is the aggregate subgradient.

    >>> from scipy.optimize import minimize
    >>> def fun(x):
    ...     return abs(x - 2).sum(), np.sign(x - 2)
    >>> result = minimize(fun, [0, 0], jac=True, bounds=[(0, 1), (0, 5)], method=scipy_method)
    >>> result.x.round(6), result.success
    (array([1., 2.]), True)
    """
    if unknown:
        names = ", ".join(unknown)
        warnings.warn(f"Unknown solver options: {names}", optimize.OptimizeWarning, stacklevel=3)
    if not (callable(jac) or jac is True):
        raise ValueError(
            "scipy_method needs subgradients, and differences across a kink are none. Pass "
            "jac=True with a fun that returns the value and a subgradient, or a function as jac."
        )

    def first_order(z: Array) -> Any:
        return fun(z, *args) if jac is True else (fun(z.copy(), *args), jac(z, *args))

    x = Variable(np.size(x0))
    if isinstance(constraints, dict | optimize.LinearConstraint | optimize.NonlinearConstraint):
        constraints = [constraints]
    result = minimize(
        oracle(first_order, x),
        x0,
        constraints=[side for one in constraints or () for side in _sides(one, x)],
        bounds=_bounds(bounds, x.size),
        method="bundle",
        tol=tol,
        max_iter=None if maxiter is None else int(maxiter),
        callback=callback and _calling(callback),
        progress=False,
        radius=radius,
    )
    if disp:
        print(f"{result.message}\nValue {result.fun:.9g} after {result.nfev} evaluations.")
    return optimize.OptimizeResult(
        {name: getattr(result, name) for name in ("x", "fun", "success", "message", "nit", "nfev")},
        status=0 if result.success else _CODES.get(result.status, _OTHER_FAILURE),
        jac=result.info.get("aggregate_subgradient"),
        njev=result.nfev,
        lower_bound=result.lower_bound,
        gap=result.gap,
    )


def _bounds(bounds: Any, size: int) -> Any:
    """SciPy has a pair for each variable, where `minimize` has one pair of arrays."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return bounds
    pairs = [tuple(pair) for pair in bounds]
    if len(pairs) not in (1, size) or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"bounds must hold a pair (min, max) for each of the {size} variables.")
    return tuple(list(ends) * (size // len(pairs)) for ends in zip(*pairs, strict=True))


def _sides(constraint: Any, x: Variable) -> list[Any]:
    """One of SciPy's constraints as some of ours."""
    if isinstance(constraint, optimize.LinearConstraint):
        e = constraint.A @ x
        return [e >= constraint.lb, e <= constraint.ub]
    if isinstance(constraint, dict):
        fun, jac, args = constraint["fun"], constraint.get("jac"), constraint.get("args", ())
        lower, upper = 0.0, np.inf if constraint["type"].lower() == "ineq" else 0.0
    else:
        fun, jac, args = constraint.fun, constraint.jac, ()
        lower, upper = constraint.lb, constraint.ub
    if not callable(jac) or np.any(np.isfinite(lower) & np.isfinite(upper)):
        raise ValueError(
            "A constraint given by a function needs a jac, and a bound on its convex side only. "
            "Give equations and other linear constraints as a LinearConstraint."
        )

    def worst(z: Array) -> tuple[float, Array]:
        values = np.atleast_1d(fun(z.copy(), *args))
        excess = np.maximum(lower - values, values - upper)
        row = int(excess.argmax())
        outward = np.where(np.isfinite(upper), 1.0, -1.0) * np.ones(values.size)
        return excess[row], (outward * (np.arange(values.size) == row)) @ _rows(jac(z, *args))

    return [oracle(worst, x) <= 0]


def _rows(jacobian: Any) -> Any:
    return jacobian if np.ndim(jacobian) == 2 else np.atleast_2d(jacobian)


def _calling(callback: Callable[..., Any]) -> Callable[[State], None]:
    """SciPy's two kinds of callback. Either stops the run by raising StopIteration."""
    wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}

    def call(state: State) -> None:
        if wants_result:
            so_far = optimize.OptimizeResult(x=state.x, fun=state.fun, nit=state.nit)
            callback(intermediate_result=so_far)
        else:
            callback(state.x)

    return call
