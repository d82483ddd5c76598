from pathlib import Path

from harness.hosts import ALLOWED, ALLOWING_POLICY, CLOSED, TRY_HOSTS
from harness.kubernetes import container
from harness.network import RESOLVER
from harness.policy import write_policy

DNS = {"dnsPolicy": "None", "dnsConfig": {"nameservers": [RESOLVER], "options": [{"name": "ndots", "value": "5"}],
                                          "searches": ["default.svc.cluster.local", "cluster.local"]}}


def test_allowed_and_denied(hosts, cluster):
    cluster.create_pod("closed", **DNS)
    cluster.wait_until_ready("closed")
    assert cluster.sh("closed", TRY_HOSTS) == CLOSED
    assert hosts.lookups == hosts.connections == []

    Path("/etc/agentrt").mkdir(exist_ok=True)  # the lane's own /etc
    policy = write_policy(Path("/etc/agentrt"), ALLOWING_POLICY)
    try:
        cluster.create_pod("allowing", container("main"), container("side"),
                           initContainers=[container("first", "wget -qO- http://web.example.com/hello")], **DNS)
        cluster.wait_until_ready("allowing")
    finally:
        policy.unlink()
    assert cluster.sh("allowing", TRY_HOSTS) == cluster.sh("allowing", TRY_HOSTS, "side") == ALLOWED
    assert all(name.startswith("web.example.com") for name in hosts.lookups)
