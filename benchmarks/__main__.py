"""Race subgrad against its peers, save the results, and write docs/benchmarks.md."""

import argparse
import importlib
import json
import os
import pkgutil
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import report, suites
from benchmarks.referee import Referee
from benchmarks.worker import Worker
from benchmarks.workloads import Measurement, Race, Suite

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def main() -> None:
    options = _parse()
    chosen = [
        (key, workload)
        for key, suite in _suites().items()
        for workload in suite.workloads
        if re.search(options.only or "", f"{key}/{workload.name}")
    ]
    if options.only and not chosen:
        sys.exit(f"No workload matches {options.only!r}; --list prints their names.")
    if options.list:
        print(*(f"{key}/{workload.name}" for key, workload in chosen), sep="\n")
        return
    if not options.report:
        # Workers end with their suite: an idle Dask cluster would slow the races after it.
        for _, in_suite in groupby(chosen, key=itemgetter(0)):
            _run_all(list(in_suite), options)
    if options.report or not (options.only or options.calibrate or options.ours):
        report.write_page([(suite, _read(key)) for key, suite in _suites().items()], PAGE)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--data", metavar="DIR", type=Path, default="data", help="the folder of data sets")
    add("--only", metavar="PATTERN", help="a regular expression, sought in suite/name")
    add("--rscript", metavar="PATH", help="an Rscript that has glmnet and quantreg")
    add("--adelie-python", metavar="PATH", help="a Python that has adelie")
    add("--fresh", action="store_true", help="forget the remembered tolerances")
    add("--peers", action="store_true", help="leave subgrad out")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="only print the workloads' names")
    add("--calibrate", action="store_true", help="only find and remember tolerances")
    add("--ours", action="store_true", help="time only subgrad, and save nothing")
    add("--report", action="store_true", help="only write the page from saved results")
    options = parser.parse_args()
    options.data = options.data.absolute()
    for name, program in {"RSCRIPT": options.rscript, "ADELIE": options.adelie_python}.items():
        if program:
            if not (found := shutil.which(program)):
                parser.error(f"{program} is not a program")
            os.environ[name] = os.path.abspath(found)
    return options


def _suites() -> dict[str, Suite]:
    names = (module.name for module in pkgutil.iter_modules(suites.__path__))
    return {name: importlib.import_module(f"{suites.__name__}.{name}").SUITE for name in names}


def _run_all(chosen: list[tuple[str, Race | Measurement]], options: argparse.Namespace) -> None:
    workers: dict[str, Worker] = defaultdict(Worker)
    try:
        for key, workload in chosen:
            try:
                if isinstance(workload, Race):
                    # The referee's idle BLAS threads would spin on the contenders' cores.
                    with threadpool_limits(1, "blas"):
                        row = _race(key, workload, workers, options)
                elif options.calibrate or options.peers:
                    continue
                else:
                    row = {"value": workload.measure(options.data)}
            except FileNotFoundError as error:
                print(f"Skipped {workload.name}: {error}", file=sys.stderr)
                continue
            print(report.summary(workload, row), flush=True)
            if not (options.calibrate or options.ours):
                _save(key, workload.name, row | {"machine": report.machine()})
    finally:
        for worker in workers.values():
            worker.close()


def _race(key: str, race: Race, workers: Mapping[str, Worker], options: argparse.Namespace) -> dict:
    calibration = {} if options.fresh else _read(f"{key}.calibration").get(race.name, {})
    referee = Referee(race, race.load(options.data), workers, calibration)
    field = [c for c in race.contenders if not (options.peers if c.ours else options.ours)]
    # Peers stay as they are between runs; subgrad is what changes.
    referee.calibrate(
        field, again=[c for c in field if c.ours and (options.calibrate or options.ours)]
    )
    if not options.ours:
        _save(f"{key}.calibration", race.name, calibration)
    figure = referee.calibrated if options.calibrate else referee.time
    figures = {contender.name: figure(contender) for contender in field}
    if options.ours:
        figures = _read(key).get(race.name, {}).get("contenders", {}) | figures
    versions = [referee.versions[name] for name in figures if name in referee.versions]
    return {"unit": race.unit, "contenders": figures, "versions": versions}


def _read(stem: str) -> dict:
    file = RESULTS / f"{stem}.json"
    return json.loads(file.read_text("utf-8")) if file.exists() else {}


def _save(stem: str, name: str, row: dict) -> None:
    """Replace one row. Each has a line to itself, which keeps diffs readable."""
    rows = sorted((_read(stem) | {name: row}).items())
    lines = (json.dumps(dict([item]), ensure_ascii=False)[1:-1] for item in rows)
    RESULTS.mkdir(exist_ok=True)
    draft = RESULTS / f"{stem}.draft"
    draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    draft.replace(RESULTS / f"{stem}.json")


if __name__ == "__main__":
    main()
