"""What every solver returns, and what its status means."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from subgrad.arrays import Array, Values

Status = Literal[
    "optimal", "converged", "max_iter", "stalled", "stopped", "diverged", "unbounded", "infeasible"
]
# A longer x prints as its first and last few entries.
_ENTRIES_SHOWN = 12


def proves_optimal(fun: Values, gap: Values, tol: float, rounding: Values = 0.0) -> Values:
    """Whether a gap earns the status "optimal": within `tol` of `fun`, or at rounding level."""
    return (gap < math.inf) & ((gap <= tol * abs(fun)) | (gap <= rounding))


@dataclass(frozen=True)
class History:
    """The iterates: `x[k]` and `fun[k]` belong to iterate k, and `step[k]` was taken from it."""

    x: Array
    fun: Array
    step: Array
    lower_bound: Array


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The best point found, with `lower_bound <= optimum <= fun`.

    Attributes:
        x: The best point seen.
        fun: The objective there.
        lower_bound: A proved lower bound on the optimum, or `-inf` if there is none.
        dual: The dual point that proves the bound, if the method has one.
        status: "optimal" if the bound proves that `fun` is within `tol` of the optimum;
            "converged" if only the method's own residual test is met; else why it stopped.
        message: The status in words, with what to do about it.
        method: The method that ran.
        nit: Steps taken.
        nfev: Evaluations of the objective.
        history: The iterates, if they were recorded.
        info: What only this method reports, by name.

    >>> result = Result(x=0.0, fun=2.0, lower_bound=1.5, status="max_iter", message="", method="")
    >>> result.gap, result.success
    (0.5, False)
    """

    x: Any
    fun: float
    lower_bound: float = -math.inf
    dual: Any = None
    status: Status
    message: str
    method: str
    nit: int = 0
    nfev: int = 0
    history: History | None = None
    info: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        x = np.array2string(np.asarray(self.x), threshold=_ENTRIES_SHOWN)
        return (
            f"Result(status={self.status!r}, fun={self.fun:.10g}, gap={self.gap:.2g}, "
            f"method={self.method!r}, nit={self.nit},\n       x={' '.join(x.split())},\n"
            f"       message={self.message!r})"
        )

    @property
    def gap(self) -> float:
        """`fun - lower_bound`: no point is better than `x` by more than this."""
        return self.fun - self.lower_bound

    @property
    def success(self) -> bool:
        """Whether the status is "optimal" or "converged"."""
        return self.status in ("optimal", "converged")
