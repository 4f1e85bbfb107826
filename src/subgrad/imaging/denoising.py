"""Total-variation denoising."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import subgrad as sg
from subgrad.functions.affine import OwnVariable
from subgrad.result import Result
from subgrad.threads import serial_blas
from subgrad.vectors import number, numbers


@serial_blas
def denoise_tv(
    image: ArrayLike, weight: float, *, isotropic: bool = True, tol: float = 1e-4, **options: Any
) -> Result:
    """Minimise ‖x - image‖² / 2 + weight · TV(x), in any number of dimensions.

    TV(x) sums the length of the gradient over the pixels, with forward differences and none
    across the border. A real 1-D signal is solved exactly. Every axis counts as a dimension:
    denoise the channels of a colour image one by one.

    Args:
        image: Real or complex. Integers keep their values: they are not rescaled to [0, 1].
        weight: In the image's units. The standard deviation of the noise is a good start.
        isotropic: If false, TV sums the moduli of the differences instead.
        tol: The relative gap to prove.
        **options: `x0`, `max_iter`, `callback`, `record` and `progress`, as for `minimize`.

    >>> denoise_tv([0, 0, 4, 4], weight=1).x
    array([0.5, 0.5, 3.5, 3.5])
    """
    image, weight = numbers(image, "image"), number(weight, "weight")
    if image.ndim == 0 or image.size == 0:
        raise ValueError(f"image must be an array with some entries; got shape {image.shape}.")
    x = OwnVariable(image.shape, complex=np.iscomplexobj(image))
    f = 0.5 * sg.sum_squares(x - image) + weight * sg.total_variation(x, isotropic=isotropic)
    return sg.minimize(f, tol=tol, **options)
