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

from benchmarks.workloads import Contender, Measured, Measurement, Race, Suite

NOTES = """
Each run is a new process, so imports and reading count. The table has a million rows: 20 made-up
columns with neighbours correlated at 0.6, and the target. The script reads it with pandas (by the
better of its C and Arrow readers), standardises in place, and runs scikit-learn's `LassoCV` on the
same 5 shuffled folds with 100 values. Both use their default tolerances, and each model is judged
by its mean squared error on all rows, to 0.1%. Memory is the process's peak resident size.
"""

SUBGRAD = [sys.executable, "-c", "from subgrad.cli import main; main()"]
SCRIPT = """
import json, sys
import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

frame = pd.read_csv(sys.argv[1], engine=sys.argv[2])
y, names = frame.pop("y").to_numpy(), list(frame)
scaler = StandardScaler(copy=False)
X = frame.to_numpy(copy=True)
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
def million_rows(data: Path) -> tuple[Path, np.ndarray]:
    """The file, and the mean products of its columns and a constant, which give any fit's error."""
    import polars as pl

    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 1_000_000))
    for j in range(1, len(X)):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    y = X[::4].sum(axis=0) + 2 * rng.normal(size=X.shape[1])
    columns = np.vstack([X * np.geomspace(1, 1000, len(X))[:, None], y, np.ones_like(y)]).round(5)
    path = Path(_folder().name, "million.csv")
    names = [*(f"x{j}" for j in range(len(X))), "y"]
    pl.DataFrame(columns[:-1], names, orient="col").write_csv(path)
    return path, columns @ columns.T / len(y)


def squared_error(problem: tuple[Path, np.ndarray], answer: dict[str, Any]) -> float:
    mix = np.r_[list(answer["coefficients"].values()), -1, answer["intercept"]]
    return mix @ problem[1] @ mix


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


def with_subgrad(problem: tuple, tol: None, unit: str) -> Measured:
    return _run([*SUBGRAD, "fit", problem[0], "--target", "y", "--json"], unit)


def with_script(problem: tuple, tol: None, unit: str, engine: str) -> Measured:
    return _run([sys.executable, "-c", SCRIPT, problem[0], engine], unit)


def race(name: str, unit: str) -> Race:
    script = partial(with_script, unit=unit)
    engines = [{"engine": "pyarrow"}, {"engine": "c"}]
    contenders = [
        Contender("subgrad fit", partial(with_subgrad, unit=unit), startup=90),
        Contender("scikit-learn and pandas", script, settings=engines),
    ]
    return Race(name, million_rows, squared_error, contenders, accuracy=1e-3, unit=unit, limit=60)


def seconds(*arguments: Any) -> Any:
    """The best of three runs, the first of which warms the caches."""
    return lambda data: min(_run([*SUBGRAD, *arguments], "s").cost for _ in range(3))


SUITE = Suite(
    "The command line",
    NOTES,
    [
        race("Million-row CSV to cross-validated Lasso", "s"),
        race("The same, peak memory", "MB"),
        Measurement("`subgrad --help`", seconds("--help"), at_most=0.3),
        Measurement(
            "`subgrad fit` on the wine table",
            seconds("fit", WINE, "--target", "alcohol"),
            at_most=2.5,
        ),
    ],
)
