"""User namespaces that root makes or joins, and idmapped mounts."""
import os
import subprocess

import pytest

from harness import procfs
from harness.bundle import id_mappings
from harness.terminal import listen, receive_terminal

BASE = 300000
RANGE = (0, BASE, 65536)


@pytest.fixture
def mapped(bundle):
    return bundle.user_namespace(RANGE).give_to(BASE).set("process.user", {"uid": 2000, "gid": 2000})


@pytest.fixture
def joining(runtime, mapped, make_bundle):
    """A bundle for the user namespace of a running container, as in a pod."""
    path = procfs.namespace_path(runtime.launch(mapped).pid, "user")
    return make_bundle().give_to(BASE).namespace("user", path).set("process.user", {"uid": 2000, "gid": 2000})


@pytest.fixture(params=["mapped", "joining"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def data(tmp, host_mount):
    """Files of uid 7, some in a mount below."""
    folder = tmp / "data"
    for path in (folder, folder / "below"):
        path.mkdir()
        host_mount("-t", "tmpfs", "-o", "uid=7,gid=7,mode=755", "data", path)
    return folder


def host_uid(pid):
    return int(procfs.status_of(pid)["Uid"].split()[0])


def test_ids_inside_and_outside(runtime, either):
    container = runtime.launch(either.set("process.user.additionalGids", [30]))
    assert container.sh("id -u; id -G; cat /proc/self/uid_map").split() == [
        "2000", "2000", "30", *map(str, RANGE)]
    added = container.exec_detached("sleep", "1000", flags=["--user", "3000:3000"])
    assert (host_uid(container.pid), host_uid(added)) == (BASE + 2000, BASE + 3000)
    assert procfs.namespace_of(added, "user") == procfs.namespace_of(container.pid, "user")


def test_devices_stdio_and_mounts_work(runtime, either):
    script = "head -c3 /dev/zero | wc -c >/dev/stdout; touch /dev/shm/file; stat -c %u /dev /dev/shm/file"
    assert runtime.sh(either, script).split() == ["3", "0", "2000"]
    assert runtime.launch(either).sh(script).split() == ["3", "0", "2000"]


def test_terminals_belong_to_the_user(runtime, either, tmp):
    script = "stat -c %u:%g $(tty); read line"
    with listen(tmp / "console") as listener:
        container = runtime.create(either.set("process.terminal", True).shell(script),
                                   "--console-socket", tmp / "console")
        with receive_terminal(listener) as first:
            container.start().ok()
            first.expect("2000:5")
            container.exec_detached("sh", "-c", script, flags=["--tty", "--console-socket", tmp / "console"])
            with receive_terminal(listener) as second:
                second.expect("2000:5")


def test_a_pods_namespaces_are_joined_together(runtime, mapped, make_bundle):
    pod = runtime.launch(mapped).pid
    member = make_bundle().give_to(BASE).user_namespace(RANGE)
    del member.config["hostname"]
    for kind in ("user", "network", "ipc", "uts"):
        member.namespace(kind, procfs.namespace_path(pod, kind))
    assert runtime.launch(member).sh("readlink /proc/self/ns/net") == procfs.namespace_of(pod, "network")


def test_network_namespace_that_it_does_not_own(runtime, mapped, make_bundle):
    other = runtime.launch(make_bundle()).pid
    mapped.namespace("network", procfs.namespace_path(other, "network"))
    assert runtime.launch(mapped).sh("readlink /proc/self/ns/net") == procfs.namespace_of(other, "network")


def test_root_inside_has_no_power_over_the_hosts_files(bare, mapped, data):
    mapped.set("process.user", {"uid": 0, "gid": 0}).bind(data, "/data")
    assert bare.sh(mapped, "touch /own && ! touch /data/file 2>/dev/null && stat -c %u /data") == "65534"
    assert (mapped.rootfs / "own").stat().st_uid == BASE


def test_bind_source_that_only_the_hosts_root_can_reach(runtime, mapped, tmp):
    (tmp / "closed").mkdir(mode=0o700)
    (tmp / "closed/file").write_text("data")
    assert runtime.sh(mapped.bind(tmp / "closed/file", "/file"), "cat /file") == "data"


def test_bundle_that_only_the_hosts_root_can_reach(runtime, mapped):
    os.chown(mapped.path, 0, 0)
    mapped.path.chmod(0o700)
    assert runtime.sh(mapped, "id -u") == "2000"


def test_dev_profile_keeps_the_engines_namespace(agentrt, mapped):
    agentrt.flags += ["--profile", "dev"]
    agentrt.sh(mapped.set("process.user", {"uid": 0, "gid": 0}), "touch /etc/new && echo >>/etc/group")
    assert not (mapped.rootfs / "etc/new").exists()


@pytest.mark.parametrize("field, value, phrase", [
    ("process.user.uid", 70000, "process.user"),
    ("process.user.additionalGids", [70000], "additionalGids"),
    ("linux.uidMappings", [], "uidMappings"),
    ("linux.gidMappings", id_mappings(RANGE, (10, 400000, 1)), "gidMappings"),
], ids=["unmapped-user", "unmapped-group", "no-map", "overlap"])
def test_bad_ids(runtime, mapped, field, value, phrase):
    runtime.try_create(mapped.set(field, value)).error(phrase)


@pytest.mark.parametrize("option, below", [("idmap", "65534"), ("ridmap", "7")])
def test_idmapped_by_the_containers_namespace(runtime, either, data, option, below):
    either.set("process.user", {"uid": 7, "gid": 7}).bind(data, "/data", option)
    assert runtime.sh(either, "touch /data/new; stat -c %u /data /data/below").split() == ["7", below]
    assert (data / "new").stat().st_uid == 7


def test_idmapped_by_its_own_ranges(runtime, bundle, data):
    bundle.set("process.user", {"uid": 2000, "gid": 2001}).bind(data, "/data", "idmap")
    bundle.config["mounts"][-1].update(uidMappings=id_mappings((7, 2000, 1)), gidMappings=id_mappings((7, 2001, 1)))
    assert runtime.sh(bundle, "touch /data/new; stat -c %u:%g /data") == "2000:2001"
    assert ((data / "new").stat().st_uid, (data / "new").stat().st_gid) == (7, 7)


def test_idmap_needs_ranges(runtime, bundle, data):
    runtime.try_create(bundle.bind(data, "/data", "idmap")).error("uidMappings")


def test_idmap_needs_a_bind(runtime, mapped):
    runtime.try_create(mapped.mount("/data", "tmpfs", "idmap")).error("only a bind")


def test_file_system_that_cannot_be_idmapped(runtime, mapped, tmp, host_mount):
    (tmp / "ram").mkdir()
    host_mount("-t", "ramfs", "ram", tmp / "ram")
    runtime.try_create(mapped.bind(tmp / "ram", "/data", "idmap")).error("cannot be idmapped")


def test_sys_shows_the_joined_network_namespace(runtime, bundle, make_bundle):
    pod = runtime.launch(make_bundle())
    bundle.user_namespace((0, 300000, 65536)).give_to(300000).namespace("network", f"/proc/{pod.pid}/ns/net")
    subprocess.check_call("ip link add of-the-host type veth peer name its-peer".split())
    try:
        shown = runtime.sh(bundle, "ls /sys/class/net; grep ' /sys ' /proc/mounts | cut -d' ' -f4 | cut -c-2")
    finally:
        subprocess.check_call("ip link delete of-the-host".split())
    assert shown.split() == [*pod.sh("ls /sys/class/net").split(), "ro"]
