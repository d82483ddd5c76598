from pathlib import Path

import pytest

from harness.docker import IMAGE, Docker
from harness.leaks import LeakCheck


@pytest.fixture(scope="session")
def daemon(session_tmp, rootfs_template):
    engine = Docker(session_tmp)
    try:
        engine.start(rootfs_template)
        # The first container on the host's network leaves a mount that Docker keeps for good.
        engine("run", "--rm", "--runtime=runc", "--network=host", IMAGE, "true").ok()
        yield engine
    finally:
        engine.stop()


@pytest.fixture
def docker(daemon):
    """Removes the test's containers, then fails it if anything is left."""
    check = LeakCheck()
    yield daemon
    daemon.remove_containers()
    leaks = check.finish() + [f"state {path}" for path in Path("/run/docker").glob("runtime-*/moby/[!.]*")]
    assert not leaks, "left behind:\n" + "\n".join(leaks)
