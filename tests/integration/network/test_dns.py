"""For an allowed name, DNS says what the resolver says."""
import json
import select
import socket
from pathlib import Path

import pytest

from harness import command
from harness.hosts import GREETING_PORT, PROXY_PORT
from harness.network import LINK_LOCAL, OTHER, RESOLVER, WEB, WEB6, dns_query, dns_records, ip

A, MX, TXT, AAAA, SRV, HTTPS, AXFR = 1, 15, 16, 28, 33, 65, 252
TRUNCATED = 2
IP_FREEBIND = 15
GREETING = b"greetings\n"


def by_tcp(pod, *queries):
    """Sends them all at once, and then its end. Returns the answers."""
    rest = pod.exchange(RESOLVER, 53, b"".join(len(query).to_bytes(2, "big") + query for query in queries))
    answers = []
    while rest:
        end = 2 + int.from_bytes(rest[:2], "big")
        answers.append(rest[2:end])
        rest = rest[end:]
    return answers


@pytest.mark.parametrize("kind, data", [
    (A, socket.inet_aton(OTHER)), (AAAA, socket.inet_pton(socket.AF_INET6, WEB6)), (TXT, b"\5hello"),
    (MX, b"\0\5\4mail\xc0\x10"), (SRV, b"\0\0\0\0\0\x50\3web\0"), (HTTPS, b"\0\1\0\0\1\0\3\2h2")])
def test_any_type_of_record(allow, pod, hosts, kind, data):
    hosts.names["web.example.com"], hosts.records["web.example.com", kind] = [], [data]
    unguarded = pod.ask("WeB.example.com", kind)
    allow("web.example.com")
    assert dns_records(unguarded) == [data]
    answer = pod.ask("WeB.example.com", kind)
    assert by_tcp(pod, dns_query("WeB.example.com", kind)) == [answer]
    # Newer versions of c-ares write out a name that the server had compressed.
    assert answer in (unguarded, unguarded.replace(b"\x09\0\5\4mail\xc0\x10", b"\x14\0\5\4mail\7example\3com\0"))


def test_what_is_withheld(allow, pod, hosts):
    """A key for an encrypted hello, with which the client would hide the name; and a whole zone."""
    hosts.records["web.example.com", HTTPS] = [b"\0\1\0\0\5\0\6\0\4\xfe\x0d\0\0"]
    allow("web.example.com")
    assert dns_records(pod.ask("web.example.com", HTTPS)) == []
    hosts.lookups.clear()
    assert dns_records(pod.ask("web.example.com", AXFR)) is None and not hosts.lookups


@pytest.mark.parametrize("kind, records", [
    (TXT, [b"\xff" + bytes([letter]) * 255 for letter in b"abc"]), (A, [bytes([192, 0, 2, n]) for n in range(60)])])
def test_a_long_answer_comes_by_tcp(allow, pod, hosts, kind, records):
    hosts.names["web.example.com"], hosts.records["web.example.com", kind] = [], records
    allow("web.example.com")
    short = pod.ask("web.example.com", kind)
    assert len(short) <= 512 and short[2] & TRUNCATED
    assert dns_records(*by_tcp(pod, dns_query("web.example.com", kind))) == records


def test_many_queries_on_one_connection(allow, pod):
    allow("*.example.com")
    answers = by_tcp(pod, *(dns_query(name) for name in ["web.example.com", "other.example.net"] * 20))
    assert sorted(map(bool, map(dns_records, answers))) == [False] * 20 + [True] * 20
    assert pod.exchange(RESOLVER, 53, b"\0\3bad") == pod.exchange(RESOLVER, 53, b"\xff\xff" + bytes(2000)) == b""


def test_an_answer_is_kept_for_its_lifetime_only(allow, pod, hosts):
    allow("*.example.com")
    for hosts.ttl, name, lookups in ((0, "web.example.com", 6), (20, "a.cdn.example.com", 2)):
        for _ in range(3):
            assert dns_records(pod.ask(name, A)) and dns_records(pod.ask(name, AAAA)) == []
        assert hosts.lookups.count(name) == lookups


def test_behind_an_upstream_proxy_a_name_need_not_resolve(allow, pod, hosts):
    allow("gone.example.com:22", upstreamProxy=f"http://{OTHER}:{PROXY_PORT}")
    assert pod.resolve("gone.example.com").startswith("127.128.")
    hosts.names["gone.example.com"] = [WEB]
    assert pod.exchange("gone.example.com", GREETING_PORT) == GREETING
    assert hosts.tunnels == ["gone.example.com:22"]


