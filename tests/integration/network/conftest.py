import json

import pytest

from harness.hosts import Hosts
from harness.network import Pod


@pytest.fixture(scope="package")
def running_hosts(session_tmp):
    hosts = Hosts(session_tmp)
    yield hosts
    hosts.close()


@pytest.fixture
def hosts(running_hosts):
    running_hosts.reset()
    return running_hosts


@pytest.fixture
def pod(hosts):
    namespace = Pod()
    yield namespace
    namespace.remove()


@pytest.fixture
def set_network(agentrt, tmp):
    """Writes the policy file, with these keys as the default profile's `network`."""
    def write(*allow, profile=None, **network):
        (tmp / "policy.json").write_text(json.dumps({
            "version": 1, "audit": {"path": str(tmp / "audit.jsonl")},
            "profiles": {"default": {"network": {"allow": allow, **network}, **(profile or {})}}}))
        agentrt.flags = ["--policy", tmp / "policy.json"]
    write()
    return write


@pytest.fixture
def make_member(make_bundle, pod, hosts, set_network):
    """Makes a bundle in the pod's namespace, with the world's resolver."""
    return lambda: make_bundle().namespace("network", pod.path).bind(hosts.resolv_conf, "/etc/resolv.conf", "ro")


@pytest.fixture
def member(make_member):
    return make_member()
