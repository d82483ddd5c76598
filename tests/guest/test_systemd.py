"""--systemd-cgroup against a real systemd, on whichever cgroup version the guest was booted with."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from guest.conftest import NOBODY
from harness import cgroups, command, lane

MIB = 1 << 20
SYSTEM_BUS, PRIVATE_SOCKET = "/run/dbus/system_bus_socket", "/run/systemd/private"
version_2 = pytest.mark.skipif(not cgroups.UNIFIED, reason="needs cgroup v2")


def systemctl(*args):
    return command.run(["systemctl", *args]).ok()


def unit_of(bundle):
    return f"test-{bundle.id}.scope"


def in_scope(bundle, parent="/agents.slice/agents-a.slice"):
    bundle.cgroup = f"{parent}/{unit_of(bundle)}"
    return bundle.set("linux.cgroupsPath", f"{os.path.basename(parent)}:test:{bundle.id}")


@pytest.fixture
def driver(bare):
    bare.flags.append("--systemd-cgroup")
    return bare


def test_scope_lives_as_long_as_the_container(driver, bundle):
    container = driver.launch(in_scope(bundle))
    assert systemctl("show", "--value", "-p", "ControlGroup", unit_of(bundle)) == bundle.cgroup
    assert cgroups.membership(container.pid) == {bundle.cgroup}
    assert cgroups.membership(container.exec_detached("sleep", "100")) == {bundle.cgroup}
    container.delete("--force").ok()
    assert systemctl("show", "--value", "-p", "LoadState", unit_of(bundle)) == "not-found"
    assert not cgroups.folders(bundle.cgroup)


def without(*sockets):
    return command.after_mounting(" && ".join(f"mount --bind /dev/null {path}" for path in sockets))


def test_a_host_without_a_bus(driver, bundle):
    driver.launcher = without(SYSTEM_BUS)
    container = driver.launch(in_scope(bundle))
    driver("update", "--pids-limit", 40, bundle.id).ok()
    assert systemctl("show", "--value", "-p", "TasksMax", unit_of(bundle)) == "40"
    container.delete("--force").ok()
    assert systemctl("show", "--value", "-p", "LoadState", unit_of(bundle)) == "not-found"


def test_systemd_out_of_reach(driver, bundle):
    in_scope(bundle)
    driver.run(bundle, env={"DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/run/no-bus"}).error("cannot reach the system bus")
    driver.launcher = without(SYSTEM_BUS, PRIVATE_SOCKET)
    driver.run(bundle).error("cannot reach the system bus", "leave out --systemd-cgroup")


def test_cgroup_namespace_starts_at_the_scope(driver, bundle):
    assert driver.sh(in_scope(bundle).namespace("cgroup"), "cut -d: -f3 /proc/self/cgroup | sort -u") == "/"


def test_limits_and_device_rules_survive_a_reload(driver, bundle):
    in_scope(bundle).linux["resources"].update(
        memory={"limit": 64 * MIB, "swap": 96 * MIB}, pids={"limit": 30},
        cpu={"shares": 512, "quota": 25000, "period": 50000, "cpus": "0"})
    bundle.linux["resources"]["devices"] += [{"allow": True, "type": "c", "major": 60, "minor": 7, "access": "rm"}]
    expected = {"pids.max": "40", "cpuset.cpus": "0"}
    if cgroups.UNIFIED:
        bundle.set("linux.resources.unified", {"memory.high": "48M"})
        expected |= {"memory.swap.max": str(32 * MIB), "memory.high": str(48 * MIB), "cpu.weight": "59"}
    else:
        expected |= {"memory.memsw.limit_in_bytes": str(96 * MIB), "cpu.shares": "512"}
    container = driver.launch(bundle)
    driver("update", "--pids-limit", 40, bundle.id).ok()

    systemctl("daemon-reload")
    assert cgroups.membership(container.pid) == {bundle.cgroup}
    assert {name: cgroups.read(bundle.cgroup, name) for name in expected} == expected
    assert (cgroups.memory_limit(bundle.cgroup), cgroups.cpu_limit(bundle.cgroup)) == (64 * MIB, 0.5)
    script = "mknod /dev/spare c 60 7; for how in 'spare r' 'spare w' 'null w'; do probe open /dev/$how; done"
    assert container.sh(script).split() == ["ENXIO", "EPERM", "ok"]


def test_name_in_use_is_refused_and_its_unit_spared(driver, make_bundle):
    owner = driver.launch(in_scope(make_bundle()))
    rival = make_bundle().set("linux.cgroupsPath", f"other.slice:test:{owner.id}")
    driver.try_create(rival).error(unit_of(owner.bundle))
    assert owner.status == "running"


def test_hardened_container_gets_its_default_limits(agentrt, bundle):
    agentrt.flags.append("--systemd-cgroup")
    agentrt.launch(in_scope(bundle))
    assert systemctl("show", "--value", "-p", "MemoryMax" if cgroups.UNIFIED else "MemoryLimit",
                     unit_of(bundle)) == str(cgroups.memory_limit(bundle.cgroup))


@version_2
def test_user_bus(make_runtime, bundle, tmp, user_manager):
    # The user may be unable to reach the checkout.
    driver = make_runtime(Path(shutil.copy(lane.BUILD / "bare-runtime", tmp)))
    driver.flags.append("--systemd-cgroup")
    as_user = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": user_manager}
    mapping = [{"containerID": 0, "hostID": NOBODY, "size": 1}]
    in_scope(bundle, "/system.slice/manager.service/user.slice").namespace("user").command("sleep", 1000)
    bundle.without_mounts("/dev/pts").set("linux.uidMappings", mapping).set("linux.gidMappings", mapping)
    bundle.set("linux.resources", {"memory": {"limit": 64 * MIB}, "pids": {"limit": 5}})
    subprocess.check_call(["chown", "-R", f"{NOBODY}:{NOBODY}", tmp])

    driver.try_create(bundle, "--detach", verb="run", **as_user).ok()
    assert cgroups.membership(json.loads(driver("state", bundle.id, **as_user).ok())["pid"]) == {bundle.cgroup}
    assert cgroups.memory_limit(bundle.cgroup) == 64 * MIB
    assert driver("exec", bundle.id, "cat", "/sys/fs/cgroup/pids.max", **as_user).ok() == "5"
    undelegated = json.dumps({"hugepageLimits": [{"pageSize": "2MB", "limit": 0}]})
    driver("update", "-r", "-", bundle.id, input=undelegated, **as_user).error("hugepageLimits[0]", "delegate")
    driver("delete", "--force", bundle.id, **as_user).ok()
    assert not cgroups.folders(bundle.cgroup)


@version_2
def test_a_session_gets_its_limits_from_the_users_systemd(make_runtime, tmp, user_manager):
    for program in lane.BUILD.glob("agentrt*"):
        if program.is_file():
            shutil.copy(program, tmp)
    os.chown(tmp, NOBODY, NOBODY)
    agentrt = make_runtime(tmp / "agentrt")
    as_user = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": {**user_manager, "HOME": str(tmp)}}
    limit = ["--", "cat", "/sys/fs/cgroup/memory.max"]
    for flags in ["--keep"], []:
        result = agentrt("sandbox", "--session", "s", *flags, *limit, **as_user)
        assert (result.ok(), result.err) == (str(1024 * MIB), "")
    agentrt("sandbox", "remove", "s", **as_user).ok()
