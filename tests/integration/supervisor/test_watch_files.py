"""`watch.files`: the files that a container changes in its binds.

Newer kernels report those at a tracepoint, and the guest's at security hooks. The events must be the same.
"""
import json
import os
import signal
import struct
import subprocess

import pytest

from harness import bpf, cgroups, seccomp
from harness.audit import events, parse, supervisors
from harness.wait import wait_for
from harness.watch import Flooder, changes, has_file_tracepoint, programs

BOTH = {"programs": True, "files": True}
EACH_KIND = """set -e; cat old >/tmp/copy; echo >/dev/null; mkdir /tmp/d; echo >>old; mkdir d; echo >d/new
    chmod +x d/new; chmod 700 d; mv d/new moved; ln moved hard; ln -s moved soft; mkfifo pipe; rm hard; rmdir d
    ln -s $PWD/old /tmp/link; truncate -s 1 /tmp/link; touch -c deep/er/own; chmod 600 deep/er/own; rm deep/er/own"""


def give_away(folder):
    for path in folder, *folder.rglob("*"):
        os.chown(path, 1000, 1000)


def prepare_each_kind(folder):
    (folder / "deep/er").mkdir(parents=True)
    for name in "old", "deep/er/own":
        (folder / name).write_text("text")
    give_away(folder)


def each_kind(place):
    return [(change, f"{place}/{name}") for change, name in (
        ("write", "old"), ("create", "d"), ("create", "d/new"), ("write", "d/new"), ("attributes", "d/new"),
        ("attributes", "d"), ("rename-from", "d/new"), ("rename-to", "moved"), ("create", "hard"), ("create", "soft"),
        ("create", "pipe"), ("delete", "hard"), ("delete", "d"), ("write", "old"), ("write", "old"),
        ("attributes", "deep/er/own"), ("attributes", "deep/er/own"), ("delete", "deep/er/own"))]


def logged_changes(log):
    return [(line["change"], line["path"]) for line in parse(log.read_text()) if line["event"] == "file.changed"]


@pytest.fixture
def tracepoint(work):
    if not has_file_tracepoint():
        pytest.skip("needs the tracepoint fsnotify")


@pytest.fixture
def mount_overlay(tmp, host_mount):
    def mount(place):
        for name in "lower/part", "upper", "scratch":
            (tmp / name).mkdir(parents=True)
        layers = f"lowerdir={tmp}/lower,upperdir={tmp}/upper,workdir={tmp}/scratch"
        host_mount("-t", "overlay", "-o", layers, "overlay", place)
    return mount


@pytest.mark.parametrize("system", ["disk", "tmpfs", "overlay"])
def test_each_kind_of_change_and_none_outside_the_binds(agentrt, bundle, work, host_mount, mount_overlay, system):
    if system == "tmpfs":
        host_mount("-t", "tmpfs", "tmpfs", work)
    if system == "overlay":
        mount_overlay(work)
    prepare_each_kind(work)
    agentrt.sh(bundle.set("process.user", {"uid": 1000, "gid": 1000}), f"cd /work; {EACH_KIND}")
    assert changes(agentrt, bundle.id) == each_kind("/work")


def test_binds_of_a_file_behind_a_symlink_and_with_mounts_below(agentrt, bundle, work, tmp, host_mount):
    (work / "below").mkdir()
    (work / "masked").touch()
    host_mount("-t", "tmpfs", "tmpfs", work / "below")
    (tmp / "file").touch()
    (tmp / "file").chmod(0o666)
    (bundle.rootfs / "real").mkdir()
    bundle.add_link("/alias", "real")
    bundle.bind(tmp / "file", "/alias/file").set("linux.maskedPaths", ["/work/masked"])
    agentrt.sh(bundle, "mkdir /work/below/d && echo >>/alias/file && echo >/dev/null")
    assert changes(agentrt, bundle.id) == [("create", "/work/below/d"), ("write", "/real/file")]


def test_a_path_that_is_too_long_is_marked_and_still_logged(agentrt, bundle, work):
    name = "n" * 200
    agentrt.sh(bundle, f"cd /work; mkdir -p {'/'.join([name] * 8)}/last")
    assert changes(agentrt, bundle.id)[-1] == ("create", f"/work/.../{'/'.join([name] * 4)}/last")


def test_a_directory_that_is_new_and_then_renamed(agentrt, bundle, work):
    agentrt.sh(bundle, "set -e; mkdir -p /work/a/b; cd /work/a/b; : >one; mv /work/a /work/z; rm one")
    assert changes(agentrt, bundle.id)[-5:] == [(change, f"/work/{name}") for change, name in (
        ("create", "a/b/one"), ("write", "a/b/one"), ("rename-from", "a"), ("rename-to", "z"), ("delete", "z/b/one"))]


def test_it_sees_an_exec_but_neither_the_host_nor_another_container(agentrt, bundle, make_bundle, work):
    first, second = agentrt.launch(bundle), agentrt.launch(make_bundle().bind(work, "/work"))
    (work / "by-the-host").touch()
    for container in first, second:
        container.exec("/bin/mkdir", f"/work/{container.id}").ok()
    for container in first, second:
        container.delete("--force").ok()
        assert changes(agentrt, container.id) == [("create", f"/work/{container.id}")]


