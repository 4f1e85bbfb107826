"""What the working-set loop asks of a solver for the problem on its columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.problem import Problem

_NO_EXCUSES = np.zeros(1)


class Solved(NamedTuple):
    """A point found for some strength, with the mean loss and the slopes there."""

    strength: float
    coefs: Array
    intercepts: Array
    loss: float
    slopes: Array

    def on(self, coordinates: Array | slice) -> Solved:
        """On some of the coordinates."""
        coefs, slopes = self.coefs[coordinates], self.slopes[coordinates]
        return Solved(self.strength, coefs, self.intercepts, self.loss, slopes)


class Outcome(NamedTuple):
    """Where a solve ended, the steps it took, and whether it found that no minimiser exists."""

    solved: Solved
    steps: int
    recedes: bool = False


class Subproblem(ABC):
    """Solves a problem whose columns grow, at one strength after another."""

    problem: Problem

    @abstractmethod
    def grow(self, problem: Problem, kept: int) -> None:
        """Take on a problem whose first `kept` columns are the previous one's."""

    @abstractmethod
    def solve(self, strength: float, trail: list[Solved], accuracy: float, budget: int) -> Outcome:
        """Go on from the last point of `trail` for at least one step and at most `budget`.

        Stops when the gap seems to be within `accuracy` of the objective.
        """

    def solve_each(
        self, strengths: list[float], trail: list[Solved], accuracy: float, budget: int
    ) -> list[Outcome]:
        """`solve` at falling strengths, each going on from the one before."""
        outcomes = []
        for strength in strengths:
            outcomes.append(self.solve(strength, trail, accuracy, budget))
            trail = [trail[-1], outcomes[-1].solved]
        return outcomes

    def extrapolate(self, strength: float, trail: list[Solved]) -> tuple[Array, Array] | None:
        """Coefficients and intercepts where the path seems to be heading, if it is near."""
        if len(trail) < 2:
            return None
        before, last = trail[-2:]
        ahead, behind = last.strength - strength, before.strength - last.strength
        if not 0 < ahead <= 1.5 * behind:
            return None
        coefs = self.problem.penalty.advance(
            last.coefs, ahead / behind * (last.coefs - before.coefs)
        )
        return coefs, last.intercepts + ahead / behind * (last.intercepts - before.intercepts)


def seeming_gap(
    problem: Problem, strength: float, coefs: Array, slopes: Array, loss: float
) -> float:
    """An estimate of the relative gap that needs no pass over the rows."""
    # The certificate will correct the slopes of barely penalised coordinates.
    barely = problem.barely_penalised(strength)
    excuses = _NO_EXCUSES if barely is None else np.where(barely, np.inf, 0.0)
    return problem.penalty.estimate_gap(strength, coefs, slopes, loss, excuses)
