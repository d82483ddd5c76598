"""audit, explain ID and policy suggest."""
import json

import pytest

from harness import command, seccomp
from harness.audit import events

unprivileged = pytest.mark.unprivileged


@pytest.fixture
def operator(agentrt, tmp):
    """agentrt as a person calls it, who does not know the engine's state root."""
    return lambda *args: command.run([agentrt.program, "--root", tmp / "elsewhere", *agentrt.flags, *args])


@pytest.fixture
def write_log(log):
    def write(container_id, *lines, profile="default"):
        log.parent.mkdir(exist_ok=True)
        with open(log, "a") as file:
            for seq, line in enumerate([{"event": "create", "profile": profile}, *lines], 1):
                head = {"v": 1, "time": "2030-01-01T00:00:00Z", "id": container_id, "seq": seq}
                print(json.dumps({**head, **line}), file=file)
    return write


def denied(host, port=443, rule="network"):
    return {"event": "net.denied", "host": host, "port": port, "rule": rule}


def suggested(result):
    return json.loads(result.ok())["profiles"]["suggested"]


def test_explain_by_prefix_before_and_after_deletion(agentrt, operator, bundle):
    bundle.id = "0123456789abcdef" * 4
    container = agentrt.launch(bundle)
    container.sh(f"probe repeat 3 {seccomp.number('ptrace')}")
    live = json.loads(operator("explain", "--json", "0123").ok())
    assert live["id"] == bundle.id and live["changes"] and live["config"]
    assert [denial["syscall"] for denial in live["denials"]] == ["ptrace"]
    container.delete("--force").ok()
    assert ('ptrace denied to probe, 3 times [seccomp-debug]; add "debug" to seccomp.allowGroups'
            in operator("explain", "0123").ok())
    assert "Z 0123456789ab syscall.denied ptrace denied to probe [" in operator("audit", "0123").ok()


def test_refusals_are_recorded(agentrt, operator, make_bundle):
    refused = make_bundle().without_namespace("pid")
    agentrt.run(refused).refused("host-namespace")
    result = operator("explain", refused.id)
    assert result.code == 1 and "refused by policy [host-namespace]" in result.out
    container = agentrt.launch(make_bundle())
    container.exec("true", flags=["--cap", "CAP_SYS_ADMIN"]).refused("privileged")
    assert [(line["verb"], line["rule"]) for line in events(agentrt, container.id, "refuse")] == [
        ("exec", "privileged")]


def test_every_refusal_of_a_create_is_explained(agentrt, operator, bundle):
    agentrt.run(bundle.without_namespace("pid").without_namespace("ipc")).refused("host-namespace")
    assert [line["seq"] for line in events(agentrt, bundle.id)] == [1, 2]
    assert operator("explain", bundle.id).out.count("refused by policy") == 2


def test_the_suggestion_allows_the_run_and_keeps_the_floor(agentrt, bundle, configure, tmp):
    configure(limits={"memory": "32MiB"})
    script = f"{seccomp.probe('unshare', 0)}; {seccomp.probe('keyctl')}; probe allocate 40; true"
    assert agentrt.sh(bundle, script).split() == ["EPERM", "EPERM"]
    result = agentrt("policy", "suggest", bundle.id)
    assert suggested(result) == {"extends": "default", "limits": {"memory": "64MiB"},
                                 "seccomp": {"allowGroups": ["nested"]}}
    assert "keyctl denied" in result.err
    (tmp / "suggested.json").write_text(result.out)
    agentrt.flags = ["--policy", tmp / "suggested.json", "--profile", "suggested"]
    assert agentrt.sh(bundle, script).split() == ["ok", "EPERM", "ok"]


@unprivileged
def test_suggested_hosts(agentrt, configure, write_log):
    configure(network={"allow": ["old.example.com"]})
    never = [denied("169.254.169.254", 80), denied("fd00:ec2::254"), denied("::ffff:169.254.169.254"),
             denied("metadata.google.internal"), denied("alias.example.com", rule="metadata-address"),
             denied("*.example.com"), denied("0.0.0.0/0"), denied("@group"), denied("a b"),
             denied("a.example.com:1-65535"), {"event": "net.denied"}]
    write_log("box", denied("a.example.com"), denied("a.example.com", 80), denied("git.example.com", 22),
              denied("dns.example.com", 0), denied("192.0.2.1", 5432), denied("2001:db8::1"), *never)
    result = agentrt("policy", "suggest", "box")
    assert suggested(result) == {"extends": "default", "network": {"allow": [
        "old.example.com", "a.example.com", "git.example.com:22", "dns.example.com", "192.0.2.1:5432",
        "[2001:db8::1]:443"]}}
    assert result.err.count("left out") == len(never)
    assert "connection to git.example.com:22 denied [network]; " in agentrt("explain", "box").ok()


