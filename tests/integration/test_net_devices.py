"""linux.netDevices, with interfaces that the test makes in the lane's own network namespace."""
import json
import os
import subprocess

import pytest

from harness import command


def on_host():
    return {link["ifname"] for link in json.loads(command.run(["ip", "-json", "link"]).ok())}


@pytest.fixture
def pair():
    """The two ends of a veth, called left and right."""
    subprocess.check_call(["ip", "link", "add", "left", "type", "veth", "peer", "name", "right"])
    yield
    for name in ("left", "right"):
        command.run(["ip", "link", "delete", name])


def test_interface_moves_with_its_permanent_addresses(bare, bundle, pair):
    for address in ("192.0.2.1/24", "2001:db8::1/64 nodad", "198.51.100.1/24 valid_lft 900 preferred_lft 900"):
        subprocess.check_call(["ip", "address", "add", "dev", "left", *address.split()])
    container = bare.launch(bundle.set("linux.netDevices", {"left": {"name": "uplink"}}))
    seen = container.sh("ip address show uplink")
    assert ",UP" in seen and "192.0.2.1/24" in seen and "2001:db8::1/64" in seen
    assert "198.51.100.1" not in seen
    assert "left" not in on_host()


def test_name_is_kept_or_numbered(bare, bundle, pair):
    bundle.set("linux.netDevices", {"left": {}, "right": {"name": "net%d"}})
    assert bare.sh(bundle, "ls /sys/class/net/left/ifindex /sys/class/net/net0/ifindex | wc -l") == "2"


@pytest.mark.parametrize("second, phrase", [
    ({"absent": {}}, "no such interface"),
    ({"right": {"name": "lo"}}, "already"),
    ({"right": {"name": "left"}}, "already"),
    ({"right": {"name": "a/b"}}, "cannot name an interface"),
], ids=["absent", "taken", "twice", "bad-name"])
def test_one_bad_entry_moves_nothing(bare, bundle, pair, second, phrase):
    bare.try_create(bundle.set("linux.netDevices", {"left": {}, **second})).error("linux.netDevices", phrase)
    assert {"left", "right"} <= on_host()


def test_hosts_own_namespace_is_refused(bare, bundle, pair):
    bundle.namespace("network", f"/proc/{os.getpid()}/ns/net").set("linux.netDevices", {"left": {"name": "renamed"}})
    bare.try_create(bundle).error("linux.netDevices", "network namespace")
    assert "left" in on_host()
