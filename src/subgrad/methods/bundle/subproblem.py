"""The subproblem that gives each trial point: over the linear constraints,

    minimise  model(centre + d) + d·H⁻¹d / 2t,

where the model is the sum over the terms of the greatest of their cuts. It is solved in the dual,
for one weight a row. Whatever the weights, their aggregate row is a valid cut of the objective.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.methods.bundle.active_set import EQUALITY, INEQUALITY, minimize_weights
from subgrad.methods.bundle.problem import Cut, Linear, OracleProblem, most_rows
from subgrad.methods.bundle.rows import Rows, find_excess, find_highest, note_use, put
from subgrad.vectors import length

# Constraints that contradict each other by less than this, relatively, do so by rounding.
CONTRADICTION = 1e-9

# Constraints enter the bundle when a solution breaks them; one or two rounds are the rule.
_MOST_ROUNDS = 200
# Idle rows to keep however few are in use. More made no difference to the calls.
_SPARE = 25
# Constraints cannot be merged as cuts are, so they get this many times the room.
_ROOM_FOR_CONSTRAINTS = 4


class InfeasibleError(Exception):
    """The constraints have no common point."""


class Solution(NamedTuple):
    """For every feasible z, f(z) ≥ f(centre) - error + subgradient·(z - centre).

    Attributes:
        x: The trial point.
        subgradient: The aggregate subgradient, the normals of the constraints included.
        error: Its linearisation error at the centre.
        decrease: What the model predicts from the centre to x.
        consistent: False if a constraint seemed to contradict the others.
    """

    x: Array
    subgradient: Array
    error: float
    decrease: float
    consistent: bool


class _Sparse(NamedTuple):
    """Linear constraints as the arrays of CSR, with one type of index so that kernels fit all."""

    csr: tuple[Array, Array, Array]
    levels: Array

    @classmethod
    def of(cls, constraints: Linear) -> Self:
        matrix, levels = constraints
        starts, columns = (part.astype(np.uint64) for part in (matrix.indptr, matrix.indices))
        return cls((starts, columns, matrix.data), levels)

    def row(self, k: int, size: int) -> Array:
        starts, columns, entries = self.csr
        row, span = np.zeros(size), slice(starts[k], starts[k + 1])
        row[columns[span]] = entries[span]
        return row


class Subproblem:
    """The part that does not depend on the metric H.

    Attributes:
        values: Of the terms at the centre, and two zeros for the negative kinds to index.
        size: The number of rows.
        summed: The total length of the vectors that add up to the last aggregate subgradient.
        resolution: The rounding error of the last predicted decrease.
    """

    def __init__(
        self, problem: OracleProblem, centre: Array, terms: int, sides: Linear | None
    ) -> None:
        self.problem, self.centre = problem, centre
        self._sides = sides and _Sparse.of(sides)
        self.values = np.zeros(terms + 2)
        self.size, self.summed, self.resolution = 0, 0.0, 0.0
        usual = most_rows(problem.size)
        spare = min(_SPARE, usual // 2)
        planes = problem.equalities.levels.size if problem.equalities else 0
        limits = min((sides.levels.size if sides else 0) + 2 * len(problem.curved), problem.size)
        # No solution needs more rows than there are variables and terms; the rest are for the idle.
        room = min(2 * problem.size + 4 * (terms + len(problem.curved)) + 2 * spare, usual + limits)
        room = min(room + planes, (1 + _ROOM_FOR_CONSTRAINTS) * usual)
        self.rows, self._most_added = Rows.empty(room, problem.size, terms, spare), spare
        self._witnesses = np.empty(room, object)
        if problem.equalities:
            equalities = _Sparse.of(problem.equalities)
            for k, level in enumerate(equalities.levels):
                self._put(equalities.row(k, problem.size), level, EQUALITY, -1)

    @property
    def weights(self) -> Array:
        return self.rows.face.weights[: self.size]

    @property
    def kinds(self) -> Array:
        return self.rows.face.kinds[: self.size]

    @property
    def normals(self) -> Array:
        return self.rows.normals[: self.size]

    def solve(self, t: float) -> Solution:
        for _ in range(_MOST_ROUNDS):
            solution = self._solve_for_rows(t)
            self.summed, in_metric = note_use(self.rows)
            if not self._add_broken(solution.x):
                break
        self.resolution = EPS * t * in_metric * in_metric
        if not solution.consistent:
            self._check_contradiction(solution.x)
        if self.problem.has_bounds:
            self._settle_on_bounds(solution.x)
        return solution

    def add_cut(self, x: Array, cut: Cut, kind: int, source: int = -1) -> int:
        """Add the cut made at x, lowered by its own rounding error. Return its place."""
        value, slope, witness = cut
        magnitude = abs(value) + float(abs(slope).dot(abs(x)))
        place = self._put(slope, float(slope.dot(x)) - value + EPS * magnitude, kind, source)
        self.rows.magnitudes[place], self._witnesses[place] = magnitude, witness
        return place

    def move_centre(self, x: Array, values: list[float]) -> None:
        self.centre, self.values[:-2] = x, values
        self.rows.heights[: self.size] = self.heights_at(x)

    def heights_at(self, x: Array) -> Array:
        return self.normals.dot(x) - self.rows.levels[: self.size]

    def models_at(self, x: Array) -> list[list[float]]:
        """The height of each term's model, and the magnitudes that those were made from."""
        highest = np.empty((2, len(self.values) - 2))
        find_highest(self.rows, x, highest)
        return highest.tolist()

    def witness_averages(self) -> Callable[[], list[tuple[Any, ...]]]:
        """A function that gives each term's average witness, by the weights as they are now."""
        used, terms = self.weights.nonzero()[0], range(len(self.values) - 2)
        kinds, weights, witnesses = self.kinds[used], self.weights[used], self._witnesses[used]
        return lambda: [_average(witnesses[kinds == k], weights[kinds == k]) for k in terms]

    def cancel(self, radius: float) -> tuple[Array, float]:
        """The aggregate subgradient and error that leave about the least doubt within `radius`.

        Least squares on the rows themselves resolves twice the digits that their Gram matrix does.
        """
        from scipy.optimize import nnls

        errors, kinds, terms = self._errors(), self.kinds, np.arange(len(self.values) - 2)
        members, firm = kinds == terms[:, None], radius * self.rows.lengths.max()
        matrix = np.vstack([radius * self.normals.T, errors, firm * members])
        target = np.r_[np.zeros(len(matrix) - len(terms)), np.full(len(terms), firm)]
        is_free = kinds == EQUALITY
        found = nnls(np.hstack([matrix, -matrix[:, is_free]]), target)[0]
        weights = found[: self.size]
        weights[is_free] -= found[self.size :]
        self.weights[:] = weights / np.r_[members @ weights, 1.0, 1.0][kinds]
        self.rows.face.forget_factor()
        self.summed, _ = note_use(self.rows)
        return self.weights.dot(self.normals), float(self.weights.dot(errors))

    def learn(self, trial: Array, change: Array) -> None:
        """Adapt the metric to the `change` in the subgradient over the last step."""

    def sharpen(self) -> None:
        """Lessen the rounding errors that blur the solution."""
        self.refresh_gram()

    def refresh_gram(self) -> None:
        """Form the Gram matrix anew, without the rounding errors of its updates."""
        scaled = self._scaled_normals()
        self.rows.face.gram[: self.size, : self.size] = scaled @ scaled.T
        self.rows.face.forget_factor()

    def _times_metric(self, normal: Array) -> Array:
        raise NotImplementedError

    def _scaled_normals(self) -> Array:
        """normals B, where H = B Bᵀ."""
        raise NotImplementedError

    def _solve_for_rows(self, t: float) -> Solution:
        raise NotImplementedError

    def _settle_on_bounds(self, x: Array) -> None:
        """Move x within the bounds, unless `_solve_for_rows` sees to that."""

    def _errors(self) -> Array:
        """How far each row lies, at the centre, below its term or within its constraint."""
        return self.values[self.kinds] - self.rows.heights[: self.size]

    def _minimize(self, t: float) -> tuple[bool, float, Array]:
        """Whether the constraints agree, and the aggregate error and normal of the best weights."""
        errors, weights = self._errors(), self.weights
        consistent = minimize_weights(self.rows.face, errors / t)
        return consistent, float(weights.dot(errors)), weights.dot(self.normals)

    def _put(self, normal: Array, level: float, kind: int, source: int) -> int:
        image = self._times_metric(normal)
        while (place := put(self.rows, self.centre, normal, image, level, kind, source)) < 0:
            self._merge_lightest()
        self.size = max(self.size, place + 1)
        return place

    def _add_broken(self, x: Array) -> bool:
        """Bring in the inequalities that x breaks most. Return whether it breaks any."""
        if not (sides := self._sides):
            return False
        excess = np.empty(sides.levels.size)
        if not find_excess(self.rows, sides.csr, sides.levels, x, excess):
            return False
        (broken,) = (excess > 0).nonzero()
        for k in broken[excess[broken].argsort()[-self._most_added :]].tolist():
            self._put(sides.row(k, x.size), sides.levels[k], INEQUALITY, k)
        return True

    def _check_contradiction(self, x: Array) -> None:
        rows, size, heights = self.rows, self.size, self.heights_at(x)
        excess = np.where(self.kinds == EQUALITY, abs(heights), heights)
        scale = rows.lengths[:size] * max(length(x), length(self.centre)) + abs(rows.levels[:size])
        if np.any((excess > CONTRADICTION * scale) & (self.kinds < 0)):
            raise InfeasibleError

    def _merge_lightest(self) -> None:
        """Make room: replace the two lightest cuts of one function by their weighted average."""
        rows, weights = self.rows, self.weights
        cuts = np.flatnonzero((self.kinds != EQUALITY) & (rows.sources[: self.size] < 0))
        lightest: dict[tuple[int, int], int] = {}
        # Cuts with no weight go last: they are new, and have not had their chance yet.
        for row in cuts[np.where(weights[cuts] > 0, weights[cuts], np.inf).argsort()].tolist():
            kind, source = int(self.kinds[row]), int(rows.sources[row])
            if (other := lightest.setdefault((kind, source), row)) != row:
                break
        else:
            raise ValueError(
                f"With {self.problem.size} variables the bundle method has room for about "
                f"{len(rows.levels)} active constraints. Eliminate some, or make them a penalty."
            )
        pair, weight = [row, other], weights[row] + weights[other]
        shares = weights[pair] / weight if weight else np.full(2, 0.5)
        normal, level = shares @ rows.normals[pair], shares @ rows.levels[pair]
        magnitude, witness = shares @ rows.magnitudes[pair], _average(self._witnesses[pair], shares)
        weights[pair], rows.last_used[pair] = 0.0, -1
        rows.face.forget_factor()
        place = self._put(normal, level, kind, source)
        weights[place], rows.magnitudes[place], self._witnesses[place] = weight, magnitude, witness


def _average(witnesses: Array, shares: Array) -> tuple[Any, ...]:
    """Part by part. A part that any witness lacks is None."""
    return tuple(
        None if any(part is None for part in parts) else sum(map(operator.mul, parts, shares))
        for parts in zip(*witnesses, strict=True)
    )
