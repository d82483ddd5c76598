"""Under workbench the container's root makes root's files on the host. None of them may be a privileged program."""
import os
import stat
import struct

import pytest

from harness import audit, procfs
from harness.policy import use_profile
from harness.seccomp import call

AT_FDCWD = -100 & 0xffffffff
RIGHTS = 0x800da  # DAC_OVERRIDE, FOWNER, FSETID, SETGID, SETUID and SYS_PTRACE
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 7, 0, 0, 0)  # CAP_SETUID, effective


def ways_to_set(path):
    """Each prints "ok" or an error. The first three need the file, and the last makes another."""
    return [call("fchmodat", AT_FDCWD, path, "04755"), call("fchmodat", AT_FDCWD, path, "02755"),
            call("fchmod", 0, "06755") + f" <{path}", call("openat", AT_FDCWD, f"{path}.new", "0101", "04755")]


def privileged(folder):
    return [path for path in folder.rglob("*") if path.lstat().st_mode & (stat.S_ISUID | stat.S_ISGID)]


def test_bits_are_set_in_the_root_and_not_in_a_bind(workbench, bundle, workspace, ids):
    container = workbench.launch(bundle)
    container.sh("touch /tmp/file /work/file; ln -s /work/file /tmp/link; ln -s /work /tmp/folder")
    for path in ("/tmp/file", "./file", "../tmp/file"):
        assert container.sh("; ".join(["cd /tmp", *ways_to_set(path)])).split() == ["ok"] * 4
    assert container.sh("stat -c %a /tmp/file /tmp/file.new").split() == ["6755", "4755"]
    for path in ("/work/file", "./file", "/tmp/folder/file"):
        assert container.sh("; ".join(["cd /work", *ways_to_set(path)])).split() == ["EPERM"] * 4
    assert container.sh("; ".join(ways_to_set("/tmp/link")[:3])).split() == ["EPERM"] * 3
    by_descriptor = call("fchmodat", AT_FDCWD, "/proc/self/fd/0", "02755")  # as libc does it for tar
    assert container.sh(f"{by_descriptor} </tmp/file; {by_descriptor} </work/file").split() == ["ok", "EPERM"]
    assert container.sh(call("mknodat", AT_FDCWD, "/work/node", "0104755", 0)) == "EPERM"
    assert container.sh(call("openat2", AT_FDCWD, "/work/node", 0, 0)) == "ENOSYS"
    assert privileged(workspace) == []
    assert "setuid-bits" in {line["rule"] for line in audit.events(workbench, container.id, "syscall.denied")}
    assert "under workbench, keep the file in the container's root" in workbench("explain", container.id).ok()


def test_a_path_that_changes_meanwhile(workbench, bundle, workspace):
    output = workbench.sh(bundle, f"""touch /tmp/file /work/file; cd /tmp; ln -s file link
        while :; do for target in /work/file file; do ln -s $target next; mv -f next link; done; done &
        for turn in $(seq 150); do {call("fchmodat", AT_FDCWD, "./link", "04755")}; done""")
    assert set(output.split()) == {"ok", "EPERM"} and privileged(workspace) == []


def test_the_caller_gets_no_more_rights_than_its_own(workbench, bundle, workspace, ids):
    container = workbench.launch(bundle)
    container.sh("mkdir -m 700 /closed; touch /closed/own /tmp/roots /tmp/own; chown 1000:0 /closed/own /tmp/own")
    script = [call("fchmodat", AT_FDCWD, path, "06755") for path in ("/tmp/roots", "/closed/own", "/tmp/own", "/none")]
    script += [call("openat", AT_FDCWD, path, "0101", "04777") for path in ("/bin/new", "/tmp/roots", "/tmp/new")]
    assert container.sh("umask 027; " + "; ".join(script), flags=["--user=1000:1000"]).split() == [
        "EPERM", "EACCES", "ok", "ENOENT", "EACCES", "EACCES", "ok"]
    # The kernel drops the setgid bit for a group that the caller is not in.
    assert container.sh("stat -c %u:%a /tmp/roots /tmp/own /tmp/new").split() == ["0:644", "1000:4755", "1000:4750"]


