"""Imaging models written out as matrices for CVXPY, from their definitions alone."""

import cvxpy as cp
import numpy as np


def noise(rng, shape, is_complex=False):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)


def blocks(rng, shape, is_complex=False):
    """A piecewise constant array with a little noise."""
    steps = noise(rng, [-(-length // 3) for length in shape], is_complex)
    flat = np.kron(steps, np.ones([3] * len(shape)))[tuple(map(slice, shape))]
    return flat + 0.1 * noise(rng, shape, is_complex)


def matrix_of(function, shape):
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.array([function(unit).ravel() for unit in units]).T


def centred_fft(x, ndim):
    axes = tuple(range(-ndim, 0))
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(x, axes), axes=axes, norm="ortho"), axes)


def total_variation(x, shape, isotropic=True):
    def along(axis):
        return matrix_of(lambda u: np.diff(u, axis=axis, append=u.take([-1], axis)), shape) @ x

    lengths = cp.abs(cp.vstack([along(axis) for axis in range(len(shape))]))
    return cp.sum(cp.norm(lengths, axis=0) if isotropic else lengths)


class Reference:
    """The optimum of `objective`, a CVXPY expression in the flat variable `x`."""

    def __init__(self, x, objective, constraints=()):
        self.x, self.objective = x, objective
        tight = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}
        self.optimum = cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL", **tight)

    def check(self, result, tol=None):
        """The value is x's own and the bound is true; given `tol`, they prove that much."""
        self.x.value = np.ravel(result.x)
        np.testing.assert_allclose(result.fun, self.objective.value, rtol=1e-9, atol=1e-12)
        assert result.lower_bound <= self.optimum + 1e-7 * abs(self.optimum) + 1e-9
        if tol is not None:
            assert result.status == "optimal"
            assert abs(result.fun - self.optimum) <= (tol + 1e-7) * abs(self.optimum) + 1e-9
