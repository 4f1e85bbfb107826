"""Passes and bytes for each loss, and memory and time on more data than the workers can hold."""

import re
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cluster import races
from benchmarks.cluster.setup import WORKERS, block, start_cluster

WORKER_BYTES = 750_000_000  # over half goes to the libraries
_BLOCK_ROWS = 100_000
# 6 GB of float64. Most files are links to the first few, which saves time and disk.
_FILE_ROWS, _FILES, _DISTINCT_FILES = 50_000, 296, 16


@cache
def traffic(name, **parameters):
    """`result_.info` of a fit to four blocks. It does not depend on the scheduler."""
    import dask.array as da

    import subgrad as sg

    X, y = races.rows("C" in parameters, _BLOCK_ROWS)
    model = getattr(sg, name)(**parameters)
    return model.fit(da.from_array(X, (_BLOCK_ROWS, -1), name=False), y).result_.info


class Outgrown(NamedTuple):
    """A cross-validated Lasso on Parquet files that the workers cannot hold."""

    size_over_memory: float
    peak_megabytes: float
    seconds: float
    seconds_for_a_quarter: float


@cache
def outgrown():
    import dask.dataframe as dd

    import subgrad as sg

    def fit(paths):
        start, table = time.perf_counter(), dd.read_parquet(paths)
        model = sg.LassoCV().fit(table.drop(columns="y"), table["y"])
        assert model.result_.status == "optimal"
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder, start_cluster(WORKER_BYTES) as client:
        workers = set(client.nthreads())
        paths = client.gather(client.map(write_file, range(_DISTINCT_FILES), folder=folder))
        for number in range(_DISTINCT_FILES, _FILES):
            paths.append(f"{folder}/{number:03}.parquet")
            Path(paths[-1]).hardlink_to(paths[number % _DISTINCT_FILES])
        fit(paths[:8])
        quarter, whole = fit(paths[: _FILES // 4]), fit(paths)
        assert set(client.nthreads()) == workers, "a worker ran out of memory"
        size = sum(Path(path).stat().st_size for path in paths)
        peak = max(client.run(_peak_kibibytes).values()) * 1024 / 1e6
    return Outgrown(size / (WORKERS * WORKER_BYTES), peak, whole, quarter)


def write_file(seed, folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    X, y = block(seed, _FILE_ROWS, races.COLUMNS)
    columns = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(X.T))}
    path = f"{folder}/{seed:03}.parquet"
    pq.write_table(pa.table(columns | {"y": y}), path, use_dictionary=False, compression="none")
    return path


def _peak_kibibytes():
    """Not `ru_maxrss`, which starts at the size of the process that launched this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
