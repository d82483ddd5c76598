"""The kernel's side: closed by default, mode open, and one gate for a pod."""
import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from harness import command, lane
from harness.hosts import ECHO_PORT, GREETING_PORT
from harness.network import LINK_LOCAL, PRIVATE, WEB, WEB6, Pod, dns_query, entered, ip

IP_FREEBIND = 15


def greet(address):
    return f"nc {address} {GREETING_PORT} </dev/null 2>&1 || true"


def ruleset(path="/proc/self/ns/net"):
    return command.run(["nsenter", f"--net={path}", "nft", "list", "ruleset"]).ok()


@pytest.mark.parametrize("address", [WEB, WEB6, PRIVATE])
def test_closed_by_default(agentrt, bare, make_member, hosts, address):
    assert bare.sh(make_member(), greet(address)) == "greetings"
    hosts.reset()
    assert "Connection refused" in agentrt.sh(make_member(), greet(address))
    assert hosts.connections == []


def test_closed_to_datagrams_and_lookups(agentrt, member, pod, hosts):
    container = agentrt.launch(member)
    container.exec("nslookup", "web.example.com").failed("NXDOMAIN")
    for address in (WEB, WEB6):
        with pod.socket(address, socket.SOCK_DGRAM) as sender, pytest.raises(PermissionError):
            sender.sendto(b"secret", (address, ECHO_PORT))
    assert hosts.lookups == hosts.datagrams == []


@pytest.mark.parametrize("allowed", [[], ["web.example.com"]], ids=["closed", "allowlist"])
def test_lookups_are_answered_if_lo_came_up_late(agentrt, make_bundle, hosts, set_network, allowed):
    """As when a busy host runs the runtime before a new init."""
    set_network(*allowed)
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdin.write(b"inside\n")
        holder.stdin.flush()
        holder.stdout.readline()
        bundle = make_bundle().bind(hosts.resolv_conf, "/etc/resolv.conf")
        agentrt.launch(bundle.namespace("network", f"/proc/{holder.pid}/ns/net"))
        with contextlib.closing(Pod(holder.pid)) as pod:
            assert bool(pod.resolve("web.example.com")) == bool(allowed)


def test_interface_that_a_hook_adds_is_behind_the_gate(agentrt, bare, make_bundle, hosts):
    script = """pid=$(sed 's/.*"pid": *\\([0-9]*\\).*/\\1/')
                ip link add late$pid type veth peer name eth0 netns $pid
                ip address add 192.0.2.1/30 dev late$pid; ip link set late$pid up
                ip route replace 192.0.2.2 dev late$pid
                nsenter -t $pid -n sh -c 'ip address add 192.0.2.2/30 dev eth0; ip link set eth0 up
                                          ip route add default via 192.0.2.1'"""
    for runtime, expected in ((bare, "greetings"), (agentrt, "Connection refused")):
        bundle = make_bundle().hook("prestart", script, env=[f"PATH={os.environ['PATH']}"])
        assert expected in runtime.sh(bundle, greet(WEB))


def test_loopback_works(agentrt, bundle):
    out = agentrt.sh(bundle, """httpd -p 8080 -h /etc
        for host in 127.0.0.1 [::1]; do wget -qO- http://$host:8080/group | head -1; done""")
    assert out.split() == ["root:x:0:"] * 2


def test_inbound_connections_are_answered(agentrt, member, pod, hosts):
    agentrt.launch(member, "httpd -p 8080 -h /etc; echo up; exec sleep 1000").wait_for_output("up")
    for address in (pod.address, pod.address6):
        with hosts.world.socket(address) as client:
            client.connect((address, 8080))
            client.sendall(b"GET /group HTTP/1.0\r\n\r\n")
            assert b"root:x:0:" in client.makefile("rb").read()


@pytest.mark.parametrize("entries", [[], ["web.example.com"]])
def test_a_flow_that_begins_inside_has_no_replies_to_the_outside(allow, pod, hosts, entries):
    """With IP_FREEBIND, which takes no privilege, an IPv6 socket sends from any address."""
    allow(*entries)
    with contextlib.ExitStack() as stack:
        outside, forger, inside = (stack.enter_context(namespace.socket(WEB6, socket.SOCK_DGRAM))
                                   for namespace in (hosts.world, pod, pod))
        outside.bind((WEB6, 0))
        inside.bind((pod.address6, 0))
        forger.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
        forger.bind(outside.getsockname())
        forger.sendto(dns_query("secret.example.net"), (pod.address6, 53))
        forger.sendto(b"x", inside.getsockname())
        inside.recv(1)
        with pytest.raises(PermissionError):
            inside.sendto(b"secret", outside.getsockname())

        # Queries are answered in turn, so an answer to the forged one would arrive first.
        asker = stack.enter_context(pod.socket(WEB6, socket.SOCK_DGRAM))
        asker.sendto(dns_query("example.net"), (WEB6, 53))
        asker.recv(512)
        published = stack.enter_context(pod.socket(WEB6, socket.SOCK_DGRAM))
        published.bind((pod.address6, 8053))
        outside.sendto(b"ping", published.getsockname())
        published.sendto(*published.recvfrom(4))
        assert outside.recv(512) == b"ping"


