"""`watch.files`: the files that a container changes in its binds. Many kernels refuse it, so the guest runs these."""
import pytest

from harness import bpf, cgroups, seccomp
from harness.audit import events, parse, supervisors
from harness.watch import Flooder, changes, programs

BOTH = {"programs": True, "files": True}


def test_each_kind_of_change_and_none_outside_the_binds(agentrt, bundle, work):
    (work / "old").write_text("text")
    (work / "old").chmod(0o666)
    agentrt.sh(bundle, """set -e; cd /work; cat old >/tmp/copy; echo >/dev/null; mkdir /tmp/d; echo >>old; mkdir d
        echo >d/new; chmod +x d/new; mv d/new moved; ln moved hard; ln -s moved soft; mkfifo pipe; rm hard; rmdir d
        ln -s /work/old /tmp/link; truncate -s 1 /tmp/link""")
    assert changes(agentrt, bundle.id) == [(change, f"/work/{name}") for change, name in (
        ("write", "old"), ("create", "d"), ("create", "d/new"), ("write", "d/new"), ("attributes", "d/new"),
        ("rename-from", "d/new"), ("rename-to", "moved"), ("create", "hard"), ("create", "soft"), ("create", "pipe"),
        ("delete", "hard"), ("delete", "d"), ("write", "old"), ("write", "old"))]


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


def test_it_is_attached_only_to_its_cgroup_and_logs_no_program(agentrt, bundle, work, configure):
    configure(watch={"files": True})
    container = agentrt.launch(bundle)
    container.sh("mkdir /work/d")
    assert [int(link["cgroup_id"]) for link in bpf.links_of(supervisors(bundle.id)["supervisor"])] == (
        [cgroups.v2_folder(bundle.cgroup).stat().st_ino] * 9)
    container.delete("--force").ok()
    assert changes(agentrt, bundle.id) and not programs(agentrt, bundle.id)


@pytest.mark.parametrize("base, is_reviewed", [("default", False), ("default", True), ("dev", False)])
def test_a_sandboxs_workspace(agentrt, work, tmp, log, configure, base, is_reviewed):
    configure(watch=BOTH, extends=base)
    flags = ["--review", tmp / "review"] if is_reviewed else []
    place = agentrt("sandbox", "--workspace", work, *flags, "--", "sh", "-c", "mkdir made; pwd").ok().strip()
    lines = parse(log.read_text())
    assert [line["path"] for line in lines if line["event"] == "file.changed"] == [f"{place}/made"]
    assert ["mkdir", "made"] in [line["args"] for line in lines if line["event"] == "program.run"]


def test_a_write_through_openat2_and_a_mapping(agentrt, work, log):
    (work / "file").write_text("old")
    (work / "file").chmod(0o666)
    script = f"""import ctypes, mmap, os, struct
fd = ctypes.CDLL(None).syscall({seccomp.number("openat2")}, -100, b"file", struct.pack("3Q", os.O_RDWR, 0, 0), 24)
mmap.mmap(fd, 3)[:] = b"new"
print(os.getcwd())"""
    place = agentrt("sandbox", "--workspace", work, "--", "/usr/bin/python3", "-c", script).ok()
    assert (work / "file").read_text() == "new"
    assert [(line["change"], line["path"]) for line in parse(log.read_text()) if line["event"] == "file.changed"] == [
        ("write", f"{place}/file")]


def test_a_sessions_home(agentrt, work, log):
    try:
        home = agentrt("sandbox", "--session", "watched", "--", "sh", "-c", "mkdir ~/made; echo ~").ok()
    finally:
        agentrt("sandbox", "remove", "watched")
    assert [line["path"] for line in parse(log.read_text()) if line["event"] == "file.changed"] == [f"{home}/made"]
