"""Cgroup membership and limits."""
import os

import pytest

from harness import cgroups

MIB = 1 << 20
version_1 = pytest.mark.skipif(cgroups.UNIFIED, reason="needs cgroup v1")


def test_container_is_in_its_cgroup_in_every_hierarchy(runtime, bundle):
    container = runtime.create(bundle)
    assert cgroups.membership(container.pid) == {bundle.cgroup}


def test_without_a_path_it_still_gets_a_cgroup(runtime, bundle):
    del bundle.linux["cgroupsPath"]
    container = runtime.launch(bundle)
    assert not cgroups.membership(container.pid) & cgroups.membership("self")
    assert container.pids() == [container.pid]


@version_1
@pytest.mark.parametrize("resources, files", [
    # Recent kernels accept a reservation but no longer keep it.
    ({"memory": {"limit": 64 * MIB, "reservation": 32 * MIB, "swappiness": 7}},
     {"memory.limit_in_bytes": 64 * MIB, "memory.swappiness": 7}),
    ({"memory": {"limit": 64 * MIB, "swap": 96 * MIB}}, {"memory.memsw.limit_in_bytes": 96 * MIB}),
    ({"cpu": {"shares": 512, "quota": 25000, "period": 50000}},
     {"cpu.shares": 512, "cpu.cfs_quota_us": 25000, "cpu.cfs_period_us": 50000}),
    ({"cpu": {"cpus": "0", "mems": "0"}}, {"cpuset.cpus": 0, "cpuset.mems": 0}),
    ({"pids": {"limit": 50}}, {"pids.max": 50}),
], ids=["memory", "swap", "cpu", "cpuset", "pids"])
def test_limits_are_written(bare, bundle, resources, files):
    for name in files:
        if not cgroups.control_file(os.path.dirname(bundle.cgroup), name).exists():
            pytest.skip(f"this kernel has no {name}")
    bundle.linux["resources"].update(resources)
    bare.create(bundle)
    assert {name: int(cgroups.read(bundle.cgroup, name)) for name in files} == files


def test_minus_one_is_no_limit(bare, bundle):
    bare.create(bundle.set("linux.resources.pids.limit", -1))
    assert cgroups.read(bundle.cgroup, "pids.max") == "max"


def test_dockers_zeros_mean_unset(runtime, bundle):
    bundle.linux["resources"].update(cpu={"shares": 0}, blockIO={"weight": 0}, memory={"disableOOMKiller": False})
    runtime.create(bundle)
    name, default = ("cpu.weight", "100") if cgroups.UNIFIED else ("cpu.shares", "1024")
    assert cgroups.read(bundle.cgroup, name) == default


def test_memory_limit_kills(runtime, bundle):
    bundle.set("linux.resources.memory", {"limit": 32 * MIB, "swap": 32 * MIB})
    assert runtime.run(bundle.command("probe", "allocate", 8)).ok() == "ok"
    assert runtime.run(bundle.command("probe", "allocate", 64)).code == 137


def test_pids_limit_stops_forks(runtime, bundle):
    bundle.set("linux.resources.pids.limit", 10)
    assert runtime.run(bundle.command("probe", "fork", 9)).ok() == "ok"
    assert runtime.run(bundle.command("probe", "fork", 10)).ok() == "EAGAIN"


@pytest.mark.parametrize("own_namespace", [False, True])
def test_container_sees_its_own_limit_and_cannot_change_it(runtime, bundle, own_namespace):
    if own_namespace:
        bundle.namespace("cgroup")
    file = cgroups.control_file("", "pids.max")
    seen = runtime.sh(bundle.set("linux.resources.pids.limit", 50), f"cat {file}; probe open {file} w")
    assert seen.split() in (["50", "EROFS"], ["50", "EACCES"])


def test_delete_removes_cgroups_below_the_containers(runtime, bundle):
    container = runtime.launch(bundle)
    child = cgroups.control_file(bundle.cgroup, "pids.max").parent / "child"
    child.mkdir()
    (child / "cgroup.procs").write_text(str(container.pid))
    container.delete("--force").ok()
    assert not cgroups.folders(bundle.cgroup)


def test_cgroup_in_use_is_refused_and_its_owner_spared(runtime, make_bundle):
    owner = runtime.launch(make_bundle())
    runtime.try_create(make_bundle().set("linux.cgroupsPath", owner.bundle.cgroup)).error("cgroup")
    assert owner.status == "running"


def test_stopped_container_spares_the_next_owner_of_its_cgroup(runtime, make_bundle):
    earlier = runtime.launch(make_bundle(), "true")
    earlier.wait_until_stopped()
    later = runtime.launch(make_bundle().set("linux.cgroupsPath", earlier.bundle.cgroup))
    assert earlier.pids() == []
    runtime("kill", "--all", earlier.bundle.id, "KILL").ok()
    earlier.delete().ok()
    assert later.status == "running" and later.pids() == [later.pid]
    later.delete("--force").ok()
    assert not cgroups.folders(earlier.bundle.cgroup)


def test_running_container_can_be_killed_whoever_marked_its_cgroup(runtime, bundle):
    """As when two creates race for one path."""
    container = runtime.launch(bundle)
    for folder in cgroups.folders(bundle.cgroup):
        os.setxattr(folder, "trusted.agentrt", b"another")
    runtime("kill", "--all", bundle.id, "KILL").ok()
    container.wait_until_stopped()
    container.delete().ok()
    for folder in cgroups.folders(bundle.cgroup):
        os.rmdir(folder)


@version_1
@pytest.mark.parametrize("differing", ["pids", "freezer"])
def test_cgroup_taken_over_in_only_some_hierarchies(bare, make_bundle, differing):
    """A relative path starts from the caller's cgroup, which on v1 is one for each hierarchy."""
    first, second = make_bundle(), make_bundle()
    earlier = bare.launch(first.set("linux.cgroupsPath", first.id), "true")
    earlier.wait_until_stopped()
    session = cgroups.control_file(second.cgroup, f"{differing}.").parent
    session.mkdir()
    bare.launcher = ["sh", "-ec", f'echo $$ >{session}/cgroup.procs; exec "$@"', "sh"]
    later = bare.launch(second.set("linux.cgroupsPath", first.id))
    bare.launcher = []
    earlier.delete().ok()
    status = later.status
    later.delete("--force").ok()
    session.rmdir()
    assert (status, [folder for folder in cgroups.folders() if folder.endswith(f"/{first.id}")]) == ("running", [])


def test_limit_that_the_kernel_rejects(runtime, bundle):
    runtime.try_create(bundle.set("linux.resources.cpu.cpus", "99999")).error("cpus")


@pytest.mark.parametrize("version, expected", [("1.2.1", "max"), ("1.3.0", "1")])
def test_pids_limit_of_zero_is_a_limit_since_spec_1_3(bare, bundle, version, expected):
    bare.create(bundle.set("ociVersion", version).set("linux.resources.pids.limit", 0))
    assert cgroups.read(bundle.cgroup, "pids.max") == expected