def test_open_mode(agentrt, make_member, set_network, hosts):
    set_network(mode="open")
    container = agentrt.launch(make_member())
    for address in (WEB, WEB6, PRIVATE, "web.example.com"):
        assert container.sh(greet(address)) == "greetings"
    assert "Connection refused" in container.sh(greet(LINK_LOCAL))


def test_open_mode_has_no_replies_to_a_link_local_address_that_never_asked(allow, pod):
    """The neighbour is the lane's end of the pod's own veth pair."""
    neighbour, own = "fe80::77:1", "fe80::77:2"
    ip(f"address add {neighbour}/64 dev {pod.name}")
    ip(f"address add {own}/64 dev eth0", pod.name)
    allow(mode="open")
    with contextlib.ExitStack() as stack:
        outside = stack.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
        forger, inside, published = (stack.enter_context(pod.socket(own, socket.SOCK_DGRAM)) for _ in range(3))
        outside.bind((neighbour, 0, 0, socket.if_nametoindex(pod.name)))
        with entered(pod.path):
            link = socket.if_nametoindex("eth0")
        target = (neighbour, outside.getsockname()[1], 0, link)
        inside.bind((own, 0, 0, link))
        forger.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
        forger.bind(target)
        forger.sendto(b"x", inside.getsockname())
        inside.recv(1)
        with pytest.raises(PermissionError):
            inside.sendto(b"secret", target)

        published.bind((own, 8053, 0, link))
        outside.sendto(b"ping", (own, 8053))
        published.sendto(*published.recvfrom(4))
        assert outside.recv(512) == b"ping"


def test_open_mode_reaches_a_listed_link_local_address(agentrt, member, set_network):
    set_network(f"{LINK_LOCAL}:{GREETING_PORT}", mode="open")
    assert agentrt.sh(member, greet(LINK_LOCAL)) == "greetings"


def test_metadata_addresses_are_refused_before_anything_is_accepted(agentrt, member, pod, set_network):
    """By reading the rules: no packet is sent to such an address."""
    set_network("169.254.0.0/16", mode="open")
    agentrt.create(member)
    rules = ruleset(pod.path).split("chain judge")[1].split("policy accept;")[1].split("accept")[0]
    for address in ("169.254.169.254", "64:ff9b::a9fe:a9fe", "fd00:ec2::/64", "100.100.100.200"):
        assert f"daddr {address} drop" in rules


def test_the_host_is_left_alone(agentrt, bundle):
    before = ruleset()
    container = agentrt.launch(bundle)
    assert "table inet agentrt" in ruleset(f"/proc/{container.pid}/ns/net")
    assert ruleset() == before


def test_a_pod_has_one_gate(agentrt, make_member, pod, set_network):
    first = agentrt.launch(make_member())
    installed = ruleset(pod.path)
    second = agentrt.launch(make_member())
    first.delete("--force").ok()
    assert "Connection refused" in second.sh(greet(WEB))
    set_network(mode="open")
    assert "other rules" in agentrt.run(make_member()).refused("profile")
    assert ruleset(pod.path) == installed


def test_a_closed_container_does_not_join_an_open_pod(agentrt, make_member, set_network):
    set_network(mode="open")
    agentrt.launch(make_member())
    set_network()
    agentrt.run(make_member()).refused("profile")


def test_create_fails_without_the_gate(agentrt, bundle, tmp):
    shutil.rmtree(agentrt.root / ".cache", ignore_errors=True)
    (tmp / "libnftnl.so.11").write_text("not a library")
    agentrt.run(bundle, env={**os.environ, "LD_LIBRARY_PATH": str(tmp)}).error("cannot load libnftnl")


def test_raw_sockets_need_mode_open(agentrt, make_bundle, set_network):
    number = {"x86_64": 41}.get(os.uname().machine, 198)
    raw, packet = (f"probe syscall {number} {socket.AF_INET} {kind} 1" for kind in (socket.SOCK_RAW, 10))
    as_asked = {"user": "as-asked", "capabilities": "as-asked"}
    set_network(profile=as_asked)
    assert agentrt.sh(make_bundle(), raw) == "EPERM"
    set_network(profile=as_asked, mode="open")
    assert agentrt.sh(make_bundle(), f"{raw}; {packet}").split() == ["ok", "EAFNOSUPPORT"]


def test_a_closed_network_logs_what_it_denies(agentrt, member, logged):
    # The first query starts the proxy, which takes seconds in an emulated guest.
    out = agentrt.sh(member, f"nslookup -timeout={int(lane.TIMEOUT)} web.example.com; {greet(WEB)}; {greet(WEB6)}")
    assert "NXDOMAIN" in out, "an answer, for which no resolver library waits"
    logged("net.denied", id=member.id, host="web.example.com", rule="network")
    for address in (WEB, WEB6):
        logged("net.denied", host=address, port=GREETING_PORT, rule="network")
    assert "web.example.com" in agentrt("audit", member.id).ok()
