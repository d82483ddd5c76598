"""The dev profile on Docker's overlay root."""
import subprocess
import re
from pathlib import Path

from harness.docker import IMAGE


def make_package(folder):
    (folder / "demo/DEBIAN").mkdir(parents=True)
    (folder / "demo/DEBIAN/control").write_text(
        "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: Demo <demo@example.com>\nDescription: demo\n")
    for name, script in {"DEBIAN/postinst": "chown 33 /bin/demo", "bin/demo": "echo installed"}.items():
        (folder / "demo" / name).parent.mkdir(exist_ok=True)
        (folder / "demo" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "demo" / name).chmod(0o755)
    subprocess.check_call(["dpkg-deb", "-Zgzip", "--root-owner-group", "--build", folder / "demo", folder / "demo.deb"])
    return folder / "demo.deb"


def test_installs_a_package_without_host_root(docker, tmp):
    container = docker("run", "--detach", "--runtime=agentrt-dev", "--volume", f"{make_package(tmp)}:/demo.deb:ro",
                       IMAGE, "sleep", "1000").ok()
    script = "mkdir -p /var/lib/dpkg/info; touch /var/lib/dpkg/status\n"
    script += "dpkg -i /demo.deb >&2; demo; id -u; stat -c %u /bin/demo"
    assert docker("exec", container, "sh", "-ec", script).ok().split() == ["installed", "0", "33"]

    docker("exec", "--detach", container, "sleep", "1000").ok()
    pids = [line.split()[0] for line in docker("top", container, "-o", "pid").ok().splitlines()[1:]]
    assert len(pids) == 3
    assert min(Path("/proc", pid).stat().st_uid for pid in pids) > 65535

    # The engine sees only the image.
    copy = docker("cp", f"{container}:/bin/demo", tmp / "copy")
    assert copy.code == 1 and re.search("No such container:path|Could not find the file", copy.err), copy
    assert "/bin/demo" not in docker("diff", container).ok()
