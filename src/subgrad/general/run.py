"""Follow several methods in turn, as one stream of states for the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf, nan

from subgrad.general import certificate
from subgrad.general.judge import Judge, Verdict
from subgrad.general.model import Iterate, Model
from subgrad.methods.driver import UNBOUNDED, Settings, State, States, Stop
from subgrad.vectors import is_finite

# A bound is sought once the estimated error is this share of tol. Newton's steps are few and
# gain much each, so one more is well spent on the digits of x and on telling its zeros.
_FIRST_ORDER_AIM, _SECOND_ORDER_AIM = 0.5, 0.03
# They go on to this share, if x cannot have its exact zeros sooner.
_TIDYING_AIM = 1e-5
# After a bound that falls short, the error must fall by this factor before the next.
_RETRY = 0.3
# A first-order method that is within tol by its own estimate goes on for a proof, to this multiple
# of its steps so far: the first if it has found no bound, and the second if one is closing in.
_OVERTIME = (1.5, 25.0)
# A method has run into rounding if its error has not fallen in this many steps, and for a
# first-order one, in the second half of its run.
_SECOND_ORDER_PATIENCE, _FIRST_ORDER_PATIENCE = 12, 2000
# Its first few steps tell nothing of its pace.
_WARM_UP = 40
# An objective below this share of its likely size may be an optimum of 0.
_NEAR_ZERO, _ZERO = 1e-6, 1e-12
# If no method gets closer to the constraints than this, scaling is seldom to blame.
_FAR_OUTSIDE = 1e-3

INFEASIBLE = Stop("infeasible", "The constraints contradict each other. Loosen or drop one.")


class Run:
    """What the methods so far have achieved.

    Attributes:
        best: The verdict with the least error.
        watched: Whether the caller sees every iterate.
        methods: The names of those that have run.
        step: The caller's own step, if there is one. The iterates are then shown as they are.
    """

    def __init__(
        self, model: Model, settings: Settings, max_iter: int, taken: int, step: float | None
    ) -> None:
        self.judge, self.max_iter = Judge(model, settings.tol), max_iter
        self.watched = settings.watched
        self.nit, self.tol, self.step = taken, settings.tol, step
        self.best: Verdict | None = None
        self.methods: list[str] = []

    @property
    def steps_left(self) -> int:
        return self.max_iter - self.nit

    @property
    def converged(self) -> bool:
        """Whether the best iterate passes the residual test."""
        least = _ZERO * self.judge.likely_value / (self.tol or inf)
        return self.best is not None and self.best.error(least) <= self.tol

    @property
    def least_error(self) -> float:
        return inf if self.best is None else self._error(self.best)

    def is_off_course(self, steps: int, budget: float) -> bool:
        """Whether the error falls too slowly to be within tol after `budget` steps."""
        return steps >= _WARM_UP and self.least_error > self.tol ** (steps / budget)

    def follow(
        self,
        name: str,
        model: Model,
        iterates: Iterable[Iterate],
        first_order: bool = False,
        factorise: bool = True,
        overdue: Callable[[int], bool] = lambda steps: False,
        farewell: bool = True,
    ) -> States:
        """Yield states until the method has nothing more to give, or its steps are `overdue`.

        With `farewell`, its best iterate then gets a bound, if it has none yet.
        """
        self.methods.append(name)
        aim = self.tol * (_FIRST_ORDER_AIM if first_order else _SECOND_ORDER_AIM)
        start = self.nit
        least, least_at, uncertified = inf, start, None
        arrival, bounded = inf, False
        for iterate in iterates:
            if not (is_finite(iterate.z) and is_finite(iterate.y)):
                break
            self.nit += iterate.steps
            last = self.nit >= self.max_iter
            if iterate.rays is None and not (self.watched or last):
                continue
            verdict = self.judge.weigh(model, iterate)
            error, state = self._error(verdict), verdict.state
            if error <= self.least_error:
                self.best = verdict
            if error < least:
                least_at = self.nit if error < 0.9 * least else least_at
                least, uncertified = error, verdict
            if error <= aim or last:
                tidy = verdict if self.step else self.judge.tidied(verdict)
                if tidy or last or first_order or error <= _TIDYING_AIM * self.tol:
                    state = self.judge.certify(tidy or verdict, factorise)
                    aim = _RETRY * min(error, aim)
                    uncertified = None if uncertified is verdict else uncertified
            yield self._counted(state)

            if iterate.rays is not None and error > self.tol:
                if certificate.descends_for_ever(model, iterate.rays[0]):
                    return UNBOUNDED
                rays = (iterate.rays[1], iterate.y) if verdict.state.violation else ()
                if any(
                    certificate.proves_infeasible(model.constraints_only, y, factorise)
                    for y in rays
                ):
                    return INFEASIBLE
            steps, patience = self.nit - start, _SECOND_ORDER_PATIENCE
            if first_order:
                patience = max(_FIRST_ORDER_PATIENCE, least_at - start)
                bounded = bounded or bool(state.lower_bound > -inf)
                if verdict.error(0.0) <= _FIRST_ORDER_AIM * self.tol:
                    arrival = min(arrival, steps)
            spent = steps >= _OVERTIME[bounded] * arrival or overdue(steps)
            if self.tol and (spent or self.nit - least_at > patience):
                break
        if farewell and uncertified is not None:
            yield self._counted(
                self.judge.certify(self.judge.tidied(uncertified) or uncertified, factorise)
            )
        return None

    def ending(self) -> Stop:
        """The end of a run that no bound has proved."""
        if self.best is not None and self.converged:
            message = "The residuals are within tol; no bound proves the value."
            return Stop("converged", message, self.best.state)
        if self.best is not None and self.best.state.violation > _FAR_OUTSIDE:
            return Stop("stalled", "The constraints seem to contradict each other. Loosen one.")
        return Stop("stalled", "No method makes more progress. Rescale the data, or raise tol.")

    def _error(self, verdict: Verdict) -> float:
        error = verdict.error(_NEAR_ZERO * self.judge.likely_value)
        return error if error < inf else inf

    def _counted(self, state: State) -> State:
        return replace(state, nit=self.nit, step=self.step or nan, info={"methods": self.methods})
