"""A restriction silently skipped: CVE-2023-25809."""
import os
import stat

import pytest

from harness import procfs
from harness.seccomp import probe


def writable_below(runtime, bundle, top):
    mounts = procfs.parse_mounts(runtime.sh(bundle, "cat /proc/self/mountinfo"))
    below = [mount for path, mount in mounts.items() if f"{path}/".startswith(top + "/")]
    assert len(below) > 1
    return [mount.path for mount in below if "ro" not in mount.options]


@pytest.fixture
def nested(shared, host_mount):
    """A folder with a writable mount below it."""
    (shared / "sub").mkdir()
    host_mount("-t", "tmpfs", "tmpfs", shared / "sub")
    return shared


@pytest.mark.parametrize("cgroup_namespace", [False, True])
def test_everything_under_sys_is_read_only(runtime, bundle, cgroup_namespace):
    if cgroup_namespace:
        bundle.namespace("cgroup")
    assert writable_below(runtime, bundle, "/sys") == []


def test_writable_cgroup_mount_does_not_get_through(agentrt, bundle):
    bundle.set("mounts.4.options", ["rw"])
    assert agentrt.refusals(bundle) == {"privileged"} or writable_below(agentrt, bundle, "/sys") == []


def test_second_proc_does_not_escape_the_masks(agentrt, bundle):
    assert "a second, unmasked proc" in agentrt.run(bundle.mount("/second", "proc")).refused("privileged")


def test_recursive_read_only_option(runtime, bundle, nested):
    assert writable_below(runtime, bundle.bind(nested, "/data", "rro"), "/data") == []


def test_policy_makes_every_read_only_bind_recursive(agentrt, bundle, nested):
    assert writable_below(agentrt, bundle.bind(nested, "/data", "ro"), "/data") == []


def test_read_only_path_is_recursive(runtime, bundle, nested):
    bundle.bind(nested, "/data").set("linux.readonlyPaths", ["/data"])
    assert writable_below(runtime, bundle, "/data") == []


def test_read_only_root_covers_the_mounts_it_came_with(agentrt, bundle, host_mount):
    (bundle.rootfs / "sub").mkdir()
    host_mount("-t", "tmpfs", "tmpfs", bundle.rootfs / "sub")
    assert agentrt.sh(bundle, "touch /sub/file 2>&- || echo closed") == "closed"


@pytest.mark.parametrize("resources", [{"devices": []}, {}, None], ids=["empty", "no-list", "no-resources"])
def test_no_device_rules_allow_only_the_defaults(runtime, bundle, resources):
    """No driver has this number, so ENXIO would mean that nothing had stood in the way."""
    os.mknod(bundle.rootfs / "spare", stat.S_IFCHR | 0o644, os.makedev(60, 7))
    bundle.linux["resources"] = resources
    if resources is None:
        del bundle.linux["resources"]
    spare, null = runtime.sh(bundle, "probe open /spare r; probe open /dev/null w").split()
    assert spare in ("EPERM", "EACCES") and null == "ok"


@pytest.mark.parametrize("path, value", [
    ("linux.intelRdt", {"closID": "agentrt-test-no-such-class"}),
    ("linux.netDevices", {"no-such-if0": {}}),
    ("linux.resources.unified", {"no_such.limit": "1"}),
    ("linux.resources.rdma", {"no_such_device": {"hcaHandles": 1}}),
    ("linux.resources.hugepageLimits", [{"pageSize": "3MB", "limit": 1}]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_setting_that_cannot_be_applied_is_an_error(runtime, bundle, path, value):
    runtime.try_create(bundle.set(path, value)).error(path)


def test_unusable_filter_cache_does_not_drop_the_filter(runtime, bundle):
    bundle.set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW",
                                 "syscalls": [{"names": ["getpgid"], "action": "SCMP_ACT_ERRNO"}]})
    assert runtime.sh(bundle, probe("getpgid")) == "EPERM"
    for entry in (runtime.root / ".cache").rglob("*"):
        if entry.is_file():
            os.truncate(entry, entry.stat().st_size // 2)
    assert runtime.sh(bundle, probe("getpgid")) == "EPERM"