@unprivileged
def test_suggested_request_rules(agentrt, configure, write_log):
    def request(host, method, path, **more):
        return {"event": "request", "host": f"{host}.example.com", "port": 443, "method": method, "path": path, **more}
    limited = {"hosts": ["set.example.com"], "paths": ["/a"]}
    configure(network={"requests": [
        {"hosts": ["read.example.com:443", "*.all.example.com", "idle.example.com", "odd.example.com"]}, limited]})
    write_log("box", request("idle", "PUT", "/earlier-run"))
    write_log("box", request("read", "GET", "/a"), request("read", "PUT", "/a", rule="credential-limit"),
              request("read", "PUT", "/a", port=80), request("set", "GET", "/a"), request("odd", "get", "/"),
              request("a.all", "POST", "/a"), request("b.all", "POST", "/b"), request("a.all", "PUT", "/cut*"),
              request("a.all", "PATCH", "/@a%2fb"), *(request("a.all", "DELETE", f"/{n}") for n in range(11)),
              {"event": "request", "host": "read.example.com", "count": 900})
    result = agentrt("policy", "suggest", "box")
    everywhere = {"hosts": ["*.all.example.com"]}
    assert suggested(result)["network"]["requests"] == [
        {"hosts": ["read.example.com:443"], "methods": ["GET", "HEAD"]},
        {**everywhere, "methods": ["POST"], "paths": ["/a", "/b"]},
        *({**everywhere, "methods": [method]} for method in ("PUT", "PATCH", "DELETE")),
        {"hosts": ["idle.example.com", "odd.example.com"]}, limited]
    assert "does not name every request" in result.err


@unprivileged
def test_suggested_limits(agentrt, write_log):
    write_log("box", {"event": "limit.pids", "limit": 64}, {"event": "deadline", "limit": 300000},
              {"event": "limit.memory", "limit": 1 << 25}, profile="strict")
    result = agentrt("policy", "suggest", "box")
    assert suggested(result) == {"extends": "strict", "limits": {"pids": 128, "timeout": "10m"},
                                 "ceilings": {"pids": 128}}
    assert "at the limit of 32MiB" in result.err


@unprivileged
@pytest.mark.parametrize("profile, has_gaps", [
    ({}, False), ({"isolation": "gvisor"}, True), ({"isolation": "microvm"}, True), ({"checkpoint": True}, True)])
def test_a_suggestion_owns_up_to_denials_that_are_not_logged(agentrt, configure, write_log, profile, has_gaps):
    configure(**profile)
    write_log("box")
    result = agentrt("policy", "suggest", "box")
    assert suggested(result) == {"extends": "default"} and ("not every denial is logged" in result.err) == has_gaps


@unprivileged
def test_only_the_last_use_of_an_id_counts(agentrt, write_log):
    write_log("box", denied("a.example.com"))
    write_log("box")
    result = agentrt("policy", "suggest", "box")
    assert suggested(result) == {"extends": "default"} and "nothing to add" in result.err


@unprivileged
def test_denials_beyond_the_limit_are_owned_up_to(agentrt, write_log):
    kinds = [denied(f"host-{number}.example.com") for number in range(2000)]
    write_log("box", *kinds, {**denied("late.example.com"), "count": 6}, kinds[0], denied("later.example.com"))
    report = json.loads(agentrt("explain", "--json", "box").ok())
    assert (len(report["denials"]), report["denials"][0]["count"]) == (2000, 2)
    assert any("leaves out 7 more" in note for note in report["notes"])
    assert "leaves out 7 more" in agentrt("policy", "suggest", "box").err
    write_log("box", *kinds)
    assert "leaves out" not in agentrt("explain", "box").ok()


@unprivileged
def test_finding_an_id(agentrt, write_log):
    for name in ("box", "box-1", "box-2"):
        write_log(name)
    assert [line["id"] for line in events(agentrt, "box")] == ["box"]
    assert len(agentrt("audit").ok().splitlines()) == 3
    for verb in (["audit"], ["explain"], ["policy", "suggest"]):
        agentrt(*verb, "box-").error("box-1", "box-2", "give more")
        agentrt(*verb, "other").error("does not exist")
    agentrt("policy", "suggest").error("usage: agentrt policy suggest ID")


@unprivileged
def test_a_damaged_log_is_read_past(agentrt, write_log, log):
    write_log("box", {"event": "exit", "cpuMs": "x", "wallMs": [], "args": [{}]}, {"event": 3},
              {"event": "refuse", "verb": "create"}, {"event": "new\x1b"})
    with open(log, "ab") as file:
        file.write(b'[]\n\0\xff\n\n{"v":1,"id":"box","ev')
    write_log("next")
    assert len(agentrt("audit").ok().splitlines()) == 5
    agentrt("explain", "box").ok()
