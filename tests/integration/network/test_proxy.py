"""agentrt-proxy: modes, pods, reloading and limits."""
import contextlib
import os
import resource
import socket
import struct
import threading
from pathlib import Path

import pytest

from harness import command, procfs
from harness.hosts import ECHO_PORT, GREETING_PORT, PROXY_PORT
from harness.network import OTHER, OTHER6, PRIVATE, RESOLVER, WEB, entered
from harness.wait import wait_for

GREETING = b"greetings\n"
MAX_CONNECTIONS = 1024


def echoes(connection):
    with contextlib.suppress(OSError):
        connection.sendall(b"x")
        return connection.recv(1) == b"x"
    return False


def test_an_internal_name_needs_its_address_listed(allow, pod):
    allow("inside.example.com:*", f"{PRIVATE}:22")
    assert pod.exchange("inside.example.com", GREETING_PORT) == GREETING
    assert pod.exchange("inside.example.com", ECHO_PORT, b"x") == b""


@pytest.mark.parametrize("address, entry", [(OTHER, OTHER), (OTHER6, f"[{OTHER6}]")])
def test_the_leg_over_loopback_is_not_paced(allow, pod, address, entry):
    allow(f"{entry}:*")
    with pod.connect(address, ECHO_PORT) as connection:
        assert echoes(connection)
        assert " reno " in command.run(["ss", "--net", pod.name, "--tcp", "--info", "sport = :4"]).ok()


def test_an_allowed_connection_that_fails_says_why(allow, agentrt, pod, logged):
    container = allow("gone.example.com:81", "web.example.com:81")
    for host, failure in (("gone.example.com", "unresolved"), ("web.example.com", "unreachable")):
        assert pod.exchange(host, 81) == b""
        assert logged("net.allowed", host=host)["failure"] == failure
        assert f"allowed but {failure}" in agentrt("audit", container.id).ok()
        assert failure in container.sh("cat /run/agentrt/denials.jsonl")


def test_public_mode(allow, pod, logged):
    allow(mode="public")
    for host in ("other.example.net", OTHER, OTHER6):
        assert pod.exchange(host, GREETING_PORT) == GREETING
    for host in ("inside.example.com", PRIVATE):
        assert pod.exchange(host, GREETING_PORT) == b""
        logged("net.denied", host=host, rule="internal-address")


@pytest.mark.parametrize("rules", [{"mode": "public"}, {"allow": ["db:22", "web.example.com:22"]}])
def test_search_list(agentrt, make_bundle, set_network, pod, tmp, rules):
    set_network(f"{PRIVATE}:22", *rules.get("allow", []), mode=rules.get("mode", "allowlist"))
    (tmp / "resolv.conf").write_text(f"nameserver {RESOLVER}\nsearch corp.example\noptions ndots:5\n")
    bundle = make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf")
    assert agentrt.sh(bundle, "nc db 22; nc web.example.com 22").split() == ["greetings"] * 2


