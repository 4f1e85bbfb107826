"""What an engine reports: one certified point at a time."""

from __future__ import annotations

from typing import NamedTuple

from subgrad.arrays import Array
from subgrad.linear.certificate import Certificate
from subgrad.linear.data import Rows
from subgrad.linear.problem import Problem
from subgrad.result import Status


class Iterate(NamedTuple):
    """Row `row` of a certificate, as a point for the strength at `place` on the path.

    `status` is None while the engine means to improve on it.
    """

    place: int
    certificate: Certificate
    row: int
    steps: int
    status: Status | None

    @property
    def coefs(self) -> Array:
        """The flat coefficients."""
        return self.certificate.dual.point.coefs[self.row]

    @property
    def intercepts(self) -> Array:
        """The intercepts for the centred data."""
        return self.certificate.dual.point.intercepts[self.row]

    @property
    def objective(self) -> float:
        """The objective at the point."""
        return self.certificate.objectives[self.row]

    @property
    def gap(self) -> float:
        """The most by which the objective exceeds its minimum."""
        return self.certificate.gaps[self.row]

    def duals(self, problem: Problem) -> Array | None:
        """The dual point s · u that proves the gap, by output and row, if the rows are here."""
        if not isinstance(rows := problem.data, Rows):
            return None
        duals = self.certificate.dual.on(rows, problem.loss)[self.row]
        return self.certificate.scales[self.row] * rows.weights * duals
