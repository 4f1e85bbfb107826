"""Methods made of methods: pass states on in other terms, or run several one after another."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from subgrad.methods.driver import Settings, State, States, Stop


def relay(
    states: States,
    change: Callable[[State], State] = lambda state: state,
    until: Callable[[State], Stop | bool | None] = lambda state: False,
) -> States:
    """`states`, each changed, and their verdict; or that of `until`, whose True gives none."""
    with closing(states):
        while True:
            try:
                state = next(states)
            except StopIteration as end:
                return end.value
            yield change(state)
            if reason := until(state):
                return reason if isinstance(reason, Stop) else None


def in_turn(settings: Settings, *methods: Callable[[Settings], States]) -> States:
    """Each method takes over if the one before ends without a verdict. Their steps add up."""
    earlier = taken = 0

    def counted(state: State) -> State:
        nonlocal taken
        taken = earlier + (state.nit or 0)
        return replace(state, nit=taken)

    for method in methods:
        left = None if settings.max_iter is None else settings.max_iter - earlier
        if stop := (yield from relay(method(replace(settings, max_iter=left)), counted)):
            return stop
        earlier = taken
    return None
