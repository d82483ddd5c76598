from pathlib import Path

import pytest

from harness import cgroups, command, lane
from harness.podman import UID, Podman, configure


@pytest.fixture(scope="session")
def settings(program):
    configure()


@pytest.fixture(scope="session", params=["rootless", "rootful"])
def engine(request, program, settings, session_tmp, rootfs_template):
    podman = Podman(session_tmp, request.param == "rootless")
    command.run([program, "install", "podman"], **podman.options).ok()
    podman.start(rootfs_template)
    yield podman
    # Or the other user would find root's file, and its own would go untested.
    command.run([program, "uninstall", "podman"], **podman.options).ok()


@pytest.fixture
def podman(engine):
    """Removes the test's containers, then fails it if their state is left."""
    yield engine
    engine.remove_containers()
    assert not list(engine.state.glob("[!.]*"))


@pytest.fixture
def cgroup_flags(podman):
    """What gives a container a cgroup. A user gets a branch of the lane's, as from systemd in a session."""
    if not podman.is_rootless:
        return []
    if not cgroups.UNIFIED:
        pytest.skip("Podman gives a user's containers a cgroup only on cgroup v2; the guest lane has that")
    branch = Path(f"{cgroups.ROOT}{lane.CGROUP}/user")
    (branch / "session").mkdir(parents=True)
    (branch / "cgroup.subtree_control").write_text("+memory +cpu +pids")
    command.run(["chown", "-R", UID, branch]).ok()
    (branch / "session/cgroup.procs").write_text("0")
    return ["--cgroups=no-conmon", f"--cgroup-parent={lane.CGROUP}/user/container"]
