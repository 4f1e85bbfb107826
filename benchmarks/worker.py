"""A process for each contender, so that it can have its own interpreter and be cut off."""

import contextlib
import os
import pickle
import subprocess
import sys
import time
import traceback
import warnings
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from benchmarks.workloads import Contender, Measured

BLAS_THREADS = "blas_threads"  # An option that the worker applies, for any contender.
_POLL_SECONDS = 0.25  # Rare enough not to disturb a timing.


class OutOfTime(Exception):
    """The contender used up its processor time."""


class Failed(Exception):
    """The contender raised an error, or its process could not run."""


class Worker:
    """Runs one contender. It outlives a race, and so does what it imported and compiled."""

    def __init__(self) -> None:
        self._process: Any = None
        self._loaded: tuple[Contender, Any] | None = None

    def holds(self, contender: Contender, problem: Any) -> bool:
        return bool(self._loaded and self._loaded[0] is contender and self._loaded[1] is problem)

    def load(self, contender: Contender, problem: Any) -> str:
        """Hand over a problem, and return the contender's version."""
        if self._process is None:
            self._start(os.environ.get(contender.python or "", sys.executable))
        version = self._ask(("load", contender, problem), float("inf"))
        self._loaded = contender, problem
        return version

    def solve(self, tol: Any, options: dict, limit: float, *, answer: bool = True) -> Measured:
        """One timed run, cut off after `limit` seconds of processor time."""
        return self._ask(("solve", tol, options, answer), limit)

    def close(self) -> None:
        import psutil

        if self._process is not None:
            for process in self._family():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()
            self._connection.close()
        self._process = self._loaded = None

    def _start(self, python: str) -> None:
        import psutil  # Not at the top: another interpreter imports this module too.

        self._connection, theirs = Pipe()
        with theirs:
            self._process = psutil.Popen(
                [python, "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=Path(__file__).parents[1],
                stdout=subprocess.DEVNULL,
            )

    def _family(self) -> list[Any]:
        return [*self._process.children(recursive=True), self._process]

    def _processor_seconds(self) -> float:
        import psutil

        total = 0.0
        for process in self._family():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])  # Its own, and its finished children's.
        return total

    def _ask(self, request: tuple, limit: float) -> Any:
        deadline = self._processor_seconds() + limit
        try:
            # NumPy 1 cannot read the arrays that NumPy 2 writes in protocol 5.
            self._connection.send_bytes(cloudpickle.dumps(request, protocol=4))
            while not self._connection.poll(_POLL_SECONDS):
                if self._processor_seconds() > deadline:
                    self.close()
                    raise OutOfTime
            error, reply = self._connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise Failed("its process ended") from None
        if error:
            raise Failed(error)
        return reply


class _Server:
    """The other end of a `Worker`."""

    def load(self, contender: Contender, problem: Any) -> str:
        self.contender, self.prepared = contender, contender.prepare(problem)
        return contender.version()

    def solve(self, tol: Any, options: dict, answer: bool) -> Measured:
        limited = options.pop(BLAS_THREADS, None)
        with threadpool_limits(limited, "blas") if limited else contextlib.nullcontext():
            processor, clock = time.process_time(), time.perf_counter()
            run = self.contender.solve(self.prepared, tol, **options)
            seconds, processor = time.perf_counter() - clock, time.process_time() - processor
        if not isinstance(run, Measured):
            run = Measured(run, seconds, processor)
        return run if answer else run._replace(answer=None)

    def serve(self, connection: Connection) -> None:
        warnings.simplefilter("ignore")  # Loose tolerances make every library complain.
        with contextlib.suppress(EOFError):
            while True:
                request = connection.recv_bytes()
                try:
                    command, *arguments = pickle.loads(request)
                    connection.send((None, getattr(self, command)(*arguments)))
                except Exception:
                    connection.send((traceback.format_exc(limit=-3), None))


if __name__ == "__main__":
    _Server().serve(Connection(int(sys.argv[1])))
