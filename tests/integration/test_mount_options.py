"""Recursive options, propagation and tmpcopyup."""
import os

import pytest

from harness import procfs
from harness.bundle import capability_sets


@pytest.fixture
def tree(tmp, host_mount):
    """Makes a shared mount with another below it."""
    def make(options="defaults"):
        for path in (tmp / "tree", tmp / "tree/below"):
            path.mkdir()
            host_mount("-t", "tmpfs", "-o", options, "tree", path)
        (tmp / "tree/later").mkdir()
        return tmp / "tree"
    return make


def mounts_of(runtime, bundle):
    return procfs.parse_mounts(runtime.sh(bundle, "cat /proc/self/mountinfo"))


def propagation(mount):
    return {tag.partition(":")[0] for tag in mount.tags}


@pytest.mark.parametrize("option", ["ro", "nosuid", "nodev", "noexec", "noatime", "nodiratime", "nosymfollow"])
def test_only_the_recursive_form_reaches_mounts_below(bare, bundle, tree, option):
    source = tree()
    mounts = mounts_of(bare, bundle.bind(source, "/top", option).bind(source, "/all", "r" + option))
    assert [option in mounts[path].options for path in ("/top", "/top/below", "/all", "/all/below")] == [
        True, False, True, True]


@pytest.mark.parametrize("option, flag", [
    ("rsuid", "nosuid"), ("rdev", "nodev"), ("rexec", "noexec"), ("ratime", "noatime"), ("rrelatime", "noatime"),
    ("rstrictatime", "noatime"), ("rdiratime", "nodiratime"), ("rsymfollow", "nosymfollow"),
])
def test_recursive_option_clears_a_flag(bare, bundle, tree, option, flag):
    source = tree(flag)
    mounts = mounts_of(bare, bundle.bind(source, "/kept").bind(source, "/cleared", option))
    assert flag in mounts["/kept/below"].options - mounts["/cleared/below"].options


def test_policy_outranks_recursive_options(agentrt, bundle, tree):
    mounts = mounts_of(agentrt, bundle.bind(tree(), "/data", "rsuid", "rdev"))
    assert {"nosuid", "nodev"} <= mounts["/data/below"].options


@pytest.mark.parametrize("option, arrives", [("rprivate", False), ("rslave", True)])
def test_later_mount_on_the_host(runtime, bundle, tree, host_mount, option, arrives):
    source = tree()
    container = runtime.launch(bundle.bind(source, "/data", option))
    host_mount("-t", "tmpfs", "later", source / "later")
    assert ("/data/later" in procfs.parse_mounts(container.sh("cat /proc/self/mountinfo"))) == arrives


@pytest.mark.parametrize("option, arrives", [("rslave", False), ("rshared", True)])
def test_mount_made_by_the_container(bare, bundle, tree, teardown, option, arrives):
    source = tree()
    bundle.bind(source, "/data", option).set("linux.rootfsPropagation", "rshared")
    bare.sh(bundle.set("process.capabilities", capability_sets(["CAP_SYS_ADMIN"])), "mount -t tmpfs own /data/later")
    if os.path.ismount(source / "later"):
        teardown.mounts.append(source / "later")
    assert os.path.ismount(source / "later") == arrives


@pytest.mark.parametrize("asked, expected", [
    ("private", set()), ("slave", {"master"}), ("shared", {"shared", "master"}), ("unbindable", {"unbindable"}),
])
def test_root_propagation(bare, bundle, asked, expected):
    assert propagation(mounts_of(bare, bundle.set("linux.rootfsPropagation", asked))["/"]) == expected


def test_unknown_root_propagation(runtime, bundle):
    runtime.try_create(bundle.set("linux.rootfsPropagation", "sideways")).error("rootfsPropagation")


def test_tmpcopyup_keeps_content_owners_modes_and_links(runtime, bundle, outside):
    os.chown(bundle.add_file("/data/folder/file", "text", 0o640), 2000, 30)
    bundle.add_link("/data/link", outside.path)
    bundle.mount("/data", "tmpfs", "tmpcopyup").set("process.user.uid", 2000)
    script = "cd /data; echo ' more' >>folder/file; cat folder/file; stat -c '%u:%g %a' folder/file; readlink link"
    assert runtime.sh(bundle, script).splitlines() == ["text more", "2000:30 640", str(outside.path)]
    assert (bundle.rootfs / "data/folder/file").read_text() == "text"


def test_tmpcopyup_can_be_read_only(runtime, bundle):
    bundle.add_file("/data/file", "text", 0o666)
    bundle.mount("/data", "tmpfs", "tmpcopyup", "ro")
    assert runtime.sh(bundle, "! touch /data/file 2>/dev/null && cat /data/file") == "text"


def test_tmpcopyup_that_does_not_fit(runtime, bundle):
    bundle.add_file("/data/file", "x" * (1 << 20))
    runtime.try_create(bundle.mount("/data", "tmpfs", "tmpcopyup", "size=64k")).error("tmpcopyup", "no space")


def test_tmpcopyup_needs_a_tmpfs(runtime, bundle, shared):
    runtime.try_create(bundle.bind(shared, "/data", "tmpcopyup")).error("tmpcopyup")


def test_mount_table_is_in_the_configs_order(runtime, bundle, shared):
    bundle.mount("/mnt/1", "tmpfs").bind(shared, "/mnt/2").mount("/mnt/3", "tmpfs").bind(shared, "/mnt/4")
    assert [path for path in mounts_of(runtime, bundle) if path.startswith("/mnt/")] == [
        "/mnt/1", "/mnt/2", "/mnt/3", "/mnt/4"]


@pytest.mark.parametrize("root_propagation", ["rprivate", "rslave", "rshared"])
def test_mounts_below_a_source_stay_on_the_host(bare, bundle, tree, root_propagation):
    source = tree()
    bare.run(bundle.bind(source, "/data", "rshared").set("linux.rootfsPropagation", root_propagation)).ok()
    assert os.path.ismount(source / "below")
