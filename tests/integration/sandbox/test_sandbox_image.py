"""What an engine would add to an image, `sandbox --rootfs` adds itself."""
import os

import pytest

FETCH = """httpd -p 8000 -h /bin
for host in {}; do wget -qO /dev/null http://$host:8000/busybox && echo $host; done"""


@pytest.mark.parametrize("hosts_file", [None, "", "127.0.0.1 own.example"])
def test_its_own_names_lead_to_its_own_servers(sandbox, bundle, workspace, hosts_file):
    root = bundle.give_to(workspace.stat().st_uid).path / "rootfs"
    (root / "etc/hosts").unlink(missing_ok=True)
    if hosts_file is not None:  # `docker export` leaves it empty
        (root / "etc/hosts").write_text(hosts_file)
    names = ["localhost", "sandbox", *(hosts_file or "").split()[1:]]
    assert sandbox.sh(FETCH.format(" ".join(names)), "--rootfs", root).ok().split() == names
    assert ((root / "etc/hosts").read_text() if (root / "etc/hosts").exists() else None) == hosts_file


def test_an_image_that_has_no_place_for_them_still_runs(sandbox, bundle, workspace):
    root = bundle.give_to(workspace.stat().st_uid).path / "rootfs"
    (root / "etc/hosts").unlink(missing_ok=True)
    os.chown(root / "etc", -1, 1234)
    sandbox.sh("true", "--rootfs", root).ok()
    (root / "etc/hosts").mkdir()
    sandbox.sh("true", "--rootfs", root).ok()


def test_the_target_of_a_link_there_is_left_alone(sandbox, bundle, workspace):
    root = bundle.give_to(workspace.stat().st_uid).path / "rootfs"
    (root / "roots").mkdir()
    (root / "roots/private").touch(mode=0o600)
    for target in "/roots/private", "/roots/missing":
        (root / "etc/hosts").unlink(missing_ok=True)
        (root / "etc/hosts").symlink_to(target)
        assert sandbox.sh(f"cat {target} || echo unread", "--rootfs", root).ok() == "unread"
