"""Recorded runs: where the iterates went, and how fast the values fell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from subgrad.arrays import EPS, Array
from subgrad.functions.function import as_function
from subgrad.plot.style import ACCENT, FAINT, INK, axes, require_size
from subgrad.result import History, Result

_GRID = 90
_RATES = {
    "subgradient": "1/√k",
    "stochastic_subgradient": "1/√k",
    "gradient": "1/k",
    "ista": "1/k",
    "fista": "1/k²",
}
_POWERS = {"1/√k": 0.5, "1/k": 1.0, "1/k²": 2.0}


def iterates(f: Any, result: Result, ax: Axes | None = None) -> Axes:
    """The path of a run on the contours of a function of two variables."""
    f, points = as_function(f), _history(result).x
    require_size(f, 2, "iterates")
    flat = points.reshape(len(points), -1)
    middle, reach = (
        (flat.max(axis=0) + flat.min(axis=0)) / 2,
        0.7 * np.ptp(flat, axis=0).max() or 1.0,
    )
    across, up = np.linspace(middle - reach, middle + reach, _GRID).T
    values = np.array([[f(np.reshape([a, b], points.shape[1:])) for a in across] for b in up])
    finite, ax = values[np.isfinite(values)], axes(ax)
    # Levels at these quantiles are evenly spaced rings around a round minimum.
    if finite.size and np.ptp(finite):
        levels = np.unique(np.quantile(finite, np.linspace(0.04, 0.96, 14) ** 2))
        ax.contour(across, up, values, levels, colors=FAINT, linewidths=0.8, linestyles="solid")
    ax.plot(*flat.T, ".-", color=ACCENT, linewidth=1, markersize=4, label=result.method)
    ax.plot(*flat[0], "o", color=INK, fillstyle="none", label="start")
    ax.plot(*np.ravel(result.x), "*", color=INK, markersize=11, label="best")
    ax.set(xlabel="x₁", ylabel="x₂", aspect="equal")
    ax.legend()
    return ax


def convergence(
    result: Result,
    optimum: float | None = None,
    rate: bool | Callable[[Array], Array] = True,
    ax: Axes | None = None,
) -> Axes:
    """The current and the best value less the optimum, and the proved gap, on log scales.

    Args:
        result: A run with `record=True`. Draw several on the same axes to compare them.
        optimum: By default the run's lower bound if that proves it, and else its best value.
        rate: Whether to add the slope that theory gives the method, or a bound as a function of k.
    """
    history, ax = _history(result), axes(ax)
    if optimum is None:
        optimum = result.lower_bound if result.status == "optimal" else result.fun
    k, best = np.arange(len(history.fun))[1:], np.minimum.accumulate(history.fun)

    def draw(excess: Array, label: str | None, **style: Any) -> Any:
        shown = np.where(excess > EPS * abs(optimum), excess, np.nan)
        return ax.plot(k, shown, label=label, **style)[0]

    color = draw(best[1:] - optimum, f"{result.method}: best", linewidth=2).get_color()
    if np.any(history.fun > best + 1e-12 * np.abs(best)):
        draw(history.fun[1:] - optimum, "current", color=color, linewidth=0.6, alpha=0.45)
    if np.isfinite(history.lower_bound).any():
        draw(
            (best - history.lower_bound)[1:], "proved gap", color=color, linestyle="--", linewidth=1
        )
    if callable(rate):
        draw(rate(k), "bound", color=color, linestyle=":")
    elif rate and result.method in _RATES and k.size:
        label = _RATES[result.method]
        draw((best[1] - optimum) / k ** _POWERS[label], label, color=color, linestyle=":")
    drawn = any(np.isfinite(np.asarray(line.get_ydata(), float)).any() for line in ax.lines)
    ax.set(xscale="log" if drawn else "linear", yscale="log" if drawn else "linear")
    ax.set(xlabel="step k", ylabel="value - optimum")
    ax.legend(frameon=False, fontsize="small")
    return ax


def _history(result: Result) -> History:
    if result.history is None:
        raise ValueError("The result has no history. Pass record=True to sg.minimize.")
    return result.history
