"""The estimators' documented objectives, written apart from the library and solved by CVXPY.

The reference only ever supplies a feasible point, whose objective is worked out here in extended
precision. No lower bound may lie above that, however accurate the solver was.
"""

import contextlib
import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp


def _huber(r, delta):
    slope = np.clip(r, -delta, delta)
    return slope * r - slope**2 / 2


def _softmax(z, y):
    shifted = z - (y * z).sum(axis=1, keepdims=True)
    return np.logaddexp.reduce(shifted, axis=1)


# Each row's loss as a function of (z, y, parameter): in NumPy, and in CVXPY.
LOSSES = {
    "squared": (lambda z, y, _: (y - z) ** 2 / 2, lambda z, y, _: cp.square(y - z) / 2),
    "huber": (lambda z, y, d: _huber(y - z, d), lambda z, y, d: cp.huber(y - z, d) / 2),
    "pinball": (
        lambda z, y, q: np.maximum(q * (y - z), (q - 1) * (y - z)),
        lambda z, y, q: cp.maximum(q * (y - z), (q - 1) * (y - z)),
    ),
    "logistic": (
        lambda z, y, _: np.logaddexp(0, -y * z),
        lambda z, y, _: cp.logistic(-cp.multiply(y, z)),
    ),
    "multinomial": (
        lambda z, y, _: _softmax(z, y),
        lambda z, y, _: cp.log_sum_exp(z, axis=1) - cp.sum(cp.multiply(y, z), axis=1),
    ),
    "hinge": (
        lambda z, y, _: np.maximum(0, 1 - y * z),
        lambda z, y, _: cp.pos(1 - cp.multiply(y, z)),
    ),
    "epsilon_insensitive": (
        lambda z, y, e: np.maximum(0, abs(y - z) - e),
        lambda z, y, e: cp.pos(cp.abs(y - z) - e),
    ),
    "squared_epsilon_insensitive": (
        lambda z, y, e: np.maximum(0, abs(y - z) - e) ** 2,
        lambda z, y, e: cp.square(cp.pos(cp.abs(y - z) - e)),
    ),
    "squared_hinge": (
        lambda z, y, _: np.maximum(0, 1 - y * z) ** 2,
        lambda z, y, _: cp.square(cp.pos(1 - cp.multiply(y, z))),
    ),
}


