"""Names for the array types and the floating-point constants that every layer shares."""

import sys
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A number in a compiled kernel, a number or an array in NumPy.
Values: TypeAlias = Any

EPS = sys.float_info.epsilon


def read_only(array: Array) -> Array:
    """A view that cannot change `array`. Kernels compile once for these, whatever the source."""
    view = array.view()
    view.flags.writeable = False
    return view
