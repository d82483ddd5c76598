"""`alerts`: what they match, and what they then do."""
import json
import os
import signal

import pytest

from harness import seccomp
from harness.audit import events, supervisors
from harness.mcp import Client
from harness.policy import write_policy
from harness.wait import wait_for

KEYCTL, BPF = seccomp.probe("keyctl"), seccomp.probe("bpf")


def on_call(name, action):
    return {"on": "syscall.denied", "match": {"syscall": name}, "action": action}


def alerts(agentrt, container_id):
    return [(line["action"], line["rule"], line["count"]) for line in events(agentrt, container_id, "alert")]


def test_log_counts_each_match_and_the_workload_does_not_learn_of_it(agentrt, bundle, configure):
    configure(alerts=[on_call("ptrace", "kill"), {"on": "sys*", "match": {"syscall": "key*"}, "action": "log"}])
    seen = agentrt.sh(bundle, f"{KEYCTL}; {BPF}; {KEYCTL}; {KEYCTL}; cat /run/agentrt/denials.jsonl")
    assert "keyctl" in seen and '"alert"' not in seen
    assert alerts(agentrt, bundle.id) == [("log", "alerts[1]", 1), ("log", "alerts[1]", 2)]
    first = events(agentrt, bundle.id, "alert")[0]
    assert (first["on"], first["subject"]) == ("syscall.denied", "keyctl denied to probe")


def test_the_strongest_action_wins_and_sandbox_says_why(agentrt, configure):
    configure(alerts=[{"on": "*", "action": "log"}, on_call("unshare", "pause"), on_call("unshare", "kill")])
    result = agentrt("sandbox", "--", "sh", "-c", "unshare --user true; sleep 100")
    assert result.code == 137 and "killed by an alert: unshare denied to unshare [alerts[2]]" in result.err


def test_pause_holds_until_resume_each_time(agentrt, bundle, configure):
    configure(alerts=[on_call("keyctl", "pause")])
    container = agentrt.launch(bundle, f"trap '{KEYCTL}' USR1; echo ready; while :; do sleep 1000 & wait; done")
    container.wait_for_output("ready")
    for times in (1, 2):
        container.kill("USR1").ok()
        wait_for(lambda: len(alerts(agentrt, bundle.id)) == times and container.status == "paused", "the pause")
        agentrt("resume", bundle.id).ok()
        container.wait_for_output("EPERM\n" * times)
        assert container.sh("echo on") == "on"
    assert alerts(agentrt, bundle.id) == [("pause", "alerts[0]", 1)] * 2


def test_a_watched_program_pauses(agentrt, bundle, watch):
    watch(alerts=[{"on": "program.run", "match": {"program": "*/nc"}, "action": "pause"}])
    container = agentrt.launch(bundle, "/bin/true; /bin/nc -l -p 8000; sleep 1000")
    wait_for(lambda: alerts(agentrt, bundle.id) and container.status == "paused", "the pause")
    assert alerts(agentrt, bundle.id) == [("pause", "alerts[0]", 1)]


def test_a_flood_hides_nothing_from_an_alert(agentrt, bundle, configure):
    """By the last call, the log has stopped telling families apart."""
    configure(alerts=[{"on": "syscall.denied", "match": {"family": 999}, "action": "kill"}])
    call = f"probe syscall {seccomp.number('socket')}"
    result = agentrt.run(bundle.shell(f"for i in $(seq 100 240) 999; do {call} $i; done >/dev/null; sleep 100"))
    assert result.code == 137 and alerts(agentrt, bundle.id) == [("kill", "alerts[0]", 1)]
    assert 999 not in [line.get("family") for line in events(agentrt, bundle.id, "syscall.denied")]


def test_kill_reaches_all_processes_without_a_pid_namespace_of_their_own(agentrt, make_bundle, configure):
    owner = agentrt.launch(make_bundle())
    configure(alerts=[on_call("keyctl", "kill")])
    joined = make_bundle().namespace("pid", f"/proc/{owner.pid}/ns/pid")
    container = agentrt.launch(joined, f"sleep 1000 & {KEYCTL}; wait")
    wait_for(lambda: alerts(agentrt, joined.id) and not container.pids(), "all to be killed")
    assert owner.status == "running"


