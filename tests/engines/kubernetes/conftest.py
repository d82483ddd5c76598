from pathlib import Path

import pytest

from harness import cgroups
from harness.kubernetes import PATIENCE, Cluster
from harness.wait import settles


@pytest.fixture(scope="session")
def node(program, session_tmp, rootfs_template):
    cluster = Cluster(session_tmp)
    try:
        cluster.start(rootfs_template)
        yield cluster
    finally:
        cluster.daemons.stop()


def leftovers():
    # A container's cgroup is named by its id, below those that are the kubelet's to remove.
    return [*Path("/run/containerd/runc/k8s.io").glob("[!.]*"),
            *(folder for folder in cgroups.folders() if len(Path(folder).name) == 64)]


@pytest.fixture
def cluster(node):
    """Deletes the test's pods, then fails it if anything is left."""
    yield node
    node.remove_pods()
    assert settles(lambda: not leftovers(), PATIENCE), leftovers()
