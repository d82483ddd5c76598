"""A pod through changes of policy, and what it leaves in the log."""
import json

import pytest

from harness import audit
from harness.metrics import parse
from harness.pods import IMAGE, in_pod, project
from harness.policy import write_policy
from harness.wait import wait_for

FIRST, SECOND = "web.example.com", "other.example.net"
REACH = f"for host in {FIRST} {SECOND}; do wget -qO- http://$host/hello 2>/dev/null || echo denied; done"


@pytest.fixture
def start_pod(agentrt, make_member):
    """Returns a function that adds a container. Its `pause` is the pause container."""
    def start():
        def add(name="main", script="exec sleep 1000"):
            return agentrt.launch(in_pod(make_member(), container=name, pause=add.pause.id), script)
        add.pause = agentrt.launch(in_pod(make_member(), container=None))
        return add
    return start


def logged(agentrt, event):
    return [line for line in audit.parse(agentrt("audit", "--json").ok()) if line["event"] == event]


def test_a_restart_keeps_the_pods_rules_until_a_reload(agentrt, set_network, start_pod, make_member):
    set_network(FIRST)
    add = start_pod()
    set_network(FIRST, SECOND)
    restarted = add()
    assert restarted.sh(REACH).split() == ["hello", "denied"]
    assert "keeps them until" in agentrt.run(in_pod(make_member(), pause=add.pause.id).shell("true")).err
    assert parse(agentrt("metrics").ok())["containers_stale"] == 2

    assert "of 2 containers" in agentrt("policy", "reload", "--all").ok()
    assert restarted.sh(REACH).split() == add("later").sh(REACH).split() == ["hello", "hello"]
    assert parse(agentrt("metrics").ok())["containers_stale"] == 0


def test_a_container_joins_after_a_reload_of_one(agentrt, set_network, start_pod):
    set_network(FIRST)
    add = start_pod()
    main = add()
    set_network(SECOND)
    agentrt("policy", "reload", main.id).ok()
    assert add("later").sh(REACH).split() == ["denied", "hello"]


def test_a_restart_keeps_the_pods_profile(agentrt, start_pod, tmp):
    add = start_pod()
    write_policy(tmp, {"defaultProfile": "new", "profiles": {"new": {"network": {"mode": "public"}}}})
    assert json.loads(add().sh("cat /run/agentrt/limits.json"))["profile"] == "default"


def test_another_pods_rules_are_not_taken(agentrt, set_network, make_bundle, make_member):
    set_network(FIRST)
    other = agentrt.launch(in_pod(make_bundle(), container=None))
    set_network(SECOND)
    assert agentrt.sh(in_pod(make_member(), pause=other.id), REACH).split() == ["denied", "hello"]


def test_each_reload_succeeds_or_stays(agentrt, set_network, make_member, make_bundle):
    set_network(mode="open")
    stuck = agentrt.launch(make_bundle())
    set_network(FIRST)
    member = agentrt.launch(make_member())
    agentrt.launch(make_bundle(), "true").wait_until_stopped()
    set_network(SECOND)
    result = agentrt("policy", "reload", "--all")
    assert result.code == 1 and "1 of 2 containers keep their earlier rules" in result.err
    assert f"container {stuck.id} stays as it was: network.mode cannot change" in result.err
    assert member.sh(REACH).split() == ["denied", "hello"]

    set_network("not a host")
    agentrt("policy", "reload", "--all").error("nothing was reloaded", "network.allow")
    assert member.sh(REACH).split() == ["denied", "hello"]
    agentrt("policy", "reload", "--all", member.id).error("or --all, but not both")


def test_no_reload_for_a_namespace_that_has_lost_the_profile(agentrt, set_network, start_pod, tmp):
    set_network(FIRST)
    main = start_pod()()
    write_policy(tmp, {"namespaces": {"team-a": {"defaultProfile": "strict"}},
                       "profiles": {"default": {"network": {"allow": [SECOND]}}}})
    assert "of the pod team-a/agent stays as it was: the namespace team-a may not" in agentrt(
        "policy", "reload", "--all").err
    assert main.sh(REACH).split() == ["hello", "denied"]


def test_a_policy_that_kubernetes_has_mounted(agentrt, make_member, tmp):
    def mount(host):
        policy = {"version": 1, "profiles": {"default": {"network": {"allow": [host]}}}}
        return project(tmp / "volume", "policy.json", json.dumps(policy), 0o644)
    agentrt.flags = ["--policy", mount(FIRST)]
    member = agentrt.launch(make_member())
    mount(SECOND)
    agentrt.flags = []
    agentrt("policy", "reload", "--all").ok()
    assert member.sh(REACH).split() == ["denied", "hello"]