def test_an_exec_that_kills_never_runs_however_long_it_is(agentrt, bundle, configure):
    configure(alerts=[{"on": "exec", "match": {"args": "--force", "uid": 1000}, "action": "kill"}])
    container = agentrt.launch(bundle)
    assert container.exec("echo", "--forced").ok() == "--forced"
    result = container.exec("echo", "x" * 9000, "--force")
    result.error("killed", "alerts[0]")
    assert result.out == ""
    container.wait_until_stopped()


def test_an_exec_that_pauses_runs_after_resume(agentrt, bundle, configure):
    configure(alerts=[{"on": "exec", "match": {"args": "echo held*"}, "action": "pause"}])
    container = agentrt.launch(bundle)
    waiting = agentrt.spawn("exec", bundle.id, "echo", "held")
    wait_for(lambda: alerts(agentrt, bundle.id), "the alert")
    assert container.status == "paused" and waiting.poll() is None
    assert "paused by an alert: ran echo held" in agentrt("explain", bundle.id).ok()
    agentrt("resume", bundle.id).ok()
    assert waiting.stdout.read() == "held\n" and waiting.wait() == 0


def test_a_tool_call_that_kills_fails_and_the_server_goes_on(agentrt, configure):
    configure(alerts=[{"on": "call", "match": {"subject": "git push*"}, "action": "kill"}])
    with Client(agentrt, "--fresh") as client:
        assert "matches alerts[0]" in client.failure("run", command="git push --force")
        assert client.sh("echo on") == "on"


@pytest.mark.parametrize("event", ["create", "start"])
def test_what_cannot_be_paused_yet_is_killed(agentrt, bundle, configure, event):
    configure(alerts=[{"on": event, "action": "pause"}])
    agentrt.run(bundle.shell("echo ran")).error("killed", f"this {event} matches alerts[0]")
    assert alerts(agentrt, bundle.id) == [("kill", "alerts[0]", 1)]


def test_after_the_end_an_alert_is_only_logged(agentrt, bundle, configure):
    configure(alerts=[{"on": "exit", "action": "kill"}])
    assert agentrt.sh(bundle, "echo ran") == "ran"
    assert alerts(agentrt, bundle.id) == [("log", "alerts[0]", 1)]


def test_no_exec_without_the_supervisor_that_would_act(agentrt, bundle, configure):
    configure(alerts=[on_call("keyctl", "kill")])
    container = agentrt.launch(bundle)
    os.kill(supervisors(bundle.id)["supervisor"], signal.SIGKILL)
    wait_for(lambda: not supervisors(bundle.id), "the supervisor to end")
    container.exec("true").error("policy needs it")


def test_explain_names_them(agentrt, bundle, configure):
    configure(alerts=[on_call("keyctl", "pause")])
    assert "alerts[0] will pause on syscall.denied" in json.dumps(agentrt.explain(bundle)["notes"])


@pytest.mark.unprivileged
@pytest.mark.parametrize("alert, phrases", [
    ({"on": "net.denyed", "action": "log"}, ["alerts[0]", 'did you mean "net.denied"']),
    ({"on": "alert", "action": "kill"}, ["no event that can raise an alert"]),
    ({"on": "program.*", "action": "kill"}, ["logs no program.run", "set watch.programs to true"]),
    ({"on": "net.denied", "match": {"hots": "a"}, "action": "log"}, ['no field "hots"', "host, port"]),
    ({"on": "net.denied", "match": {"host": "example.com."}, "action": "kill"}, ["match.host", "final dot"]),
    ({"on": "syscall.denied", "match": {"syscall": "ptrace "}, "action": "kill"}, ["match.syscall", "never match"]),
    ({"on": "net.denied", "match": {"host": ["a", "b"]}, "action": "log"}, ["match.host", "one pattern"]),
    ({"on": "net.denied", "action": "stop"}, ["action", "pause"]),
    ({"on": "net.denied"}, ["action"]),
])
def test_an_alert_that_could_never_act_is_refused(agentrt, tmp, alert, phrases):
    agentrt("policy", "check", write_policy(tmp, {"profiles": {"a": {"alerts": [alert]}}})).error(*phrases)
