"""New and joined namespaces, and the sysctls that belong to them."""
import socket
from pathlib import Path

import pytest

from harness import procfs
from harness.wait import wait_for


@pytest.mark.parametrize("kind", procfs.NAMESPACE_FILES)
def test_new(runtime, bundle, kind):
    container = runtime.launch(bundle.namespace(kind))
    assert procfs.namespace_of(container.pid, kind) != procfs.namespace_of("self", kind)


@pytest.mark.parametrize("kind", ["network", "uts", "ipc", "pid", "cgroup"])
def test_omitted_is_shared_with_the_caller(bare, bundle, kind):
    del bundle.config["hostname"]
    container = bare.launch(bundle.without_namespace(kind))
    assert procfs.namespace_of(container.pid, kind) == procfs.namespace_of("self", kind)


@pytest.mark.parametrize("kind", ["network", "uts", "ipc", "pid", "cgroup"])
def test_joined(runtime, make_bundle, kind):
    pod = runtime.launch(make_bundle().namespace(kind))
    member = make_bundle().namespace(kind, procfs.namespace_path(pod.pid, kind))
    del member.config["hostname"]
    container = runtime.launch(member)
    for process in (container.pid, container.exec_detached("sleep", 1000)):
        assert procfs.namespace_of(process, kind) == procfs.namespace_of(pod.pid, kind)


def test_joined_through_a_bound_file(runtime, make_bundle, host_mount, tmp):
    pod = runtime.launch(make_bundle())
    expected = procfs.namespace_of(pod.pid, "network")
    (tmp / "netns").touch()
    host_mount("--bind", procfs.namespace_path(pod.pid, "network"), tmp / "netns")
    pod.delete("--force").ok()
    assert runtime.sh(make_bundle().namespace("network", tmp / "netns"), "readlink /proc/self/ns/net") == expected


def test_path_of_the_wrong_kind(runtime, make_bundle):
    pod = runtime.launch(make_bundle())
    runtime.try_create(make_bundle().namespace("ipc", procfs.namespace_path(pod.pid, "uts"))).error("namespace")


@pytest.mark.parametrize("how", ["kill", "delete"])
def test_shared_pid_namespace_is_emptied_of_this_container_alone(runtime, make_bundle, how):
    pod = runtime.launch(make_bundle())
    member = make_bundle().namespace("pid", procfs.namespace_path(pod.pid, "pid"))
    container = runtime.launch(member, "setsid sleep 1000 & echo ready; exec sleep 1000")
    container.wait_for_output("ready")
    pids = container.pids()
    assert len(pids) == 2

    (container.kill("KILL") if how == "kill" else container.delete("--force")).ok()
    wait_for(lambda: not any(map(procfs.is_alive, pids)), "both processes to end")
    assert pod.status == "running"


def test_program_is_pid_1_and_alone(runtime, bundle):
    assert runtime.sh(bundle, "echo $$ /proc/[0-9]*") == "1 /proc/1"


def test_hostname(runtime, bundle):
    assert runtime.sh(bundle, "hostname") == "box" != socket.gethostname()


def test_hostname_needs_a_uts_namespace(runtime, bundle):
    before = socket.gethostname()
    runtime.try_create(bundle.without_namespace("uts")).error("hostname")
    assert socket.gethostname() == before


def test_loopback_is_up(runtime, bundle):
    assert int(runtime.sh(bundle, "cat /sys/class/net/lo/flags"), 16) & 1


def test_cgroup_namespace_starts_at_the_containers_cgroup(runtime, bundle):
    lines = runtime.sh(bundle.namespace("cgroup"), "cat /proc/self/cgroup").splitlines()
    assert {line.split(":")[2] for line in lines} == {"/"}


@pytest.mark.parametrize("name, value", [
    ("net.ipv4.ip_default_ttl", "99"), ("net.ipv4.ping_group_range", "0 4000"), ("kernel.msgmax", "4321"),
    ("fs.mqueue.queues_max", "77"),
])
def test_sysctl(runtime, bundle, name, value):
    path = Path("/proc/sys", *name.split("."))
    before = path.read_text()
    assert runtime.sh(bundle.set("linux.sysctl", {name: value}), f"cat {path}").split() == value.split()
    assert path.read_text() == before


@pytest.mark.parametrize("name, kind", [("net.ipv4.ip_default_ttl", "network"), ("kernel.msgmax", "ipc")])
def test_sysctl_needs_its_namespace(bare, bundle, name, kind):
    bare.try_create(bundle.without_namespace(kind).set("linux.sysctl", {name: "99"})).error(name)


@pytest.mark.parametrize("name, value", [("net.ipv4.no_such_setting", "1"), ("net.ipv4.ip_default_ttl", "x")])
def test_sysctl_that_cannot_be_set(runtime, bundle, name, value):
    runtime.try_create(bundle.set("linux.sysctl", {name: value})).error(name.rpartition(".")[2])


@pytest.mark.parametrize("name", ["kernel.no_such_setting", "vm.no_such_setting", "net/../vm/no_such_setting"])
def test_host_wide_sysctl_is_not_even_tried(runtime, bundle, name):
    """The names do not exist, so a runtime that did try would change nothing, and say "no such file"."""
    assert "no such file" not in runtime.try_create(bundle.set("linux.sysctl", {name: "1"})).error("sysctl")


def test_mount_namespace_is_required(bare, bundle):
    bare.try_create(bundle.without_namespace("mount")).error('needs a "mount" entry')
