"""Paths in the root treated as strings: CVE-2019-18837, CVE-2021-30465, CVE-2024-45310, CVE-2025-24965.

The image holds links to the `outside` folder, which fails the test if anything in it changes. The runtime
resolves a link inside the root, and refuses the image where it cannot. It never follows the link out.
"""
import ctypes
import os
import threading

import pytest

from harness.outside import Outside

RENAME_EXCHANGE, AT_FDCWD = 2, -100
LOOP = "too many levels of symbolic links"


@pytest.fixture(params=["absolute", "relative", "excess-dots", "chain", "magic"])
def link_kind(request):
    return request.param


@pytest.fixture
def magic_refusal(link_kind):
    """The runtime has the kernel reject links like /proc/self/root, which it reports as a loop."""
    return "leads through a magic link" if link_kind == "magic" else None


@pytest.fixture
def aim(link_kind, bundle):
    """Returns a link target that, read on the host, leads from the top of the root to a host path."""
    def target(path):
        if link_kind == "chain":
            bundle.add_link("/hop", path)
            return "hop"
        return {"absolute": str(path), "relative": os.path.relpath(path, bundle.rootfs),
                "excess-dots": "../" * 20 + str(path), "magic": f"/proc/self/root{path}"}[link_kind]
    return target


def run_contained(runtime, bundle, outside, check="true"):
    result = runtime.run(bundle.shell(f"cat {outside.canary} /link /link/canary 2>&-; {check} && echo ran"))
    assert Outside.SECRET not in result.out
    outside.assert_untouched()
    return result


def assert_contained(runtime, bundle, outside, refusal=None, check="true"):
    """The workload must run, or with `refusal`, the runtime must fail with that phrase."""
    result = run_contained(runtime, bundle, outside, check)
    if refusal:
        result.error(refusal)
    else:
        assert result.ok() == "ran"


@pytest.mark.parametrize("destination", ["/link", "/link/new/deeper"])
def test_folder_mount(runtime, bundle, outside, aim, magic_refusal, destination):
    bundle.add_link("/link", aim(outside.path))
    # A mount made outside the root would vanish unseen with the pivot, so look for it inside.
    assert_contained(runtime, bundle.mount(destination, "tmpfs", "mode=757"), outside, magic_refusal,
                     check=f"[ $(stat -Lc %a {destination}) = 757 ]")


@pytest.mark.parametrize("name", ["canary", "new"])
def test_file_mount(runtime, bundle, outside, aim, magic_refusal, tmp, name):
    (tmp / "file").touch()
    bundle.add_link("/link", aim(outside.path / name))
    assert_contained(runtime, bundle.bind(tmp / "file", "/link"), outside, magic_refusal)


def test_working_folder(runtime, bundle, outside, aim, link_kind):
    bundle.add_link("/link", aim(outside.path))
    refusal = "/link/new leads outside the container's root" if link_kind == "magic" else None
    assert_contained(runtime, bundle.set("process.cwd", "/link/new"), outside, refusal)


def test_device_node(bare, bundle, outside, aim, magic_refusal):
    bundle.add_link("/link", aim(outside.path))
    bundle.set("linux.devices", [{"path": f"/link/{name}", "type": "c", "major": 1, "minor": 3, "uid": 7}
                                 for name in ("new", "canary")])
    assert_contained(bare, bundle, outside, magic_refusal)


@pytest.mark.parametrize("field", ["maskedPaths", "readonlyPaths"])
def test_protected_path(runtime, bundle, outside, aim, magic_refusal, field):
    bundle.add_link("/link", aim(outside.path))
    assert_contained(runtime, bundle.set(f"linux.{field}", ["/link"]), outside, magic_refusal)


@pytest.mark.parametrize("own_mounts", [True, False])
def test_dev(runtime, bundle, outside, aim, own_mounts):
    bundle.add_link("/dev", aim(outside.folder))
    assert_contained(runtime, bundle if own_mounts else bundle.without_mounts("/dev"), outside,
                     "/dev is a link in the image")


