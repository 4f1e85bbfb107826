"""Runs one race in two stages: find each contender's tolerance, then time them side by side.

Calibration goes by processor time, so a busy machine will do. Only the timing needs an idle one.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from benchmarks.worker import BLAS_THREADS, Failed, OutOfTime, Worker
from benchmarks.workloads import Contender, Measured, Race

# A peer that needs this many times the processor time of the best peer cannot overtake it on
# two cores. It is not timed again, and the tables show its processor time.
_OUT_OF_REACH = 2.5
# Below this many seconds, one reading of the processor time is too rough to rule anyone out.
_NOISE = 0.01
# A peer is cut off at this many times the best peer's processor time, but not within a second.
_HOPELESS = 5.0
# A setting that takes this many times as long as the same contender's best is dropped.
_CLOSE = 1.3
# Runs are repeated for this long, or `_FEWEST_RUNS` times if that fits into `_LONG_SECONDS`.
_SHORT_SECONDS, _LONG_SECONDS, _FEWEST_RUNS = 0.2, 1.0, 3

Entry = dict[str, Any]


class Referee:
    """Judges one race. `saved` is its calibration, which is brought up to date in place.

    It holds the best objective known and, for each contender, one entry a setting: a `tol` and
    its `cost`, or why there is none (`over` a limit, `missed` the accuracy, or `failed`).
    """

    def __init__(self, race: Race, problem: Any, workers: Mapping[str, Worker], saved: dict):
        self.race, self.problem, self.workers, self.saved = race, problem, workers, saved
        self.entries: dict[str, list[Entry]] = saved.setdefault("entries", {})
        self.versions: dict[str, str] = saved.setdefault("versions", {})
        if race.optimum is not None:
            saved.setdefault("best", race.optimum)

    def calibrate(self, field: Sequence[Contender], again: Sequence[Contender] = ()) -> None:
        """Find the loosest sufficient tolerances that the field lacks, and those of `again`."""
        if "best" not in self.saved and self.race.objective:
            self._find_reference(field)
        waiting = [each for each in field if each in again or self._lacking(each)]
        # A contender that finds a better objective raises the bar for those before it.
        while waiting := waiting or [each for each in field if self._outdated(each)]:
            contender = waiting.pop(0)
            self.entries[contender.name] = entries = []
            for setting in contender.settings:
                entries.append({"setting": setting, **self._search(contender, setting)})

    def calibrated(self, contender: Contender) -> Entry:
        """The contender's best figure in the calibration."""
        best = min(self.entries[contender.name], key=_rank)
        return {key: value for key, value in best.items() if key != "objective"}

    def time(self, contender: Contender) -> Entry:
        """The contender's best figure, from runs whose answers are judged again."""
        entries, best = sorted(self.entries[contender.name], key=_rank), self.calibrated(contender)
        if "cost" not in best or self.race.unit != "s":
            return best
        if not contender.ours and best["cost"] > _OUT_OF_REACH * self._pace() + _NOISE:
            return best | {"rough": True}
        close = [e for e in entries[:2] if e.get("cost", math.inf) <= _CLOSE * best["cost"]]
        best = {"failed": True}
        # Each side gets two turns. subgrad sets its own threads.
        pools = [{}, {} if contender.ours else {BLAS_THREADS: 1}]
        for entry, tuning, pool in product(close, contender.tunings, pools):
            rival = best.get("cost", math.inf)
            timed = self._time(contender, entry["tol"], entry["setting"] | tuning | pool, rival)
            best = min(timed, best, key=_rank)
        if "cost" in best and contender.default is not None:
            same = contender.default == best["tol"]
            usual = best if same else self._time(contender, contender.default, best["setting"])
            best["default"] = usual.get("cost")
        return best

    def _find_reference(self, contenders: Sequence[Contender]) -> None:
        for contender in contenders:
            options = contender.settings[0] | contender.tunings[0]
            try:
                self._judge(self._run(contender, contender.tolerances[-1], options, warm=False))
                return
            except (OutOfTime, Failed):
                continue

    def _search(self, contender: Contender, setting: Mapping[str, Any]) -> Entry:
        limit = self._limit(contender)
        try:
            for tol in contender.tolerances:
                run = self._run(contender, tol, setting | contender.tunings[0])
                timed = self.race.unit == "s" and run.processor_seconds is not None
                cost = run.processor_seconds if timed else run.cost
                objective = self._judge(run)
                if cost < math.inf and self._error(objective) <= self.race.accuracy:
                    return {"tol": tol, "cost": cost, "objective": objective}
                if timed and cost > limit:
                    raise OutOfTime
        except OutOfTime:
            return {"over": limit}
        except Failed as error:
            return self._failure(contender, error)
        return {"missed": True}

    def _time(
        self, contender: Contender, start: Any, options: dict, rival: float = math.inf
    ) -> Entry:
        """The least time at `start`, or at the next tolerance if a random solver now misses."""
        try:
            for tol in _from(start, contender.tolerances):
                warm = self.workers[contender.name].holds(contender, self.problem)
                first = self._run(contender, tol, options, warm=False)
                if self._error(self._judge(first)) <= self.race.accuracy:
                    times = [first.cost] if warm else []
                    while _too_few(times) and min(times, default=0) <= _CLOSE * rival:
                        times.append(self._run(contender, tol, options, answer=False).cost)
                    return {"setting": options, "tol": tol, "cost": min(times)}
        except OutOfTime:
            return {"over": self._limit(contender)}
        except Failed as error:
            return self._failure(contender, error)
        return {"missed": True}

    def _run(
        self, contender: Contender, tol: Any, options: dict, warm: bool = True, answer: bool = True
    ) -> Measured:
        worker, limit = self.workers[contender.name], self._limit(contender) + contender.startup
        if not worker.holds(contender, self.problem):
            self.versions[contender.name] = worker.load(contender, self.problem)
            if warm and self.race.unit == "s":
                worker.solve(tol, options, limit, answer=False)
        return worker.solve(tol, options, limit, answer=answer)

    def _judge(self, run: Measured) -> Any:
        """The answer's objective, which also updates the best known."""
        if self.race.objective is None:
            return None
        objective = np.asarray(self.race.objective(self.problem, run.answer), dtype=float)
        self.saved["best"] = np.fmin(self.saved.get("best", math.inf), objective).tolist()
        return objective.tolist()

    def _error(self, objective: Any) -> float:
        if objective is None:
            return 0.0
        best = np.array(self.saved["best"])
        scale = np.maximum(abs(best), max(self.race.floor, sys.float_info.min))
        return float(np.max((objective - best) / scale))

    def _lacking(self, contender: Contender) -> bool:
        return all("failed" in entry for entry in self.entries.get(contender.name, []))

    def _outdated(self, contender: Contender) -> bool:
        errors = (self._error(entry.get("objective")) for entry in self.entries[contender.name])
        return any(error > self.race.accuracy for error in errors)

    def _pace(self) -> float:
        """The least cost of any peer so far."""
        peers = (self.entries.get(each.name, []) for each in self.race.contenders if not each.ours)
        costs = (entry.get("cost", math.inf) for entries in peers for entry in entries)
        return min(costs, default=math.inf)

    def _limit(self, contender: Contender) -> float:
        if contender.ours or self.race.unit != "s":
            return self.race.limit
        return min(self.race.limit, max(1.0, _HOPELESS * self._pace()))

    def _failure(self, contender: Contender, error: Failed) -> Entry:
        print(f"{contender.name} failed on {self.race.name}: {error}", file=sys.stderr)
        return {"failed": True}


def _rank(entry: Entry) -> tuple:
    return entry.get("cost", math.inf), "failed" in entry, "missed" in entry


def _from(start: Any, tolerances: Sequence[Any]) -> Iterator[Any]:
    yield start
    if start in tolerances:
        yield from tolerances[tolerances.index(start) + 1 :]


def _too_few(times: list[float]) -> bool:
    return sum(times) < (_LONG_SECONDS if len(times) < _FEWEST_RUNS else _SHORT_SECONDS)
