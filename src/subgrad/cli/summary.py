"""Put an analysis into words and numbers, for the terminal, for scripts and for the report."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
from rich.cells import cell_len

from subgrad.arrays import Array
from subgrad.cli.fitting import Analysis
from subgrad.cli.terminal import printable
from subgrad.tables.features import Category
from subgrad.tables.names import counted, listed, quoted

# About a screenful; --json and the model file hold everything.
_TERMINAL_ROWS, _TERMINAL_NOTES, _TERMINAL_OUTPUTS = 30, 12, 8


def data_lines(analysis: Analysis, most_notes: int) -> list[str]:
    """What was read, and what was left out or filled in."""
    data = analysis.data
    used = f"{data.rows_used:,} of " if data.rows_used < data.rows_read else ""
    columns, features = len(set(data.preprocessing.sources)), data.X.shape[1]
    coded = f", coded as {counted(features, 'feature')}" if features != columns else ""
    weights = f", weighted by {quoted(data.target.weights)}" if data.target.weights else ""
    rows = counted(data.rows_read, "row")
    lines = [f"{data.source}: {used}{rows}{weights}; {counted(columns, 'predictor')}{coded}."]
    by_reason = defaultdict(list)
    for name, reason in data.left_out.items():
        by_reason[reason].append(name)
    lines += [f"Left out {listed(names)} ({reason})." for reason, names in by_reason.items()]
    notes = data.notes + [
        f"{quoted(f.name)}: {len(f.levels):,} levels, compared with {quoted(f.levels[0])}."
        for f in data.preprocessing.features
        if isinstance(f, Category)
    ]
    if len(notes) > most_notes + 1:
        notes = [
            *notes[:most_notes],
            f"And {len(notes) - most_notes:,} more notes; --json has all.",
        ]
    return lines + notes


def model_lines(analysis: Analysis) -> list[str]:
    """The task, the model and the penalty, and who chose them."""
    data, settings, kind = analysis.data, analysis.settings, analysis.kind
    target = quoted(data.target.name)
    lines = []
    if settings.named_model is None:
        task = "classification" if kind.classifies else "regression"
        other = (
            "lasso treats it as a quantity" if kind.classifies else "logistic treats it as classes"
        )
        has_choice = data.target.could_be_either(data.y)
        lines.append(
            f"{target} {data.target_holds}, so this is {task}"
            + (f"; --model {other}." if has_choice else ".")
        )
    title = kind.title
    if quantiles := analysis.model.quantiles:
        title += " at " + ", ".join(f"{quantile:g}" for quantile in quantiles)
    scale = "standardised" if settings.standardize else "unscaled"
    lines.append(f"{title} for {target}, with the penalty on {scale} features.")
    strength = f"{kind.strength} = {analysis.strength:.4g}"
    if settings.strength_is_given:
        converted = getattr(settings, kind.strength) is None
        lines.append(
            f"{strength}, " + ("since C = 1 / (alpha × rows)." if converted else "as given.")
        )
    else:
        rule = " with the one-standard-error rule" if settings.one_se else ""
        lines.append(f"{strength}, chosen by {analysis.folds}-fold cross-validation{rule}.")
    if len(classes := data.target.classes or []) == 2:
        first, second = (quoted(str(label)) for label in classes)
        lines.append(f"Positive coefficients speak for {second}, negative ones for {first}.")
    return lines


def leading_features(analysis: Analysis, limit: int) -> Array:
    """All features in the table's order if they are few, else those of the largest effect."""
    effects = np.abs(analysis.effects).max(axis=0)
    if len(effects) <= limit:
        return np.arange(len(effects))
    return np.argsort(-effects, kind="stable")[: min(limit, np.count_nonzero(effects))]


