"""limits.disk on a file system without quotas, where the supervisor watches the root."""
import json
import os
import signal
import subprocess

import pytest

from harness import procfs
from harness.audit import events, supervisors
from harness.wait import wait_for

MIB = 1 << 20
LIMIT = 16 * MIB
# Each writes without end, in another way.
FILLERS = {
    "one file": "while :; do head -c 1048576 /dev/zero; usleep 5000; done >/data/big",
    "empty files": "i=0; while :; do : >/data/$((i += 1)); done",
    "a closed folder": "mkdir /data/a; exec >/data/a/big; chmod 0 /data/a; "
                       "while :; do head -c 1048576 /dev/zero; usleep 5000; done",
    "a deep folder": "cd /data; for i in $(seq 600); do mkdir d; cd d; done; "
                     "while :; do head -c 1048576 /dev/zero; usleep 5000; done >big",
}


@pytest.fixture
def disk(tmp, host_mount):
    """A file system of its own, so that nothing else changes its free space, and filling it does no harm."""
    (tmp / "disk").mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-m0", "-N", "65536", "-O", "^has_journal", tmp / "disk.img", "256M"],
                   check=True, capture_output=True)
    host_mount("-o", "loop", tmp / "disk.img", tmp / "disk")
    return tmp / "disk"


@pytest.fixture(params=["overlay", "folder"])
def root(request, bundle, disk, host_mount, configure):
    """Gives the bundle a writable root on that disk. Its image is larger than the limit."""
    configure(root="as-asked", limits={"disk": "16MiB"})
    (bundle.rootfs / "data").mkdir()
    (bundle.rootfs / "data").chmod(0o777)
    (bundle.rootfs / "large").write_bytes(b"x" * (LIMIT + MIB))
    if request.param == "folder":
        subprocess.check_call(["cp", "-a", bundle.rootfs, disk / "root"])
    else:
        for name in ("upper", "work", "root"):
            (disk / name).mkdir()
        host_mount("-t", "overlay", "-o", f"lowerdir={bundle.rootfs},upperdir={disk}/upper,workdir={disk}/work",
                   "overlay", disk / "root")
    bundle.set("root", {"path": str(disk / "root"), "readonly": False})
    return disk / "root"


def free_bytes(folder):
    space = os.statvfs(folder)
    return space.f_bavail * space.f_bsize


def hits(agentrt, bundle):
    return [(line["rule"], line["limit"]) for line in events(agentrt, bundle.id, "limit.disk")]


def outlasts_a_count(container, disk):
    """Someone else takes more than the limit, which makes the supervisor count. It wakes to look, so after
    twenty wake-ups it has."""
    def wakeups():
        return int(procfs.status_of(supervisors(container.bundle.id)["supervisor"])["voluntary_ctxt_switches"])
    (disk / "of another").write_bytes(b"x" * 2 * LIMIT)
    enough = wakeups() + 20
    wait_for(lambda: container.status != "running" or wakeups() > enough, "a count")
    return container.status == "running"


@pytest.mark.parametrize("filler", FILLERS)
def test_a_container_that_adds_too_much_is_killed(agentrt, bundle, root, disk, filler):
    assert agentrt.run(bundle.shell(FILLERS[filler])).code == 128 + signal.SIGKILL
    assert hits(agentrt, bundle) == [("limits", LIMIT)]
    assert free_bytes(disk) > 64 * MIB and os.statvfs(disk).f_ffree > 0
    assert "raise limits.disk" in agentrt("explain", bundle.id).ok()
    subprocess.check_call(["rm", "-rf", root / "data"])  # Python's own removal recurses too deep


def test_a_deleted_file_cannot_keep_the_disk_full(agentrt, bundle, root, disk):
    before = free_bytes(disk)
    script = "exec >/data/big; rm /data/big; while :; do head -c 1048576 /dev/zero; usleep 10000; done"
    assert agentrt.run(bundle.shell(script)).code == 128 + signal.SIGKILL
    assert hits(agentrt, bundle) == [("limits", LIMIT)]
    wait_for(lambda: free_bytes(disk) > before - MIB, "the space to return")


def test_only_what_it_adds_counts(agentrt, bundle, root, disk):
    (disk / "volume").mkdir()
    (disk / "volume").chmod(0o777)
    container = agentrt.launch(bundle.bind(disk / "volume", "/volume"))
    container.sh("cd /data; head -c 10485760 /dev/zero >a; ln a b; ln a c; truncate -s 1G sparse; "
                 "ln -s /volume link; ln -s / host; head -c 33554432 /dev/zero >/volume/big")
    assert outlasts_a_count(container, disk) and not hits(agentrt, bundle)
    assert json.loads(container.sh("cat /run/agentrt/limits.json"))["diskBytes"] == LIMIT


@pytest.mark.parametrize("root", ["overlay"], indirect=True)
def test_after_a_restart_it_can_clean_up_but_not_grow(agentrt, bundle, root, disk):
    (root / "data/left").write_bytes(b"x" * (LIMIT + 4 * MIB))
    container = agentrt.launch(bundle)
    assert outlasts_a_count(container, disk)
    container.exec("sh", "-c", "head -c 4194304 /dev/zero >/data/more")
    container.wait_until_stopped()
    assert hits(agentrt, bundle) == [("limits", LIMIT)]


@pytest.mark.parametrize("root", ["overlay"], indirect=True)
def test_at_twice_the_limit_it_does_not_run_again(agentrt, bundle, root):
    (root / "data/left").write_bytes(b"x" * 2 * LIMIT)
    assert agentrt.run(bundle.shell("sleep 1000")).code != 0
    assert hits(agentrt, bundle) == [("limits", LIMIT)]


@pytest.mark.parametrize("root", ["overlay"], indirect=True)
def test_a_suggestion_doubles_the_limit(agentrt, bundle, root):
    assert "The container is killed once it has added 16MiB" in " ".join(agentrt.explain(bundle)["notes"])
    agentrt.run(bundle.shell(FILLERS["one file"]))
    suggested = json.loads(agentrt("policy", "suggest", bundle.id).ok())
    assert suggested["profiles"]["suggested"]["limits"] == {"disk": "32MiB"}


@pytest.mark.parametrize("root", ["folder"], indirect=True)
def test_nothing_more_is_run_once_nobody_watches(agentrt, bundle, root):
    container = agentrt.launch(bundle)
    supervisor = supervisors(bundle.id)["supervisor"]
    os.kill(supervisor, signal.SIGKILL)
    wait_for(lambda: not procfs.is_alive(supervisor), "its end")
    assert "policy needs it" in container.exec("true").err


def test_a_disposable_root_is_no_larger_than_the_limit(agentrt, bundle, configure):
    configure(root="disposable", ceilings={"disk": "4MiB"})
    assert agentrt.sh(bundle.set("root.readonly", False), "df -k / | awk 'END { print $2 }'") == "4096"