def test_a_program_that_sandboxed_itself_gets_no_file_from_the_supervisor(workbench, bundle, workspace):
    """Agents run their tools under Landlock, which does not bind the supervisor."""
    container = workbench.launch(bundle.set("process.noNewPrivileges", False))
    container.sh("echo kept >/tmp/file")
    plain, *with_bit = container.sh("; ".join(
        call("openat", AT_FDCWD, path, "01101", mode).replace("syscall", "landlocked")
        for path, mode in (("/tmp/file", "0755"), ("/tmp/file", "04755"), ("/tmp/new", "04755")))).split()
    if plain in ("ENOSYS", "EOPNOTSUPP"):
        pytest.skip("this kernel has no Landlock")
    assert (plain, with_bit) == ("EACCES", ["EPERM"] * 2)
    assert container.sh("cat /tmp/file; test ! -e /tmp/new") == "kept"


@pytest.fixture
def layers(bundle, tmp):
    """The lower and upper directory of an overlay at /layered."""
    for name in ("lower", "upper", "spare"):
        (tmp / name).mkdir()
    bundle.mount("/layered", "overlay", f"lowerdir={tmp}/lower", f"upperdir={tmp}/upper", f"workdir={tmp}/spare")
    return tmp / "lower", tmp / "upper"


def test_a_directory_that_is_nobodys_keeps_its_mode(workbench, bundle, layers, mappable):
    """The container's capabilities do not count for the host's root, though the supervisor's would."""
    shared = layers[1] / "shared"
    shared.mkdir()
    shared.chmod(0o2750)
    assert workbench.sh(bundle, call("fchmodat", AT_FDCWD, "/layered/shared", "02777")) == "EPERM"
    assert stat.S_IMODE(shared.stat().st_mode) == 0o2750


def test_the_supervisor_does_not_tell_what_a_closed_directory_holds(workbench, bundle, workspace, unmappable, mappable):
    (unmappable / "closed").mkdir(mode=0o700)
    (unmappable / "closed/present").touch()
    script = "; ".join(call("fchmodat", AT_FDCWD, f"/ram/closed/{name}", "04755") for name in ("present", "absent"))
    assert workbench.sh(bundle.bind(unmappable, "/ram", "ro"), script).split() == ["EPERM"] * 2


def test_bad_arguments_do_not_stop_the_supervisor(workbench, bundle, workspace):
    script = ["mkfifo /tmp/fifo", call("fchmodat", AT_FDCWD, 8, "04755"), call("fchmod", 99, "04755"),
              call("fchmodat", AT_FDCWD, "/" + "a/" * 3000, "04755"),
              call("openat", AT_FDCWD, "/tmp/fifo", "0101", "04755"),
              "cp /bin/probe /tmp/a; chmod u+s /tmp/a; cp -p /tmp/a /tmp/b; cmp /tmp/a /tmp/b; stat -c %a /tmp/b"]
    assert workbench.sh(bundle, "; ".join(script)).split() == ["EFAULT", "EBADF", "ENAMETOOLONG", "ENXIO", "4755"]


def test_a_program_cannot_be_moved_out_of_the_root_with_its_bit(workbench, bundle, workspace, ids):
    script = ["cp /bin/probe /tmp/a; chmod 4755 /tmp/a",
              *(call(name, AT_FDCWD, "/tmp/a", AT_FDCWD, "/work/a", 0) for name in ("linkat", "renameat2")),
              "(cp -p /tmp/a /work/b; tar -C /tmp -c a | tar -C /work -x; mv /tmp/a /work/c) 2>/dev/null; true"]
    assert workbench.sh(bundle, "; ".join(script)).split() == ["EXDEV"] * 2
    assert privileged(workspace) == []


def test_a_bind_that_holds_the_root_is_refused(workbench, bundle):
    assert "share files" in workbench.run(bundle.bind(bundle.path, "/bundle")).refused("host-path")


