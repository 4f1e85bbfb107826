"""Data for the races: public sets from the data folder, and seeded made-up ones."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.signal import lfilter
from scipy.special import expit

Source = Callable[[Path], tuple[Any, np.ndarray]]


def standardise(X: np.ndarray) -> np.ndarray:
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)


def table(name: str, *, standardised: bool = True) -> Source:
    """A dense set, such as "wide_golub" or "tall_adult", in C order."""

    def load(folder: Path) -> tuple[np.ndarray, np.ndarray]:
        with np.load(folder / f"{name}.npz") as file:
            X, y = np.ascontiguousarray(file["X"], dtype=float), file["y"].astype(float)
        return standardise(X) if standardised else X, y

    return load


def sparse(name: str, *, text: bool = True, target: str = "y") -> Source:
    """A CSR set. The word counts of a text become log-count TF-IDF with unit rows."""

    def load(folder: Path) -> tuple[sp.csr_matrix, np.ndarray]:
        from sklearn.feature_extraction.text import TfidfTransformer

        path = folder / f"sparse_{name}.npz"
        X = sp.csr_matrix(sp.load_npz(path), dtype=float)
        if text:
            X = TfidfTransformer(sublinear_tf=True).fit_transform(X)
        with np.load(path) as file:
            return X, file[target].astype(float)

    return load


def one_hot(rows: int, levels: tuple[int, ...]) -> Source:
    """CSR dummy columns for categories whose levels grow rarer by Zipf's law; a tenth matter."""

    def load(folder: Path) -> tuple[sp.csr_matrix, np.ndarray]:
        rng = np.random.default_rng(0)
        codes = [np.floor(count ** rng.random(rows)).astype(int) - 1 for count in levels]
        X = sp.hstack([sp.eye(n, format="csr")[c] for n, c in zip(levels, codes, strict=True)])
        effects = rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < 0.1)
        return sp.csr_matrix(X), X @ effects + rng.standard_normal(rows)

    return load


def made_up(
    rows: int,
    columns: int,
    *,
    correlation: float = 0.6,
    target: str | int = "normal",
    block: int = 1,
) -> Source:
    """Standardised Gaussian columns, each correlated with its neighbour; 50 at most matter.

    Those come in runs of `block`. The signal has three times the spread of the noise, which is
    "normal" or "heavy"-tailed; "binary" draws ±1 from the logistic model instead, and a number
    draws that many classes from the multinomial one.
    """

    def load(folder: Path) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        shocks = rng.standard_normal((rows, columns))
        X = standardise(lfilter([1], [1, -correlation], shocks, axis=1))
        matters = rng.permutation(columns // block) < min(50, columns // 2) // block
        if isinstance(target, int):
            scores = 3 * standardise(
                X @ (matters[:, None] * rng.standard_normal((columns, target)))
            )
            return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(float)
        signal = 3 * standardise(X @ (np.repeat(matters, block) * rng.standard_normal(columns)))
        if target == "binary":
            return X, np.where(rng.random(rows) < expit(signal), 1.0, -1.0)
        noise = rng.standard_t(2, rows) if target == "heavy" else rng.standard_normal(rows)
        return X, signal + noise

    return load
