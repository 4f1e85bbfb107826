"""One self-contained HTML page that explains a fit."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from sklearn.metrics import confusion_matrix

import subgrad
from subgrad.cli import charts, summary
from subgrad.cli.fitting import Analysis
from subgrad.cli.terminal import printable
from subgrad.files import atomic_path

# As much as a reader will scroll through or can tell apart.
_TABLE_ROWS, _NOTES, _BARS, _CLASSES_IN_COLOUR, _CLASSES_IN_MATRIX = 300, 100, 20, 10, 25


def write_report(analysis: Analysis, path: Path) -> None:
    """Write the page. It has no script and loads nothing; all text from the table is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("subgrad.cli", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A report gets passed on, and need not tell where its author keeps files.
    analysis = replace(
        analysis, data=replace(analysis.data, source=Path(analysis.data.source).name)
    )
    rows, footer = summary.coefficient_table(analysis, _TABLE_ROWS)
    page = environment.get_template("report.html").render(
        analysis=analysis,
        version=subgrad.__version__,
        data_lines=summary.data_lines(analysis, _NOTES),
        model_lines=summary.model_lines(analysis),
        coefficient_rows=rows,
        coefficient_footer=footer,
        effects=_effects(analysis),
        **_pictures(analysis),
        most_dots=charts.MOST_DOTS,
        most_lines=charts.MOST_LINES,
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _effects(analysis: Analysis) -> str | None:
    sizes = np.abs(analysis.effects).max(axis=0)
    shown = np.argsort(-sizes, kind="stable")[: min(_BARS, np.count_nonzero(sizes))]
    model = analysis.model
    if not len(shown) or len(model.coef) > _CLASSES_IN_COLOUR:
        return None
    names = [model.preprocessing.feature_names[j] for j in shown]
    height = 0.8 + len(shown) * (0.16 + 0.08 * len(model.coef))
    return charts.image(
        charts.effects, names, analysis.effects[:, shown], model.outputs, height=height
    )


def _pictures(analysis: Analysis) -> dict[str, Any]:
    """The path, the CV curve, and the residuals or the confusion matrix."""
    data, search, held_out = analysis.data, analysis.search, analysis.held_out
    pictures: dict[str, Any] = {"path": None}
    if search:
        features = data.preprocessing.feature_names, analysis.spreads, analysis.model.outputs
        pictures["path"] = charts.image(charts.path, search.path_, analysis.strength, *features)
        pictures["curve"] = charts.image(subgrad.plot.cv_curve, search, height=3.0)
    predicted = held_out.predictions if held_out else analysis.estimator.predict(data.X)
    if data.target.classes is None:
        central = predicted.reshape(len(data.y), -1)[:, analysis.model.central]
        pictures["residuals"] = charts.image(charts.residuals, central, data.y, data.target.name)
    else:
        common = np.sort(np.argsort(-np.bincount(data.y), kind="stable")[:_CLASSES_IN_MATRIX])
        counts = confusion_matrix(data.y, predicted, labels=common).tolist()
        labels = [str(data.target.classes[k]) for k in common]
        pictures["confusion"] = list(zip(labels, counts, strict=True))
    return pictures