def coefficient_table(analysis: Analysis, limit: int) -> tuple[list[list[str]], str]:
    """The table's rows, its header first, and a line on the coefficients that are zero."""
    model, shown = analysis.model, leading_features(analysis, limit)
    names = model.preprocessing.feature_names
    if model.outputs:
        rows = [
            ["feature", *model.outputs],
            ["(intercept)", *(f"{b:.6g}" for b in model.intercept)],
        ]
        rows += [[names[j], *(f"{w:.6g}" for w in model.coef[:, j])] for j in shown]
    else:
        rows = [["feature", "coefficient", "per std. dev."]]
        rows += [["(intercept)", f"{model.intercept[0]:.6g}", ""]]
        for j in shown:
            coef, effect = model.coef[0, j], analysis.effects[0, j]
            rows.append([names[j], f"{coef:.6g}", f"{effect:+.3g}" if coef else ""])
    kept = int(model.coef.any(axis=0).sum())
    footer = f"The model uses {kept:,} of {counted(len(names), 'feature')}"
    if kept > len(shown):
        footer += f"; these {len(shown)} have the largest effects, and --json lists all"
    return rows, f"{footer}. Coefficients are in the original units."


def score_lines(analysis: Analysis) -> list[str]:
    """The held-out scores beside the baseline's."""
    lines = [
        f"Held-out {score.measure}: {score.model:.4g}, against {score.baseline:.4g} "
        f"for always predicting {score.baseline_is}."
        for score in analysis.scores
    ]
    if lines and analysis.settings.balanced:
        lines.append("In these scores, each class has the same total weight.")
    if not analysis.settings.strength_is_given:
        lines.append("The same folds chose the penalty, so the score is a little optimistic.")
    return lines or ["No rows were held out, so there is no score."]


def proof_line(analysis: Analysis) -> str:
    """The status, with the objective and the proved gap."""
    result = analysis.result
    if not math.isfinite(result.gap):
        return (
            f"Status {result.status}: objective {result.fun:.8g}, with no bound. {result.message}"
        )
    line = f"Status {result.status}: objective {result.fun:.8g}, proved gap {result.gap:.2g}."
    if result.status == "optimal":
        return f"{line} No coefficients do better by more than that."
    return f"{line} {result.message}"


def as_text(analysis: Analysis) -> str:
    """The summary for the terminal."""
    rows, footer = coefficient_table(analysis, _TERMINAL_ROWS)
    if len(rows[0]) > 1 + _TERMINAL_OUTPUTS:
        rows = [[*row[: 1 + _TERMINAL_OUTPUTS], "…"] for row in rows]
    paragraphs = [
        data_lines(analysis, _TERMINAL_NOTES),
        model_lines(analysis),
        _aligned([[printable(cell) for cell in row] for row in rows]),
        [footer, *score_lines(analysis), proof_line(analysis)],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs)


def _aligned(rows: list[list[str]]) -> list[str]:
    """Names to the left and numbers to the right; unlike a Rich table, nothing is cut to fit."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        numbers = "".join(f"   {gap}{cell}" for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append(f"  {row[0]}{gaps[0]}{numbers}".rstrip())
    return lines


def as_json(analysis: Analysis) -> dict[str, Any]:
    """The summary for scripts. With several classes or quantiles, a value is keyed by them."""
    data, model = analysis.data, analysis.model

    def by_output(values: list[float]) -> Any:
        return dict(zip(model.outputs, values, strict=True)) if len(values) > 1 else values[0]

    coefficients = map(by_output, model.coef.T.tolist())
    return {
        "model": model.name,
        "task": "classification" if analysis.kind.classifies else "regression",
        "target": model.target,
        "classes": model.classes,
        "quantiles": model.quantiles,
        analysis.kind.strength: analysis.strength,
        "cross_validated": not analysis.settings.strength_is_given,
        "coefficients": dict(zip(model.preprocessing.feature_names, coefficients, strict=True)),
        "intercept": by_output(model.intercept.tolist()),
        **analysis.proof,
        "folds": analysis.folds,
        "held_out": [asdict(score) for score in analysis.scores],
        "rows_read": data.rows_read,
        "rows_used": data.rows_used,
        **analysis.result.info,
        "left_out": data.left_out,
        "reference_levels": {
            f.name: f.levels[0] for f in model.preprocessing.features if isinstance(f, Category)
        },
        "notes": data.notes,
    }
