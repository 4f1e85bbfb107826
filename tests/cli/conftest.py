import io
import json
import sys
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from subgrad.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def csv(self):
        assert self.code == 0, self.err
        return pl.read_csv(self.out.encode())


@pytest.fixture
def subgrad(capsys, monkeypatch, tmp_path):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def flats(tmp_path):
    """Writes flats.csv; returns it with the matrix that its predictors should become."""
    rng = np.random.default_rng(1)
    area, floor, noise = rng.uniform(30, 150, 90), rng.integers(0, 9, 90), rng.normal(size=90)
    district = rng.choice(["centre", "harbour", "hill"], 90, p=[0.6, 0.2, 0.2])
    rent = 200 + 9 * area + 150 * (district == "harbour") + 120 * noise
    frame = pl.DataFrame(
        {
            "area": area,
            "floor": floor,
            "district": district,
            "rent": rent,
            "dear": np.where(rent > 1000, "yes", "no"),
            "band": np.array(["low", "mid", "top"])[np.digitize(rent, [800, 1200])],
            "weight": rng.integers(1, 4, 90),
        }
    )
    frame.write_csv(tmp_path / "flats.csv")
    return frame, np.c_[area, floor, district == "harbour", district == "hill"]
