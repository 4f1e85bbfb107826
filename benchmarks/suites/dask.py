"""Data in Dask's partitions."""

from benchmarks.cluster import scale
from benchmarks.cluster.races import race
from benchmarks.workloads import Measurement, Suite

NOTES = """
The cluster is two worker processes of one thread each, on loopback. The races have 160,000 × 50
made-up rows (64 MB), with neighbouring columns correlated at 0.6, persisted in four blocks. They
have no intercept, which dask-glm would penalise. dask-glm gets the fewest iterations that reach
the objective, no normalising pass, and for ADMM an over-relaxation of 1.5.
Its `rho` was tuned on a smaller draw of such rows.

Passes and bytes are those of `result_.info` on 400,000 such rows (160 MB), with an intercept.
The Parquet data has 14.8 million (6 GB) in 296 files, which repeat 16 different ones and so come
from the page cache. Each worker has a memory limit of 750 MB, and over 400 MB of its peak is
libraries.
"""


def traffic(title, most, name, **parameters):
    def measure(key, unit=1):
        return lambda _: scale.traffic(name, **parameters)[key] / unit

    return [
        Measurement(f"Passes: {title}", measure("passes"), "passes", at_most=most),
        Measurement(f"Bytes moved: {title}", measure("bytes_moved", 1e6), "MB"),
    ]


def outgrown(title, figure, unit, **target):
    return Measurement(
        f"LassoCV on Parquet: {title}", lambda _: figure(scale.outgrown()), unit, **target
    )


SUITE = Suite(
    "Dask",
    NOTES,
    [
        race("Lasso at αmax/100", binary=False, rho=0.4),
        race("L1 logistic at αmax/100", binary=True, rho=0.05),
        *traffic("Lasso", 1, "Lasso", alpha=0.01),
        *traffic("LassoCV, 100 values and 5 folds", 2, "LassoCV"),
        *traffic("L1 logistic", 10, "LogisticRegression", C=1e-3, l1_ratio=1),
        *traffic("Huber", 10, "HuberRegression"),
        *traffic("quantile 0.9", 10, "QuantileRegressor", quantile=0.9),
        *traffic("SVM", 10, "LinearSVC", C=1),
        outgrown(
            "size over the workers' memory", lambda run: run.size_over_memory, "×", at_least=4
        ),
        outgrown("a worker's peak memory", lambda run: run.peak_megabytes, "MB", at_most=750),
        outgrown("time", lambda run: run.seconds, "s"),
        outgrown("time for a quarter of the rows", lambda run: run.seconds_for_a_quarter, "s"),
    ],
)
