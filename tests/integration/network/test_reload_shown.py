"""What the workload is told after `policy reload`."""
import json


def test_the_workload_reads_the_new_mode(allow, agentrt, set_network):
    container = allow()
    agentrt("update", "--pids-limit", "77", container.id).ok()
    before = json.loads(container.sh("cat /run/agentrt/limits.json"))
    set_network(mode="public")
    agentrt("policy", "reload", container.id).ok()
    assert json.loads(container.sh("cat /run/agentrt/limits.json")) == {**before, "pids": 77, "network": "public"}
