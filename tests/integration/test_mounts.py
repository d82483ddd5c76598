"""Mounts, their options, masks and read-only paths."""
import errno

import pytest

from harness import procfs


def mounts_inside(runtime, bundle):
    return procfs.parse_mounts(runtime.sh(bundle, "cat /proc/self/mountinfo"))


def test_standard_mounts(runtime, bundle):
    mounts = mounts_inside(runtime, bundle)
    for path, kind, options in [
        ("/proc", "proc", "nosuid noexec nodev"), ("/dev", "tmpfs", "nosuid"), ("/dev/pts", "devpts", "noexec"),
        ("/sys", "sysfs", "ro"), ("/dev/mqueue", "mqueue", "nodev"), ("/dev/shm", "tmpfs", "rw noexec"),
    ]:
        assert mounts[path].kind == kind
        assert mounts[path].options >= set(options.split()), path
    assert "size=65536k" in mounts["/dev/shm"].super_options


def test_none_of_the_hosts_mounts_remain(bare, bundle):
    paths = set(mounts_inside(bare, bundle.without_mounts("/sys")))
    assert paths == {"/", "/proc", "/dev", "/dev/pts", "/dev/mqueue", "/dev/shm"}


@pytest.mark.parametrize("options, present, absent", [
    ("ro", "ro", "rw"),
    ("nosuid nodev noexec", "rw nosuid nodev noexec", ""),
    ("noexec exec ro rw", "rw", "noexec"),
    ("noatime nodiratime", "noatime nodiratime", "relatime"),
    ("strictatime", "", "relatime noatime"),
])
@pytest.mark.parametrize("kind", ["tmpfs", "bind"])
def test_flags(bare, bundle, host_mount, shared, kind, options, present, absent):
    if kind == "bind":
        host_mount("-t", "tmpfs", "tmpfs", shared)
        bundle.bind(shared, "/data", *options.split())
    else:
        bundle.mount("/data", "tmpfs", *options.split())
    seen = mounts_inside(bare, bundle)["/data"].options
    assert seen >= set(present.split()) and not seen & set(absent.split())


def test_file_system_options(runtime, bundle):
    bundle.mount("/data", "tmpfs", "size=1m", "mode=1777")
    script = "stat -c %a /data; head -c 2000000 /dev/zero 2>/dev/null >/data/file; stat -c %s /data/file"
    assert runtime.sh(bundle, script).split() == ["1777", "1048576"]


def test_folder_bind_works_both_ways(runtime, bundle, shared):
    (shared / "in").write_text("data")
    runtime.sh(bundle.bind(shared, "/deep/new/folder"), "cd /deep/new/folder && cat in >out")
    assert (shared / "out").read_text() == "data"


@pytest.mark.parametrize("destination", ["/etc/group", "/new/folder/file"])
def test_file_bind(runtime, bundle, tmp, destination):
    (tmp / "file").write_text("data")
    assert runtime.sh(bundle.bind(tmp / "file", destination), f"cat {destination}") == "data"


def test_source_relative_to_the_bundle(runtime, bundle):
    (bundle.path / "file").write_text("data")
    assert runtime.sh(bundle.bind("file", "/file"), "cat /file") == "data"


def test_source_that_is_a_link(runtime, bundle, shared, tmp):
    (shared / "file").write_text("data")
    (tmp / "link").symlink_to(shared)
    assert runtime.sh(bundle.bind(tmp / "link", "/data"), "cat /data/file") == "data"


def test_bind_is_known_by_its_option_alone(runtime, bundle, shared):
    (shared / "file").write_text("data")
    assert runtime.sh(bundle.mount("/data", "none", "bind", source=shared), "cat /data/file") == "data"


@pytest.mark.parametrize("option, expected", [("bind", ""), ("rbind", "file")])
def test_only_rbind_brings_submounts(runtime, bundle, host_mount, shared, option, expected):
    (shared / "sub").mkdir()
    host_mount("-t", "tmpfs", "tmpfs", shared / "sub")
    (shared / "sub/file").touch()
    assert runtime.sh(bundle.mount("/data", "bind", option, source=shared), "ls /data/sub") == expected


def test_read_only_bind_keeps_the_sources_flags(runtime, bundle, host_mount, shared):
    host_mount("-t", "tmpfs", "-o", "nosuid,nodev,noexec", "tmpfs", shared)
    options = mounts_inside(runtime, bundle.bind(shared, "/data", "ro"))["/data"].options
    assert options >= {"ro", "nosuid", "nodev", "noexec"}


def test_mounts_stack_in_order(runtime, bundle, shared):
    (shared / "file").write_text("data")
    bundle.bind(shared, "/a/hidden").mount("/a", "tmpfs").bind(shared, "/a/visible")
    assert runtime.sh(bundle, "ls /a; cat /a/visible/file").split() == ["visible", "data"]


def test_mounts_inside_a_bind_do_not_reach_the_host(runtime, bundle, shared):
    runtime.launch(bundle.bind(shared, "/data").mount("/data/sub", "tmpfs"))
    assert not (shared / "sub").is_mount()


