"""What only cgroup v2 has. On other hosts, the guest lane runs these."""
from pathlib import Path

import pytest

from harness import cgroups, lane

MIB = 1 << 20
pytestmark = pytest.mark.skipif(not cgroups.UNIFIED, reason="needs cgroup v2")


def require(*controllers):
    for controller in controllers:
        if controller not in cgroups.read(lane.CGROUP, "cgroup.controllers").split():
            pytest.skip(f"this host has not enabled the {controller} controller")


@pytest.fixture
def parent(bundle):
    """A cgroup for the container to be made in, two levels down."""
    folder = Path(f"{cgroups.ROOT}{bundle.cgroup}")
    bundle.cgroup += "/middle/leaf"
    bundle.linux["cgroupsPath"] = bundle.cgroup
    return folder


def test_limits_are_converted(bare, bundle):
    require("cpu", "cpuset", "io", "hugetlb")
    bundle.linux["resources"].update(
        memory={"limit": 64 * MIB, "swap": 96 * MIB, "reservation": 16 * MIB},
        cpu={"shares": 1024, "quota": 25000, "period": 50000, "burst": 1000, "cpus": "0", "mems": "0"},
        blockIO={"weight": 1000}, hugepageLimits=[{"pageSize": "2MB", "limit": 4 * MIB}],
        pids={"limit": 50}, unified={"memory.high": "48M", "pids.max": "60"})
    expected = {"memory.max": 64 * MIB, "memory.swap.max": 32 * MIB, "memory.low": 16 * MIB, "memory.high": 48 * MIB,
                "cpu.weight": 100, "cpu.max": "25000 50000", "cpu.max.burst": 1000, "cpuset.cpus": 0, "cpuset.mems": 0,
                "hugetlb.2MB.max": 4 * MIB, "hugetlb.2MB.rsvd.max": 4 * MIB, "pids.max": 60}
    bare.create(bundle)
    assert {name: cgroups.read(bundle.cgroup, name) for name in expected} == {
        name: str(value) for name, value in expected.items()}
    if cgroups.control_file(bundle.cgroup, "io.bfq.weight").exists():
        assert cgroups.read(bundle.cgroup, "io.bfq.weight") == "default 1000"
    else:
        assert cgroups.read(bundle.cgroup, "io.weight") == "default 10000"


@pytest.mark.parametrize("resources, phrase", [
    ({"unified": {"cgroup.procs": "0"}}, "is not a limit"),
    ({"unified": {"memory.none": "1"}}, 'linux.resources.unified["memory.none"]'),
], ids=["action", "missing"])
def test_bad_unified_key(bare, bundle, resources, phrase):
    bundle.linux["resources"].update(resources)
    bare.try_create(bundle).error(phrase)


def test_controllers_reach_a_new_branch_and_its_parents_are_kept(bare, bundle, parent):
    container = bare.create(bundle.set("linux.resources.pids.limit", 9))
    assert cgroups.read(bundle.cgroup, "pids.max") == "9"
    container.delete("--force").ok()
    (parent / "middle").rmdir()
    parent.rmdir()


def test_controllers_are_not_enabled_below_a_cgroup_with_processes(bare, make_bundle):
    owner = bare.launch(make_bundle())
    guest = make_bundle().set("linux.cgroupsPath", owner.bundle.cgroup + "/below")
    bare.try_create(guest.set("linux.resources.pids.limit", 9)).error("linux.resources.pids.limit")
    assert cgroups.read(owner.bundle.cgroup, "cgroup.subtree_control") == ""


def test_exec_follows_an_init_that_has_handed_its_controllers_down(bare, bundle):
    container = bare.launch(bundle)
    cgroups.control_file(bundle.cgroup, "init").mkdir()
    cgroups.control_file(bundle.cgroup, "init/cgroup.procs").write_text(str(container.pid))
    cgroups.control_file(bundle.cgroup, "cgroup.subtree_control").write_text("+memory")
    assert container.sh("grep ^0: /proc/self/cgroup") == f"0::{bundle.cgroup}/init"
