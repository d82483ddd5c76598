"""The state folder: locking, damage, crashes and reused pids."""
import subprocess
import time
from pathlib import Path

import pytest

from harness import cgroups, procfs
from harness.wait import wait_for


def race(runtime, *args):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [runtime.spawn(*args, **quiet) for _ in range(6)]
    return sorted(process.wait() for process in processes)


def test_one_of_many_creates_wins(runtime, bundle):
    assert race(runtime, "create", "--bundle", bundle.save(), bundle.id) == [0, 1, 1, 1, 1, 1]
    runtime("start", bundle.id).ok()
    runtime("delete", "--force", bundle.id).ok()


def test_one_of_many_starts_wins(runtime, bundle):
    container = runtime.create(bundle.command("sleep", 1000))
    assert race(runtime, "start", bundle.id) == [0, 1, 1, 1, 1, 1]
    assert container.status == "running"


def test_forced_deletes_all_succeed(runtime, bundle):
    runtime.launch(bundle)
    assert race(runtime, "delete", "--force", bundle.id) == [0] * 6


def test_state_is_closed_to_other_users(runtime, bundle):
    runtime.create(bundle)
    assert (runtime.root / bundle.id).stat().st_mode & 0o066 == 0


@pytest.mark.parametrize("damage", ["", '{"version": 1, "id"', "[]"])
def test_damaged_record(runtime, make_bundle, damage):
    healthy, damaged = runtime.launch(make_bundle()), runtime.launch(make_bundle())
    pid = damaged.pid
    (runtime.root / damaged.id / "state.json").write_text(damage)

    runtime("state", damaged.id).error("damaged", "delete --force")
    assert healthy.id in runtime("list", "-q").out.split()
    damaged.delete("--force").ok()
    assert not procfs.is_alive(pid)
    assert not cgroups.folders(damaged.bundle.cgroup)


def test_forced_delete_cleans_up_after_a_killed_create(runtime, bundle, tmp):
    bundle.hook("createRuntime", f"touch {tmp}/reached; until [ -e {tmp}/go ]; do sleep 0.01; done")
    process = runtime.spawn("create", "--bundle", bundle.save(), bundle.id, stderr=subprocess.DEVNULL)
    wait_for(lambda: (tmp / "reached").exists() or process.poll() is not None, "the hook")
    assert process.poll() is None, "create ended before its hook did"
    process.kill()
    process.wait()
    (tmp / "go").touch()

    runtime("delete", "--force", bundle.id).ok()
    assert not cgroups.folders(bundle.cgroup)


def test_reused_pid_is_not_taken_for_the_container(runtime, bundle):
    # This setting belongs to the lane's own pid namespace.
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    if not last_pid.exists():
        pytest.skip("the kernel cannot choose the next pid")
    container = runtime.launch(bundle)
    pid = container.pid
    container.kill("KILL").ok()
    wait_for(lambda: not Path(f"/proc/{pid}").exists(), "the pid to be free")
    # Start times have a resolution of 10 ms.
    time.sleep(0.03)

    last_pid.write_text(str(pid - 1))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert bystander.pid == pid
        assert container.status == "stopped"
        container.kill("KILL").error("container not running")
        container.exec("true").error("container not running")
        container.delete("--force").ok()
        assert procfs.is_alive(pid)
    assert bystander.returncode == 0
