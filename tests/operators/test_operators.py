import subprocess
import sys

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose
from scipy import fft
from scipy.sparse.linalg import aslinearoperator, lsqr

from subgrad.operators import Coils, Differences, Fourier, Wavelet


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]


MASK = noise((5, 6)).real > 0
MAPS = noise((3, 5, 6), seed=1)
OPERATORS = {
    "differences 1-D": Differences(7),
    "differences 3-D": Differences((3, 1, 4)),
    "periodic differences": Differences((5, 4), periodic=True),
    "fourier": Fourier(MASK),
    "coils": Coils(MAPS),
    "wavelet": Wavelet((9, 14), "db4", levels=3),
    "wavelet 3-D": Wavelet((1, 5, 6), "haar"),
    "scan": Fourier(MASK) @ Coils(MAPS),
    "synthesis": (2 - 1j) * Fourier(MASK) @ Wavelet((5, 6), "haar").H,
    "second differences": -Differences((3, 4)) @ Differences((3, 4)),
}


def matrix_of(A):
    return np.column_stack([A.matvec(column) for column in np.eye(A.shape[1])])


@pytest.mark.parametrize("A", OPERATORS.values(), ids=OPERATORS)
def test_contract(A):
    matrix = matrix_of(A)
    x, y = noise(A.input_shape), noise(A.output_shape, seed=2)
    assert_allclose(A @ x, (matrix @ x.ravel()).reshape(A.output_shape), atol=1e-12)
    assert_allclose(A.H @ y, (matrix.conj().T @ y.ravel()).reshape(A.input_shape), atol=1e-12)
    assert_allclose(A.T @ y.ravel(), matrix.T @ y.ravel(), atol=1e-12)
    assert_allclose(A.matmat(np.eye(A.shape[1])), matrix, atol=1e-12)
    assert_allclose(A.rmatmat(np.eye(A.shape[0])), matrix.conj().T, atol=1e-12)
    assert np.linalg.norm(matrix, 2) <= A.norm_bound * (1 + 1e-12)
    assert A.unitary == (len(matrix) == x.size and np.allclose(A.H @ (A @ x), x))
    assert_allclose(x, noise(A.input_shape))


@pytest.mark.parametrize("periodic", [False, True])
def test_differences_match_their_definition(periodic):
    x = noise((4, 5, 3)).real
    D = Differences(x.shape, periodic)
    for axis in range(3):
        beyond = x.take([0 if periodic else -1], axis)
        assert_allclose((D @ x)[axis], np.diff(x, axis=axis, append=beyond))
    assert_allclose(D.tosparse().toarray(), matrix_of(D))
    transform = fft.fftn if periodic else fft.dctn
    assert_allclose(transform(D.H @ (D @ x)), D.gram_eigenvalues() * transform(x), atol=1e-11)


def test_unsigned_pixels_do_not_wrap_around():
    assert (Differences(2) @ np.array([5, 3], np.uint8))[0, 0] == -2


def test_fourier_is_the_centred_sum():
    def dft(n):
        centred = np.arange(n) - n // 2
        return np.exp(-2j * np.pi * np.outer(centred, centred) / n) / np.sqrt(n)

    F, x = Fourier(MASK), noise((5, 6))
    assert_allclose(F @ x, MASK * (dft(5) @ x @ dft(6)), atol=1e-12)
    assert_allclose(fft.fftn(F.H @ (F @ x)), F.gram_eigenvalues() * fft.fftn(x), atol=1e-12)


# Each length of filter is compiled on its own, so few are used.
@pytest.mark.parametrize("name", ["haar", "db4", "sym4", "coif1"])
def test_wavelet_matches_pywavelets(name):
    x = noise((48, 64))
    expected, _ = pywt.coeffs_to_array(pywt.wavedecn(x, name, "periodization", level=2))
    assert_allclose(Wavelet(x.shape, name, levels=2) @ x, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(1,), (2,), (31,), (23, 18), (3, 40), (7, 9, 17)])
def test_wavelet_is_orthogonal_at_any_size(shape):
    matrix = Wavelet(shape, levels=3).matmat(np.eye(np.prod(shape)))
    assert_allclose(matrix.T @ matrix, np.eye(len(matrix)), atol=1e-12)


def test_operators_mix_with_scipy():
    D = Differences(6)
    steps = D.matvec(np.arange(6.0) ** 2)
    assert_allclose(np.diff(lsqr(D, steps, atol=1e-13, btol=1e-13)[0]), [1, 3, 5, 7, 9])
    assert_allclose((D @ aslinearoperator(2 * np.eye(6)) + D) @ np.arange(6.0), [3] * 5 + [0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Fourier([0.5, 1]), "0 and 1"),
        (lambda: Wavelet(8, "bior2.2"), "not orthogonal"),
        (lambda: Wavelet(8, "dmey"), "not orthogonal"),
        (lambda: Differences((3, 0)), "no empty one"),
        (lambda: Coils([[np.nan]]), "NaN"),
        (lambda: Fourier(MASK) @ np.ones((6, 5)), r"shape \(6, 5\)"),
        (lambda: Fourier(MASK) @ Wavelet((6, 5)), "output of"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_import_is_light():
    code = "import sys, subgrad.operators; sys.exit(bool({'numba', 'pywt'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
