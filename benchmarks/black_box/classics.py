"""The convex test problems of Lukšan and Vlček, Kiwiel and Haarala, from their usual starts."""

from pathlib import Path

import numpy as np
from scipy.linalg import hilbert

from benchmarks.black_box.counting import Problem

SIZE = 50


def _largest(pieces):
    """The oracle of a maximum, from a function that gives all its values and gradients."""

    def oracle(x):
        values, gradients = pieces(*x)
        top = np.argmax(values)
        return values[top], np.array(gradients[top], float)

    return oracle


def _chained(pieces):
    """The oracle of a sum over neighbours a, b of a maximum, each piece as (f, ∂f/∂a, ∂f/∂b)."""

    def oracle(x):
        table = np.array([np.broadcast_arrays(*piece) for piece in pieces(x[:-1], x[1:])])
        values, left, right = table[table[:, 0].argmax(axis=0), :, np.arange(x.size - 1)].T
        return values.sum(), np.append(left, 0.0) + np.append(0.0, right)

    return oracle


def _cb(first):
    def pieces(a, b):
        rise = 2 * np.exp(b - a)
        return first(a, b), ((2 - a) ** 2 + (2 - b) ** 2, 2 * a - 4, 2 * b - 4), (rise, -rise, rise)

    return _chained(pieces)


@_chained
def _lq(a, b):
    return (-a - b, -1, -1), (-a - b + a * a + b * b - 1, 2 * a - 1, 2 * b - 1)


@_chained
def _dem(a, b):
    return (5 * a + b, 5, 1), (-5 * a + b, -5, 1), (a * a + b * b + 4 * b, 2 * a, 2 * b + 4)


@_chained
def _mifflin(a, b):
    return (-a, -1, 0), (-a + 20 * (a * a + b * b - 1), 40 * a - 1, 40 * b)


@_largest
def _rosen_suzuki(*x):
    penalty = np.array([[1, 0, 0, 0], [1, 10, 0, 0], [1, 0, 10, 0], [1, 0, 0, 10]])
    squares = penalty @ [[1, 1, 2, 1], [1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 1, 0]]
    linear = penalty @ [[-5, -5, -21, 7], [1, -1, 1, -1], [-1, 0, 0, -1], [2, -1, 0, -1]]
    return squares @ np.square(x) + linear @ x + penalty @ [
        0,
        -8,
        -10,
        -5,
    ], 2 * squares * x + linear


def _table(data: Path, name: str, *keys: str):
    with np.load(data / "nonsmooth" / f"{name}.npz") as arrays:
        return [arrays[key].astype(float) for key in keys]


def shor(data):
    a, b = _table(data, "shor", "a", "b")
    oracle = _largest(lambda *x: (b * ((x - a) ** 2).sum(axis=1), 2 * b[:, None] * (x - a)))
    return Problem(oracle, [0, 0, 0, 0, 1], 22.6001621)


def maxquad(data):
    A, b = _table(data, "maxquad", "A", "b")
    return Problem(_largest(lambda *x: ((A @ x - b) @ x, 2 * A @ x - b)), np.ones(10), -0.8414083)


def tr48(data):
    a, demand, supply = _table(data, "tr48", "a", "d", "s")

    def oracle(x):
        margins = x[:, None] - a
        shipped = np.bincount(margins.argmax(axis=0), demand, x.size)
        return demand @ margins.max(axis=0) - supply @ x, shipped - supply

    return Problem(oracle, np.zeros(48), -638565)


def _given(oracle, start, optimum):
    return lambda _: Problem(oracle, start, optimum)


H = hilbert(SIZE)
SIGNED = np.vstack([H, -H])
CLASSICS = {
    "CB2": _given(_cb(lambda a, b: (a * a + b**4, 2 * a, 4 * b**3)), [1, -0.1], 1.9522245),
    "DEM": _given(_dem, [1, 1], -3),
    "LQ": _given(_lq, [-0.5, -0.5], -(2**0.5)),
    "Mifflin 1": _given(_mifflin, [0.8, 0.6], -1),
    "Rosen-Suzuki": _given(_rosen_suzuki, np.zeros(4), -44),
    "Shor": shor,
    "Maxquad": maxquad,
    "MAXQ": _given(_largest(lambda *x: (np.square(x), 2 * np.diag(x))), np.r_[1:11, -11:-21:-1], 0),
    "TR48": tr48,
    "MXHILB": _given(_largest(lambda *x: (SIGNED @ x, SIGNED)), np.ones(SIZE), 0),
    "L1HILB": _given(lambda x: (abs(H @ x).sum(), H @ np.sign(H @ x)), np.ones(SIZE), 0),
    "Goffin": _given(
        _largest(lambda *x: (SIZE * np.array(x) - sum(x), SIZE * np.eye(SIZE) - 1)),
        np.arange(SIZE) - (SIZE - 1) / 2,
        0,
    ),
    "Chained LQ": _given(_lq, np.full(SIZE, -0.5), -(SIZE - 1) * 2**0.5),
    "Chained CB3": _given(
        _cb(lambda a, b: (a**4 + b * b, 4 * a**3, 2 * b)), np.full(SIZE, 2), 2 * (SIZE - 1)
    ),
}
