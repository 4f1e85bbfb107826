"""Mini-batch stochastic subgradient: each step sees a few rows of the losses, and all the rest.

Rows are drawn without replacement. The whole objective is evaluated once a pass, or after every
step if a history or a callback is to see it (Robbins and Monro, 1951; Shalev-Shwartz et al., 2011).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import ceil, inf, isfinite, nan
from numbers import Integral
from typing import Any

import numpy as np

from subgrad import steps
from subgrad.arrays import Array
from subgrad.formulas import Sum
from subgrad.formulas.merging import can_sample, rows_of
from subgrad.methods.driver import OUT_OF_STEPS, Settings, State, States, drive
from subgrad.methods.feasible import FeasibleSet
from subgrad.problem import Problem
from subgrad.result import Result
from subgrad.stopping import until
from subgrad.vectors import length

_DEFAULT_PASSES = 50
_FEWEST_DEFAULT_STEPS = 2000
# The default step is the best of these multiples of Polyak's first, over a short trial of each.
_TRIAL_FACTORS = 4.0 ** np.arange(-4, 5)
_TRIAL_STEPS = 200
# The running mean weights iterate k by about k³, which forgets the start (Shamir and Zhang, 2013).
_RECENCY = 3


def solve(
    problem: Problem,
    settings: Settings,
    *,
    step: Any = None,
    batch_size: int = 32,
    seed: Any = 0,
    stop: Any = None,
) -> Result:
    """Run the method. `result.info["average"]` is the running mean of the iterates.

    Without `step`, it is c / √(k + 1) for a c found by trial, and the running mean is reported.
    """
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"batch_size must be a positive integer; got {batch_size!r}.")
    batches = _Batches(problem, int(batch_size), np.random.default_rng(seed))
    x = batches.feasible.project(problem.start)
    rule = batches.tuned(x) if step is None else steps.as_schedule(step)
    if isinstance(rule, steps.Polyak):
        raise ValueError("Polyak's step needs the whole value. Use steps.InverseSqrt or no step.")
    max_iter = settings.max_iter
    if max_iter is None:
        max_iter = max(_DEFAULT_PASSES * batches.per_pass, _FEWEST_DEFAULT_STEPS)
    every = 1 if settings.watched else batches.per_pass

    def states() -> States:
        yield State(x, problem.objective.value(x))
        for k, (size, point, mean) in enumerate(batches.walk(x, rule), 1):
            if k % every == 0 or k == max_iter:
                point = mean if step is None else point
                fun, info = problem.objective.value(point), {"average": problem.output(mean)}
                fun = fun if isfinite(fun) else nan
                yield State(point, fun, step=size, nit=k, nfev=1 + ceil(k / every), info=info)
        if batches.taken % every:
            yield State(point, problem.objective.value(point), step=size, nit=batches.taken)
        return OUT_OF_STEPS

    name, run = "stochastic_subgradient", until(states(), stop, problem.output)
    return drive(run, name, settings, default_max_iter=max_iter, output=problem.output)


class _Batches:
    def __init__(self, problem: Problem, batch_size: int, random: np.random.Generator) -> None:
        self.f, self.random = problem.objective, random
        self.feasible = FeasibleSet(problem, "stochastic_subgradient")
        # A penalty acts on each entry of x once; a loss has a matrix, or repeats entries.
        losses = [
            t
            for t in self.f.terms
            if can_sample(t) and not (t.map.selection and t.gain is not None)
        ]
        if not losses:
            raise ValueError(
                "The method 'stochastic_subgradient' needs a loss that sums over the rows of a "
                "matrix, such as sg.hinge(y * (X @ x)). Use 'subgradient' or 'auto'."
            )
        self.rest = Sum([t for t in self.f.terms if t not in losses], self.f.linear)
        self.losses = [replace(term, map=term.map.by_rows()) for term in losses]
        self.batch_size = batch_size
        self.per_pass = ceil(max(term.map.rows for term in losses) / batch_size)
        self.taken = 0

    def walk(self, x: Array, rule: steps.Schedule) -> Iterator[tuple[float, Array, Array]]:
        """Each step's size, the iterate, and the running mean."""
        sizes, mean, self.taken = rule.start(), x, 0
        draws = [self._draws(term.map.rows) for term in self.losses]
        while True:
            g = self.rest.subgradient(x)
            for term, draw in zip(self.losses, draws, strict=True):
                batch = rows_of(term, next(draw))
                slope = batch.map.adjoint(batch.h.subgradient(batch.argument(x)))
                g = g + term.map.rows / batch.map.rows * slope
            if not (size := sizes(self.taken, nan, length(g))):
                return
            x, self.taken = self.feasible.project(x - size * g), self.taken + 1
            mean = mean + (_RECENCY + 1) / (self.taken + _RECENCY) * (x - mean)
            yield size, x, mean

    def _draws(self, rows: int) -> Iterator[Array]:
        while True:
            yield from np.array_split(self.random.permutation(rows), ceil(rows / self.batch_size))

    def tuned(self, x: Array) -> steps.Schedule:
        fun, g = self.f.first_order(x)
        slope = length(g) or 1.0

        def outcome(rule: steps.Schedule) -> float:
            with np.errstate(all="ignore"):
                *_, (_, _, mean) = islice(self.walk(x, rule), _TRIAL_STEPS)
                value = self.f.value(mean)
            return value if isfinite(value) else inf

        polyak = (abs(fun) / slope or 1.0) / slope
        return min((steps.InverseSqrt(polyak * factor) for factor in _TRIAL_FACTORS), key=outcome)
