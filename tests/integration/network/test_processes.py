"""Which process of a network namespace may do what, and what happens when one dies or a reload fails."""
import fcntl
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import command, lane, procfs, seccomp
from harness.audit import events, supervisors
from harness.hosts import ECHO_PORT, GREETING_PORT
from harness.network import OTHER, WEB
from harness.wait import wait_for

GREETING = b"greetings\n"


def proxies():
    return procfs.pids_named("agentrt-proxy")


def gate_of(pod):
    return command.run(["ip", "netns", "exec", pod.name, "nft", "list", "ruleset"]).ok()


@pytest.mark.parametrize("entries", [[], ["web.example.com"]])
def test_the_proxy_has_no_privilege_and_no_log(allow, pod, entries):
    allow(*entries)
    assert pod.resolve("other.example.net") is None
    (pid,) = proxies()
    status = procfs.status_of(pid)
    assert (int(status["CapPrm"], 16), status["Seccomp"], status["NoNewPrivs"]) == (0, "2", "1")
    assert "0" not in status["Uid"].split() + status["Gid"].split()
    assert os.stat(f"/proc/{pid}/mem").st_uid == 0, "the mark of a process that cannot be traced or dumped"
    assert not [path for path in procfs.open_files(pid) if "audit" in path or "denials" in path]

    filters = seccomp.filters_of(pid)
    assert seccomp.allows(filters, seccomp.number("sendmsg"), first_argument=4)
    for call in ("openat", "socket", "connect", "execve", "clone", "kill", "ftruncate", "close"):
        assert not seccomp.allows(filters, seccomp.number(call), first_argument=socket.AF_INET), call
    assert not seccomp.allows(filters, seccomp.number("sendmsg"), first_argument=20), "a dialled socket"


def test_a_closed_network_has_a_proxy_only_while_it_is_asked(allow, pod, logged):
    allow()
    assert proxies() == []
    for name in ("first.example.net", "second.example.net"):
        assert pod.resolve(name) is None and len(proxies()) == 1
        logged("net.denied", host=name)
        wait_for(lambda: not proxies(), "the idle proxy to exit")


def test_a_dead_proxy_is_logged_and_restarted(allow, agentrt, pod, hosts):
    container, second = allow(f"{WEB}:22"), allow(f"{WEB}:22")
    supervisor = supervisors(container.id)["supervisor"]
    os.kill(supervisor, signal.SIGSTOP)
    os.kill(*proxies(), signal.SIGKILL)
    wait_for(lambda: not proxies(), "its end")
    with pod.connect(WEB, GREETING_PORT) as waiting:
        with pytest.raises(ConnectionRefusedError):
            pod.connect(OTHER, GREETING_PORT)
        assert hosts.connections == []
        os.kill(supervisor, signal.SIGCONT)
        assert waiting.recv(100) == GREETING
    for member in (container, second):
        lost, = wait_for(lambda: events(agentrt, member.id, "helper.lost"), "the line")
        assert (lost["helper"], lost["status"]) == ("agentrt-proxy", 128 + signal.SIGKILL)


def test_a_dead_supervisor_closes_the_network_until_a_reload(allow, agentrt, pod, hosts, logged):
    first, second = allow(f"{WEB}:22"), allow(f"{WEB}:22")
    os.kill(supervisors(first.id)["supervisor"], signal.SIGKILL)
    wait_for(lambda: not proxies(), "the proxy to follow")
    logged("helper.lost", id=second.id, helper="agentrt-supervisor")
    with pytest.raises(ConnectionRefusedError):
        pod.connect(WEB, GREETING_PORT)
    agentrt("policy", "reload", first.id).ok()
    assert pod.exchange(WEB, GREETING_PORT) == GREETING
    logged("net.allowed", id=first.id)
    first.delete("--force").ok()
    assert [line["event"] for line in events(agentrt, first.id)][-2:] == ["supervisor.lost", "exit"]


def test_every_container_of_a_closed_pod_hears_of_denials(allow, agentrt, set_network, pod, logged):
    first, second = allow(), allow()
    assert pod.resolve("other.example.net") is None
    for member in (first, second):
        logged("net.denied", id=member.id, host="other.example.net")
    set_network(f"{WEB}:22")
    agentrt("policy", "reload", second.id).ok()
    first.delete("--force").ok()
    assert pod.exchange(WEB, GREETING_PORT) == GREETING


