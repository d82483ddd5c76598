"""The workload gets real addresses. Which name a connection is for, and which address is then dialled."""
import contextlib
import json
import os
import select
import signal
import socket
import ssl
import struct
import subprocess
import threading

import pytest

from harness import command, procfs
from harness.audit import events
from harness.hosts import ECHO_PORT, GREETING_PORT, TLS_PORT
from harness.network import LINK_LOCAL, OTHER, PRIVATE, RESOLVER, WEB, WEB6, ip
from harness.wait import wait_for

GREETING = b"greetings\n"
SILENT = "203.0.113.77"
CLUSTER = f"nameserver {RESOLVER}\nsearch team.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
FULL_NAME = "web.team.svc.cluster.local"


def get(host):
    return f"GET /hello HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode()


def test_a_cached_address_keeps_working(allow, agentrt, pod, hosts, logged):
    container = allow("*.example.com:*")
    assert pod.resolve("web.example.com") == WEB
    for name in ("web.example.com", *(f"n{number}.example.com" for number in range(5000))):
        hosts.names[name] = [OTHER]
        assert pod.resolve(name) == OTHER
    agentrt("policy", "reload", container.id).ok()
    os.kill(*procfs.pids_named("agentrt-proxy"), signal.SIGKILL)
    logged("helper.lost")
    assert pod.exchange(WEB, 80, get("web.example.com")).endswith(b"hello\n")
    assert pod.exchange(WEB, GREETING_PORT) == GREETING
    assert {address for address, _ in hosts.connections} == {WEB}


def test_an_address_is_open_only_once_an_allowed_name_has_led_there(allow, agentrt, set_network, pod, logged):
    container = allow("web.example.com:22", "other.example.net:7")
    assert pod.exchange(WEB, GREETING_PORT) == b""
    logged("net.denied", host=WEB, port=GREETING_PORT)
    assert pod.exchange("web.example.com", GREETING_PORT) == GREETING
    # On a port of another entry's, and on one of none.
    for port in (ECHO_PORT, 80):
        assert pod.exchange(WEB, port, b"x") == b""
        logged("net.denied", host="web.example.com", port=port, rule="network")
    set_network("other.example.net:22")
    agentrt("policy", "reload", container.id).ok()
    assert pod.exchange(WEB, GREETING_PORT) == b""


@pytest.mark.parametrize("port", [443, TLS_PORT])
def test_two_allowed_names_at_one_address(allow, pod, hosts, logged, port):
    names = ["web.example.com", "a.cdn.example.com"]
    allow(*(f"{name}:{port}" for name in names))
    tls = ssl.create_default_context(cafile=hosts.certificate)
    assert set(map(pod.resolve, names)) == {WEB}
    for name in names:
        with tls.wrap_socket(pod.connect(WEB, port), server_hostname=name) as connection:
            connection.sendall(get(name))
            assert connection.makefile("rb").read().endswith(b"hello\n")
        logged("net.allowed", host=name, address=WEB)
    with pytest.raises(OSError):
        tls.wrap_socket(pod.connect(WEB, port), server_hostname="tenant.example.net")
    logged("net.denied", host="tenant.example.net", rule="host-mismatch")


def test_addresses_are_raced(allow, pod, hosts, logged):
    ip(f"neighbour replace {SILENT} lladdr 02:00:00:00:00:77 dev world")
    hosts.names["web.example.com"] = [SILENT, "203.0.113.1", WEB6]
    allow("web.example.com:22")
    pod.ask("web.example.com", 28)
    assert pod.exchange("web.example.com", GREETING_PORT) == GREETING
    logged("net.allowed", address=WEB6)
    assert SILENT not in command.run(["ss", "-N", pod.name, "-tn", "state", "syn-sent"]).ok(), "the loser is closed"

    # The next connection does not wait for it again.
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind((pod.name, 0x800))
        assert pod.exchange(SILENT, GREETING_PORT) == GREETING
        pod.ask("web.example.com")
        assert socket.inet_aton(RESOLVER) in wire.recv(2048)


def test_the_rest_of_a_cancelled_download_is_no_denial(allow, agentrt, pod, hosts):
    (hosts.files / "large").write_bytes(bytes(8 << 20))
    container = allow("web.example.com")
    for _ in range(40):
        with pod.connect("web.example.com", 80) as connection:
            connection.sendall(get("web.example.com").replace(b"hello", b"large"))
            assert connection.recv(1) == b"H"
    # What the kernel sends when a packet comes for a socket that has closed: a reset, and "port unreachable".
    for protocol, packet in ((socket.IPPROTO_TCP, struct.pack("!2H2I2B3H", 999, 81, 1, 1, 0x50, 4, 0, 0, 0)),
                             (socket.IPPROTO_ICMP, b"\3\3\xfc\xfc" + bytes(32))):
        with pod.socket(WEB, socket.SOCK_RAW, protocol) as sender, pytest.raises(PermissionError):
            sender.sendto(packet, (WEB, 0))
    container.delete("--force").ok()
    assert events(agentrt, container.id, "net.denied") == []


