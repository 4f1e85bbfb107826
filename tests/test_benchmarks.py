"""The referee is fair: it picks the loosest tolerance that suffices and cuts off the hopeless."""

import itertools
from collections import defaultdict

import pytest

from benchmarks import report
from benchmarks.referee import Referee
from benchmarks.worker import Worker
from benchmarks.workloads import Contender, Measured, Measurement, Race, Suite, decades, ours


@pytest.fixture(scope="module")
def workers():
    workers = defaultdict(Worker)
    yield workers
    for worker in workers.values():
        worker.close()


def run(workers, contenders, **options):
    race = Race("toy", lambda data: None, lambda _, answer: answer, contenders, **options)
    referee = Referee(race, object(), workers, {})
    referee.calibrate(contenders)
    figures = {contender.name: referee.time(contender) for contender in contenders}
    return race, {"unit": race.unit, "contenders": figures, "machine": "a machine"}


def test_a_better_objective_raises_the_bar_for_everyone(workers):
    stuck = ours(lambda _, tol: Measured(1.001, 1))
    peer = Contender("peer", lambda _, tol: Measured(1 + 50 * tol, 1 / tol), decades(2, 12))
    best = Contender("best", lambda _, tol: Measured(1.0, 1e9))
    _, row = run(workers, [stuck, peer, best], unit="calls")
    assert "missed" in row["contenders"]["subgrad"]
    assert row["contenders"]["peer"]["tol"] == 1e-8


def test_page_shows_lost_races_cut_off_peers_and_missed_targets(workers, tmp_path):
    contenders = [
        ours(lambda _, tol: Measured(1 + tol / 2, 0.4 if tol < 1e-6 else 0.2), default=1e-7),
        Contender(
            "peer",
            lambda _, tol, speed: Measured(1, 0.3 / speed),
            settings=[{"speed": 1}, {"speed": 3}],
        ),
        Contender("endless", lambda _, tol: sum(itertools.count()), startup=0),
        Contender("best", lambda _, tol: 1 / 0),
    ]
    race, row = run(workers, contenders, limit=0.5)
    suite = Suite("Toys", "", [race, Measurement("import", lambda data: 0.5, at_most=0.3)])
    rows = {"toy": row, "import": {"value": 0.5, "machine": "a machine"}}
    report.write_page([(suite, rows)], tmp_path / "benchmarks.md")
    page = (tmp_path / "benchmarks.md").read_text("utf-8")
    assert "| toy | 0.50× |" in page
    assert "| 200 ms | 400 ms | peer 100 ms | **0.5×** | endless over 500 ms, best failed |" in page
    assert "| import | 500 ms | at most 300 ms (**missed**) |" in page
    assert (tmp_path / "benchmarks.svg").exists()