def test_a_flood_is_counted_and_does_not_hide_a_program(agentrt, bundle, work):
    (work / "file").touch()
    (work / "file").chmod(0o666)
    flooder = Flooder(agentrt, bundle, "for i in $(seq 8000); do : >>/work/file; done; /bin/true")
    for _ in range(3):
        flooder.flood()
    flooder.container.delete("--force").ok()
    lines = events(agentrt, bundle.id, "file.changed")
    assert sum(line["count"] for line in lines) == 3 * 8000
    assert any(line.get("rule") == "overflow" for line in lines)
    assert 10000 <= len(lines) < 13000
    assert programs(agentrt, bundle.id).count("/bin/true") == 3


def test_alone_it_attaches_only_what_files_need_and_logs_no_program(agentrt, bundle, work, configure):
    configure(watch={"files": True})
    container = agentrt.launch(bundle)
    container.sh("mkdir /work/d")
    links = bpf.links_of(supervisors(bundle.id)["supervisor"])
    if has_file_tracepoint():
        assert [link["tp_name"] for link in links] == ["fsnotify"] * 2
    else:
        assert [int(link["cgroup_id"]) for link in links] == [cgroups.v2_folder(bundle.cgroup).stat().st_ino] * 9
    container.delete("--force").ok()
    assert changes(agentrt, bundle.id) and not programs(agentrt, bundle.id)


def test_containers_share_the_hook_and_the_marks_and_leave_nothing(agentrt, bundle, make_bundle, work, tmp, host_mount,
                                                                   configure, tracepoint):
    configure(watch={"files": True})
    (tmp / "other").mkdir()
    host_mount("-t", "tmpfs", "tmpfs", tmp / "other")
    first, second = agentrt.launch(bundle), agentrt.launch(make_bundle().bind(tmp / "other", "/other"))
    pids = [supervisors(container.id)["supervisor"] for container in (first, second)]
    assert len({tuple(link["link_id"] for link in bpf.links_of(pid)) for pid in pids}) == 1
    assert [sum(map(len, bpf.marks_of(pid))) for pid in pids] == [2, 2], "each has both file systems"
    maps = bpf.maps_of(pids[0])
    assert set(maps) == {bpf.ARRAY, bpf.RING}, "it must not hold the maps that lead to other containers"

    first.delete("--force").ok()
    wait_for(lambda: not any(map(bpf.map_exists, maps.values())), "the first one's maps to go")
    second.sh("echo >/other/file")
    second.delete("--force").ok()
    assert changes(agentrt, second.id) == [("create", "/other/file"), ("write", "/other/file")] and not supervisors()


def test_a_shared_mark_keeps_no_volume_mounted(agentrt, bundle, make_bundle, work, tmp, tracepoint):
    """A mark goes with its file system, so its end shows that nothing holds that any more."""
    volume = tmp / "volume"
    volume.mkdir()
    staying = agentrt.launch(bundle)
    pid = supervisors(staying.id)["supervisor"]
    subprocess.check_call(["mount", "-t", "tmpfs", "tmpfs", volume])
    try:
        agentrt.sh(make_bundle().bind(volume, "/volume"), "mkdir /volume/d")
        assert sum(map(len, bpf.marks_of(pid))) == 2
    finally:
        subprocess.check_call(["umount", volume])
    wait_for(lambda: sum(map(len, bpf.marks_of(pid))) == 1, "the volume's mark to go")
    staying.sh("mkdir /work/d")
    staying.delete("--force").ok()
    assert changes(agentrt, staying.id) == [("create", "/work/d")]


def test_the_summary_has_edited_files_before_temporary_ones(agentrt, bundle, work):
    (work / "old").touch()
    (work / "store/.git/objects").mkdir(parents=True)
    give_away(work)
    agentrt.sh(bundle.set("process.user", {"uid": 1000, "gid": 1000}),
               "cd /work; : >draft; mv draft edited; : >store/.git/objects/a; rm old")
    rows = json.loads(agentrt("audit", "--summary", "--json", bundle.id).ok())["files"]
    assert [row["name"].removeprefix("/work/") for row in rows] == ["edited", "old", "draft", "store/.git/objects/a"]


def test_a_supervisor_that_is_stopped_holds_up_no_other_container(agentrt, bundle, make_bundle, work, tracepoint):
    agentrt.launch(bundle)
    stopped, other = supervisors(bundle.id)["supervisor"], make_bundle().bind(work, "/work")
    os.kill(stopped, signal.SIGSTOP)
    try:
        agentrt.sh(other, "mkdir /work/d")
    finally:
        os.kill(stopped, signal.SIGCONT)
    assert changes(agentrt, other.id) == [("create", "/work/d")]


