"""A progress line on the terminal, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING, ClassVar, Self

if TYPE_CHECKING:
    import rich.progress

# Quicker work ends before anyone wonders, and never pays for importing Rich.
_QUIET_SECONDS = 1.0


def on_terminal() -> bool:
    """Whether someone is watching standard error."""
    return sys.stderr is not None and sys.stderr.isatty()


class Progress:
    """A context that shows a line on standard error once it has lasted a second.

    `show=None` shows it on a terminal only. Of nested or concurrent work, the first is shown.
    """

    _screen: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, title: str, total: int | None = None, show: bool | None = None) -> None:
        self._title, self._total = title, total
        self._shown = on_terminal() if show is None else show
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        self._shown = self._shown and self._screen.acquire(blocking=False)
        if self._shown:  # on a timer, as the first update may be long in coming
            self._timer = threading.Timer(_QUIET_SECONDS, self._start)
            self._timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._timer.cancel()
            self._timer.join()
            if self._bar is not None:
                self._bar.stop()
            self._screen.release()

    @property
    def visible(self) -> bool:
        """Whether `update` would show anything; lets a hot loop skip formatting its note."""
        return self._bar is not None

    def update(self, completed: float, note: str = "") -> None:
        """Report `completed` of the total, with a note such as the current gap."""
        if (bar := self._bar) is not None:
            bar.update(bar.task_ids[0], completed=completed, note=note)

    def _start(self) -> None:
        from rich import console, progress

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self._title, total=self._total, note="")
        bar.start()
        self._bar = bar
