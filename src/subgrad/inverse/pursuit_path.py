"""Real basis pursuit, exactly, by following the Lasso path.

The Lasso's residual over its strength λ is dual feasible. On a fixed support with fixed signs
the path is a straight line, so the point where it meets the constraint has a closed form. Once
that is the path's last support, the two points close the gap. This is as sure near the recovery
threshold as far from it, where first-order methods stall.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrs

from subgrad.arrays import EPS, Array
from subgrad.inverse.pursuit import Pursuit
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.active_set import ActiveSet
from subgrad.linear.quadratic.model import Precision
from subgrad.methods.driver import States
from subgrad.vectors import energy, length

# λ falls by this factor a step; longer jumps draw in many columns that then leave again.
_DESCENT = 0.2
# Just past the answer, columns flock in to fit the noise. So λ stops at this share of a bound on
# it, and at the square of that share each time that it proves too timid.
_CAUTION = 0.9
# Below this share of its first value, λ is lost in the rounding error of the correlations.
_WEAKEST = 1e-15
# A round takes on this many columns, and this many more for each one in use.
_GROWTH, _GROWTH_PER_USED = 48, 0.25
# The relative accuracy of each correlation, and so of the bound.
_ACCURACY = 1e-11
# This ridge lets dependent columns be factorised, and the refinements take it out again.
_RIDGE, _REFINEMENTS = 1e-14, 3


def pursuit_path(problem: Pursuit, columns_of: Callable[[Array], Any]) -> States:
    """`columns_of(indices)` gives those columns of A as the rows of a dense or sparse array."""
    lasso = _Lasso(problem, columns_of)
    strength = strongest = too_strong = abs(lasso.correlations).max()
    too_weak, residual, nit, caution = 0.0, problem.b, 0, _CAUTION
    while strength > _WEAKEST * strongest and too_weak < too_strong * (1 - _ACCURACY):
        if not too_weak < strength < too_strong:
            strength = math.sqrt(too_weak * too_strong) or _DESCENT * too_strong
        lasso.solve(strength)
        y, correlations = lasso.residual / strength, lasso.correlations / strength
        line = lasso.line()
        x, residual, crossing = _meet_constraint(problem, line)
        nit += 1
        yield problem.state(x, residual, y, correlations, nit)

        if length(lasso.residual) >= problem.noise:
            too_strong = strength
        else:
            too_weak = strength
        # The residual falls no faster than λ, so the answer lies at or below this.
        greatest = strength * min(problem.noise / (length(lasso.residual) or 1.0), 1.0)
        strength = max(crossing, _DESCENT * strength, caution * greatest)
        caution *= caution if strength == caution * greatest else 1.0
    return problem.refutation(residual, lasso.norm_bounds())


class _Line(NamedTuple):
    """Some columns, as rows, and the signs of their entries."""

    indices: Array
    columns: Any
    gram: Array
    signs: Array

    def keep(self, kept: Array) -> "_Line":
        gram = self.gram[kept][:, kept]
        return _Line(self.indices[kept], self.columns[kept], gram, self.signs[kept])

    def solve(self, b: Array) -> tuple[Array, Array]:
        """The least-squares fit of b, and the change in x for each unit that λ falls."""
        ridge = _RIDGE * len(self.gram) * np.diag(self.gram.diagonal())
        factor = np.linalg.cholesky(self.gram + ridge).T
        fit, slope = np.zeros((2, len(self.gram)))
        for _ in range(_REFINEMENTS):
            fit += dpotrs(factor, self.columns @ (b - fit @ self.columns))[0]
            slope += dpotrs(factor, self.signs - self.gram @ slope)[0]
        return fit, slope


def _meet_constraint(problem: Pursuit, line: _Line) -> tuple[Array, Array, float]:
    """The point of the line that is just feasible, or else nearest; its residual; and its λ."""
    b = problem.b
    entries, slope = line.solve(b)
    residual, crossing = b - entries @ line.columns, 0.0
    if (room := problem.noise**2 - energy(residual)) > 0:
        crossing = math.sqrt(room / energy(slope @ line.columns))
        entries -= crossing * slope
    elif problem.violation(residual) <= problem.tol:
        # Entries that only held the residual in place vanish with λ.
        kept = problem.matter(abs(entries) * np.sqrt(line.gram.diagonal()), residual)
        if kept.any() and not kept.all():
            line = line.keep(kept)
            entries, _ = line.solve(b)
    x = np.zeros(problem.A.size)
    x[line.indices] = entries
    return x, b - entries @ line.columns, crossing


class _Lasso:
    """Minimises ‖A x - b‖² / 2 + λ ‖x‖₁ on a growing set of columns, from its last answer."""

    def __init__(self, problem: Pursuit, columns_of: Callable[[Array], Any]) -> None:
        self.problem, self.columns_of = problem, columns_of
        self.residual = problem.b
        self.correlations = problem.A.adjoint(self.residual)
        self.indices, self.entries = np.empty(0, np.intp), np.empty(0)
        self.columns: Any = None
        self.store = np.empty((0, 0))  # Dense columns, with room for more.
        self.gram, self.active_set = np.empty((0, 0)), ActiveSet()

    def solve(self, strength: float) -> None:
        precision = Precision(0.0, _ACCURACY, EPS * self.problem.size)
        if self.columns is None:
            self._grow(strength)
        while True:
            penalty, slopes = (
                Penalty.build(len(self.indices), l1=1.0),
                self.correlations[self.indices],
            )
            self.active_set.minimise(self.gram, penalty, strength, self.entries, slopes, precision)
            self.residual = self.problem.b - self.entries @ self.columns
            self.correlations = self.problem.A.adjoint(self.residual)
            if not self._grow(strength):
                return

    def line(self) -> _Line:
        everything = _Line(self.indices, self.columns, self.gram, np.sign(self.entries))
        return everything.keep(np.flatnonzero(self.entries))

    def norm_bounds(self) -> Array:
        """The norm of each column that has been seen, and the greatest of them for the rest."""
        norms = np.sqrt(self.gram.diagonal()[: len(self.indices)])
        bounds = np.full(len(self.correlations), norms.max(initial=0.0))
        bounds[self.indices] = norms
        return bounds

    def _grow(self, strength: float) -> bool:
        """Take on the columns that most want to enter, and say whether there were any."""
        urgency = abs(self.correlations)
        urgency[self.indices] = 0.0
        new = np.flatnonzero(urgency > strength * (1 + _ACCURACY))
        room = int(_GROWTH + _GROWTH_PER_USED * np.count_nonzero(self.entries))
        if new.size > room:
            new = np.sort(new[np.argpartition(urgency[new], -room)[-room:]])
        if new.size == 0:
            return False
        old, size, columns = len(self.indices), len(self.indices) + new.size, self.columns_of(new)
        if sparse.issparse(columns):
            self.columns = sparse.vstack([self.columns, columns]) if old else columns
        else:
            if size > len(self.store):
                self.store = np.empty((2 * size, columns.shape[1]))
                self.store[:old] = self.columns if old else 0.0
            self.store[old:size] = columns
            self.columns = self.store[:size]
        self.indices = np.append(self.indices, new)
        self.entries = np.append(self.entries, np.zeros(new.size))
        if size > len(self.gram):
            known, self.gram = self.gram[:old, :old], np.empty((2 * size, 2 * size))
            self.gram[:old, :old] = known
        products = columns @ self.columns.T
        self.gram[old:size, :size] = products.toarray() if sparse.issparse(products) else products
        self.gram[:old, old:size] = self.gram[old:size, :old].T
        return True
