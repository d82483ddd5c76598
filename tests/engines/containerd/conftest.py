from pathlib import Path

import pytest

from harness import command
from harness.containerd import CONFIG, WITHOUT_KUBERNETES, Containerd
from harness.engine import Daemons
from harness.leaks import LeakCheck


@pytest.fixture(scope="session")
def daemon(program, session_tmp, rootfs_template):
    engine = Containerd(Daemons(session_tmp))
    CONFIG.write_text(WITHOUT_KUBERNETES)
    command.run([program, "install", "containerd"]).ok()
    try:
        engine.start()
        engine.import_image(rootfs_template)
        yield engine
    finally:
        engine.daemons.stop()


@pytest.fixture
def ctr(daemon):
    """Removes the test's containers, then fails it if anything is left."""
    check = LeakCheck()
    yield daemon
    daemon.remove_containers()
    leaks = check.finish() + [f"state {path}" for path in Path("/run/containerd/runc").glob("*/[!.]*")]
    assert not leaks, "left behind:\n" + "\n".join(leaks)
