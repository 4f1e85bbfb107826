"""Check the estimators' certificates against CVXPY on the tests' random problems, at length."""

import argparse
import signal
import sys
import traceback
from pathlib import Path


def _give_up(*_: object) -> None:
    raise TimeoutError("out of processor time")


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from random_problems import KINKED_LOSSES, LARGE, SMALL, SMOOTH_LOSSES, check, random_problem

    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("count", type=int, help="how many seeds to check")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--losses", nargs="+", choices=SMOOTH_LOSSES + KINKED_LOSSES, default=SMOOTH_LOSSES
    )
    parser.add_argument("--large", action="store_true", help="larger problems, without CVXPY")
    parser.add_argument(
        "--limit", type=float, default=60, help="seconds a seed, compiling included"
    )
    options = parser.parse_args()
    shapes = LARGE if options.large else SMALL
    signal.signal(signal.SIGPROF, _give_up)
    failures = 0
    for seed in range(options.start, options.start + options.count):
        problem = random_problem(seed, options.losses, shapes)
        signal.setitimer(signal.ITIMER_PROF, options.limit)
        try:
            check(problem, cvxpy=not options.large)
        except Exception as error:
            failures += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            print(f"Seed {seed}: {problem.summary}", flush=True)
            print(f"    {Path(frame.filename).name}:{frame.lineno}: {error!r}", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{failures} of {options.count} problems failed.")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
