"""What the workload and the operator are told after `policy reload`."""
import json


def test_the_workload_reads_the_new_mode(allow, agentrt, set_network):
    container = allow()
    agentrt("update", "--pids-limit", "77", container.id).ok()
    before = json.loads(container.sh("cat /run/agentrt/limits.json"))
    set_network(mode="public")
    agentrt("policy", "reload", container.id).ok()
    assert json.loads(container.sh("cat /run/agentrt/limits.json")) == {**before, "pids": 77, "network": "public"}


def test_the_operator_is_told_that_limits_stay(allow, agentrt):
    assert "limits" in agentrt("policy", "reload", allow().id).ok()
