"""Which accesses Landlock is asked about, and that the others end as they would if it were."""
import ctypes
import os
import subprocess

import pytest

from harness import seccomp

LANDLOCK = ctypes.CDLL(None).syscall(444, 0, 0, 1)
pytestmark = pytest.mark.skipif(LANDLOCK < 3, reason="needs a Landlock that knows truncation")


def truncate(path):
    return seccomp.probe("truncate", path, 0)


def host_file(tmp, mode, name="file"):
    (file := tmp / name).write_text("kept\n")
    os.chown(file, 1000, 1000)
    file.chmod(mode)
    return file


def with_file(agentrt, *args, given, access):
    """Runs the runtime with a descriptor 3 of that file."""
    agentrt.launcher = ["sh", "-c", f'exec "$@" 3{access}"$0"', given]
    result = agentrt(args[0], "--preserve-fds", 1, *args[1:])
    agentrt.launcher = []
    return result


@pytest.mark.parametrize("mode", [0o600, 0o666], ids=oct)
@pytest.mark.parametrize("profile", ["default", "dev"])
def test_a_file_that_is_passed_in_gains_no_access(agentrt, make_bundle, tmp, profile, mode):
    agentrt.flags = ["--profile", profile]
    file = host_file(tmp, mode)
    for access, script in (("<", truncate("/dev/fd/3")), ("<", "probe open /dev/fd/3 w"),
                           (">>", "probe open /dev/fd/3 r")):
        bundle = make_bundle().shell(script)
        assert with_file(agentrt, "run", "--bundle", bundle.save(), bundle.id,
                         given=file, access=access).ok() == "EACCES"
    assert file.read_text() == "kept\n"


@pytest.mark.parametrize("profile", ["default", "dev"])
def test_nor_in_an_exec(agentrt, bundle, tmp, profile):
    agentrt.flags = ["--profile", profile]
    result = with_file(agentrt, "exec", agentrt.launch(bundle).id, "probe", "open", "/dev/fd/3", "r",
                       given=host_file(tmp, 0o644), access=">>")
    assert result.ok() == "EACCES"


@pytest.mark.parametrize("profile", ["default", "dev"])
def test_nor_when_its_mode_changes_later(agentrt, bundle, tmp, profile):
    agentrt.flags = ["--profile", profile]
    file = host_file(tmp, 0o600)
    with open(file, "a") as given:
        bundle.shell("echo ready; until [ $(stat -Lc %a /dev/stdin) = 604 ]; do sleep 0.02; done; "
                     "probe open /dev/stdin r")
        process = agentrt.spawn("run", "--bundle", bundle.save(), bundle.id, stdin=given)
    assert process.stdout.readline() == "ready\n"
    file.chmod(0o604)
    assert process.stdout.read() == "EACCES\n"


def test_nothing_read_only_can_be_truncated(agentrt, bundle, tmp):
    """Should the mounts' flags fail, Landlock still guards the host's files, and modes guard the image's."""
    os.chown(bundle.add_file("/opt/own", "kept"), 1000, 1000)
    bundle.add_file("/opt/roots", "kept")
    (tmp / "bound").mkdir()
    host_file(tmp, 0o644, "bound/file")
    (bundle.rootfs / "target").mkdir()
    bundle.add_link("/link", "target")
    for place in (places := ["/top", "/srv/deep", "/link/deep"]):
        bundle.bind(tmp / "bound", place, "ro")
    container = agentrt.launch(bundle)
    bound = [truncate(f"{place}/file") for place in places]
    assert container.sh("; ".join([truncate("/opt/own"), *bound])).split() == ["EROFS"] * 4
    for mount in ("/", *places):
        subprocess.check_call(["nsenter", "--mount", "--target", str(container.pid),
                               "/bin/mount", "-o", "remount,bind,rw", "x", mount])
    assert container.sh("; ".join([*bound, truncate("/opt/roots"), "probe open /opt/own w"])).split() == ["EACCES"] * 5