@pytest.mark.parametrize("allow", [[], [FIRST]], ids=["closed", "allowlist"])
def test_a_denial_is_logged_once_and_seen_by_all(agentrt, set_network, start_pod, pod, allow):
    set_network(*allow)
    add = start_pod()
    main = add()
    assert pod.resolve("alone.example.org") is None
    wait_for(lambda: logged(agentrt, "net.denied"), "the first denial")
    side = add("side")
    assert pod.resolve("together.example.org") is None
    for container in (main, side):
        wait_for(lambda: "together" in agentrt("explain", container.id).ok(), "the second denial")
        seen = audit.parse(container.sh("cat /run/agentrt/denials.jsonl"))
        assert [line["host"] for line in seen] == ["alone.example.org", "together.example.org"]

    names = [[line.get(key) for key in ("namespace", "pod", "container", "image", "count")]
             for line in logged(agentrt, "net.denied")]
    assert names == [["team-a", "agent", "main", IMAGE, 1], ["team-a", "agent", None, None, 1]]
    assert all(line["pod"] == "agent" for line in audit.parse(agentrt("audit", "--json").ok()))
    assert "team-a/agent/main: connection to alone.example.org denied" in agentrt("audit").ok()


def with_termination_log(bundle, tmp):
    uid = "0a1b2c3d-0000-4000-8000-0123456789ab"
    last_words = tmp / f"pods/{uid}/containers/main/1f2e3d4c"
    last_words.parent.mkdir(parents=True)
    last_words.touch()
    bundle.bind(last_words, "/dev/termination-log").set("linux.cgroupsPath", f"{bundle.cgroup}-pod{uid}.main")
    return last_words


def test_the_reason_for_a_kill_has_no_control_characters(agentrt, set_network, start_pod, make_member, tmp):
    set_network(profile={"alerts": [{"on": "exec", "action": "kill"}]})
    bundle = in_pod(make_member(), pause=start_pod().pause.id)
    last_words = with_termination_log(bundle, tmp)
    agentrt.launch(bundle).exec("echo", "\x1b[2J").error("killed")
    assert last_words.read_text().startswith(r"agentrt: killed by an alert: ran echo \x1b[2J")


def test_why_a_container_was_killed(agentrt, set_network, start_pod, make_member, tmp):
    set_network(profile={"limits": {"timeout": "1s"}})
    add = start_pod()
    bundle = in_pod(make_member(), pause=add.pause.id)
    last_words = with_termination_log(bundle, tmp)
    agentrt.launch(bundle).wait_until_stopped()
    assert last_words.read_text().startswith("agentrt: stopped at the time limit of 1s [timeout]; finish sooner")
    assert add.pause.status == "running"

    set_network()
    assert '"event":"deadline"' in add("next").sh("cat /run/agentrt/denials.jsonl")


def test_the_last_denials_outlast_a_container(agentrt, start_pod, make_member, tmp):
    bundle = in_pod(make_member(), pause=start_pod().pause.id)
    last_words = with_termination_log(bundle, tmp)
    agentrt.run(bundle.shell("for n in $(seq 12); do wget -q http://host$n.example.org; done")).failed("bad address")
    first, *rest = last_words.read_text().splitlines()
    assert first == "agentrt: earlier denials are in the audit log"
    assert [line.split(" denied")[0] for line in rest] == [
        f"agentrt: connection to host{number}.example.org" for number in range(3, 13)]
    assert "add it to network.allow" in rest[-1]


def test_a_workloads_own_termination_message_stays(agentrt, start_pod, make_member, tmp):
    bundle = in_pod(make_member(), pause=start_pod().pause.id)
    last_words = with_termination_log(bundle, tmp)
    last_words.chmod(0o666)
    agentrt.run(bundle.shell("wget -q http://host.example.org; echo [] >/dev/termination-log")).ok()
    assert logged(agentrt, "net.denied") and last_words.read_text() == "[]\n"


def test_probes_are_counted(agentrt, start_pod):
    main = start_pod()()
    for command in ["true"] * 5 + ["echo once"]:
        main.sh(command)
    main.delete("--force").ok()
    assert [(line["args"][-1], line.get("count")) for line in logged(agentrt, "exec")] == [
        ("true", None), ("echo once", None), ("true", 4)]


def test_many_commands_lose_no_arguments(agentrt, start_pod):
    main = start_pod()()
    commands = [f"true {number}" for number in range(18)]
    for command in commands[:1] + commands:
        main.sh(command)
    assert sorted(line["args"][-1] for line in logged(agentrt, "exec")) == sorted(commands[:1] + commands)
