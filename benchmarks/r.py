"""Contenders written in R. R keeps the time, so moving the data costs them nothing."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.workloads import Contender, Measured


def in_r(
    name: str,
    code: str,
    tolerances: Sequence[float | None] = (None,),
    *,
    package: str,
    variables: Callable[[Any], Mapping[str, Any]],
    answer: str = "fit",
    **options: Any,
) -> Contender:
    """A contender that times the R expression `code`, with `package` attached.

    `code` sees `tol`, each setting, and `variables(problem)`: numbers, strings, vectors, and
    dense or sparse matrices. Its value is named `fit`; the expression `answer` then makes a
    numeric vector or matrix of it, which the race's objective gets as an array.
    """

    def prepare(problem: Any) -> None:
        _evaluate(f"suppressMessages(library({package}))")
        _assign(variables(problem))

    def solve(_: None, tol: float | None, **setting: Any) -> Measured:
        _assign({"tol": tol, **setting})
        with tempfile.NamedTemporaryFile() as file:
            reply = _evaluate(f".race({{{code}}}, function(fit) {{{answer}}}, {_text(file.name)})")
            seconds, processor_seconds, *shape = map(float, reply.split())
            array = np.fromfile(file.name).reshape([int(size) for size in shape], order="F")
        return Measured(array, seconds, processor_seconds)

    return _RContender(name, solve, tolerances, prepare=prepare, package=package, **options)


class _RContender(Contender):
    def version(self) -> str:
        return f"{self.package} " + _evaluate(f"format(packageVersion('{self.package}'))")


@cache
def _session() -> subprocess.Popen:
    command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("serve.R")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _evaluate(code: str) -> str:
    session = _session()
    print(_text(code), file=session.stdin, flush=True)
    status, _, reply = session.stdout.readline().strip().partition(" ")
    if status != "ok":
        raise RuntimeError(f"R: {reply or 'the session ended'}")
    return reply


def _text(string: str) -> str:
    """An R string literal, on one line."""
    return json.dumps(string)


def _assign(variables: Mapping[str, Any]) -> None:
    for name, value in variables.items():
        with tempfile.TemporaryDirectory() as folder:
            _evaluate(f"{name} <- {_expression(value, Path(folder, 'value'))}; NULL")


def _expression(value: Any, file: Path) -> str:
    """R code for `value`; arrays travel through `file`."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return _text(value)
    if sp.issparse(value):
        csc = value.tocsc()
        parts = {"i": csc.indices, "p": csc.indptr, "x": csc.data}
        slots = [f"{key}={_expression(v, file.with_name(key))}" for key, v in parts.items()]
        return f"Matrix::sparseMatrix({', '.join(slots)}, dims=c{csc.shape}, index1=FALSE)"
    array = np.asarray(value, dtype=float)
    array.ravel(order="F").tofile(file)
    vector = f"readBin({_text(str(file))}, 'double', {array.size})"
    return f"array({vector}, c{array.shape})" if array.ndim > 1 else vector
