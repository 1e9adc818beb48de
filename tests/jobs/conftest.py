import pytest

from tools.local_cluster import LocalCluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), workers=2) as started:
        yield started


@pytest.fixture(scope="session")
def client(cluster):
    from distributed import Client

    with Client(cluster.address, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected


@pytest.fixture
def kill_worker(cluster, client):
    """A function that kills a worker with SIGKILL, one that is at work if any is."""

    def kill():
        names = {at: about["name"] for at, about in client.scheduler_info()["workers"].items()}
        tasks = client.processing()
        victim = cluster.workers[names[max(names, key=lambda at: len(tasks.get(at, ())))]]
        victim.kill()
        victim.wait()
        cluster.add_worker()
        killed.append(victim)

    killed = []
    yield kill
    assert killed
    client.wait_for_workers(2, timeout=120)
