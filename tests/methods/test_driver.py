import itertools
import math

import numpy as np
import pytest

import subgrad as sg
from subgrad.methods.driver import Settings, State, Stop, drive


def replay(*states, then=None):
    yield from states
    if isinstance(then, BaseException):
        raise then
    return then


def wander():
    for k in itertools.count():
        yield State(k, abs(k - 2) + 1.0, lower_bound=-k, dual=k, step=1 / (k + 1))


def test_keeps_the_best_point_and_the_best_bound():
    result = drive(wander(), "wander", Settings(max_iter=5, record=True), output=lambda x: 10 * x)
    assert (result.x, result.fun, result.lower_bound, result.dual) == (20, 1.0, 0.0, 0)
    assert (result.status, result.nit, result.nfev) == ("max_iter", 5, 6)
    assert list(result.history.x) == [0, 10, 20, 30, 40, 50]
    assert list(result.history.step) == [1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6]


@pytest.mark.parametrize(
    ("state", "status"),
    [
        (State(0, 1.0, lower_bound=1 - 1e-7), "optimal"),
        (State(0, 1.0, lower_bound=1 - 1e-5), "stalled"),
        (State(0, 1e-20, lower_bound=0.0, rounding=1e-18), "optimal"),
        (State(0, 1.0, residual=1e-7), "converged"),
        (State(0, 1.0, lower_bound=1.0, residual=0.0, violation=0.1), "stalled"),
        (State(0, math.nan), "diverged"),
        (State(0, -math.inf), "unbounded"),
    ],
)
def test_status_claims_only_what_was_shown(state, status):
    assert drive(replay(state), "replay", Settings()).status == status


def test_an_infeasible_point_never_wins_on_its_value():
    states = State("a", 0.0, violation=1e-7), State("b", 2.0), State("c", 1.0, violation=0.5)
    assert drive(replay(*states), "replay", Settings()).x == "b"


def test_a_method_can_say_why_it_ends():
    result = drive(replay(State(0, 1.0), then=Stop("infeasible", "why")), "replay", Settings())
    assert (result.status, result.message, result.success) == ("infeasible", "why", False)


def test_callback_and_interrupt_stop_with_the_best_point():
    result = drive(wander(), "wander", Settings(callback=lambda state: state.nit == 4))
    assert (result.status, result.nit, result.x) == ("stopped", 4, 2)
    result = drive(replay(State(7, 1.0), then=KeyboardInterrupt()), "replay", Settings())
    assert (result.status, result.x) == ("stopped", 7)


def test_an_exception_carries_the_best_point():
    with pytest.raises(ZeroDivisionError) as caught:
        drive(replay(State(7, 1.0), State(8, 2.0), then=ZeroDivisionError()), "replay", Settings())
    assert caught.value.result.x == 7


@pytest.mark.parametrize("bad", [{"tol": -1}, {"tol": math.nan}, {"max_iter": -1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Settings(**bad)


def test_no_gap_is_named_at_an_infeasible_point():
    states = replay(State(0, 1.0, lower_bound=2.0, violation=0.5))
    message = drive(states, "replay", Settings(max_iter=0)).message
    assert "does not meet the constraints" in message
    assert "gap" not in message


def test_a_result_prints_briefly():
    shown = repr(sg.minimize(sg.norm2(sg.Variable((30, 30)) - np.pi)))
    assert "optimal" in shown
    assert len(shown) < 800