def test_a_reload_that_fails_changes_nothing(make_runtime, agentrt, member, set_network, pod, tmp):
    for program in ("agentrt", "agentrt-init", "agentrt-supervisor"):
        shutil.copy(lane.BUILD / program, tmp)
    shutil.copy("/bin/false", tmp / "agentrt-proxy")
    damaged = make_runtime(tmp / "agentrt")
    damaged.flags = agentrt.flags
    container = damaged.launch(member)
    before = gate_of(pod)
    set_network(f"{WEB}:22")
    damaged("policy", "reload", container.id).error("agentrt-proxy does not answer")
    assert gate_of(pod) == before
    with pytest.raises(ConnectionRefusedError):
        pod.connect(WEB, GREETING_PORT)
    assert "does not answer" in events(damaged, container.id, "reload")[0]["failure"]
    container.delete("--force").ok()


def test_a_reload_is_logged(allow, agentrt, set_network):
    container = allow()
    set_network("web.example.com")
    agentrt("policy", "reload", container.id).ok()
    line, = events(agentrt, container.id, "reload")
    assert (line["mode"], line["allow"], line["policy"]) == ("allowlist", ["web.example.com"], str(agentrt.flags[1]))


def test_a_flood_of_connections_takes_little_of_the_log(allow, agentrt, pod, tmp):
    container = allow(f"{WEB}:{ECHO_PORT}")
    for _ in range(1500):
        assert pod.exchange(WEB, ECHO_PORT, b"x") == b"x"
    container.delete("--force").ok()
    lines = events(agentrt, container.id, "net.allowed")
    assert sum(line["count"] for line in lines) == sum(line["sent"] for line in lines) == 1500
    assert len(lines) < 500 + 2 * events(agentrt, container.id, "exit")[0]["wallMs"] / 1000 + 10


def test_a_reload_that_gave_up_is_not_carried_out_later(allow, agentrt, set_network, pod, logged):
    container = allow("other.example.net")
    supervisor = supervisors(container.id)["supervisor"]
    set_network("other.example.net", "web.example.com")
    # The container's lock holds the reload between its first question to the supervisor and its order.
    folder = os.open(agentrt.root / container.id, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with subprocess.Popen([agentrt.program, "--root", agentrt.root, *agentrt.flags, "policy", "reload",
                           container.id]) as reload:
        try:
            wait_for(lambda: "lock" in Path(f"/proc/{reload.pid}/wchan").read_text(), "it to await the lock")
            os.kill(supervisor, signal.SIGSTOP)
            os.close(folder)
            wait_for(lambda: "poll" in Path(f"/proc/{reload.pid}/wchan").read_text(), "it to await the answer")
        finally:
            reload.kill()
    os.kill(supervisor, signal.SIGCONT)
    agentrt("explain", container.id).ok()  # the supervisor answers in turn
    assert pod.resolve("web.example.com") is None
    logged("net.denied", host="web.example.com", rule="network")


def test_a_proxy_that_hangs_ends_with_its_supervisor(allow):
    container = allow(f"{WEB}:22")
    os.kill(*proxies(), signal.SIGSTOP)
    os.kill(supervisors(container.id)["supervisor"], signal.SIGKILL)
    wait_for(lambda: not proxies(), "the proxy to follow")


def test_a_proxy_that_cannot_start_is_logged(make_runtime, agentrt, member, pod, tmp, logged):
    for program in ("agentrt", "agentrt-init", "agentrt-supervisor", "agentrt-proxy"):
        shutil.copy(lane.BUILD / program, tmp)
    damaged = make_runtime(tmp / "agentrt")
    damaged.flags = agentrt.flags
    container = damaged.launch(member)
    (tmp / "agentrt-proxy").chmod(0o644)
    with pytest.raises(ConnectionRefusedError):
        pod.connect(WEB, GREETING_PORT)
    logged("helper.lost", helper="agentrt-proxy")
    filters = seccomp.filters_of(supervisors(container.id)["supervisor"])
    assert seccomp.allows(filters, seccomp.number("waitid")), "glibc 2.39 reaps a failed spawn with it"
    container.delete("--force").ok()


def test_a_proxy_from_a_closed_spell_has_room_for_every_connection(allow, agentrt, set_network, pod):
    agentrt.launcher = ["prlimit", "--nofile=1024:4096"]
    container = allow(f"{WEB}:22")
    set_network()
    agentrt("policy", "reload", container.id).ok()
    (first,) = proxies()
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not procfs.is_alive(first), "its end")
    assert pod.resolve("other.example.net") is None
    set_network(f"{WEB}:22")
    agentrt("policy", "reload", container.id).ok()
    assert re.search(r"open files +4096 ", Path(f"/proc/{proxies()[0]}/limits").read_text())
