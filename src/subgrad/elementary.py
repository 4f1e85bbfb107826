"""exp and log in plain arithmetic, so that a kernel's loop over them vectorises.

A call to the C library handles one number at a time, and is most of the cost of a logistic loss.
These are within 4 rounding errors of it. They only run compiled, where they stand in for their
namesakes in `maths.entrywise`.
"""

import math

import numpy as np

# Adding this leaves a number's nearest integer in the last bits of the sum.
_ROUNDER = 1.5 * 2.0**52
# log 2 in two parts. The first is short, so that its multiples are exact.
_LOG2_HEAD, _LOG2_TAIL = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
# Below this, exp is subnormal or 0.
_UNDERFLOW = -708.0
_MANTISSA_BITS, _BIAS = 52, 1023
_ROOT_HALF_BITS, _ROUNDER_BITS = np.array([0.5**0.5, _ROUNDER]).view(np.int64).tolist()
# Taylor's coefficients, from the last that matters: of exp(r), and of atanh(s) / s in s².
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))


def exp(x: float) -> float:
    """exp(x) = 2ᵏ exp(r) with |r| <= log(2) / 2, for x <= 0."""
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r, series = x - k * _LOG2_HEAD - k * _LOG2_TAIL, 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    power = np.int64((np.float64(rounded).view(np.int64) + _BIAS) << _MANTISSA_BITS)
    return 0.0 if x < _UNDERFLOW else series * power.view(np.float64)


def log(x: float) -> float:
    """log(2ᵏ m) = k log(2) + 2 atanh((m - 1) / (m + 1)) with √½ <= m < √2, for x > 0."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    k = np.int64(_ROUNDER_BITS + exponent).view(np.float64) - _ROUNDER
    m = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    s, series = (m - 1) / (m + 1), 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (s * s) + coefficient
    return k * _LOG2_HEAD + (2 * s * series + k * _LOG2_TAIL)


def log1p(x: float) -> float:
    """log(1 + x), corrected for the rounding of 1 + x, for x > -1."""
    total = 1 + x
    return log(total) + (x - (total - 1)) / total
