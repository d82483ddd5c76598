"""The image's /dev trusted: CVE-2025-31133, CVE-2025-52565."""
import os
import stat
import subprocess

import pytest

from harness.terminal import listen, receive_terminal


@pytest.fixture(params=["config-mounts-dev", "config-omits-dev"])
def image(request, bundle):
    if request.param == "config-omits-dev":
        bundle.without_mounts("/dev").mount("/dev/pts", "devpts", "newinstance", "ptmxmode=0666")
    return bundle


@pytest.mark.parametrize("target", ["outside", "inside"])
def test_mask_holds_when_null_is_a_link(runtime, image, outside, target):
    image.add_file("/secret", "secret")
    image.add_file("/decoy", "decoy", 0o666)
    image.add_link("/dev/null", outside.canary if target == "outside" else "/decoy")
    image.set("linux.maskedPaths", ["/secret"])
    assert runtime.sh(image, "cat /secret; stat -Lc %t:%T /secret /dev/null").split() == ["1:3", "1:3"]


def test_mask_holds_when_a_volume_replaces_null(runtime, bundle, tmp):
    (tmp / "decoy").write_text("decoy")
    bundle.add_file("/secret", "secret")
    bundle.bind(tmp / "decoy", "/dev/null").set("linux.maskedPaths", ["/secret"])
    assert runtime.sh(bundle, "cat /secret; stat -Lc %t:%T /secret") == "1:3"


def test_images_device_nodes_are_not_in_dev(runtime, image):
    (image.rootfs / "dev").mkdir()
    os.mknod(image.rootfs / "dev/spare", stat.S_IFCHR | 0o666, os.makedev(60, 7))
    assert runtime.sh(image, "probe open /dev/spare r") == "ENOENT"


@pytest.mark.parametrize("link", ["console", "ptmx", "pts/ptmx", "pts/0"])
def test_terminal_ignores_links(runtime, image, outside, tmp, link):
    image.add_link(f"/dev/{link}", outside.canary)
    image.set("process.terminal", True).set("process.user.uid", 2000)
    image.shell("stat -Lc %t:%T /dev/console /proc/self/fd/0; echo end; read line")
    with listen(tmp / "console") as listener:
        runtime.create(image, "--console-socket", tmp / "console").start().ok()
        with receive_terminal(listener) as terminal:
            assert terminal.expect("end").split() == ["88:0", "88:0", "end"]


@pytest.mark.parametrize("name", ["ptmx", "0"])
def test_terminal_is_not_taken_from_a_fake_devpts(runtime, bundle, outside, shared, tmp, name):
    (shared / name).symlink_to("/victim")
    victim = bundle.add_file("/victim")
    bundle.without_mounts("/dev/pts").bind(shared, "/dev/pts")
    bundle.set("process.terminal", True).set("process.user.uid", 2000)
    with listen(tmp / "console"):
        runtime.try_create(bundle, "--console-socket", tmp / "console").error("needs a devpts mount at /dev/pts")
    assert victim.stat().st_uid == 0


@pytest.mark.parametrize("verb", ["run", "exec"])
def test_stdio_that_is_no_pipe_keeps_its_owner(runtime, bundle, outside, verb):
    bundle.set("process.user.uid", 2000)
    args = ["run", "-b", bundle.save(), bundle.id] if verb == "run" else ["exec", runtime.launch(bundle).id, "true"]
    with open(outside.canary) as file:
        assert runtime.spawn(*args, stdin=file, stdout=subprocess.DEVNULL).wait() == 0
    assert outside.canary.stat().st_uid == os.stat("/dev/null").st_uid == 0