class Reference:
    """The problem that `estimator.fit(X, y, sample_weight)` is documented to solve."""

    def __init__(self, estimator, X, y, sample_weight=None):
        self.params = params = estimator.get_params()
        X = np.asarray(X.toarray() if sp.issparse(X) else X, dtype=float)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        self.X, y, weights = X[weights > 0], np.asarray(y)[weights > 0], weights[weights > 0]
        self.shares = weights / weights.sum()
        self.parameter = params.get("quantile", getattr(estimator, "delta_", params.get("delta")))
        if "C" in params:
            free = params["C"] == np.inf
            self.weights, self.strength = (weights, 0) if free else (params["C"] * weights, 1)
            indicators = (y[:, None] == np.unique(y)).astype(float)
            binary = indicators.shape[1] == 2
            self.loss = params.get("loss", "logistic" if binary else "multinomial")
            self.y = 2 * indicators[:, 1:] - 1 if binary else indicators
            if "epsilon" in params:
                self.y, self.parameter = y.astype(float)[:, None], params["epsilon"]
        else:
            self.weights, self.strength = self.shares, params["alpha"]
            self.loss = "huber" if "delta" in params else "squared"
            self.loss = "pinball" if "quantile" in params else self.loss
            self.y = y.astype(float)[:, None]
        self._read_penalty(params, X.shape[1])

    def _read_penalty(self, params, size):
        given = params["penalty_weights"]
        self.factors = (np.ones(size) if given is None else np.asarray(given, float))[:, None]
        self.sigma = self._spread(self.X)[:, None] if params["standardize"] else np.ones((size, 1))
        labels = params["groups"]
        self.group_ratio = 0 if labels is None else params["group_ratio"]
        self.groups = [] if labels is None else [np.equal(labels, g) for g in np.unique(labels)]
        lower, upper = params["bounds"] or (None, None)
        self.lower = np.broadcast_to(-np.inf if lower is None else lower, size)[:, None]
        self.upper = np.broadcast_to(np.inf if upper is None else upper, size)[:, None]
        if params["positive"]:
            self.lower = np.maximum(self.lower, 0)

    def _spread(self, columns):
        shifted = columns - columns[0]  # A constant column then has a spread of exactly 0.
        return np.sqrt(self.shares @ (shifted - self.shares @ shifted) ** 2)

    def _penalty(self, W, strength, multiply, total, norm):
        """The penalty, from NumPy's or CVXPY's entrywise product, 1-norm and 2-norm."""
        mix = self.params["l1_ratio"]
        weighted = multiply(strength * mix * self.factors * self.sigma, W)
        ridged = multiply(np.sqrt(strength * (1 - mix) * self.factors) * self.sigma, W)
        grouped = sum(group.sum() ** 0.5 * norm(weighted[group]) for group in self.groups)
        sparsity = self.group_ratio * grouped + (1 - self.group_ratio) * total(weighted)
        return (sparsity if strength * mix else 0) + (ridged**2).sum() / 2

    def objective(self, coef, intercept):
        """The objective at coefficients shaped like `coef_`."""
        W = np.array(coef, dtype=np.longdouble, ndmin=2).T
        losses = LOSSES[self.loss][0](self.X @ W + intercept, self.y, self.parameter)
        penalty = self._penalty(
            W, self.strength, np.multiply, lambda v: abs(v).sum(), np.linalg.norm
        )
        return float(self.weights @ losses.ravel() + penalty)

    def solve(self):
        """A feasible (coef, intercept), as good as CVXPY can make it on rescaled data."""
        centred, regression = self.params["fit_intercept"], "alpha" in self.params
        means = self.X[0] + self.shares @ (self.X - self.X[0]) if centred else 0 * self.X[0]
        offset = np.median(self.y) if centred and regression else 0.0
        forced = (self.X - means) @ np.clip(0, self.lower, self.upper)
        unit = np.sqrt(self.shares @ (self.y - offset - forced) ** 2)[0] if regression else 1.0
        unit = unit or 1.0
        if self.loss == "huber":  # Its losses are nearer to delta * unit than to unit².
            unit = np.sqrt(unit * min(unit, self.parameter))
        spreads = np.sqrt(self.shares @ (self.X - means) ** 2)
        steps = unit / np.where(spreads > 0, spreads, 1)[:, None]
        V, b = cp.Variable((len(steps), self.y.shape[1])), cp.Variable((1, self.y.shape[1]))
        z = ((self.X - means) * steps.T / unit) @ V + np.full((len(self.X), 1), centred) @ b
        parameter = self.parameter / unit if self.loss == "huber" else self.parameter
        losses = LOSSES[self.loss][1](z, (self.y - offset) / unit, parameter)
        scale = self.weights.sum() * (unit if self.loss == "pinball" else unit**2)
        k = self.strength * self.params["l1_ratio"] * unit / scale or 1  # Keeps the norms near 1.
        operations = (
            cp.multiply,
            lambda v: k * cp.abs(v / k).sum(),
            lambda v: k * cp.norm(v / k, "fro"),
        )
        penalty = self._penalty(cp.multiply(steps, V), self.strength / scale, *operations)
        low, high = np.isfinite(self.lower[:, 0]), np.isfinite(self.upper[:, 0])
        problem = cp.Problem(
            cp.Minimize(self.shares @ cp.vec(losses, order="F") + penalty),
            [V[low] >= (self.lower / steps)[low]] * int(low.any())
            + [V[high] <= (self.upper / steps)[high]] * int(high.any()),
        )
        _solve(problem)
        W = np.clip(steps * V.value, self.lower, self.upper)
        return W.T, centred * (offset + unit * b.value[0] - means @ W)

    def optimum(self):
        return self.objective(*self.solve())

    def rounding(self):
        """Objectives that differ by less than this cannot be told apart."""
        intercept = np.median(self.y) if self.params["fit_intercept"] else 0
        return 1e-13 * self.objective(np.zeros((self.y.shape[1], self.X.shape[1])), intercept)

    def check(self, fitted, optimum=None):
        """Assert that all that a fitted estimator claims is true. Returns the reference optimum."""
        result, W = fitted.result_, np.atleast_2d(fitted.coef_).T
        reached = self.objective(fitted.coef_, fitted.intercept_)
        optimum = self.optimum() if optimum is None else optimum
        slack = 1e-9 * optimum + self.rounding()
        if self.loss in (
            "pinball",
            "hinge",
            "epsilon_insensitive",
        ):  # At a kink, rounding the intercept shows in full.
            slack += 1e-15 * self.weights @ (abs(self.X) @ abs(W) + abs(self.y)).ravel()
        assert (self.lower <= W).all(), "a coefficient is below its bound"
        assert (self.upper >= W).all(), "a coefficient is above its bound"
        assert self.params["fit_intercept"] or not np.any(fitted.intercept_), "has an intercept"
        assert abs(result.fun - reached) <= 1e-8 * reached + slack, f"{result.fun=}, {reached=}"
        assert result.lower_bound <= min(optimum, reached) + slack, (
            f"false bound: {describe(result)}, {optimum=}"
        )
        if result.status == "optimal":
            allowed = fitted.tol * reached + slack
            assert reached - optimum <= allowed, f"not optimal: {reached=}, {optimum=}"
            assert result.gap <= allowed, f"optimal without a proof: {describe(result)}"
        return optimum


def describe(result):
    return f"{result.status} after {result.nit}, fun={result.fun}, gap={result.gap:.3g}"


def _solve(problem):
    tight = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # "May be inaccurate": any feasible point will do.
        with contextlib.suppress(cp.SolverError):
            problem.solve(cp.CLARABEL, accept_unknown=True, **tight)
        if problem.status not in cp.settings.SOLUTION_PRESENT:
            problem.solve(cp.SCS, eps=1e-9, eps_infeas=0, max_iters=20_000)


def assert_solved(estimator, X, y, sample_weight=None):
    """Fit, and assert a proved optimum on which CVXPY agrees. Returns the fitted estimator."""
    estimator.fit(X, y, sample_weight=sample_weight)
    assert estimator.result_.status == "optimal", describe(estimator.result_)
    reference = Reference(estimator, X, y, sample_weight)
    optimum = reference.check(estimator)
    assert optimum <= estimator.result_.fun * (1 + 1e-6) + reference.rounding(), "a poor reference"
    return estimator
