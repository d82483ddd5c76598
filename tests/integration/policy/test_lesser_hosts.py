"""Where the host withholds something, a container is as confined as ever, or says what it lacks, or does not start."""
import ctypes
import errno

import pytest

from harness import cgroups, command, procfs, seccomp
from harness.wait import wait_for

LANDLOCK = ctypes.CDLL(None).syscall(seccomp.number("landlock_create_ruleset"), 0, 0, 1)


def test_without_clone3(agentrt, bundle, failing):
    agentrt.launcher = failing("clone3", errno.ENOSYS)
    container = agentrt.launch(bundle)
    assert container.pids() == [container.pid]
    assert procfs.namespace_of(container.pid, "pid") != procfs.namespace_of("self", "pid")
    joined = container.exec_detached("sleep", "1000")
    assert {container.pid, joined} <= set(container.pids())
    wait_for(lambda: int(cgroups.read(bundle.cgroup, "pids.current")) == 4, "init, and the exec with its reapers")


def test_without_landlock(agentrt, bundle, failing):
    agentrt.launcher = failing("landlock_create_ruleset", errno.ENOSYS)
    assert any("no usable Landlock" in note for note in agentrt.explain(bundle)["notes"])
    assert procfs.parse_status(agentrt.sh(bundle, "cat /proc/self/status"))["NoNewPrivs"] == "1"


@pytest.mark.parametrize("call", [
    "close_range", "mount_setattr", "move_mount", "pivot_root", "keyctl", "setgroups", "setresuid", "capset",
    "seccomp", "landlock_add_rule", "landlock_restrict_self"])
def test_a_step_of_confinement_that_fails_is_not_skipped(agentrt, bundle, failing, call):
    if call.startswith("landlock") and LANDLOCK < 2:
        pytest.skip("needs Landlock")
    agentrt.launcher = failing(call, errno.EIO)
    result = agentrt.run(bundle.shell("echo ran"))
    result.error("seccomp" if call == "seccomp" else "input/output error")  # libseccomp drops the errno
    assert result.out == ""


def test_a_switch_of_user_that_only_seems_to_work(bare, bundle, failing):
    bare.launcher = failing("setresuid", 0)
    bare.run(bundle.set("process.user.uid", 1000)).error("did not switch to 1000")


def test_a_null_device_that_is_a_file_masks_nothing(agentrt, bundle, tmp):
    (tmp / "file").touch()
    agentrt.launcher = command.after_mounting(f"mount --bind {tmp}/file /dev/null")
    agentrt.run(bundle).error("/dev/null")


def test_no_pivot_is_for_bare_runtime_only(agentrt, bare, bundle):
    bundle.add_file("/marker", "inside")
    agentrt.run(bundle, "--no-pivot").refused("privileged")
    assert bare.run(bundle.command("cat", "/marker"), "--no-pivot").ok() == "inside"
