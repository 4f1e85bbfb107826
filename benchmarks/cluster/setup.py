"""The cluster, and made-up rows that its workers generate for themselves."""

import numpy as np

WORKERS = 2
_CORRELATION = 0.6
# A paused or busy machine must not be taken for a dead worker.
_PATIENT = {
    "distributed.comm.timeouts.connect": "300s",
    "distributed.comm.timeouts.tcp": "300s",
    "distributed.scheduler.worker-ttl": None,
}


def start_cluster(memory_limit="4GB"):
    """A client that owns its workers, each with one thread."""
    import dask
    from distributed import Client

    dask.config.set(_PATIENT)
    return Client(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
    )


def block(seed, rows, columns, binary=False):
    """X with neighbouring columns correlated, and a y that depends on a fifth of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((columns, rows))
    for j in range(1, columns):
        X[j] = _CORRELATION * X[j - 1] + np.sqrt(1 - _CORRELATION**2) * X[j]
    truth = np.where(np.arange(columns) % 5, 0.0, np.cos(np.arange(columns)))
    y = truth @ X + rng.logistic(size=rows)
    return np.ascontiguousarray(X.T), 1.0 * (y > 0) if binary else y


def persisted(blocks, rows, columns, binary=False):
    """Dask arrays X and y of that many `block`s, in the workers' memory."""
    import dask
    import dask.array as da
    from distributed import wait

    pairs = [dask.delayed(block, nout=2)(seed, rows, columns, binary) for seed in range(blocks)]
    X = da.concatenate([da.from_delayed(x, (rows, columns), float) for x, _ in pairs])
    y = da.concatenate([da.from_delayed(y, (rows,), float) for _, y in pairs])
    wait(both := dask.persist(X, y))
    return both