def test_existing_programs_are_read_only(workbench, bundle, workspace, tmp, ids):
    """A write through mmap would keep their bits, so they must not even be opened for writing."""
    (workspace / "deep").mkdir()
    for path, mode in ((workspace / "deep/setuid", 0o4755), (workspace / "setgid", 0o2644), (tmp / "alone", 0o4755),
                       (workspace / "capable", 0o755), (workspace / "plain", 0o755)):
        path.write_text("program")
        path.chmod(mode)
    os.setxattr(workspace / "capable", "security.capability", CAPABILITY)
    script = "for file in deep/setuid setgid capable ../alone plain; do probe open /work/$file w; done; " + "; ".join([
        call("fchownat", AT_FDCWD, "/work/deep/setuid", 5, 5, 0),
        call("linkat", AT_FDCWD, "/work/deep/setuid", AT_FDCWD, "/work/other", 0)])
    bundle.bind(tmp / "alone", "/alone")
    assert workbench.sh(bundle, script).split() == [*["EROFS"] * 4, "ok", "EROFS", "EXDEV"]


def test_so_are_those_in_the_lower_layer_of_an_overlay(workbench, bundle, layers, unmappable):
    """Opening one for writing would copy it, with its bit, to the upper layer on the host."""
    for name, mode in (("setuid", 0o4755), ("plain", 0o755)):
        (layers[0] / name).write_text("program")
        (layers[0] / name).chmod(mode)
    script = "probe open /layered/setuid w; probe open /layered/plain w"
    assert workbench.sh(bundle.bind(unmappable, "/ram"), script).split() == ["EROFS", "ok"]
    assert privileged(layers[1]) == []


def test_a_program_that_comes_later_loses_its_bit_when_written_or_given_away(workbench, bundle, workspace, ids):
    container = workbench.launch(bundle)
    for name in ("written", "given"):
        (workspace / name).touch()
        os.chown(workspace / name, 1000, 1000)
        (workspace / name).chmod(0o6755)
    container.sh("echo code >>/work/written; chown 0:0 /work/given")
    assert privileged(workspace) == []


def test_a_shared_directory_keeps_its_bit(workbench, bundle, workspace):
    workspace.chmod(0o2755)
    script = "chmod g+w /work; mkdir /work/a; chmod g-s /work/a; " + call("fchmodat", AT_FDCWD, "/work/a", "02755")
    assert workbench.sh(bundle, script) == "EPERM" and stat.S_IMODE(workspace.stat().st_mode) == 0o2775


def test_no_device_and_no_file_capability(workbench, bundle, workspace, ids):
    bundle.process["capabilities"]["bounding"].append("CAP_MKNOD")
    script = f"touch /work/file; probe setcap /work/file; {call('mknodat', AT_FDCWD, '/work/null', '020666', 0x103)}"
    assert workbench.sh(bundle, script).split() == ["EPERM"] * 2
    assert "security.capability" not in os.listxattr(workspace / "file")


@pytest.mark.parametrize("keys", [{"capabilities": "as-asked"}, {"capabilities": ["CAP_SETFCAP"]},
                                  {"seccomp": {"allowGroups": ["nested"]}}])
def test_profiles_that_could_set_file_capabilities_get_no_writable_bind(workbench, bundle, workspace, tmp, keys):
    assert "CAP_SETFCAP" in use_profile(workbench, tmp, extends="workbench", **keys).run(bundle).refused("profile")


def test_a_root_that_the_hosts_users_can_reach_is_reported(workbench, bundle, tmp):
    assert workbench.run(bundle).err == ""
    tmp.chmod(0o755)
    assert "could run a setuid program that the workload makes there" in workbench.run(bundle).err


@pytest.mark.parametrize("has_bind, sudo", [(False, True), (True, False), (True, True)])
def test_the_supervisor_keeps_the_rights_for_this_only_if_needed(workbench, bundle, tmp, shared, mappable,
                                                                 has_bind, sudo):
    use_profile(workbench, tmp, extends="workbench", sudo=sudo)
    container = workbench.launch(bundle.bind(shared, "/work", "rw" if has_bind else "ro"))
    pid = audit.supervisors(container.id)["supervisor"]
    before = procfs.status_of(pid)
    assert container.sh("touch /tmp/a; " + call("fchmodat", AT_FDCWD, "/tmp/a", "04755"),
                        flags=["--user=1000"]) == ("ok" if sudo else "EPERM")
    after = procfs.status_of(pid)
    assert all(after[key] == before[key] for key in ("Uid", "Gid", "Groups", "Umask", "CapEff"))
    assert procfs.capabilities(after)["CapPrm"] & RIGHTS == (RIGHTS if has_bind and sudo else 0)