def test_a_change_that_the_kernel_has_skipped_is_an_overflow(agentrt, bundle, work, tracepoint):
    """No test can make the kernel skip one, so this sets the counters as that would leave them."""
    container = agentrt.launch(bundle)
    counters = bpf.maps_of(supervisors(bundle.id)["supervisor"])[bpf.ARRAY]
    bpf.set_first_value(counters, struct.pack("6Q", 0, 0, 0, 7, 0, 9))
    container.sh("mkdir /work/d")
    container.delete("--force").ok()
    assert [line["count"] for line in events(agentrt, bundle.id, "file.changed") if "rule" in line] == [2]


def test_a_bind_in_which_some_changes_would_be_missed_is_refused(agentrt, bundle, work, tmp, host_mount, mount_overlay,
                                                                 tracepoint):
    host_mount("-t", "ramfs", "ramfs", work)
    assert "/work, since fanotify cannot mark its file system" in agentrt.run(bundle).error("cannot see all changes")
    mount_overlay(work)
    agentrt.sh(bundle.bind(work / "part", "/part"), "true")
    bundle.config["mounts"] = [mount for mount in bundle.config["mounts"] if mount["destination"] != "/work"]
    agentrt.run(bundle).error("/part, a part of an overlay that is not in its upper layer")
    assert not supervisors()


@pytest.mark.parametrize("base, is_reviewed", [("default", False), ("default", True), ("dev", False), ("dev", True)])
def test_a_sandboxs_workspace(agentrt, work, tmp, log, configure, base, is_reviewed):
    configure(watch=BOTH, extends=base)
    prepare_each_kind(work)
    flags = ["--review", tmp / "review"] if is_reviewed else []
    result = agentrt("sandbox", "--workspace", work, *flags, "--", "sh", "-c", f"{EACH_KIND}; pwd")
    if "cannot be idmapped" in result.err:
        pytest.skip("needs a scratch directory that can be idmapped")
    assert logged_changes(log) == each_kind(result.ok().strip())
    assert ["mkdir", "d"] in [line["args"] for line in parse(log.read_text()) if line["event"] == "program.run"]


def test_a_repository_under_review(agentrt, work, tmp, log):
    """Its protected paths make further mounts of the same overlay."""
    (work / ".git/hooks").mkdir(parents=True)
    for name in "config", "HEAD":
        (work / ".git" / name).touch()
    give_away(work)
    place = agentrt("sandbox", "--workspace", work, "--review", tmp / "review", "--", "sh", "-c",
                    "chmod 600 .git/HEAD && mkdir .git/d && pwd").ok().strip()
    assert logged_changes(log) == [("attributes", f"{place}/.git/HEAD"), ("create", f"{place}/.git/d")]


@pytest.mark.parametrize("is_reviewed", [False, True])
def test_a_mapping_and_the_rarer_calls(agentrt, work, tmp, log, is_reviewed):
    for name in "mapped", "cut", "one", "two":
        (work / name).write_text("old")
    give_away(work)
    script = f"""import ctypes, mmap, os, struct
libc = ctypes.CDLL(None)
fd = libc.syscall({seccomp.number("openat2")}, -100, b"mapped", struct.pack("3Q", os.O_RDWR, 0, 0), 24)
mmap.mmap(fd, 3)[:] = b"new"
os.truncate("cut", 1)
os.chmod("/proc/self/fd/%d" % os.open("cut", os.O_PATH), 0o600)
os.chown("cut", -1, os.getgid())
assert libc.renameat2(-100, b"one", -100, b"two", 2) == 0  # RENAME_EXCHANGE
assert open("mapped").read() == "new"
print(os.getcwd())"""
    flags = ["--review", tmp / "review"] if is_reviewed else []
    place = agentrt("sandbox", "--workspace", work, *flags, "--", "/usr/bin/python3", "-c", script).ok()
    found = [(change, path.removeprefix(f"{place}/")) for change, path in logged_changes(log)]
    assert found[:4] == [("write", "mapped"), ("write", "cut"), ("attributes", "cut"), ("attributes", "cut")]
    assert sorted(found[4:]) == [(change, name) for change in ("rename-from", "rename-to") for name in ("one", "two")]


def test_a_file_that_is_written_before_it_has_a_name(agentrt, work, log):
    script = """import os
fd = os.open(".", os.O_TMPFILE | os.O_WRONLY)
os.write(fd, b"text")
os.link(f"/proc/self/fd/{fd}", "named", src_dir_fd=fd)
print(os.getcwd())"""
    place = agentrt("sandbox", "--workspace", work, "--", "/usr/bin/python3", "-c", script).ok()
    assert [change for change, _ in logged_changes(log)] == ["write", "create"]
    assert logged_changes(log)[1][1] == f"{place}/named"


def test_a_sessions_home(agentrt, work, log):
    try:
        home = agentrt("sandbox", "--session", "watched", "--", "sh", "-c",
                       "cd; : >a; chmod +x a; mv a b; rm b; pwd").ok()
    finally:
        agentrt("sandbox", "remove", "watched")
    assert logged_changes(log) == [(change, f"{home}/{name}") for change, name in (
        ("create", "a"), ("write", "a"), ("attributes", "a"), ("rename-from", "a"), ("rename-to", "b"),
        ("delete", "b"))]
