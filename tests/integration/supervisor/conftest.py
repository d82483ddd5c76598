import pytest

from harness.policy import write_policy


@pytest.fixture
def log(tmp):
    return tmp / "log/audit.jsonl"


@pytest.fixture
def configure(agentrt, tmp, log):
    """Sets the default profile's keys, and with `audit` those of the log."""
    def write(audit={}, **profile):
        policy = {"audit": {"path": str(log), **audit}, "profiles": {"default": profile}}
        agentrt.flags = ["--policy", write_policy(tmp, policy)]
    return write


@pytest.fixture(autouse=True)
def own_log(configure):
    configure()
