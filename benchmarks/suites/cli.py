"""The command line: from a file to a cross-validated model, each run a new process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.workloads import Contender, Measured, Measurement, Race, Suite

NOTES = """
Each run is a new process, so imports and reading count. The tables are made up: columns of numbers
with neighbours correlated at 0.6, and the target. The mixed table also has three categories, with
57 levels in all, and 5% of the cells empty in every third column of numbers. The script reads with
pandas (by the better of its C and Arrow readers), fills and encodes once, standardises in place,
and runs scikit-learn's `LassoCV` on the same 5 shuffled folds with 100 values. subgrad learns its
preprocessing again in each fold. Both use their default tolerances, and each model is judged by its
mean squared error on all rows, to 0.1%. Memory is the process's peak resident size.
"""

SUBGRAD = [sys.executable, "-c", "from subgrad.cli import main; main()"]
SCRIPT = """
import json, sys
import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

frame = pd.read_csv(sys.argv[1], engine=sys.argv[2])
if len(frame.select_dtypes(exclude="number").columns):
    frame = pd.get_dummies(frame, prefix_sep="=", drop_first=True)
    frame = frame.fillna(frame.select_dtypes("number").mean())
y, names = frame.pop("y").to_numpy(), list(frame)
scaler = StandardScaler(copy=False)
X = frame.to_numpy(float, copy=True)
del frame
model = LassoCV(cv=KFold(5, shuffle=True, random_state=0)).fit(scaler.fit_transform(X), y)
coef = model.coef_ / scaler.scale_
intercept = model.intercept_ - coef @ scaler.mean_
print(json.dumps({"coefficients": dict(zip(names, coef)), "intercept": intercept}))
"""
WINE = Path(__file__).parents[2] / "examples" / "wine.csv"


@cache
def _folder() -> tempfile.TemporaryDirectory:
    """Lasts until the benchmark ends."""
    return tempfile.TemporaryDirectory()


@cache
def table(count: int, width: int, levels: tuple[int, ...], data: Path) -> Path:
    """A CSV file with a category for each of `levels`, and if there are any, empty cells too."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(width, count))
    for j in range(1, width):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    y = X[::4].sum(axis=0) + 2 * rng.normal(size=count)
    X = (X * np.geomspace(1, 1000, width)[:, None]).round(5)
    if levels:
        X[::3][rng.random(X[::3].shape) < 0.05] = np.nan
    columns = {f"x{j}": values for j, values in enumerate(X)}
    for j, size in enumerate(levels):
        shares = 1 / np.arange(1, size + 1)
        codes = rng.choice(size, count, p=shares / shares.sum())
        columns[f"c{j}"] = np.array([f"level {k}" for k in range(size)])[codes]
        y += rng.normal(size=size)[codes]
    frame = pl.DataFrame(columns | {"y": y.round(5)}, nan_to_null=True)
    frame.write_csv(path := Path(_folder().name, f"{count}x{width}.csv"))
    return path


def squared_error(file: Path, answer: dict[str, Any]) -> float:
    columns = pl.read_csv(file).with_columns(pl.col(pl.Float64).fill_null(strategy="mean"))
    residual = columns["y"].to_numpy() - answer["intercept"]
    for feature, coefficient in answer["coefficients"].items():
        name, _, level = feature.partition("=")
        residual -= coefficient * (columns[name] == level if level else columns[name]).to_numpy()
    return np.mean(residual**2)


def _run(command: list[Any], unit: str) -> Measured:
    """Run a process, and count its seconds or its peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise subprocess.CalledProcessError(status, command)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    answer = json.loads(printed) if printed.startswith(b"{") else None
    return Measured(answer, seconds if unit == "s" else megabytes, usage.ru_utime + usage.ru_stime)


def with_subgrad(file: Path, tol: None, unit: str) -> Measured:
    return _run([*SUBGRAD, "fit", file, "--target", "y", "--json"], unit)


def with_script(file: Path, tol: None, unit: str, engine: str) -> Measured:
    return _run([sys.executable, "-c", SCRIPT, file, engine], unit)


def race(name: str, unit: str, count: int, width: int, levels: tuple[int, ...] = ()) -> Race:
    script = partial(with_script, unit=unit)
    engines = [{"engine": "pyarrow"}, {"engine": "c"}]
    contenders = [
        Contender("subgrad fit", partial(with_subgrad, unit=unit), startup=90),
        Contender("scikit-learn and pandas", script, settings=engines),
    ]
    load = partial(table, count, width, levels)
    return Race(name, load, squared_error, contenders, accuracy=1e-3, unit=unit, limit=60)


def seconds(*arguments: Any) -> Any:
    """The best of three runs, the first of which warms the caches."""
    return lambda data: min(_run([*SUBGRAD, *arguments], "s").cost for _ in range(3))


SUITE = Suite(
    "The command line",
    NOTES,
    [
        race("Million-row CSV to cross-validated Lasso", "s", 1_000_000, 20),
        race("The same, peak memory", "MB", 1_000_000, 20),
        race("Mixed CSV, 500,000 rows", "s", 500_000, 12, (5, 12, 40)),
        race("Mixed CSV, 20,000 rows", "s", 20_000, 12, (5, 12, 40)),
        Measurement("`subgrad --help`", seconds("--help"), at_most=0.3),
        Measurement(
            "`subgrad fit` on the wine table",
            seconds("fit", WINE, "--target", "alcohol"),
            at_most=2.5,
        ),
    ],
)
