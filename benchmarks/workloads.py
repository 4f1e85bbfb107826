"""What a suite is made of: races between contenders, and plain measurements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

OURS = "subgrad"


def decades(loosest: int, tightest: int) -> list[float]:
    """The tolerances 1e-`loosest`, ..., 1e-`tightest`."""
    return [float(f"1e-{power}") for power in range(loosest, tightest + 1)]


class Measured(NamedTuple):
    """What `solve` returns if it keeps its own count: of oracle calls, say, or of seconds in R.

    An infinite `cost` says that the contender never got there.
    """

    answer: Any
    cost: float
    processor_seconds: float | None = None


@dataclass(frozen=True)
class Contender:
    """One library's way to solve a race's problem. It runs in a process of its own.

    Attributes:
        name: As the tables show it. Ours start with "subgrad".
        solve: `solve(prepared, tol, **setting)` gives the answer, or a `Measured`. It is timed.
        tolerances: Loosest first. Iteration counts serve too.
        prepare: Turns the problem into what `solve` takes. It is not timed.
        settings: Options to try, each with its own search for a tolerance.
        tunings: Options that change the time but not the answer, such as threads. The first
            serves to calibrate; all are timed.
        default: Our default tolerance, whose time is reported too.
        package: The distribution whose version is reported, if it is not called `name`.
        python: The environment variable that names another interpreter to run in. That needs
            cloudpickle, and must be able to import the module of `solve`.
        startup: Seconds allowed beyond the race's limit for importing and compiling.
    """

    name: str
    solve: Callable[..., Any]
    tolerances: Sequence[float | None] = (None,)
    _: KW_ONLY
    prepare: Callable[[Any], Any] = lambda problem: problem
    settings: Sequence[Mapping[str, Any]] = ({},)
    tunings: Sequence[Mapping[str, Any]] = ({},)
    default: float | None = None
    package: str | None = None
    python: str | None = None
    startup: float = 3.0

    @property
    def ours(self) -> bool:
        return self.name.startswith(OURS)

    def version(self) -> str:
        package = self.package or self.name.split()[0]
        try:
            return f"{package} {metadata.version(package)}"
        except metadata.PackageNotFoundError:  # Run from a checkout.
            return package


def ours(solve: Callable[..., Any], name: str = OURS, **options: Any) -> Contender:
    """subgrad as a contender, with the usual tolerances and time to compile."""
    usual = {"tolerances": decades(2, 8), "default": 1e-6, "startup": 90.0}
    return Contender(name, solve, **usual | options)


@dataclass(frozen=True)
class Race:
    """The cost of coming within `accuracy` of the best objective that anyone finds.

    Attributes:
        name: The row of the table, and the key of its saved results.
        load: Makes the problem, given the data folder. The problem is pickled.
        objective: `objective(problem, answer)` in plain NumPy: a number, or one for each value
            of a path. With None, every answer counts and only costs are compared.
        contenders: List the likely winners first: they set the pace at which others are cut off.
        accuracy: Relative to the best objective, or to `floor` if that is larger.
        optimum: The best objective, if it is known.
        unit: Of the cost. With any but seconds, `solve` returns a `Measured` and runs once.
        limit: The processor seconds after which a peer is cut off.
    """

    name: str
    load: Callable[[Path], Any]
    objective: Callable[[Any, Any], Any] | None
    contenders: Sequence[Contender]
    _: KW_ONLY
    accuracy: float = 1e-6
    floor: float = 0.0
    optimum: float | None = None
    unit: str = "s"
    limit: float = 10.0


@dataclass(frozen=True)
class Measurement:
    """A figure with no peer, shown beside its target. `measure` is given the data folder."""

    name: str
    measure: Callable[[Path], float]
    unit: str = "s"
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class Suite:
    """A section of docs/benchmarks.md. `notes` is Markdown: the data, and the peers' settings."""

    title: str
    notes: str
    workloads: Sequence[Race | Measurement]
