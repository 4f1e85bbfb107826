"""Matrix-free linear maps between arrays: SciPy `LinearOperator`s that know their shapes."""

from subgrad.operators.base import Adjoint, Composition, Operator, Scaling
from subgrad.operators.coils import Coils
from subgrad.operators.differences import Differences
from subgrad.operators.fourier import Fourier
from subgrad.operators.wavelet import Wavelet

__all__ = [
    "Adjoint",
    "Coils",
    "Composition",
    "Differences",
    "Fourier",
    "Operator",
    "Scaling",
    "Wavelet",
]
