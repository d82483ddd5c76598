"""A root file system made of a static busybox, with no download."""
import os
import shutil
import subprocess

from . import lane

PASSWD = """\
root:x:0:0::/root:/bin/sh
app:x:1000:1000::/home/app:/bin/sh
other:x:2000:2000::/home/other:/bin/sh
"""
GROUP = "root:x:0:\napp:x:1000:\nother:x:2000:\n"


def make_rootfs(root):
    for folder in ("bin", "etc", "tmp", "root", "home/app", "home/other"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text(PASSWD)
    (root / "etc/group").write_text(GROUP)
    busybox = shutil.which("busybox")
    assert busybox, "a static busybox is needed: contrib/install-packages test"
    shutil.copy(busybox, root / "bin/busybox")
    for applet in subprocess.check_output([busybox, "--list"], text=True).split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    return root


def add_probe(root):
    if "TEST_GUEST" in os.environ:
        # Compiled beforehand: under emulation that is slow.
        shutil.copy(os.environ["TEST_GUEST"] + "/probe", root / "bin")
        return
    source = lane.TESTS / "support/probe.c"
    subprocess.check_call(["cc", "-static", "-O1", "-s", "-Wall", "-Wextra", "-o", root / "bin/probe", source])
