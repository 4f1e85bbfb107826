import dask
import pytest
from distributed import Client, LocalCluster

# A busy machine must not be taken for a dead worker.
PATIENT = {
    "distributed.comm.timeouts.connect": "300s",
    "distributed.comm.timeouts.tcp": "300s",
    "distributed.scheduler.worker-ttl": None,
}


@pytest.fixture(scope="session")
def client():
    """Two worker processes on loopback, shared by all tests and the default for none."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    with (
        dask.config.set(PATIENT),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    """The client, as Dask's scheduler for one test."""
    client.wait_for_workers(2, timeout=300)
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client
