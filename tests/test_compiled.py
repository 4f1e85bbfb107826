"""Compiled kernels: their cache, and that they leave other people's Numba code alone."""

import os
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

import subgrad.compiled  # noqa: F401
from subgrad.maths import entrywise

KERNEL = """
from subgrad.compiled import kernel

@kernel
def double(x):
    return 2 * x
"""


def run(folder, code):
    command = [sys.executable, "-c", f"from toy import double; {code}"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_cache_is_reused_but_never_under_the_wrong_signature(tmp_path):
    (tmp_path / "toy.py").write_text(KERNEL)
    run(tmp_path, "double(1); double(0.25)")
    # As two processes that compile at once can leave it: both files hold the integer version.
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    answer = run(tmp_path, "print(double(0.25), double(1), len(double.stats.cache_hits))")
    assert answer == "0.5 2 1"


class Reading(NamedTuple):
    value: float  # also the name of a method of our records


def test_fields_of_other_named_tuples_are_not_hidden():
    assert numba.njit(lambda reading: reading.value + 1)(Reading(2.0)) == 3.0


MAGNITUDES = 10.0 ** np.random.default_rng(0).uniform(-20, 2.84, 20_000)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("exp", np.r_[0.0, -np.inf, -1e4, -MAGNITUDES]),
        ("log", np.r_[1.0, MAGNITUDES, MAGNITUDES**15, 1 + MAGNITUDES]),
        ("log1p", np.r_[0.0, 1e-300, MAGNITUDES, -MAGNITUDES[MAGNITUDES < 1]]),
    ],
)
def test_compiled_elementary_functions_are_within_four_rounding_errors(name, arguments):
    function = getattr(entrywise, name)
    compiled = numba.njit(lambda values: [function(value) for value in values])
    np.testing.assert_array_max_ulp(compiled(arguments), getattr(np, name)(arguments), 4)
