"""Subdifferentials: as a fan of lines, as a graph, and as a set in the plane."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from subgrad.functions.function import Function, as_function
from subgrad.plot.style import ACCENT, FAINT, INK, axes, name, require_size
from subgrad.sets import Set
from subgrad.vectors import length, show

_SAMPLES = 401
# Halving an interval this often finds a kink to far less than a pixel.
_HALVINGS = 30


def supporting_lines(
    f: Any,
    at: float = 0.0,
    interval: tuple[float, float] | None = None,
    lines: int = 7,
    ax: Axes | None = None,
) -> Axes:
    """The graph of a function of one variable, and the fan of lines that support it at `at`."""
    f = as_function(f)
    require_size(f, 1, "supporting_lines")
    slopes, reach = f.subdifferential(at), max(abs(at), 2.0)
    flattest, steepest = np.clip(np.arctan(slopes.interval()), -1.5, 1.5)
    x = np.union1d(np.linspace(*interval or (at - reach, at + reach), _SAMPLES), [at])
    values, ax = np.array([f(point) for point in x]), axes(ax)
    # Even angles, not even slopes, spread the fan evenly; a vertical line supports nothing.
    for angle in np.unique(np.linspace(flattest, steepest, lines)):
        slope = slopes.project(np.tan(angle))
        ax.plot(x, f(at) + slope * (x - at), color=ACCENT, linewidth=0.9, alpha=0.7)
    ax.plot(x, values, color=INK, linewidth=2.5)
    ax.plot([at], [f(at)], "o", color=INK)
    low, high = values.min(), values[np.isfinite(values)].max()
    height = high - low or 1.0
    ax.set(xlabel="x", ylabel=name(f), title=f"Slopes at {show(at)}: {slopes}")
    ax.set_ylim(low - 0.6 * height, high + 0.1 * height)
    return ax


def subdifferential_graph(
    f: Any, interval: tuple[float, float] = (-2.0, 2.0), ax: Axes | None = None
) -> Axes:
    """∂f(x) against x, for a function of one variable. At each kink it rises vertically."""
    f = as_function(f)
    require_size(f, 1, "subdifferential_graph")
    inside = [x for x in np.linspace(*interval, _SAMPLES) if f(x) < np.inf]
    if not inside:
        raise ValueError(f"The function is infinite all over the interval {interval}.")
    samples = [(x, np.asarray(f.subgradient(x)).item()) for x in inside]
    height = samples[-1][1] - samples[0][1] or 1.0
    curve = samples[:1]
    for left, right in pairwise(samples):
        if right[1] - left[1] > 4 * height / _SAMPLES:
            curve += _steepest(f, left, right)
        curve.append(right)
    # At the edge of the domain, the normal cone goes on for ever.
    if inside[0] > interval[0]:
        curve.insert(0, (curve[0][0], curve[0][1] - height))
    if inside[-1] < interval[1]:
        curve.append((curve[-1][0], curve[-1][1] + height))
    ax = axes(ax)
    ax.axhline(0, color=FAINT, linewidth=0.8)
    ax.plot(*np.transpose(curve), color=ACCENT, linewidth=2.5)
    ax.set(xlabel="x", ylabel="∂f(x)", title=f"Subdifferential of {name(f)}", xlim=interval)
    return ax


def _steepest(f: Function, left: tuple[Any, Any], right: tuple[Any, Any]) -> list[tuple[Any, Any]]:
    """The two sides of the greatest jump in slope between two samples."""
    for _ in range(_HALVINGS):
        x = (left[0] + right[0]) / 2
        middle = x, np.asarray(f.subgradient(x)).item()
        left, right = (left, middle) if 2 * middle[1] > left[1] + right[1] else (middle, right)
    return [left, right]


def subdifferential(f: Any, at: Any = None, ax: Axes | None = None) -> Axes:
    """∂f(at) for a function of two variables, with its member of least norm. Or any plane set."""
    if isinstance(f, Set):
        region, title = f, repr(f)
    else:
        f, at = as_function(f), np.zeros(2) if at is None else at
        require_size(f, 2, "subdifferential")
        region, title = f.subdifferential(at), f"∂f{show(np.ravel(at))} for {name(f)}"
    region = region.on(region.shape or (2,))
    least = region.nearest(np.zeros(2))
    angles = np.linspace(0, 2 * np.pi, _SAMPLES)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.array([region.farthest(d) for d in directions])
    reach = 1.4 * max(np.abs(outline).max(), length(least)) or 1.0
    if any(region.escape(d) is not None for d in directions):
        # An unbounded set is drawn as far as well past the frame.
        outline = np.array([region.nearest(20 * reach * d) for d in directions])
    outline, ax = np.vstack([outline, outline[0]]), axes(ax)
    ax.axhline(0, color=FAINT, linewidth=0.8)
    ax.axvline(0, color=FAINT, linewidth=0.8)
    ax.fill(*outline.T, color=ACCENT, alpha=0.25, linewidth=0)
    ax.plot(*outline.T, color=ACCENT, linewidth=2.5)
    ax.plot(*least, "o", color=INK, label="least norm")
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="g₁", ylabel="g₂")
    ax.set_title(title)
    ax.legend(frameon=False, loc="lower right")
    return ax