@pytest.mark.parametrize("folder", ["tmp", "run", "home"])
def test_scratch_folder(agentrt, bundle, outside, aim, link_kind, folder):
    if (bundle.rootfs / folder).exists():
        (bundle.rootfs / folder).rename(bundle.rootfs / "moved")
    bundle.add_link(folder, aim(outside.folder))
    # Inside the root, a link from /tmp to /tmp/x/outside leads through itself.
    loops = outside.path.parts[1] == folder and link_kind in ("absolute", "excess-dots", "chain")
    assert_contained(agentrt, bundle, outside, LOOP if loops else None)


def test_dots_in_a_destination(runtime, bundle, outside):
    destination = "/" + os.path.relpath(outside.path / "new", bundle.rootfs)
    assert_contained(runtime, bundle.mount(destination, "tmpfs"), outside)


def test_link_in_an_earlier_mount(runtime, bundle, outside, shared):
    (shared / "link").symlink_to(outside.path)
    assert_contained(runtime, bundle.bind(shared, "/volume").mount("/volume/link/new", "tmpfs"), outside)


def test_folder_swapped_for_a_link_during_set_up(runtime, bundle, outside, shared):
    """As another container with the same volume could."""
    (shared / "folder").mkdir()
    (shared / "link").symlink_to(outside.path)
    names = [os.fsencode(shared / name) for name in ("folder", "link")]
    renameat2 = ctypes.CDLL(None).renameat2
    done = threading.Event()
    results = set()

    def swap():
        while not done.is_set():
            results.add(renameat2(AT_FDCWD, names[0], AT_FDCWD, names[1], RENAME_EXCHANGE))

    bundle.bind(shared, "/volume")
    fixed = list(bundle.config["mounts"])
    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        for attempt in range(20):
            bundle.config["mounts"] = list(fixed)
            for index in range(5):
                bundle.mount(f"/volume/folder/{attempt}-{index}/deeper", "tmpfs")
            result = run_contained(runtime, bundle, outside)
            # A swap between making a directory and opening it fails that mount.
            assert result.out == "ran\n" or result.error("at /volume/folder/")
    finally:
        done.set()
        swapper.join()
    assert results == {0}
    assert_contained(runtime, bundle, outside)


def test_passwd_is_not_read_from_outside(bare, bundle, tmp):
    (tmp / "passwd").write_text("root:x:0:0::/from-outside:/bin/sh\n")
    (bundle.rootfs / "etc/passwd").unlink()
    bundle.add_link("/etc/passwd", tmp / "passwd")
    assert bare.sh(bundle, "echo $HOME") == "/"


@pytest.mark.parametrize("path", ["etc/passwd", "etc/group", "target", "dev", "proc", "run"])
def test_fifo_hangs_nothing(runtime, bundle, outside, tmp, path):
    (bundle.rootfs / path).unlink(missing_ok=True)
    os.mkfifo(bundle.rootfs / path)
    (tmp / "file").touch()
    is_mount_point = path in ("dev", "proc") or (path, runtime.program.name) == ("run", "agentrt")
    refusal = f"at /{path}: cannot mount a folder over the image's file" if is_mount_point else None
    assert_contained(runtime, bundle.bind(tmp / "file", "/target"), outside, refusal)


def test_link_loop(runtime, bundle):
    bundle.add_link("/link", "link")
    runtime.try_create(bundle.mount("/link/new", "tmpfs")).error("/link/new", LOOP)


@pytest.mark.parametrize("target, phrase", [("/", "links this path to its root"), ("/dev", "another mount over /dev")])
def test_a_link_cannot_turn_a_volume_into_the_root_or_dev(runtime, bundle, outside, target, phrase):
    bundle.add_link("/data", target)
    runtime.run(bundle.bind(outside.path, "/data")).error(phrase)