@pytest.mark.parametrize("mode", ["allowlist", "open"])
def test_a_link_local_resolver_is_open_for_lookups_alone(agentrt, make_bundle, set_network, pod, hosts, tmp, mode):
    (tmp / "resolv.conf").write_text(f"nameserver {LINK_LOCAL}\n")
    set_network("web.example.com:22", mode=mode)
    bundle = make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf")
    container = agentrt.launch(bundle)
    assert container.sh("nc web.example.com 22") == "greetings"
    assert pod.exchange(LINK_LOCAL, GREETING_PORT) == b""
    assert hosts.connections == [(WEB, GREETING_PORT)]


def test_in_open_mode_no_other_link_local_address_is_a_resolver(allow, pod):
    allow(mode="open")
    with pytest.raises(ConnectionRefusedError):
        pod.connect(LINK_LOCAL, 53)


@pytest.mark.parametrize("zone", ["eth0", "index"])
def test_a_resolver_with_a_zone(agentrt, make_bundle, set_network, pod, hosts, tmp, zone):
    ip(f"address add fe80::53/64 dev {pod.name} nodad")
    index = command.run(["ip", "-n", pod.name, "-o", "link", "show", "eth0"]).ok().split(":")[0]
    (tmp / "resolv.conf").write_text(f"nameserver fe80::53%{index if zone == 'index' else zone}\n")
    set_network("web.example.com")
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as resolver, pod.socket(WEB, socket.SOCK_DGRAM) as asker:
        resolver.bind(("fe80::53", 53, 0, socket.if_nametoindex(pod.name)))
        agentrt.launch(make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf"))
        asker.sendto(dns_query("web.example.com"), (RESOLVER, 53))
        query, peer = resolver.recvfrom(512)
        resolver.sendto(hosts.answer(query), peer)
        assert dns_records(asker.recv(512)) == [socket.inet_aton(WEB)]


@pytest.mark.parametrize("options, is_trusted", [(["ro"], True), (["rw"], False), (["ro", "rrw"], False)])
def test_a_hosts_file_counts_only_if_no_workload_wrote_it(agentrt, member, set_network, pod, hosts, tmp, options,
                                                          is_trusted):
    (tmp / "hosts").write_text(f"# a comment\r\n{OTHER}\tfirst.example.com  Listed.example.com # another\r\n")
    set_network("*.example.com:22")
    container = agentrt.launch(member.bind(tmp / "hosts", "/etc/hosts", *options))
    (tmp / "hosts").write_text(f"{OTHER} listed.example.com\n{WEB} later.example.com\n")
    assert container.sh("nc listed.example.com 22 || true") == ("greetings" if is_trusted else "")
    assert container.sh("nc later.example.com 22 || true") == ""
    assert hosts.connections == [(OTHER, GREETING_PORT)] * is_trusted


def test_a_sandbox_says_that_an_allowed_host_is_down(agentrt, hosts):
    outcome = json.loads(agentrt("sandbox", "--json", "--allow", f"{WEB}:81", "--", "curl", "-s", f"{WEB}:81").out)
    assert [(denial["host"], denial["failure"]) for denial in outcome["denials"]] == [(WEB, "unreachable")]
    assert "check that the host is up" in outcome["denials"][0]["explanation"]


def test_the_workload_cannot_answer_in_place_of_the_resolver(agentrt, make_bundle, set_network, pod, hosts, tmp):
    """Any IPv6 socket may send from an address that is not its own."""
    (tmp / "resolv.conf").write_text(f"nameserver {WEB6}\n")
    set_network("web.example.com")
    with (hosts.world.socket(WEB6, socket.SOCK_DGRAM) as resolver, pod.socket(WEB6, socket.SOCK_DGRAM) as impostor,
          pod.socket(WEB, socket.SOCK_DGRAM) as asker):
        resolver.bind((WEB6, 53))
        impostor.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
        impostor.bind((WEB6, 53))
        agentrt.launch(make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf"))
        asker.sendto(dns_query("web.example.com"), (RESOLVER, 53))
        query, peer = resolver.recvfrom(512)
        answer = hosts.answer(query)
        impostor.sendto(answer.replace(socket.inet_aton(WEB), socket.inet_aton(OTHER)), peer)
        resolver.sendto(answer, peer)
        assert dns_records(asker.recv(512)) == [socket.inet_aton(WEB)]


def test_the_hosts_loopback_resolver_is_not_sought_in_the_container(agentrt, make_bundle, set_network, pod, logged):
    assert Path("/etc/resolv.conf").read_text() == "nameserver 127.0.0.1\n"
    set_network("web.example.com")
    with pod.socket(WEB, socket.SOCK_DGRAM) as impostor:
        impostor.bind(("127.0.0.1", 53))
        agentrt.launch(make_bundle().namespace("network", pod.path))
        assert pod.resolve("web.example.com") is None
        assert not select.select([impostor], [], [], 0)[0], "it was asked"
    logged("net.allowed", host="web.example.com", failure="unresolved")
