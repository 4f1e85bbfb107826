"""Check the estimators' certificates against CVXPY on the tests' random problems, at length."""

import argparse
import sys
import time
import traceback
from pathlib import Path

_SLOW_SECONDS = 5.0  # These problems are tiny: one that takes this long is worth a look.


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from random_problems import KINKED_LOSSES, SMOOTH_LOSSES, check, random_problem

    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("count", type=int, help="how many seeds to check")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--losses", nargs="+", choices=SMOOTH_LOSSES + KINKED_LOSSES, default=SMOOTH_LOSSES
    )
    options = parser.parse_args()
    failures = 0
    for seed in range(options.start, options.start + options.count):
        problem, start = random_problem(seed, options.losses), time.process_time()
        try:
            check(problem)
        except Exception as error:
            failures += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            print(f"Seed {seed}: {problem.summary}", flush=True)
            print(f"    {Path(frame.filename).name}:{frame.lineno}: {error!r}", flush=True)
        if (seconds := time.process_time() - start) > _SLOW_SECONDS:
            print(f"Seed {seed} took {seconds:.0f} s: {problem.summary}", flush=True)
    print(f"{failures} of {options.count} problems failed.")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
