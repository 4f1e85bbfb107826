"""The proximal bundle method.

Every answer of the oracle is a cut, a plane below the function. The next trial point minimises
the greatest of the cuts plus a proximal term about the centre. If the function falls there, the
centre moves: a serious step. If not, the new cut mends the model: a null step.

K. C. Kiwiel, Proximity control in bundle methods for convex nondifferentiable minimization, 1990.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from subgrad.errors import TooFarError
from subgrad.methods.bundle.accuracy import Accuracy
from subgrad.methods.bundle.euclidean import Euclidean
from subgrad.methods.bundle.model import DisprovedError, Model, Point, Proposal, first_point
from subgrad.methods.bundle.problem import OracleProblem
from subgrad.methods.bundle.step_control import StepControl
from subgrad.methods.bundle.subproblem import InfeasibleError
from subgrad.methods.bundle.variable_metric import VariableMetric
from subgrad.methods.driver import State, States, Stop
from subgrad.vectors import length

# Up to here the dense metric takes 32 MB and a few milliseconds a call.
MOST_FOR_DENSE_METRIC = 2000

# The share of the predicted decrease that makes a step serious. Any real gain is worth having.
_SERIOUS = 1e-3
# A trial must aim to gain this share of the allowed error. A shorter one could settle nothing.
_LEAST_AIM = 0.5
_STRETCH, _MOST_STRETCHES = 4.0, 100
# A probe aims to gain this many allowed errors. None is needed once the cuts cancel this nearly.
_PROBE_AIM, _CANCELLED = 10.0, 1e-9
# A prediction must exceed its rounding error by this factor to be acted on.
_CLEAR = 16.0
_MOST_SHARPENINGS = 3
# Calls in a row at which rounding forbade that aim. The metric has had time to adapt by then.
_MOST_FUTILE = 30
# An overflow shortens the step by this factor. One that keeps coming back is the edge of a domain.
_RETREAT, _MOST_RETREATS = 10.0, 30
# Once the value has settled, a proof is worth this many times the calls so far, and a few more.
_PATIENCE, _LEAST_PATIENCE = 3, 100

_INFEASIBLE = "No point meets all the constraints."
_UNBOUNDED = "The objective keeps falling along an endless path. Add bounds or a constraint."
_CONVERGED = "The aggregate subgradient and its error are within tol; no bound proves the value."
_BELOW_THE_BOUND = (
    "A value fell below the lower bound, so nothing is proved. The radius is too small, or the "
    "oracle is not convex, or not as strongly as it claims."
)
_STALLED = "Rounding error, or noise in the oracle, allows no more progress. Raise tol."


def proximal_bundle(
    problem: OracleProblem, tol: float, seen: Sequence[Point] = (), calls: int = 1
) -> States:
    """Yield the best point after each call.

    To take over a run, give points that it has `seen`, its first one first, and its `calls`.
    """
    metric = VariableMetric if problem.size <= MOST_FOR_DENSE_METRIC else Euclidean
    try:
        seen = seen or [first_point(problem, metric)]
    except InfeasibleError:
        return Stop("infeasible", _INFEASIBLE, State(problem.start, math.inf))
    accuracy = Accuracy(problem, tol, seen[0].x, seen[0].fun, seen[0].slope)
    search = _Search(Model(accuracy, metric, seen), calls)
    try:
        while True:
            plan = search.plan()
            yield search.state(plan)
            if stop := search.verdict(plan):
                return stop
            search.step(plan)
    except DisprovedError as error:
        error.state = search.state(None)  # Not yielded, or an old bound would seem to prove it.
        raise
    except (KeyboardInterrupt, InfeasibleError) as reason:
        if search.calls > search.reported:
            yield search.state(None)
        if isinstance(reason, KeyboardInterrupt):
            raise
        return Stop("infeasible", _INFEASIBLE)


class _Plan(NamedTuple):
    """A trial point, and what its aggregate cut shows.

    Attributes:
        aimed: It predicts a decrease that is worth a call.
        settled: No point within the radius is better than the centre by more than is allowed.
        enough: It is settled, and proved if it can be.
        blurred: Rounding error is too large a part of the predicted decrease.
        probe_t: Its own t, if the trial is a probe.
    """

    proposal: Proposal
    lower_bound: float
    aimed: bool
    settled: bool
    enough: bool
    blurred: bool
    probe_t: float | None = None


class _Search:
    def __init__(self, model: Model, calls: int) -> None:
        self.model, self.accuracy, self.calls = model, model.accuracy, calls
        self.control = StepControl(self.accuracy.first_t, model.problem.size)
        self.settled_at: int | None = None
        self.futile = self.retreats = self.reported = 0
        self.greatest_bound, self.probed_at = -math.inf, math.inf

    def plan(self) -> _Plan:
        """Solve the subproblem, with t raised until it has an aim or shows that there is none."""
        control, sharpenings, shortened = self.control, _MOST_SHARPENINGS, False
        for _ in range(_MOST_STRETCHES):
            plan = self._plan_for(control.t)
            if plan.enough or (not plan.blurred and (plan.aimed or shortened)):
                break
            if not plan.blurred:
                control.t *= _STRETCH
            elif sharpenings:
                self.model.subproblem.sharpen()
                sharpenings -= 1
            else:
                control.t /= _STRETCH**2
                shortened = True
        if self.futile == _MOST_FUTILE and not (plan.aimed or plan.settled):
            plan = self._judge(self.model.cancelled(plan.proposal))  # The last try before a stall.
        self.greatest_bound = max(self.greatest_bound, plan.lower_bound)
        if plan.enough and not self.model.problem.is_provable:
            return self._probe(plan) or self._plan_for(control.t)
        return plan

    def _probe(self, plan: _Plan) -> _Plan | None:
        """A far trial that puts a settled point to the test, unless it has passed or needs none.

        A run that has only met steep kinks has covered little distance, and its radius would
        overlook a gentle slope along them.
        """
        accuracy, fun, t = self.accuracy, self.model.centre.fun, self.control.t
        if self.probed_at - fun <= accuracy.allowed or abs(self.model.best.fun) <= accuracy.zero:
            return plan
        for _ in range(_MOST_STRETCHES):
            if plan.proposal.decrease >= _PROBE_AIM * accuracy.allowed:
                return plan._replace(settled=False, enough=False, probe_t=t)
            if length(plan.proposal.subgradient) <= _CANCELLED * self.model.subproblem.summed:
                break
            t *= _STRETCH**2
            if (plan := self._plan_for(t)).blurred:
                return None
        return plan._replace(settled=True, enough=True)

    def _plan_for(self, t: float) -> _Plan:
        return self._judge(self.model.propose(t))

    def _judge(self, proposal: Proposal) -> _Plan:
        model, accuracy, subproblem = self.model, self.accuracy, self.model.subproblem
        best = model.best
        feasible = best.violation <= accuracy.tol
        doubt = proposal.error + accuracy.radius * length(proposal.subgradient)
        settled = feasible and (
            max(doubt, proposal.decrease) <= accuracy.allowed
            or max(abs(best.fun), proposal.decrease) <= accuracy.zero
        )
        bound, enough = -math.inf, settled
        if model.problem.is_provable:
            drop = accuracy.provable_drop(proposal.subgradient, proposal.error, subproblem.summed)
            bound = model.merit(model.centre) - proposal.error - drop
            enough = feasible and best.fun - bound <= accuracy.allowed
        aim = _LEAST_AIM * accuracy.allowed
        signal = max(proposal.decrease, aim)
        clear = 2 * proposal.flaw <= signal and _CLEAR * subproblem.resolution <= signal
        return _Plan(
            proposal, bound, proposal.decrease >= aim, settled or enough, enough, not clear
        )

    def verdict(self, plan: _Plan) -> Stop | None:
        """Why to stop, if the driver has not found the bound good enough already."""
        if self.accuracy.is_endless:
            return Stop("unbounded", _UNBOUNDED)
        self.futile = 0 if plan.aimed else self.futile + 1
        if plan.settled and self.settled_at is None:
            self.settled_at = self.calls
        exhausted = self.futile > _MOST_FUTILE or not plan.proposal.decrease > 0
        if self.settled_at is None:
            return Stop("stalled", _STALLED) if exhausted else None
        if plan.enough or exhausted or self.calls > _PATIENCE * self.settled_at + _LEAST_PATIENCE:
            return Stop("converged", _CONVERGED)
        return None

    def step(self, plan: _Plan) -> None:
        """Call the oracle, and take a serious step or a null step."""
        model, control, proposal = self.model, self.control, plan.proposal
        decrease = proposal.decrease
        try:
            centre, trial = model.centre, model.evaluate(proposal.x)
        except TooFarError:
            self.calls, self.retreats = self.calls + 1, self.retreats + 1
            if self.retreats > _MOST_RETREATS:
                raise
            if plan.probe_t is None:
                control.t /= _RETREAT
            else:
                self.probed_at = model.centre.fun
            return
        self.calls += 1
        model.check_convexity(trial, proposal)
        if not trial.violation and trial.fun < self.greatest_bound - self.accuracy.noise:
            raise DisprovedError(_BELOW_THE_BOUND)
        gain = (model.merit(centre) - model.merit(trial)) / decrease
        if plan.probe_t is not None:
            self._after_probe(plan.probe_t, gain, model.cut_error(trial) / decrease)
        elif gain >= _SERIOUS:
            control.after_serious_step(gain)
        else:
            cut_error = model.cut_error(trial)
            control.after_null_step(gain, cut_error / decrease, proposal.error / decrease)
        if control.scaled and plan.probe_t is None:
            model.learn(trial, proposal)
        model.add_cuts(trial)
        if gain >= _SERIOUS:
            model.move_centre(trial)
        control.against_crawling(model.centre.fun, decrease)

    def _after_probe(self, t: float, gain: float, cut_error: float) -> None:
        """A probe confirms the centre if it fails, and not merely on a kink at the centre."""
        if gain * _PROBE_AIM > 1:
            self.control.t = t
        elif cut_error * _PROBE_AIM > 1:
            self.probed_at = self.model.centre.fun

    def state(self, plan: _Plan | None) -> State:
        model, best, centre = self.model, self.model.best, self.model.centre
        state = State(best.x, best.fun, violation=best.violation, step=self.control.t)
        state.nit, state.nfev, self.reported = self.calls - 1, self.calls, self.calls
        if plan:
            state.lower_bound, state.rounding = plan.lower_bound, self.accuracy.rounding
            state.gradient = subgradient = plan.proposal.subgradient
            error = plan.proposal.error + best.fun - model.merit(centre)
            if best is not centre:
                error -= float(subgradient @ (best.x - centre.x))
            state.info = {"aggregate_subgradient": subgradient, "aggregate_error": max(error, 0.0)}
            if model.problem.recovers_primal:
                state.info["witnesses"] = model.subproblem.witness_averages()
        return state
