"""limits.disk on file systems with project quotas."""
import subprocess

import pytest

from harness.audit import events
from harness.policy import write_policy
from integration.conftest import host_mount  # noqa: F401

LIMIT = 16 << 20
FILE_SYSTEMS = {"ext4": ["mkfs.ext4", "-q", "-O", "quota,project", "-I", "256"], "xfs": ["mkfs.xfs", "-q"]}


@pytest.fixture(params=FILE_SYSTEMS)
def disk(request, agentrt, bundle, tmp, host_mount):  # noqa: F811
    """Gives the bundle an overlay as its root, as an engine would, with the upper folder on such a disk."""
    disk = tmp / "disk"
    disk.mkdir()
    with open(tmp / "disk.img", "wb") as image:
        image.truncate(320 << 20)
    subprocess.run([*FILE_SYSTEMS[request.param], tmp / "disk.img"], check=True, capture_output=True)
    host_mount("-o", "loop,prjquota", tmp / "disk.img", disk)
    for name in ("upper", "work", "root"):
        (disk / name).mkdir()
    bundle.add_file("/from-image", "old")
    host_mount("-t", "overlay", "-o", f"lowerdir={bundle.rootfs},upperdir={disk}/upper,workdir={disk}/work",
               "overlay", disk / "root")
    bundle.set("root", {"path": str(disk / "root"), "readonly": False})
    agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": str(tmp / "audit.jsonl")}, "profiles": {
        "default": {"extends": "workbench", "limits": {"disk": "16MiB"}},
        "without-namespace": {"extends": "compat", "limits": {"disk": "16MiB"}}}})]
    return disk


def test_writes_fail_at_the_limit_and_the_container_lives_on(agentrt, bundle, disk):
    (disk / "root/copied/in").mkdir(parents=True)
    (disk / "root/copied/in/file").write_text("before the start")
    assert "A quota lets the container add 16MiB" in " ".join(agentrt.explain(bundle)["notes"])
    for _ in ("start", "restart"):
        container = agentrt.launch(bundle)
        container.sh("echo new >>/from-image; ln /copied/in/file /link; rm /link")
        # Deleted but open, in a folder that was there before the quota.
        full = container.exec("sh", "-c", "exec >/copied/in/big; rm /copied/in/big; dd if=/dev/zero bs=1M count=40")
        assert "quota exceeded" in full.err or "No space left" in full.err, full
        container.exec("sh", "-c", "dd if=/dev/zero of=/big bs=64k count=640")
        assert LIMIT * 0.9 < (disk / "upper/big").stat().st_size <= LIMIT
        assert container.status == "running"
        container.delete("--force").ok()
        hits = events(agentrt, bundle.id, "limit.disk")
        assert {(line["rule"], line["limit"]) for line in hits} == {("quota", LIMIT)}
        # With the container gone, so is its limit.
        (disk / "root/big").write_bytes(b"x" * 2 * LIMIT)
        (disk / "root/big").unlink()


@pytest.mark.parametrize("disk", ["ext4"], indirect=True)
def test_a_container_that_could_leave_its_project_is_watched(agentrt, bundle, disk):
    agentrt.flags += ["--profile", "without-namespace"]
    assert "the root is watched" in " ".join(agentrt.explain(bundle)["notes"])
