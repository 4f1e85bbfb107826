"""Regularisation paths and cross-validation curves."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from subgrad.arrays import Array
from subgrad.plot.style import ACCENT, FAINT, INK, axes

# As many as there are colours in Matplotlib's cycle.
_NAMED_LINES = 10
_LONGEST_NAME = 24


def path(path: Any, ax: Axes | None = None) -> Axes:
    """Each coefficient of a `regularization_path` against its parameter. The largest are named."""
    order, ax = np.argsort(path.values), axes(ax)
    values, coefs = path.values[order], path.coefs[order].reshape(len(order), -1)
    features, peaks = path.coefs.shape[-1], np.abs(coefs).max(axis=0)
    ranked = np.argsort(-peaks, kind="stable")[: max(np.count_nonzero(peaks), 1)]
    # One collection draws thousands of lines as quickly as one.
    rest = [np.column_stack([values, coefs[:, j]]) for j in ranked[_NAMED_LINES:]]
    ax.add_collection(LineCollection(rest, colors=FAINT, linewidths=0.6))
    names, labels = getattr(path, "feature_names", None), []
    lines = ax.plot(values, coefs[:, ranked[:_NAMED_LINES]], marker="." * (len(values) == 1))
    for j in ranked[:_NAMED_LINES]:
        output, feature = divmod(j, features)
        label = f"x{feature}" if names is None else str(names[feature])[:_LONGEST_NAME]
        labels.append(label if peaks.size == features else f"{label} (class {output})")
    legend = ax.legend(
        lines, labels, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A column may be called "$ per $".
    _parameter_axis(ax, values, path.parameter)
    ax.set_ylabel("coefficient")
    return ax


def cv_curve(model: Any, ax: Axes | None = None) -> Axes:
    """A fitted `PathCV`'s mean held-out score, with one standard error, and the value it chose."""
    if not hasattr(model, "mean_scores_"):
        raise ValueError("cv_curve needs a PathCV, LassoCV or ElasticNetCV that has been fitted.")
    order, ax, parameter = np.argsort(model.values_), axes(ax), model.path_.parameter
    values, means, errors = (
        a[order] for a in (model.values_, model.mean_scores_, model.score_errors_)
    )
    ax.fill_between(
        values,
        means - errors,
        means + errors,
        color=FAINT,
        alpha=0.5,
        linewidth=0,
        label="± 1 standard error",
    )
    ax.plot(values, means, ".-", color=INK, markersize=3, label="mean over folds")
    ax.axvline(
        model.best_value_,
        color=ACCENT,
        linestyle="--",
        label=f"{parameter} = {model.best_value_:.3g}",
    )
    _parameter_axis(ax, values, parameter)
    ax.set_ylabel("held-out score (higher is better)")
    ax.legend(frameon=False, fontsize="small")
    return ax


def _parameter_axis(ax: Axes, values: Array, parameter: str) -> None:
    positive = values[values > 0]
    if positive.size == values.size:
        ax.set_xscale("log")
    elif positive.size:
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.set_xlabel(parameter)
