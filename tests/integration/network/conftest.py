import pytest

from harness.policy import write_policy


@pytest.fixture
def set_network(agentrt, tmp):
    """Writes the policy file, with these keys as the default profile's `network`."""
    def write(*allow, profile=None, **network):
        default = {"network": {"allow": allow, **network}, **(profile or {})}
        agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": str(tmp / "audit.jsonl")},
                                                        "profiles": {"default": default}})]
    write()
    return write


@pytest.fixture
def make_member(make_bundle, pod, hosts, set_network):
    """Makes a bundle in the pod's namespace, with the world's resolver."""
    return lambda: make_bundle().namespace("network", pod.path).bind(hosts.resolv_conf, "/etc/resolv.conf", "ro")


@pytest.fixture
def member(make_member):
    return make_member()


@pytest.fixture
def allow(agentrt, make_member, set_network):
    """Starts a container with these rules in the pod. The test's own sockets there then play its workload."""
    def start(*entries, **network):
        set_network(*entries, **network)
        return agentrt.launch(make_member())
    return start
