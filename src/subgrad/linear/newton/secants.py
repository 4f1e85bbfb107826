"""Quasi-Newton steps under a smooth penalty, by the two-loop recursion (Nocedal, 1980).

They are the steps of `GramModel.corrected`, but the first matrix keeps its factor.
"""

from collections.abc import Callable

from subgrad.arrays import Array

_MEMORY = 12


class Secants:
    """Recent steps in all the unknowns, and how far the loss's slopes fell over each."""

    def __init__(self) -> None:
        self._pairs: list[tuple[Array, Array]] = []

    def add(self, step: Array, fall: Array) -> None:
        """Remember a step, unless rounding hid its curvature."""
        if step @ fall > 0:
            self._pairs = [*self._pairs[1 - _MEMORY :], (step, fall)]

    def step(self, descent: Array, ridge: Array, first_step: Callable[[Array], Array]) -> Array:
        """For the objective's `descent`, given what the first model's step would be for any."""
        pairs, amounts = [(s, fall + ridge * s) for s, fall in self._pairs], []
        for s, fall in reversed(pairs):
            amounts.append(s @ descent / (s @ fall))
            descent = descent - amounts[-1] * fall
        step = first_step(descent)
        for (s, fall), amount in zip(pairs, reversed(amounts), strict=True):
            step += (amount - fall @ step / (s @ fall)) * s
        return step