@pytest.fixture
def in_cluster(agentrt, make_bundle, pod, hosts, tmp):
    """Runs a script where names are looked up as in a pod of the namespace `team`."""
    (tmp / "resolv.conf").write_text(CLUSTER)
    hosts.names[FULL_NAME] = [PRIVATE]

    def run(script):
        bundle = make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf")
        return bundle.id, agentrt.run(bundle.shell(script)).out.split()
    return run


@pytest.mark.parametrize("entry", ["web", FULL_NAME, "*.team.svc.cluster.local"])
def test_one_entry_for_a_service_by_any_of_its_names(agentrt, in_cluster, set_network, entry):
    set_network(services=[entry])
    names = ["web", FULL_NAME, f"{FULL_NAME}.", "web.team", "web.team.svc"]
    assert in_cluster("".join(f"wget -qO- http://{name}/hello;" for name in names))[1] == ["hello"] * len(names)
    assert "denied" not in agentrt("audit").ok(), "libc's wrong guesses on the way are no denials"


@pytest.mark.parametrize("entry", ["web", "*.team.svc.cluster.local"])
def test_another_teams_service_is_logged_as_denied(agentrt, in_cluster, set_network, entry):
    set_network(services=[entry])
    assert in_cluster("wget -qO- http://db.other.svc.cluster.local/hello || echo denied")[1] == ["denied"]
    lines = [line for line in agentrt("audit").ok().splitlines() if "denied [network]" in line]
    assert any("connection to db.other" in line for line in lines)


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", LINK_LOCAL, "224.0.0.1", "203.0.113.1"])
def test_a_service_leads_to_private_addresses_only(allow, pod, hosts, logged, address):
    hosts.names["db"] = [address]
    allow(services=["db:22"])
    assert pod.exchange("db", GREETING_PORT) == b""
    logged("net.denied", host="db", address=address, rule="internal-address")


def test_a_search_domain_does_not_open_another_tenant(agentrt, make_bundle, set_network, pod, hosts, logged, tmp):
    hosts.names["tenant.example.net.example.com"] = [WEB]
    (tmp / "resolv.conf").write_text(f"nameserver {RESOLVER}\nsearch example.com\n")
    set_network("*.example.com")
    agentrt.launch(make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf"))
    assert pod.exchange("web.example.com", 80, get("web")).endswith(b"hello\n")
    assert pod.exchange("tenant.example.net.example.com", 80, get("tenant.example.net")) == b""
    logged("net.denied", host="tenant.example.net", rule="host-mismatch")


def test_an_address_is_no_service(agentrt, set_network):
    set_network(services=["10.0.0.1:80"])
    agentrt("policy", "check").error("network.services[0]", "put it in network.allow")


def test_one_round_of_suggest_reaches_a_service(agentrt, in_cluster, set_network, pod, tmp):
    script = "nc web 22; nc metadata 80"
    container, output = in_cluster(script)
    profile = json.loads(agentrt("policy", "suggest", container).ok())["profiles"]["suggested"]
    assert (output, profile["network"]) == ([], {"services": ["web:*"]})
    assert "add it with its port to network.services" in agentrt("explain", container).ok()
    command.run(["ip", "netns", "exec", pod.name, "nft", "delete", "table", "inet", "agentrt"]).ok()  # as in a new pod
    set_network(**profile["network"])
    assert in_cluster(script)[1] == ["greetings"]


@pytest.mark.parametrize("mode", ["allowlist", "public"])
def test_beside_a_sidecar_that_redirects_tcp(allow, pod, hosts, mode):
    """As a mesh does it: all TCP but the sidecar's own goes to the sidecar, which dials the original address."""
    subprocess.run(["ip", "netns", "exec", pod.name, "nft", "-f", "-"], check=True, text=True, input="""
        table ip mesh { chain output { type nat hook output priority -100
            meta mark 1337 return; ip daddr 127.0.0.0/8 return; meta l4proto tcp redirect to :15001; }; }""")
    passed = []

    def sidecar(listener):
        for _ in range(2):
            with listener.accept()[0] as client, pod.socket(WEB) as server:
                port, address = struct.unpack("!2xH4s8x", client.getsockopt(socket.SOL_IP, 80, 16))
                passed.append(socket.inet_ntoa(address))
                server.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 1337)
                with contextlib.suppress(ConnectionError):
                    server.connect((passed[-1], port))
                    client.sendall(server.recv(100))

    with pod.socket(WEB) as listener:
        listener.bind(("127.0.0.1", 15001))
        listener.listen()
        allow("web.example.com:22", mode=mode)
        threading.Thread(target=sidecar, args=(listener,), daemon=True).start()
        assert pod.exchange("web.example.com", GREETING_PORT) == GREETING
        assert pod.exchange(PRIVATE, GREETING_PORT) == b""
    wait_for(lambda: passed == [WEB, PRIVATE], "both to pass the sidecar once")
    assert hosts.connections == [(WEB, GREETING_PORT)]


