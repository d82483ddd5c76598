"""Device nodes and the device controller."""
import os
import stat

import pytest

DEFAULTS = {"null": "1:3", "zero": "1:5", "full": "1:7", "random": "1:8", "urandom": "1:9", "tty": "5:0"}

# Reserved for local use, so no driver answers: ENXIO means that the controller let the open through.
SPARE = {"type": "c", "major": 60, "minor": 7}


def test_default_nodes(runtime, bundle):
    seen = runtime.sh(bundle, f"cd /dev; stat -c '%n %t:%T %a %F' {' '.join(DEFAULTS)}").splitlines()
    assert seen == [f"{name} {number} 666 character special file" for name, number in DEFAULTS.items()]


def test_default_links(runtime, bundle):
    seen = runtime.sh(bundle, "for name in fd stdin stdout stderr ptmx; do readlink /dev/$name; done")
    assert seen.split() == ["/proc/self/fd", "/proc/self/fd/0", "/proc/self/fd/1", "/proc/self/fd/2", "pts/ptmx"]


def test_default_devices_open_whatever_the_rules(runtime, bundle):
    script = "for name in null zero full random urandom ptmx; do probe open /dev/$name w; done"
    assert runtime.sh(bundle, script).split() == ["ok"] * 6


def test_added_node(bare, bundle):
    bundle.set("linux.devices", [{"path": "/dev/sub/spare", **SPARE, "fileMode": 0o640, "uid": 5, "gid": 6},
                                 {"path": "/dev/pipe", "type": "p"}])
    seen = bare.sh(bundle, "stat -c '%t:%T %a %u:%g' /dev/sub/spare; stat -c %F /dev/pipe")
    assert seen.splitlines() == ["3c:7 640 5:6", "fifo"]


@pytest.mark.parametrize("rules, reading, writing", [
    ([], "EPERM", "EPERM"),
    ([{"allow": True, **SPARE, "access": "r"}], "ENXIO", "EPERM"),
    ([{"allow": True, "type": "c", "major": 60, "access": "rw"}], "ENXIO", "ENXIO"),
    ([{"allow": True, **SPARE, "type": "b", "access": "rw"}], "EPERM", "EPERM"),
    ([{"allow": True, **SPARE, "access": "rw"}, {"allow": False, **SPARE, "access": "w"}], "ENXIO", "EPERM"),
], ids=["none", "read", "wildcard", "other-type", "later-denial"])
def test_rules(bare, bundle, rules, reading, writing):
    bundle.linux["resources"]["devices"] += rules
    bundle.set("linux.devices", [{"path": "/dev/spare", **SPARE}])
    script = "probe open /dev/spare r; probe open /dev/spare w"
    assert bare.sh(bundle, script).split() == [reading, writing]


@pytest.mark.parametrize("minor, fits", [(3, True), (5, False)])
def test_a_node_that_the_image_has_must_be_the_one_asked_for(bare, bundle, minor, fits):
    os.mknod(bundle.rootfs / "node", stat.S_IFCHR | 0o666, os.makedev(1, minor))
    result = bare.run(bundle.set("linux.devices", [{"path": "/node", "type": "c", "major": 1, "minor": 3}]))
    if fits:
        result.ok()
    else:
        result.error("/node", "something else")
