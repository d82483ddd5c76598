"""What engines newer than those of the lanes do, and the limits that engines put around a container."""
import json

import pytest

from harness import cgroups, command
from harness.pods import in_pod


@pytest.mark.unprivileged
def test_features_that_engines_look_for(agentrt):
    """Docker and containerd make read-only binds recursive, and allow hostUsers: false, only if they find these."""
    features = json.loads(agentrt("features").ok())
    assert "rro" in features["mountOptions"] and "user" in features["linux"]["namespaces"]
    assert features["linux"]["mountExtensions"]["idmap"]["enabled"] is True


@pytest.mark.unprivileged
def test_image_volume_in_containerds_state(agentrt, config_only):
    state = "/run/containerd/io.containerd.grpc.v1.cri"
    assert agentrt.refusals(config_only.bind(f"{state}/image-volumes/pod/image", "/volume", "ro")) == set()
    assert agentrt.refusals(config_only.bind(state, "/all", "ro")) == {"control-socket"}


def test_network_attached_between_create_and_start(agentrt, bundle):
    """As Docker does since version 28."""
    container = agentrt.create(bundle.shell("ip address show eth0"))
    network = ["nsenter", "--net", "--target", container.pid]
    command.run([*network, "ip", "link", "add", "eth0", "type", "veth", "peer", "name", "other"]).ok()
    command.run([*network, "ip", "address", "add", "192.0.2.2/24", "dev", "eth0"]).ok()
    container.start().ok()
    container.wait_for_output("192.0.2.2/24")


@pytest.mark.parametrize("profile, kind, above, expected", [
    ("default", "container", 20000, 20000),
    ("default", "container", 150000, 100000),
    ("default", "sandbox", 150000, -1),
    ("default", "posing", 150000, 100000),
    ("strict", "sandbox", 150000, 50000),
])
def test_quota_below_a_limited_parent(agentrt, bundle, profile, kind, above, expected):
    if cgroups.UNIFIED:
        pytest.skip("only cgroup v1 compares a quota with the parent's")
    parent = cgroups.control_file(bundle.cgroup, "cpu.cfs_quota_us")
    parent.parent.mkdir()
    parent.write_text(str(above))
    bundle.linux["cgroupsPath"] += "/child"
    in_pod(bundle, container="main" if kind == "container" else None)
    if kind == "posing":  # Podman passes on an image's annotations
        bundle.config["annotations"]["io.container.manager"] = "libpod"
    agentrt.flags += ["--profile", profile]
    try:
        container = agentrt.create(bundle)
        quota = int(cgroups.read(f"{bundle.cgroup}/child", "cpu.cfs_quota_us"))
        container.delete("--force").ok()
    finally:
        for folder in cgroups.folders(bundle.cgroup):
            command.run(["rmdir", folder]).ok()
    assert quota == expected
