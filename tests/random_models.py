"""Seeded general models, each written once for subgrad and once for CVXPY."""

import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import subgrad as sg


def _groups(e):
    return np.arange(e.size) % 3


# Each atom as a function of an expression: ours, then CVXPY's.
NORMS = {
    "norm1": (sg.norm1, lambda e: cp.sum(cp.abs(e))),
    "norm2": (sg.norm2, cp.norm2),
    "norm_inf": (sg.norm_inf, lambda e: cp.max(cp.abs(e))),
    "sum_squares": (sg.sum_squares, cp.sum_squares),
    "huber": (lambda e: sg.huber(e, 0.7), lambda e: cp.sum(cp.huber(cp.abs(e), 0.7)) / 2),
    "group_norm": (
        lambda e: sg.group_norm(e, _groups(e)),
        lambda e: sum(cp.norm2(e[np.flatnonzero(_groups(e) == g)]) for g in range(3)),
    ),
    "nuclear_norm": (
        lambda e: sg.nuclear_norm(e[:6].reshape((2, 3))),
        lambda e: cp.normNuc(cp.reshape(e[:6], (2, 3), order="C")),
    ),
    "total_variation": (sg.total_variation, lambda e: cp.sum(cp.abs(e[1:] - e[:-1]))),
}
ATOMS = NORMS | {
    "relu": (sg.relu, lambda e: cp.sum(cp.pos(e))),
    "hinge": (sg.hinge, lambda e: cp.sum(cp.pos(1 - e))),
    "pinball": (lambda e: sg.pinball(e, 0.8), lambda e: cp.sum(cp.maximum(0.8 * e, -0.2 * e))),
    "logistic": (sg.logistic, lambda e: cp.sum(cp.logistic(-e))),
    "log_sum_exp": (sg.log_sum_exp, cp.log_sum_exp),
    "max_entry": (sg.max_entry, cp.max),
}
# With more rows than columns, these grow in every direction.
COERCIVE = ["norm1", "norm2", "norm_inf", "sum_squares", "huber", "group_norm"]


class Pair(NamedTuple):
    ours: Any
    theirs: Any


class RandomModel:
    """Sums and maxima of atoms of maps whose columns are scaled from 0.01 to 100.

    CVXPY's variable is x times those scales, so that it gets the easy form of the same model.
    """

    def __init__(self, seed, layout="dense", complex=False, most_variables=30):
        self.rng = rng = np.random.default_rng(seed)
        self.layout, self.complex, self.names = layout, complex, []
        self.n = n = int(rng.integers(6, most_variables + 1))
        self.scales = 10 ** rng.uniform(-2, 2, n)
        self.x = Pair(sg.Variable(n, complex=complex), cp.Variable(n, complex=complex))
        self.inside = self._normal(n) / self.scales

        terms = [self._atom(rng.choice(COERCIVE), n + int(rng.integers(2, 2 * n)))]
        terms += [self._term() for _ in range(rng.integers(1, 4))]
        self.objective = Pair(*(sum(side) for side in zip(*terms, strict=True)))
        self.constraints = [c for _ in range(rng.integers(0, 3)) for c in self._constraint()]

    def solve(self, **options):
        constraints = [c.ours for c in self.constraints]
        return sg.minimize(self.objective.ours, constraints=constraints, **options)

    def optimum(self):
        problem = cp.Problem(
            cp.Minimize(self.objective.theirs), [c.theirs for c in self.constraints]
        )
        for tol in (1e-10, 1e-9, 1e-8):
            with warnings.catch_warnings(action="ignore"):
                try:
                    problem.solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
                except cp.SolverError:
                    continue
            if problem.status == "optimal":
                return problem.value
        return problem.solve("SCS", eps=1e-10)

    def evaluate(self, x):
        """CVXPY's value of the objective at x, and its greatest violation of a constraint."""
        self.x.theirs.value = x * self.scales
        misses = [np.max(c.theirs.violation()) for c in self.constraints]
        return self.objective.theirs.value, max(misses, default=0.0)

    def check(self, result, optimum):
        if optimum == -np.inf:
            assert result.status == "unbounded"
            return
        assert result.success, result.message
        value, violation = self.evaluate(result.x)
        assert abs(value - result.fun) <= 1e-9 * abs(optimum)
        assert abs(result.fun - optimum) <= 1e-5 * abs(optimum)
        assert violation <= 1e-4
        assert result.lower_bound <= optimum + 1e-7 * abs(optimum)

    def _normal(self, *shape):
        values = self.rng.standard_normal(shape)
        return values + 1j * self.rng.standard_normal(shape) if self.complex else values

    def _affine(self, rows, through_inside=False):
        A = self._normal(rows, self.n)
        if self.layout == "sparse":
            A = A * ((self.rng.random(A.shape) < 0.2) | (np.eye(*A.shape) > 0))
        b = A @ (self.inside * self.scales) if through_inside else 3 * self._normal(rows)
        wrap = {"dense": np.asarray, "sparse": sparse.csr_array, "operator": aslinearoperator}
        return Pair(wrap[self.layout](A * self.scales) @ self.x.ours - b, A @ self.x.theirs - b)

    def _plain(self):
        return Pair(self.x.ours, cp.multiply(1 / self.scales, self.x.theirs))

    def _atom(self, name=None, rows=None):
        name = name or self.rng.choice(list(NORMS if self.complex else ATOMS))
        on_x = rows is None and self.rng.random() < 0.3
        e = self._plain() if on_x else self._affine(rows or int(self.rng.integers(6, 2 * self.n)))
        self.names.append(f"{name}{'(x)' * on_x}")
        weight = 10 ** self.rng.uniform(-1, 1)
        return Pair(*(weight * atom(side) for atom, side in zip(ATOMS[name], e, strict=True)))

    def _term(self):
        if self.rng.random() < 0.85:
            return self._atom()
        self.names.append("maximum of 3:")
        a, b, c = self._atom(), self._atom(), self._atom()
        return Pair(sg.maximum(a.ours, b.ours + c.ours), cp.maximum(a.theirs, b.theirs + c.theirs))

    def _constraint(self):
        """Constraints that `inside` meets."""
        rng, kinds = self.rng, ["equation", "level", "level of a sum"]
        kind = rng.choice(kinds if self.complex else [*kinds, "inequality", "bounds"])
        self.names.append(f"| {kind}")
        if kind == "equation":
            return [Pair(*(e == 0 for e in self._affine(int(rng.integers(1, 3)), True)))]
        if kind == "inequality":
            return [Pair(*(e <= 0.5 for e in self._affine(int(rng.integers(1, self.n)), True)))]
        if kind == "bounds":
            lower, upper = (
                self.inside + side * rng.random(self.n) / self.scales for side in (-1, 1)
            )
            return [
                Pair(*(x >= lower for x in self._plain())),
                Pair(*(x <= upper for x in self._plain())),
            ]
        atoms = [self._atom() for _ in range(1 + (kind != "level"))]
        f = Pair(*(sum(side) for side in zip(*atoms, strict=True)))
        level = f.ours(self.inside)
        level += 0.1 * abs(level) + 0.1
        return [Pair(*(side / abs(level) <= np.sign(level) for side in f))]
