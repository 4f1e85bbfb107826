"""Run several fits on the same blocks so that they share their passes.

Each fit has a thread, but only as a place to keep its stack: one runs at a time, until it asks for
a pass. When all have asked, one pass answers them all.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Request(NamedTuple):
    """The arguments of `Blocks.total`."""

    blocks: Any
    function: Callable[..., Any]
    each: tuple[Sequence[Any], ...]


class Task:
    """A function that is held up whenever it asks for a pass."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._news: SimpleQueue[Request | BaseException | None] = SimpleQueue()
        self.answer: Any = None
        run = partial(contextvars.copy_context().run, self._run, function)
        threading.Thread(target=run, name="subgrad-lockstep", daemon=True).start()

    def ask(self, request: Request) -> Any:
        """From within: wait for the pass."""
        self._news.put(request)
        return self._wait()

    def resume(self, reply: Any) -> Request | None:
        """From without: let it run until its next request, or its end."""
        self._replies.put(reply)
        if isinstance(news := self._news.get(), BaseException):
            raise news
        return news

    def cancel(self) -> None:
        """End it at its next request."""
        self._replies.put(CancelledError)

    def _wait(self) -> Any:
        if (reply := self._replies.get()) is CancelledError:
            raise CancelledError
        return reply

    def _run(self, function: Callable[[], Any]) -> None:
        current_task.set(self)
        try:
            self._wait()
            self.answer = function()
            self._news.put(None)
        except BaseException as error:
            self._news.put(error)


current_task: contextvars.ContextVar[Task | None] = contextvars.ContextVar("task", default=None)


def in_lockstep(functions: Sequence[Callable[[], T]], at_once: int) -> list[T]:
    """What each function returns. They may call this too."""
    if at_once == 1 or len(functions) == 1:
        return [function() for function in functions]
    tasks: list[Task] = []
    waiting, replies = iter(functions), dict[Task, Any]()
    try:
        while replies or len(tasks) < len(functions):
            for function in islice(waiting, at_once - len(replies)):
                tasks.append(Task(function))
                replies[tasks[-1]] = None
            by_blocks: dict[int, dict[Task, Request]] = {}
            for task, reply in replies.items():
                if request := task.resume(reply):
                    by_blocks.setdefault(id(request.blocks), {})[task] = request
            replies = {}
            for group in by_blocks.values():
                replies.update(zip(group, _share_a_pass(list(group.values())), strict=True))
    finally:
        for task in tasks:
            task.cancel()
    return [task.answer for task in tasks]


def _share_a_pass(requests: list[Request]) -> tuple[Any, ...]:
    blocks = requests[0].blocks
    items = [[[each[i] for each in r.each] for r in requests] for i in range(len(blocks))]
    return blocks.total(partial(_call_all, [r.function for r in requests]), items)


def _call_all(functions: list[Callable[..., Any]], block: Any, items: list[Any]) -> tuple[Any, ...]:
    return tuple(function(block, *own) for function, own in zip(functions, items, strict=True))