def test_destination_behind_a_link_in_the_image(runtime, bundle, shared):
    (bundle.rootfs / "real").mkdir()
    bundle.add_link("/var/link", "../real")
    assert "/real/data" in mounts_inside(runtime, bundle.bind(shared, "/var/link/data"))


@pytest.mark.parametrize("read_only, expected", [(False, "ok"), (True, "EROFS")])
def test_root(bare, bundle, read_only, expected):
    bundle.set("root.readonly", read_only).mount("/data", "tmpfs")
    assert bare.sh(bundle, "touch /data/file && probe open /etc/group w") == expected


def test_root_may_be_absolute_and_a_link(runtime, bundle, tmp):
    bundle.add_file("/marker", "data")
    (tmp / "link").symlink_to(bundle.rootfs)
    assert runtime.sh(bundle.set("root.path", str(tmp / "link")), "cat /marker") == "data"


def test_masked_paths(runtime, bundle):
    bundle.add_file("/file", "secret")
    bundle.add_file("/folder/file", "secret")
    bundle.set("linux.maskedPaths", ["/file", "/folder", "/absent"])
    assert runtime.sh(bundle, "cat /file; ls /folder; touch /folder/new 2>&- || echo closed") == "closed"


def test_read_only_paths(bare, bundle):
    bundle.add_file("/open")
    bundle.set("linux.readonlyPaths", ["/etc", "/absent"])
    assert bare.sh(bundle, "probe open /etc/group w; probe open /open w").split() == ["EROFS", "ok"]


@pytest.mark.parametrize("mount", [
    {"destination": "/data", "type": "no-such-fs", "source": "x"},
    {"destination": "/data", "type": "tmpfs", "source": "x", "options": ["no-such-option"]},
    {"destination": "/data", "type": "bind", "source": "absent", "options": ["rbind"]},
    {"destination": "/etc/group/data", "type": "tmpfs", "source": "x"},
], ids=["type", "option", "source", "destination"])
def test_mount_that_cannot_be_made(runtime, bundle, mount):
    bundle.config["mounts"].append(mount)
    runtime.try_create(bundle).error("mounts[7]")


def test_remount_changes_an_earlier_mount(bare, bundle):
    bundle.mount("/data", "tmpfs", "size=1m").mount("/data", "tmpfs", "remount", "size=2m", "noexec")
    mount = mounts_inside(bare, bundle)["/data"]
    assert "noexec" in mount.options and "size=2048k" in mount.super_options


@pytest.mark.parametrize("destination, options, phrase", [
    ("/absent", ["remount"], "remount"),
    ("/dev/shm", ["remount", "size=much"], "size"),
    ("/data", ["mode=" + "7" * 256], "255 bytes"),
])
def test_options_that_cannot_be_applied(bare, bundle, destination, options, phrase):
    bare.run(bundle.mount(destination, "tmpfs", *options)).error(destination, phrase)


@pytest.fixture
def bound_from_a_volume(bundle, tmp):
    (tmp / "volume/only-here").mkdir(parents=True)
    (tmp / "volume/file").write_text("volume")
    bundle.add_file("/first/file", "image")
    bundle.bind(tmp / "volume", "/first").bind(bundle.rootfs / "first", "/second")
    return bundle.bind(bundle.rootfs / "first/only-here", "/third")


def test_bind_from_an_earlier_mount(bare, bound_from_a_volume, tmp):
    assert bare.sh(bound_from_a_volume, "cat /second/file; touch /third/new") == "volume"
    assert (tmp / "volume/only-here/new").exists()


def test_policy_refuses_a_bind_from_an_earlier_mount(agentrt, bound_from_a_volume):
    assert "below an earlier mount" in agentrt.run(bound_from_a_volume).refused("host-path")


def test_later_mounts_of_the_host_do_not_arrive_below_what_is_read_only(agentrt, bundle, tmp, host_mount):
    (tmp / "shared").mkdir()
    host_mount("-t", "tmpfs", "--make-shared", "tmpfs", tmp / "shared")
    later = tmp / "shared/.vscode/later"
    later.mkdir(parents=True)
    bundle.set("linux.rootfsPropagation", "rslave")
    bundle.bind(tmp / "shared", "/tmp/ro", "ro", "rslave").bind(tmp / "shared", "/tmp/protected", "rslave")
    container = agentrt.launch(bundle.bind(tmp / "shared/.vscode", "/tmp/rw", "rslave"))
    host_mount("-t", "tmpfs", "tmpfs", later)
    container.sh("for top in ro/.vscode protected/.vscode rw; do touch /tmp/$top/later/${top%/*}; done")
    assert [file.name for file in later.iterdir()] == ["rw"]


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
def test_outer_filter_denies_openat2(runtime, bundle, failing, code):
    runtime.launcher = failing("openat2", code)
    runtime.run(bundle).error("openat2", errno.errorcode[code], "seccomp filter")
