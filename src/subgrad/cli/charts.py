"""The report's pictures, each as an SVG image that the page can hold."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from subgrad import plot
from subgrad.arrays import Array
from subgrad.cli.terminal import printable

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#667085"
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "subgrad",  # The same fit gives the same page.
}
# More dots or lines only blot the picture and swell the page.
MOST_DOTS, MOST_LINES = 2000, 200
_LABEL_LENGTH = 30


def image(draw: Callable[..., object], *arguments: Any, height: float = 3.6) -> str:
    """Call `draw(*arguments, axes)` and return the picture as a data URL."""
    svg = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(7.6, height), layout="constrained")
        draw(*arguments, figure.add_subplot())
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _plain(text: str) -> str:
    """A name that Matplotlib will not read as a formula, cut to fit."""
    text = printable(text)
    short = text if len(text) <= _LABEL_LENGTH else f"{text[: _LABEL_LENGTH - 1]}…"
    return short.replace("$", r"\$")


def effects(names: list[str], values: Array, outputs: list[str], axes: Axes) -> None:
    """Bars of the coefficients per standard deviation; `values` has a row for each output."""
    positions, thickness = np.arange(len(names)), 0.75 / len(values)
    bars = [
        axes.barh(
            positions + (k - (len(values) - 1) / 2) * thickness,
            row,
            thickness,
            color=f"C{k}" if outputs else [BLUE if value > 0 else ORANGE for value in row],
        )
        for k, row in enumerate(values)
    ]
    axes.set_yticks(positions, map(_plain, names))
    axes.invert_yaxis()
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_xlabel("effect of one standard deviation")
    if outputs:
        axes.legend(
            bars, map(_plain, outputs), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )


def path(
    fits: Any, chosen: float, names: list[str], spreads: Array, outputs: list[str], axes: Axes
) -> None:
    """The path per standard deviation, so that features in any units share one scale."""
    coefs = (fits.coefs * spreads).reshape(len(fits.values), -1)
    shown = np.argsort(-np.abs(coefs).max(axis=0), kind="stable")[:MOST_LINES]
    labels = [
        printable(f"{outputs[output]}: {names[j]}" if outputs else names[j])
        for output, j in zip(*np.divmod(shown, len(names)), strict=True)
    ]
    plot.path(replace(fits, coefs=coefs[:, shown], feature_names=labels), axes)
    axes.set_ylabel("effect of one standard deviation")
    if chosen > 0:
        axes.axvline(chosen, color=GREY, linestyle=":")


def residuals(predicted: Array, actual: Array, target: str, axes: Axes) -> None:
    """Residuals against predictions, for a seeded sample of the rows if they are many."""
    rows = np.random.default_rng(0).choice(len(actual), min(len(actual), MOST_DOTS), replace=False)
    axes.plot(predicted[rows], (actual - predicted)[rows], ".", color=BLUE, alpha=0.5)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel=f"predicted {_plain(target)}", ylabel="actual − predicted")
