"""containerd's own runc shim, with agentrt in runc's place."""
import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import cgroups, command, lane, manual
from harness.asking import answer
from harness.engine import POLITE, assert_hardened
from harness.network import Pod
from harness.policy import write_policy
from harness.seccomp import probe
from harness.terminal import listen
from harness.wait import wait_for

PROFILES = "/etc/containerd/agentrt-profiles"


def test_container_is_hardened(ctr):
    assert_hardened(ctr.run("cat", "/proc/self/status").ok())
    # ctr sends no seccomp profile.
    assert ctr.run("sh", "-c", probe("unshare", 0)).ok() == "EPERM"


def test_stdio_and_exit_code(ctr):
    result = ctr.run("sh", "-c", "head -n 1 >/dev/stdout; echo problem >/dev/stderr; exit 42", input="data\n")
    assert (result.code, result.out, result.err) == (42, "data\n", "problem\n")
    assert "executable file not found" in ctr.run("missing").err


def test_exec_is_hardened(ctr):
    container = ctr.launch()
    assert_hardened(ctr.exec(container, "cat", "/proc/self/status").ok())
    assert ctr.exec(container, "sh", "-c", "exit 7").code == 7


def test_pause_and_resume(ctr):
    container = ctr.launch()
    ctr("tasks", "pause", container).ok()
    assert ctr.status(container) == "PAUSED"
    ctr.exec(container, "true").failed("paused")
    ctr("tasks", "resume", container).ok()
    assert ctr.exec(container, "echo", "awake").ok() == "awake"


def test_limits_and_metrics(ctr):
    container = ctr.launch("exec sleep 1000", "--memory-limit", 64 << 20)
    cgroup = f"{lane.CGROUP}/{container}"
    assert (cgroups.memory_limit(cgroup), cgroups.cpu_limit(cgroup)) == (64 << 20, 1)
    assert "pids.limit 256" in " ".join(ctr("tasks", "metrics", container).ok().split())
    assert cgroups.membership(ctr("tasks", "ps", container).ok().split()[2]) == {cgroup}


def test_stop(ctr):
    container = ctr.launch(POLITE.replace("echo ready", "touch /tmp/ready"))
    wait_for(lambda: ctr.exec(container, "test", "-e", "/tmp/ready").code == 0, "the container's trap")
    ctr("tasks", "kill", container).ok()
    wait_for(lambda: ctr.status(container) == "STOPPED", "the container to stop")
    assert "exit code 5" in ctr("tasks", "delete", container).err


def test_paused_container_can_be_removed(ctr):
    container = ctr.launch()
    ctr("tasks", "pause", container).ok()
    ctr("tasks", "delete", "--force", container)
    assert ctr("tasks", "list", "--quiet").ok() == ""


def test_link_chooses_the_profile(ctr):
    script = "touch /etc/file && chown 5:5 /etc/file && id -u"
    assert ctr.run("sh", "-c", script, runtime=f"{PROFILES}/agentrt-dev").ok() == "0"
    result = ctr.run("true", flags=["--memory-limit", 1 << 30], runtime=f"{PROFILES}/agentrt-strict")
    assert "refused by policy [limit-ceiling]" in result.err


@pytest.mark.parametrize("flag, rule", [("--privileged", "privileged"), ("--net-host", "host-namespace")])
def test_refusal(ctr, flag, rule):
    result = ctr.run("echo", "ran", flags=[flag])
    assert result.out == "" and f"refused by policy [{rule}]" in result.err


def test_mock_control_socket(ctr, tmp):
    with listen(tmp / "containerd.sock", by_full_path=True):
        result = ctr.run("true", flags=["--mount", f"type=bind,src={tmp}/containerd.sock,dst=/s,options=rbind"])
    assert "refused by policy [control-socket]" in result.err


def test_manual(ctr, program, monkeypatch):
    monkeypatch.setenv("CONTAINERD_NAMESPACE", ctr.namespace)
    # ctr does not depend on the config, and the Kubernetes lane restarts containerd.
    manual.follow("guides/containerd.md", actions={f"sudo systemctl restart {service}": lambda: None
                                                   for service in ("containerd", "k3s")})
    command.run([program, "install", "containerd"]).ok()


def test_asking(hosts, ctr, program):
    """`approve` is not told the state root, which the shim has chosen."""
    def agentrt(*args):
        return command.run([program, *args])

    Path("/etc/agentrt").mkdir(exist_ok=True)
    policy = write_policy(Path("/etc/agentrt"), {"profiles": {"default": {"network": {"ask": "60s"}}}})
    try:
        container = ctr.launch("exec sleep 1000", "--mount",
                               f"type=bind,src={hosts.resolv_conf},dst=/etc/resolv.conf,options=rbind:ro")
    finally:
        policy.unlink()
    pid = int(ctr("tasks", "list").ok().split()[-2])
    with contextlib.closing(Pod(pid)), ThreadPoolExecutor() as pool:
        for host, word, output in ("tenant.example.net", "no", ""), ("web.example.com", "always", "hello\n"):
            client = pool.submit(ctr.exec, container, "wget", "-qO-", f"http://{host}/hello")
            answer(agentrt, f"{host}:80", word, container)
            assert client.result().out == output
    assert set(hosts.lookups) == {"web.example.com"}
