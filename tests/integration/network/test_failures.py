"""The ten ways in which allowlists have failed elsewhere, in the order of docs/explanation/closed-network.md."""
import contextlib
import os
import socket
import ssl

import pytest

from harness.hosts import ECHO_PORT, GREETING_PORT
from harness.network import HOST, OTHER, OTHER6, PRIVATE, RESOLVER, WEB, WEB6, dns_query, dns_records, entered

ETHERNET_IPV4 = 0x800
GREETING = b"greetings\n"


def get(host):
    return f"GET /hello HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


def test_1_an_empty_list_allows_nothing(allow, agentrt, make_member, set_network, pod, hosts):
    allow(mode="allowlist")
    assert pod.resolve("web.example.com") is None
    assert pod.exchange(WEB, 80, get("web.example.com")) == b""
    set_network("")
    agentrt.run(make_member()).error("line 1, column", "network.allow[0]")
    assert hosts.connections == []


def test_2_no_query_is_passed_on(allow, pod, hosts, logged):
    allow("web.example.com")
    assert pod.resolve("secret.web.example.com") is None
    query = dns_query("secret.example.net", kind=16)
    assert dns_records(pod.exchange(RESOLVER, 53, len(query).to_bytes(2, "big") + query)[2:]) is None
    assert hosts.lookups == []
    logged("net.denied", host="secret.web.example.com")
    assert b"hello" in pod.exchange("web.example.com", 80, get("web.example.com"))
    assert set(hosts.lookups) == {"web.example.com"}


def test_2_only_the_name_and_type_of_a_query_go_out(allow, pod):
    allow("web.example.com")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire, pod.socket(RESOLVER, socket.SOCK_DGRAM) as asker:
        wire.bind((pod.name, ETHERNET_IPV4))
        asker.sendto(dns_query("wEb.eXample.com") + b"secret", (RESOLVER, 53))
        assert b"wEb\7eXample" in asker.recv(512)
        assert wire.recv(2048).endswith(dns_query("web.example.com")[12:])


@pytest.mark.parametrize("entries", [[], ["web.example.com"]])
def test_2_an_engines_resolver_on_loopback_is_out_of_reach(allow, pod, entries):
    with pod.socket("127.0.0.11", socket.SOCK_DGRAM) as resolver, pod.socket("127.0.0.1", socket.SOCK_DGRAM) as client:
        resolver.bind(("127.0.0.11", 0))
        client.sendto(b"before", resolver.getsockname())
        allow(*entries)
        with pytest.raises(PermissionError):
            client.sendto(b"secret", resolver.getsockname())


def test_2_the_workload_cannot_answer_in_place_of_dockers_resolver(agentrt, make_bundle, set_network, pod, tmp):
    resolv_conf = tmp / "containers/id/resolv.conf"
    resolv_conf.parent.mkdir(parents=True)
    resolv_conf.write_text("nameserver 127.0.0.11\n")
    set_network("web.example.com")
    with entered(pod.path):
        os.seteuid(1000)
        try:
            forger = socket.socket(type=socket.SOCK_DGRAM)
        finally:
            os.seteuid(0)
    with forger, pod.socket(WEB, socket.SOCK_DGRAM) as asker:
        forger.bind(("127.0.0.11", 53))
        asker.bind(("127.0.0.1", 0))
        forger.sendto(b"before", asker.getsockname())
        agentrt.launch(make_bundle().namespace("network", pod.path).bind(resolv_conf, "/etc/resolv.conf"))
        with pytest.raises(PermissionError):
            forger.sendto(b"forged", asker.getsockname())


def test_2_a_socket_bound_to_an_interface_takes_no_query_out(allow, pod):
    allow()
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire, pod.socket(RESOLVER, socket.SOCK_DGRAM) as asker:
        wire.bind((pod.name, ETHERNET_IPV4))
        asker.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        with contextlib.suppress(OSError):
            asker.sendto(dns_query("secret.example.net"), (RESOLVER, 53))
        # The answer to this comes after whatever went before.
        with socket.socket() as caller, pytest.raises(ConnectionRefusedError):
            caller.connect((pod.address, 9))
        assert b"secret" not in wire.recv(2048)


def test_2_neither_image_nor_workload_chooses_the_resolver(agentrt, make_bundle, set_network, pod, hosts, logged, tmp):
    set_network("web.example.com:22")
    from_image = make_bundle().namespace("network", pod.path)
    from_image.add_file("/etc/resolv.conf", f"nameserver {RESOLVER}\n")
    assert agentrt.sh(from_image, "nc web.example.com 22 2>/dev/null || true") == ""
    logged("net.allowed", host="web.example.com", failure="unresolved")
    assert hosts.lookups == []
    (tmp / "resolv.conf").touch()
    (tmp / "resolv.conf").chmod(0o666)
    writable = make_bundle().bind(tmp / "resolv.conf", "/etc/resolv.conf", "rw")
    assert "Read-only" in agentrt.run(writable.shell("echo >>/etc/resolv.conf")).err


@pytest.mark.parametrize("labels", [
    [b"other.example.net\0", b"cdn", b"example", b"com"], [b"a.cdn", b"example", b"com"],
    [b"a\\", b"cdn", b"example", b"com"], [b"\xd0\xb0", b"cdn", b"example", b"com"]])
def test_3_names_that_could_be_read_two_ways_do_not_resolve(allow, pod, labels):
    allow("*.cdn.example.com")
    assert pod.resolve(labels) is None
    assert pod.resolve("A.CDN.example.com") == pod.resolve("a.cdn.example.com") is not None


