"""The gvisor tier under Docker."""
import pytest

from harness import command, lane
from harness.docker import IMAGE, Docker
from harness.network import RESOLVER, WEB
from harness.policy import write_policy
from harness.terminal import spawn_on_terminal

GVISOR = "--runtime=agentrt-custom"


@pytest.fixture
def tier_name():
    return "gvisor"


@pytest.fixture(scope="module")
def daemon(session_tmp, rootfs_template):
    (session_tmp / "gvisor-docker").mkdir()
    engine = Docker(session_tmp / "gvisor-docker")
    try:
        engine.start(rootfs_template)
        yield engine
    finally:
        engine.stop()
        # dockerd leaves the lane dropping what it forwards, and later tests reach their hosts through it.
        command.run(["iptables", "--policy", "FORWARD", "ACCEPT"]).ok()


@pytest.fixture
def docker(daemon, tier):
    write_policy(daemon.custom, {"profiles": {"default": tier.keys}})
    yield daemon
    daemon.remove_containers()


def test_a_shell_on_a_terminal_with_exec_and_stop(docker):
    process, terminal = spawn_on_terminal(docker, "run", "-it", "--name=shell", GVISOR, IMAGE, "sh")
    with terminal:
        terminal.expect("$ ")
        terminal.type("trap 'exit 7' TERM; uname -r; while :; do sleep 0.05; done\r")
        terminal.expect("4.4.0")
        result = docker("exec", "-i", "shell", "sh", "-c", "cat >/dev/stdout; uname -r; id -u; exit 3", input="in\n")
        assert (result.code, result.out.split()) == (3, ["in", "4.4.0", "1000"]), result
        for verb in ("pause", "unpause", "stop"):
            docker(verb, "shell").ok()
        assert process.wait(lane.TIMEOUT) == 7


def test_the_allowlist_and_no_lookups_as_root(hosts, docker, tier):
    write_policy(docker.custom, {"profiles": {"default": {**tier.keys, "network": {"allow": ["web.example.com"]}}}})
    assert docker.sh(f"for host in web.example.com other.example.net; do {tier.FETCH} || echo denied; done",
                     GVISOR, f"--dns={RESOLVER}").split() == ["hello", "denied"]
    assert hosts.connections == [(WEB, 80)]

    # Here the gate would let root reach a resolver, and runsc's sockets are root's.
    docker("network", "create", "--subnet=172.30.0.0/24", "own").ok()
    try:
        assert "NXDOMAIN" in docker.sh(f"nslookup other.example.net {RESOLVER} || true", GVISOR, "--network=own")
    finally:
        docker("network", "rm", "own").ok()
    assert set(hosts.lookups) == {"web.example.com"}