def test_requests_for_two_names_on_one_connection(allow, pod, hosts, logged):
    """Each name in turn looks like the right one."""
    names = ["web.example.com", "a.cdn.example.com"]
    allow(*names)
    assert set(map(pod.resolve, names)) == {WEB}
    with pod.connect(WEB, 80) as connection:
        connection.sendall("".join(f"GET /hello HTTP/1.1\r\nHost: {name}\r\n\r\n" for name in names).encode())
        wait_for(lambda: len(hosts.connections) > 2 or select.select([connection], [], [], 0)[0], "an outcome")
    assert len(hosts.connections) <= 2 and not hosts.requests
    logged("net.denied", rule="host-mismatch")


def test_short_names_of_two_hosts_at_one_address(agentrt, make_bundle, set_network, pod, hosts, logged, tmp):
    hosts.names["wiki.example.com"] = [WEB]
    (tmp / "resolv.conf").write_text(f"nameserver {RESOLVER}\nsearch example.net example.com\n")
    set_network("*.example.com")
    agentrt.launch(make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf"))
    assert pod.resolve("wiki.example.com") == pod.resolve("web.example.com") == WEB
    assert pod.exchange(WEB, 80, get("wiki")).endswith(b"hello\n")
    logged("net.allowed", host="wiki.example.com")


@pytest.fixture
def only_at_other(hosts):
    """A port that is closed at every other address."""
    with hosts.world.socket(OTHER) as listener:
        listener.bind((OTHER, 0))
        listener.listen()
        yield listener.getsockname()[1]


@pytest.mark.parametrize("mode", ["allowlist", "public"])
def test_one_name_cannot_draw_away_the_connections_of_another(allow, pod, hosts, logged, only_at_other, mode):
    hosts.names["other.example.net"] = [WEB, OTHER]
    allow("web.example.com:*", "other.example.net:*", mode=mode)
    assert pod.resolve("web.example.com") == pod.resolve("other.example.net") == WEB
    assert pod.exchange(WEB, only_at_other) == b""
    logged("net.allowed", address=WEB, failure="unreachable")

    hosts.names["web.example.com"] = [WEB, OTHER]
    with pod.connect("web.example.com", only_at_other):
        wait_for(lambda: f"{OTHER}:" in command.run(["ss", "-N", pod.name, "-tn"]).ok(), "an address of both names")


def test_a_closed_port_does_not_count_against_an_address(allow, pod, hosts, only_at_other):
    hosts.names["web.example.com"] = [WEB, OTHER]
    allow("web.example.com:*")
    with pod.connect("web.example.com", only_at_other):
        wait_for(lambda: f"{OTHER}:" in command.run(["ss", "-N", pod.name, "-tn"]).ok(), "the second address")
    assert pod.exchange(WEB, GREETING_PORT) == GREETING
    assert hosts.connections == [(WEB, GREETING_PORT)]


def test_the_addresses_of_a_hosts_file_are_raced(agentrt, member, set_network, pod, hosts, tmp):
    ip(f"neighbour replace {SILENT} lladdr 02:00:00:00:00:77 dev world")
    (tmp / "hosts").write_text(f"{SILENT} listed.example.com\n{WEB6} listed.example.com\n")
    set_network("listed.example.com:22")
    agentrt.launch(member.bind(tmp / "hosts", "/etc/hosts", "ro"))
    assert pod.exchange(SILENT, GREETING_PORT) == GREETING


def test_a_hosts_file_with_very_many_names_for_one_address(agentrt, member, set_network, pod, hosts, logged, tmp):
    (tmp / "hosts").write_text("".join(f"{WEB} n{number}.example.com\n" for number in range(100_000)))
    set_network("*.example.com")
    agentrt.launch(member.bind(tmp / "hosts", "/etc/hosts", "ro"))
    assert pod.exchange(WEB, 80, get("n77777.example.com")).endswith(b"hello\n")
    logged("net.allowed", host="n77777.example.com")