def test_4_rebinding(allow, pod, hosts, logged):
    allow("web.example.com:22")
    hosts.names["web.example.com"] = [PRIVATE, WEB]
    assert dns_records(pod.ask("web.example.com")) == [socket.inet_aton(WEB)]
    assert pod.exchange("web.example.com", GREETING_PORT) == GREETING
    assert pod.exchange(PRIVATE, GREETING_PORT) == b""
    for address in (PRIVATE, HOST, "127.0.0.1"):
        hosts.names["web.example.com"] = [address]
        assert pod.exchange("web.example.com", GREETING_PORT) == b""
        logged("net.denied", host="web.example.com", address=address, rule="internal-address")
    assert set(hosts.connections) == {(WEB, GREETING_PORT)}


def test_5_ipv6_has_the_same_rules(allow, pod, hosts, logged):
    allow("six.example.com:22", f"[{WEB6}]:22")
    assert pod.exchange("six.example.com", GREETING_PORT) == pod.exchange(WEB6, GREETING_PORT) == GREETING
    hosts.reset()
    assert pod.exchange(OTHER6, GREETING_PORT) == pod.exchange(f"::ffff:{OTHER}", GREETING_PORT) == b""
    for address, shown in ((f"::ffff:{PRIVATE}", PRIVATE), ("64:ff9b::a63:a",) * 2, ("2002:a63:a::1",) * 2):
        hosts.names["six.example.com"] = [address]
        assert pod.exchange("six.example.com", GREETING_PORT) == b""
        logged("net.denied", address=shown, rule="internal-address")
    assert hosts.connections == []


def test_6_another_tenant_of_the_same_address(allow, pod, hosts, logged):
    allow("web.example.com")
    tls = ssl.create_default_context(cafile=hosts.certificate)
    tls.wrap_socket(pod.connect("web.example.com", 443), server_hostname="web.example.com").close()
    with pytest.raises(OSError):
        tls.wrap_socket(pod.connect("web.example.com", 443), server_hostname="tenant.example.net")
    logged("net.denied", host="tenant.example.net", port=443, rule="host-mismatch")

    with pod.connect("web.example.com", 80) as connection, contextlib.suppress(ConnectionResetError):
        connection.sendall(get("web.example.com"))
        assert connection.recv(1024).startswith(b"HTTP/1.1 200")
        connection.sendall(get("tenant.example.net"))
        while connection.recv(1024):
            pass
    logged("net.denied", host="tenant.example.net", port=80, rule="host-mismatch")
    assert pod.exchange(WEB, 80, get(WEB)) == pod.exchange(OTHER, 80, get("web.example.com")) == b""
    logged("net.denied", host=OTHER, port=80, rule="network")
    assert hosts.requests == [("web.example.com", "/hello")]
    assert hosts.connections == [(WEB, 443), (WEB, 80)], "a wrong first name reaches no server"


@pytest.mark.parametrize("mode", ["allowlist", "public"])
def test_7_only_tcp_passes(allow, pod, hosts, logged, mode):
    allow(f"{WEB}:*", mode=mode)
    assert pod.exchange(WEB, ECHO_PORT, b"tcp") == b"tcp"
    with pod.socket(WEB, socket.SOCK_DGRAM) as sender, pytest.raises(PermissionError):
        sender.sendto(b"quic", (WEB, ECHO_PORT))
    with pod.socket(WEB, socket.SOCK_RAW, socket.IPPROTO_ICMP) as sender, pytest.raises(PermissionError):
        sender.sendto(b"\x08\0\xf7\xff\0\0\0\0", (WEB, 0))
    logged("net.denied", host=WEB, port=ECHO_PORT, rule="network-protocol")
    assert hosts.datagrams == []


def test_8_wildcards_stop_at_labels(allow, agentrt, make_member, set_network, pod):
    allow("*.cdn.example.com")
    assert b"hello" in pod.exchange("a.cdn.example.com", 80, get("a.cdn.example.com"))
    for name in ("cdn.example.com", "acdn.example.com", "a.cdn.example.com.example.net"):
        assert pod.resolve(name) is None
    for entry in ("*", "*.com"):
        set_network(entry)
        agentrt.run(make_member()).error("anyone can own")


def test_9_no_local_socket_leads_out(allow, agentrt, config_only, pod, hosts):
    assert "host-namespace" in agentrt.refusals(config_only.without_namespace("network"))
    container = allow("web.example.com", "127.0.0.0/8:*")
    assert "@" not in container.sh("cat /proc/net/unix"), "the proxy has no abstract socket"
    assert pod.exchange("127.0.0.1", 4, b"CONNECT other.example.net:80 HTTP/1.1\r\n\r\n") == b""
    assert hosts.connections == []


def test_10_what_an_allowed_host_is_sent_is_counted(allow, pod, logged):
    allow(f"web.example.com:{ECHO_PORT}")
    assert len(pod.exchange("web.example.com", ECHO_PORT, b"x" * 50000)) == 50000
    logged("net.allowed", host="web.example.com", port=ECHO_PORT, address=WEB, sent=50000, received=50000)


def test_a_proxy_that_cannot_start_says_why(agentrt, member, set_network):
    set_network("web.example.com")
    agentrt.launcher = ["prlimit", "--nofile=256"]
    agentrt.try_create(member).error("agentrt-proxy", "raise the hard limit")