def test_a_later_container_does_not_change_the_pods_resolver(allow, agentrt, make_bundle, pod, tmp):
    allow("web.example.com:22")
    (tmp / "resolv.conf").write_text("")
    agentrt.sh(make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf"), "true")
    assert pod.exchange("web.example.com", GREETING_PORT) == GREETING


def test_upstream_proxy(allow, pod, hosts):
    allow("web.example.com:22", "gone.example.com:22", "inside.example.com:22",
          upstreamProxy=f"http://other.example.net:{PROXY_PORT}")
    assert pod.exchange("web.example.com", GREETING_PORT) == GREETING
    assert pod.exchange("gone.example.com", GREETING_PORT) == pod.exchange("inside.example.com", GREETING_PORT) == b""
    assert pod.exchange(OTHER, PROXY_PORT) == b""
    assert hosts.tunnels == ["web.example.com:22", "gone.example.com:22"]


def test_a_request_sent_byte_by_byte(allow, pod):
    allow("web.example.com")
    with pod.connect("web.example.com", 80) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in b"GET /hello HTTP/1.1\r\nHost: web.example.com\r\nConnection: close\r\n\r\n":
            connection.send(bytes([byte]))
        assert connection.makefile("rb").read().endswith(b"hello\n")


def test_streams_arrive_whole_beside_readers_that_stall(allow, pod):
    allow(f"{WEB}:{ECHO_PORT}")
    data = os.urandom(8 << 20)
    with contextlib.ExitStack() as stack:
        for stalled_count in (0, 10):
            for _ in range(stalled_count):
                stalled = stack.enter_context(pod.connect(WEB, ECHO_PORT))
                stalled.settimeout(0.1)
                with contextlib.suppress(TimeoutError):
                    stalled.sendall(data * 4)
            connection = stack.enter_context(pod.connect(WEB, ECHO_PORT))
            threading.Thread(target=connection.sendall, args=(data,)).start()
            assert connection.makefile("rb").read(len(data)) == data


def test_connections_are_capped(allow, pod, logged):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    allow(f"{WEB}:{ECHO_PORT}")
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(pod.connect(WEB, ECHO_PORT)) for _ in range(MAX_CONNECTIONS)]
        assert pod.exchange(WEB, ECHO_PORT, b"x") == b""
        logged("net.denied", rule="network-limit")
        assert all(map(echoes, held))
    wait_for(lambda: pod.exchange(WEB, ECHO_PORT, b"x"), "a free place")


def test_a_client_that_has_gone_frees_its_place(allow, pod, hosts, logged):
    allow(f"{WEB}:9")
    with hosts.world.socket(WEB) as listener:
        listener.bind((WEB, 9))
        listener.listen()
        with pod.connect(WEB, 9) as client, listener.accept()[0] as silent:
            client.shutdown(socket.SHUT_WR)
            assert silent.recv(1) == b""
            wait_for(lambda: command.run(["ss", "-N", pod.name, "-tno"]).ok().count("keepalive") == 2, "both probes")
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
            client.close()
            logged("net.allowed", port=9)


def test_containers_of_a_pod_come_and_go(allow, pod, logged):
    entry = f"web.example.com:{ECHO_PORT}"
    first, second = allow(entry), allow(entry)
    with pod.connect("web.example.com", ECHO_PORT) as connection:
        first.delete("--force").ok()
        third = allow(entry)
        second.delete("--force").ok()
        assert echoes(connection) and len(procfs.pids_named("agentrt-proxy")) == 1
        assert pod.resolve("other.example.net") is None
        logged("net.denied", id=third.id, host="other.example.net")
        third.delete("--force").ok()
        logged("net.allowed", id=third.id, sent=1)
    wait_for(lambda: not procfs.pids_named("agentrt-proxy"), "the proxy to end")
    allow(entry)
    assert pod.exchange("web.example.com", ECHO_PORT, b"x") == b"x"


def test_reload(allow, agentrt, set_network, pod):
    container = allow()

    def reload(*entries, **network):
        set_network(*entries, **network)
        agentrt.flags = []  # it remembers the file
        return agentrt("policy", "reload", container.id)

    reload("web.example.com:7", "other.example.net:7").ok()
    with pod.connect("web.example.com", ECHO_PORT) as kept, pod.connect("other.example.net", ECHO_PORT) as cut:
        assert echoes(kept) and echoes(cut)
        reload("web.example.com:7").ok()
        assert echoes(kept) and not echoes(cut)
        reload("*").error("anyone can own")
        reload(mode="open").error("start it again")
        assert echoes(kept)
        reload().ok()
        assert not echoes(kept) and pod.resolve("web.example.com") is None


def test_a_long_list(allow, pod):
    allow(*(f"192.0.2.{n % 256}:{n + 1}" for n in range(400)), *(f"h{n}.example.com" for n in range(2000)), f"{WEB}:22")
    assert pod.exchange(WEB, GREETING_PORT) == GREETING


def test_the_proxy_may_use_a_port_that_the_workload_has_used(allow, pod):
    """Both ask the same resolver, so only the mark tells their flows apart."""
    allow("web.example.com:*")
    with entered(pod.path):
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("40000 40019")
    for _ in range(100):
        assert pod.resolve("web.example.com")
    assert pod.exchange("web.example.com", GREETING_PORT) == GREETING
