"""How hard a function is for gradient descent, and what standardising would gain."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from subgrad.arrays import EPS, Array
from subgrad.formulas import Term, curvature
from subgrad.functions.function import as_function
from subgrad.spectrum import lanczos
from subgrad.vectors import number

# Up to this many variables, the dense spectrum is exact and takes milliseconds.
_DENSE_SIZE = 500
_LANCZOS_TOL = 1e-8


@dataclass(frozen=True)
class Diagnosis:
    """Bounds μ and L on the curvature of the smooth terms, and what follows from them.

    Attributes:
        L: The Lipschitz constant of the gradient.
        mu: The strong convexity; 0 if columns depend on each other, or the loss flattens out.
        standardized_condition_number: L / μ after scaling each column, and centring it if there
            is an intercept; None if an operator hides its columns.
        settled: False if the estimate of μ was still falling, so that the true one is smaller.
        smooth: False if there are kinks, which ISTA and FISTA leave to the prox.
    """

    L: float
    mu: float
    standardized_condition_number: float | None
    settled: bool = True
    smooth: bool = True

    @property
    def condition_number(self) -> float:
        """κ = L / μ."""
        return _ratio(self.mu, self.L)

    @property
    def max_step(self) -> float:
        """2 / L: descent with a longer fixed step can diverge."""
        return 2 / self.L

    @property
    def best_step(self) -> float:
        """2 / (L + μ), or 1 / L without strong convexity."""
        return 2 / (self.L + (self.mu or self.L))

    @property
    def rate(self) -> float:
        """(κ - 1) / (κ + 1): the factor by which each best step shrinks the distance."""
        return (self.L - self.mu) / (self.L + self.mu)

    def steps(self, accuracy: float = 1e-6, step: float | None = None) -> float:
        """The most steps until the distance to the minimiser is `accuracy` times the first."""
        step = self.best_step if step is None else number(step, "step", positive=True)
        gain = min(step * self.mu, 2 - step * self.L)
        if gain <= 0:
            return math.inf
        shrinkage = math.log(number(accuracy, "accuracy", positive=True))
        return max(math.ceil(shrinkage / math.log1p(-min(gain, 1 - EPS))), 0)

    def __repr__(self) -> str:
        lines = [
            f"L = {self.L:.4g}, mu {'=' if self.settled else '<='} {self.mu:.4g}, condition number "
            f"{self.condition_number:.4g}{'' if self.smooth else ' (of the smooth terms)'}",
            f"Steps above {self.max_step:.3g} can diverge. The best is {self.best_step:.3g}.",
        ]
        if self.mu:
            lines.append(
                f"It contracts by {self.rate:.3g}, so {self.steps(1e-6):,} steps gain six digits."
            )
        else:
            lines.append("Without strong convexity, the excess is only sure to fall as 1/k.")
        better = self.standardized_condition_number
        if better is not None and better < self.condition_number / 2:
            lines.append(f"Standardising the columns would make the condition number {better:.4g}.")
        return "\n".join(lines)


def diagnose(f: Any) -> Diagnosis:
    """The curvature of a function, or of its smooth terms. Large problems use only products.

    >>> import subgrad as sg
    >>> X, y = np.array([[1, 0], [1, 1], [1, 2], [1, 3]]), [1, 3, 2, 5]
    >>> sg.diagnose(sg.sum_squares(X @ sg.Variable(2) - y) / 4)
    L = 8.405, mu = 0.5949, condition number 14.13
    Steps above 0.238 can diverge. The best is 0.222.
    It contracts by 0.868, so 98 steps gain six digits.
    Standardising the columns would make the condition number 1.
    """
    flat = as_function(f).flat
    terms = [term for term in flat.terms if term.h.smooth]
    lows, highs = ([term.h.curvature[end] for term in terms] for end in (0, 1))
    if any(np.any(high == math.inf) for high in highs):
        raise ValueError("An oracle does not tell its curvature. Give sg.oracle its smoothness=.")
    mu, L, settled = _ends(terms, lows, highs) if terms else (0.0, 0.0, True)
    if not L:
        raise ValueError(
            "diagnose measures the curvature of smooth terms, and this function has none. For "
            "the subgradient method, see f.lipschitz and sg.steps.budget."
        )
    standardized = None
    if flat.real and not any(term.map.matrix_free or term.map.is_complex for term in terms):
        change = _standardising(terms, highs)
        standardized = _ratio(*_ends(terms, lows, highs, change)[:2])
    return Diagnosis(L, mu, standardized, settled, flat.smooth)


def _ends(
    terms: Sequence[Term], lows: list[Any], highs: list[Any], change: Any = None
) -> tuple[float, float, bool]:
    """μ and L in the variable v, where x = change @ v."""
    size, real = terms[0].map.size, terms[0].map.real
    if change is None and all(term.map.selection for term in terms):
        return curvature.floor(terms, size), curvature.ceiling(terms, size), True
    change = sparse.eye_array(size) if change is None else change

    def spectrum(weights: list[Any], both: bool) -> tuple[float, float, bool]:
        if size <= _DENSE_SIZE:
            values = np.linalg.eigvalsh(change.T @ curvature.gram(terms, weights, size) @ change)
            return float(values[0]), float(values[-1]), True
        product = curvature.product(terms, weights)
        return lanczos(lambda v: change.T @ product(change @ v), size, real, _LANCZOS_TOL, both)

    curved_rows = sum(t.map.rows for t, low in zip(terms, lows, strict=True) if np.any(low))
    if curved_rows * (2 if real and any(t.map.is_complex for t in terms) else 1) < size:
        return 0.0, spectrum(highs, both=False)[1], True
    mu, L, settled = spectrum(lows, both=True)
    mu *= mu > 16 * EPS * L
    if not all(np.all(low == high) for low, high in zip(lows, highs, strict=True)):
        L = spectrum(highs, both=False)[1]
    return mu, L, settled


def _standardising(terms: Sequence[Term], weights: list[Any]) -> Any:
    """The change of variable that scales the columns, and centres them on a constant one."""
    size, tallest = terms[0].map.size, max(terms, key=lambda term: term.map.rows)
    squares = curvature.diagonal(terms, weights, size)
    change = sparse.eye_array(size, format="csc")
    # Rows may carry signs, as they do in y * (X @ w + b).
    sizes = abs(tallest.map.explicit())
    low, high = (_dense(extreme(axis=0)) for extreme in (sizes.min, sizes.max))
    constant = np.flatnonzero((low == high) & (high > 0))
    if constant.size:
        j = constant[0]
        overlaps = curvature.product(terms, weights)(np.eye(1, size, j)[0])
        overlaps[j] = 0.0
        means = overlaps / squares[j]
        squares = np.maximum(squares - means * overlaps, 0.0)
        change = change - sparse.csc_array(
            (means, (np.full(size, j), np.arange(size))), change.shape
        )
    return change @ sparse.diags_array(1 / np.sqrt(squares + (squares == 0)))


def _dense(vector: Any) -> Array:
    return np.ravel(vector.toarray() if sparse.issparse(vector) else vector)


def _ratio(mu: float, L: float) -> float:
    return L / mu if mu else math.inf
