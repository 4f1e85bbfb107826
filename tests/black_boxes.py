"""Random convex problems, each as an oracle for subgrad and as an expression for CVXPY."""

import cvxpy as cp
import numpy as np

import subgrad as sg


class Counted:
    """An oracle that remembers where it was called."""

    def __init__(self, fun):
        self.fun, self.points, self.values = fun, [], []

    def __call__(self, x):
        value, slope = self.fun(x)
        self.points.append(np.copy(x))
        self.values.append(value)
        return value, slope


def deviations(A, b):
    return lambda x: (abs(A @ x - b).sum(), A.T @ np.sign(A @ x - b))


def worst_deviation(A, b):
    def fun(x):
        residual = A @ x - b
        row = abs(residual).argmax()
        return abs(residual[row]), np.sign(residual[row]) * A[row]

    return fun


def farthest_point(points):
    def fun(x):
        squares = ((x - points) ** 2).sum(axis=1)
        return squares.max(), 2 * (x - points[squares.argmax()])

    return fun


def misfit(A, b):
    def fun(x):
        distance = np.linalg.norm(A @ x - b)
        return distance, A.T @ (A @ x - b) / distance

    return fun


OBJECTIVES = ["deviations", "worst", "farthest", "misfit", "sum", "with_norm", "with_ridge"]
REGIONS = ["free", "positive", "box", "polytope", "equations", "simplex", "ball", "l1_ball"]
REGIONS += ["ellipsoid", "ball_and_plane", "oracle"]
BOUNDED = {"box", "polytope", "simplex", "ball", "l1_ball", "ellipsoid", "ball_and_plane"}


def objective(kind, rng, x, z):
    """The same function of subgrad's x and of CVXPY's z."""
    rows = 3 * x.size + 2
    A = rng.normal(size=(rows, x.size)) * 10 ** rng.uniform(-1, 1, x.size)
    b = A @ rng.normal(size=x.size) + rng.normal(size=rows)
    if kind == "worst":
        return sg.oracle(worst_deviation(A, b), x), cp.norm_inf(A @ z - b)
    if kind == "farthest":
        return sg.oracle(farthest_point(A), x), cp.max(
            cp.hstack([cp.sum_squares(z - a) for a in A])
        )
    if kind == "misfit":
        return sg.oracle(misfit(A, b), x), cp.norm2(A @ z - b)
    f, reference = sg.oracle(deviations(A, b), x), cp.norm1(A @ z - b)
    if kind == "sum":
        f = sum(sg.oracle(deviations(A[k::5], b[k::5]), x) for k in range(5))
    if kind == "with_norm":
        return f + 2 * sg.norm1(x) + x[0] - 3, reference + 2 * cp.norm1(z) + z[0] - 3
    if kind == "with_ridge":
        return 2 * f + sg.sum_squares(x), 2 * reference + cp.sum_squares(z)
    return f, reference


def region(kind, rng, x, z):
    """The same constraints for subgrad and for CVXPY."""
    n = x.size
    C, centre = rng.normal(size=(4 * n, n)), rng.normal(size=n)
    faces = np.vstack([C, -C.sum(axis=0)])
    planes = np.vstack([C[: n // 2], C[:1] * 0.3])

    def both(write):
        return write(x, sg.norm2, sg.norm1), write(z, cp.norm2, cp.norm1)

    if kind == "simplex":
        return [sg.sets.Simplex()], [z >= 0, cp.sum(z) == 1]
    if kind == "oracle":
        return [sg.oracle(misfit(C, C @ centre), x) <= n], [cp.norm2(C @ (z - centre)) <= n]
    return both(
        {
            "free": lambda v, l2, l1: [],
            "positive": lambda v, l2, l1: [v >= 0],
            "box": lambda v, l2, l1: [
                v >= centre - 1,
                v <= centre + (np.arange(n) > 0) - (np.arange(n) == 0),
            ],
            "polytope": lambda v, l2, l1: [faces @ v <= faces @ centre + 1],
            "equations": lambda v, l2, l1: [planes @ v == planes @ centre, v >= centre - 1],
            "ball": lambda v, l2, l1: [l2(v - centre) <= 1],
            "l1_ball": lambda v, l2, l1: [l1(v) <= 1],
            "ellipsoid": lambda v, l2, l1: [l2(C @ (v - centre)) <= n],
            "ball_and_plane": lambda v, l2, l1: [l2(v) <= 2, np.ones(n) @ v == 1, v >= -0.5],
        }[kind]
    )


def random_problem(objective_kind, region_kind, size, seed):
    """f, its constraints, the optimum by Clarabel, and a function that measures infeasibility."""
    rng = np.random.default_rng(seed)
    x, z = sg.Variable(size), cp.Variable(size)
    f, reference = objective(objective_kind, rng, x, z)
    constraints, references = region(region_kind, rng, x, z)
    accuracy = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-9)
    optimum = cp.Problem(cp.Minimize(reference), references).solve(cp.CLARABEL, **accuracy)

    def violation(point):
        z.value = point
        return max((np.max(constraint.violation()) for constraint in references), default=0.0)

    return f, constraints, optimum, violation
